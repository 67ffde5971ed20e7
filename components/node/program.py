"""What node 0 has the job do, from gathering to the last frame."""

import asyncio
import sys
import traceback
from collections.abc import Awaitable, Callable

from ..core.protocol.job_spec import JobSpec
from ..core.protocol.membership import SECRET_VARIABLE
from ..core.protocol.updates import Progress, Update
from ..core.types.formatting import counted, listed
from ..core.types.registry import new_finding, table
from .cancelling import cancel
from .coordinator.held_failures import HOLD_S, HeldFailures
from .coordinator.members import Members, NodeLost
from .coordinator.memory import OutOfMemory
from .coordinator.publisher import Publisher
from .coordinator.workers import Workers
from .phases import (
    fixed_tests,
    health_check,
    locate,
    logs,
    nccl_tests,
    qualify,
    racks,
    recheck,
    replay,
    setup,
    soak,
    sweep,
    tuning,
    workloads,
)

Phase = Callable[[Workers], Awaitable[None]]

_AFTER_THE_SWEEP: tuple[Phase, ...] = (
    fixed_tests.run_fixed_tests,
    racks.measure_racks,
    recheck.confirm_slowdowns,
    locate.locate,
    soak.soak,
    tuning.tune,
    replay.replay,
    workloads.train,
    workloads.run_command,
)
# These run however the rest ended, since that is when they matter most.
_CLOSING: tuple[Phase, ...] = (health_check.judge_counters, logs.read_logs)
_CLOSING_S = 120.0
_CLOSING_INTERRUPTED_S = 5.0  # inside a pod's grace period


async def coordinate(job_spec: JobSpec, members: Members, interrupted: asyncio.Event) -> None:
    publisher = Publisher()
    publisher.send(Update(progress=Progress(phase="gathering nodes")))
    held = HeldFailures(publisher.send)
    workers = Workers(job_spec, [], held.send)
    work, interruption = asyncio.create_task(_work(workers, members)), asyncio.create_task(interrupted.wait())
    await asyncio.wait([work, interruption], return_when=asyncio.FIRST_COMPLETED)
    finished = work.done()
    await cancel(work)
    if held.holding or any(node.lost for node in workers.nodes):
        await asyncio.wait([interruption], timeout=HOLD_S)
        finished &= not interrupted.is_set()
    interruption.cancel()
    stopped = [node.name for node in workers.nodes if node.stopped]
    held.release(interrupted=not finished or bool(stopped))
    # On Kubernetes, the sweep step finds out why a pod was stopped, and the exit status comes from the record.
    plain_hosts = not job_spec.on_kubernetes
    was_interrupted = not finished or (plain_hosts and bool(stopped))
    if was_interrupted:
        cause = f": a signal ended it on {listed(stopped)}" if finished else ""
        _cut_short(workers, "interrupted", f"The run was interrupted during sweep{cause}.")
    for phase in _CLOSING:
        if workers.everyone:
            await _guarded(workers, phase, _CLOSING_INTERRUPTED_S if interrupted.is_set() else _CLOSING_S)
    if not (plain_hosts and was_interrupted):
        _name_the_lost(workers)
    held.release(interrupted=False)
    publisher.finish(Update(complete=workers.complete))
    if workers.complete or not plain_hosts:
        await members.dismiss()
    else:
        await members.dismiss(
            3, f"node 0 says that the run {'was interrupted' if was_interrupted else 'did not finish'}"
        )


async def _work(workers: Workers, members: Members) -> None:
    job_spec = workers.job_spec
    workers.everyone = await members.gather(job_spec.min_nodes, job_spec.join_timeout_s, job_spec.straggler_wait_s)
    workers.nodes = list(workers.everyone)
    for node in workers.nodes:
        node.labels = dict(job_spec.node_labels.get(node.name, {}))
    if unproven := [node.name for node in workers.nodes if not node.has_secret]:
        remedy = f"to keep others out, set {SECRET_VARIABLE} to the same value on every host"
        print(f"nccl-sweep: {listed(unproven)} joined with no secret; {remedy}", file=sys.stderr)
    if not _enough_came(workers, members):
        return
    deadline = asyncio.get_running_loop().time() + job_spec.deadline_s
    main_sweep = nccl_tests.sweep if job_spec.grid.engine == "nccl-tests" else sweep.sweep
    instead = qualify.qualify if job_spec.qualify else replay.replay if job_spec.only_replay else None
    tests = (instead,) if instead else (main_sweep, *_AFTER_THE_SWEEP)
    for phase in (setup.set_up, health_check.check_nodes, racks.place_nodes, *tests):
        if not workers.nodes:
            workers.complete = False
            return
        if not await _guarded(workers, phase, deadline - asyncio.get_running_loop().time()):
            return


def _enough_came(workers: Workers, members: Members) -> bool:
    job_spec, came, started = workers.job_spec, len(workers.nodes), members.node_count
    absent = sorted(set(range(started)) - {node.index for node in workers.nodes})
    missing = f"Node ranks missing: {', '.join(map(str, absent[:20]))}."
    fix = table("runs")["nodes-missing"].fix
    if members.strangers:
        fix += f" Node 0 refused {counted(members.strangers, 'connection')} with another configuration or secret."
    if came < job_spec.min_nodes:
        message = (
            f"Only {came} of the {job_spec.min_nodes} nodes needed reached node 0 in {job_spec.join_timeout_s:g} s."
        )
        _cut_short(workers, "nodes-missing", f"{message} {missing}", fix)
    elif absent and not job_spec.on_kubernetes:  # on Kubernetes, a pod that finds no free node is usual
        message = f"The sweep went ahead with {came} of {started} hosts. {missing}"
        workers.publish(Update(findings=[new_finding("nodes-missing", message, fix=fix)]))
    return came >= job_spec.min_nodes


async def _guarded(workers: Workers, phase: Phase, limit_s: float) -> bool:
    """Whether the job can go on. Whatever stops a phase, the results so far are kept."""
    try:
        await asyncio.wait_for(phase(workers), limit_s)
    except NodeLost:
        workers.complete = False
    except OutOfMemory as error:
        workers.complete = False
        workers.publish(Update(findings=error.findings))
    except asyncio.TimeoutError:
        message = f"The launch reached its time limit in {phase.__name__}."
        _cut_short(workers, "deadline-reached", message)
    except Exception as error:
        traceback.print_exc()
        message = f"The launch stopped in {phase.__name__}: {type(error).__name__}: {error}"
        _cut_short(workers, "step-failed", message, "See node 0's log; this says nothing against the hardware.")
    else:
        return True
    return False


def _cut_short(workers: Workers, code: str, message: str, fix: str | None = None) -> None:
    workers.complete = False
    workers.publish(Update(findings=[new_finding(code, message, fix=fix)]))


def _name_the_lost(workers: Workers) -> None:
    """A warning: from here, a preempted pod and a dead machine look alike."""
    message = "Its agent stopped answering during the run. What was measured until then is kept."
    fix = "Find out whether the node went down, or its pod or job was ended."
    lost = [node for node in workers.nodes if node.lost]
    if lost:
        findings = [new_finding("node-lost", message, node=n.name, fix=fix) for n in lost]
        workers.publish(Update(findings=findings))
