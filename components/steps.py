"""The steps: plain functions, files in and files out.

Kubeflow, Argo and the command line all call these. A failed Kubeflow task uploads nothing, so only `plan` and `gate`
ever fail: the steps between write what went wrong into the record. Each step imports only what it needs, and none
imports torch, which the steps' image lacks.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from .core.protocol.updates import Progress, Update
from .core.types.findings import Finding
from .core.types.registry import new_finding
from .interrupts import interrupted_at
from .launch.launcher import launcher_for
from .launch.local import Hosts
from .logs import keep_traceback, known_secrets
from .model.config import Config
from .model.config.credentials import split_secrets
from .model.errors import CannotComplete, InputError
from .model.plan import Plan, read_plan, write_plan
from .model.record import Record, read_record
from .model.recorder import Recorder, RecordPath, new_record
from .model.verdict import EXIT_STATUS
from .notify.memory import FileMemory, Memory
from .notify.origin import Origin
from .notify.tolerance import tolerated

OnProgress = Callable[[Progress], None]

# By pipeline, its steps in order. Kubeflow, Argo and the command line are all built from these two tables.
ORDER = {
    "sweep": ("plan", "preflight", "sweep", "analyze", "report", "notify", "gate"),
    "preflight": ("plan", "preflight", "report", "notify", "gate"),
    "qualify": ("plan", "preflight", "sweep", "analyze", "report", "notify", "gate"),
    "compare": ("compare",),
}
# By step, the files that it reads and the one that it writes. A step reads the latest file of each name.
READS: dict[str, tuple[str, ...]] = dict.fromkeys(("sweep", "analyze", "notify", "gate"), ("plan", "record"))
READS |= {"preflight": ("plan",), "report": ("record",)}
WRITES = {"plan": "plan"} | dict.fromkeys(("preflight", "sweep", "analyze", "report"), "record")

_INTERRUPTED, _STEP_FAILED = "interrupted", "step-failed"


def plan(
    config: Config, plan_path: Path, run_id: str | None = None, *, sweeping: bool = True, offline: bool = False
) -> Plan:
    """Refuse whatever would fail later, before any GPU is taken."""
    now = datetime.now(UTC)
    made = Plan(run_id=run_id or f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}", started_at=now, config=config)
    if not offline:
        launcher_for(config).check(made, sweeping)
    known_secrets.update(split_secrets(config)[1].values())
    if sweeping and not offline:
        from .analysis.analyze import prepare

        prepare(made)
    write_plan(made, plan_path)
    return made


def preflight(
    plan_path: Path,
    record_out: Path,
    root: Path = Path("/"),
    on_progress: OnProgress | None = None,
    deadline: datetime | None = None,
) -> None:
    planned = read_plan(plan_path)
    with _recording("preflight", Recorder(new_record(planned), record_out, on_progress), deadline) as recorder:
        from .analysis.history.coverage import unchecked_findings

        launcher_for(planned.config, root=root).preflight(planned, recorder)
        recorder.apply(Update(findings=list(unchecked_findings(recorder.record))))


def sweep(
    plan_path: Path,
    record_in: Path,
    record_out: RecordPath,
    on_progress: OnProgress | None = None,
    hosts: Hosts | None = None,
    deadline: datetime | None = None,
) -> None:
    planned = read_plan(plan_path)
    with _recording("sweep", Recorder(read_record(record_in), record_out, on_progress), deadline) as recorder:
        record = recorder.record
        # Without a warning, an incomplete preflight only had no node to look at, as in a pool that scales from zero.
        preflight_broke = not record.complete and any(f.status == "warn" and not f.node for f in record.findings)
        record.complete, record.engine, record.finished_at = False, planned.config.sweep.likely_engine, None
        recorder.save()
        if any(finding.code == _INTERRUPTED for finding in record.findings):
            return
        launcher_for(planned.config, hosts).sweep(planned, recorder)
        record.complete &= not preflight_broke


def note_interruption(record_path: Path, interrupt: KeyboardInterrupt) -> None:
    """For one that falls between two steps."""
    with _recording("sweep", Recorder(read_record(record_path), record_path)):
        raise interrupt


def analyze(plan_path: Path, record_in: Path, record_out: Path) -> None:
    with _recording("analyze", Recorder(read_record(record_in), record_out)) as recorder:
        from .analysis.analyze import analyze_and_save

        recorder.record = analyze_and_save(recorder.record, read_plan(plan_path).config)


def report(record_path: Path, folder: Path) -> None:
    """Write report.html, summary.md, measurements.csv and metrics.prom. If that fails, the record says so."""
    record = read_record(record_path)
    try:
        from .report.files import write_report

        write_report(record, folder)
    except Exception as error:
        recorder = Recorder(record, record_path)
        record.complete = False
        recorder.note(_failure("report", error))


def notify(plan_path: Path, record_path: Path, origin: Origin | None = None, memory: Memory | None = None) -> None:
    """Tell whoever the site has chosen. What cannot be delivered is said on standard error.

    It fails only if a qualified node cannot be changed, since the verdict would then promise what did not happen.
    """
    from .notify.announce import announce_verdict

    planned, record = read_plan(plan_path), read_record(record_path)
    if record.qualifies and planned.config.on_kubernetes:
        from .notify.conditions import update_nodes

        if not update_nodes(planned, record):  # it runs every few minutes, and has nothing new to say
            return
    announce_verdict(planned.config, record, origin, memory or FileMemory())


def gate(record_path: Path, fail_on: str = "fail") -> int:
    """The exit status. `fail_on` is fail, warn or never."""
    verdict = read_record(record_path).verdict
    if fail_on == "never":
        return 0
    return 1 if verdict == fail_on else EXIT_STATUS[verdict]


def cleanup(config: Config, run_id: str) -> None:
    """Remove whatever the run left on the cluster. A failure is said on standard error and changes no result."""
    with tolerated(f"clean up; `nccl-sweep cleanup` removes what is left of the run {run_id}"):
        launcher_for(config).cleanup(config, run_id)


@contextmanager
def _recording(step: str, recorder: Recorder, deadline: datetime | None = None) -> Iterator[Recorder]:
    """Turn a step's failure into a finding, and keep the record incomplete if this or an earlier step failed."""
    unfinished = _unfinished(recorder.record)
    try:
        with interrupted_at(deadline):
            yield recorder
    except KeyboardInterrupt as interrupt:
        message = f"The run was interrupted during {step}{f': {interrupt}' if interrupt.args else ''}."
        unfinished.append(new_finding(_INTERRUPTED, message))
    except Exception as error:
        unfinished.append(_failure(step, error))
    finally:
        for finding in unfinished:
            recorder.record.complete = False
            recorder.note(finding)
        recorder.record.finished_at = recorder.record.finished_at or datetime.now(UTC)
        recorder.save()


def _unfinished(record: Record) -> list[Finding]:
    return [finding for finding in record.findings if finding.code in (_INTERRUPTED, _STEP_FAILED)]


def _failure(step: str, error: Exception) -> Finding:
    if not isinstance(error, InputError | CannotComplete):
        keep_traceback(error)
    message = f"The {step} step could not finish: {str(error) or type(error).__name__}"
    return new_finding(_STEP_FAILED, message)
