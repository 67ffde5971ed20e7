"""The first phase: which backend the job has, how many ranks each node gets, and which nodes cannot take part."""

import asyncio
from typing import Any

from ...core.protocol.updates import Update
from ...core.sweep.grid import Grid
from ...core.types.codec import decode
from ...core.types.registry import new_finding
from ...core.types.software import Software, communication_settings
from ..agent.host import Host, call_ranks, kill_ranks
from ..coordinator.members import Node, NodeLost
from ..coordinator.memory import check_memory
from ..coordinator.process_group import START_TIMEOUT_S
from ..coordinator.workers import Workers
from ..probes.checker import enforced_settings

_MOST_ON_CPUS = 8
_NO_LIBRARY = "Use an image with NCCL or with torch 2.2 or later, and check the pod's GPUs."


async def set_up(workers: Workers) -> None:
    workers.announce("starting ranks")
    grid = workers.job_spec.grid
    problems: dict[str, tuple[str, str]] = {}
    usable_gpus = {node.name: node.gpus for node in workers.nodes}
    described: dict[str, Any] = {}
    engines = set()
    if grid.engine != "nccl-tests":
        answers = await workers.on_nodes(call_ranks, "device:describe", [0], {}, timeout_s=START_TIMEOUT_S)
        await check_memory((node, answer) for node in workers.nodes for answer in answers.get(node.name, []))
        for node in workers.nodes:
            if node.lost:  # perhaps preempted, which is no fault of the node's
                raise NodeLost(node)
            answer = answers.get(node.name, [None])[0]
            if answer and answer.state == "done":
                usable_gpus[node.name], described[node.name] = answer.value["gpus"], answer.value["software"]
                engines.add(answer.value["engine"])
            else:
                problems[node.name] = f"Its first rank {answer.error if answer else 'did not start'}.", _NO_LIBRARY
        has_gpus = grid.engine == "nccl" or any(usable_gpus[name] for name in described)
        workers.engine = "nccl" if "nccl" in engines else "torch"
        workers.backend = ("nccl" if has_gpus else "gloo") if grid.backend == "auto" else grid.backend
    # Where the agents find no GPU at all, nccl-tests may bring a driver library of its own, and has the last word.
    counted = grid.engine != "nccl-tests" or any(usable_gpus.values())
    for node in workers.nodes:
        gpus = usable_gpus[node.name] if workers.backend == "nccl" else 0
        node.ranks = grid.ranks_on_node(gpus, len(workers.everyone))
        if (workload := workers.job_spec.replay) and workers.job_spec.only_replay and not (gpus or grid.ranks_per_node):
            node.ranks = min(-(-workload.ranks // len(workers.nodes)), _MOST_ON_CPUS)
        if counted and workers.backend == "nccl" and (problem := _too_few_gpus(node, gpus, grid)):
            problems.setdefault(node.name, problem)
    _leave_out(workers, problems)
    await asyncio.gather(*(node.call(_keep_ranks, node.ranks) for node in workers.nodes))
    if workers.nodes:
        first = workers.nodes[0]
        software = described.get(first.name, {}) | {"settings": await first.call(_settings)}
        workers.enforced = await first.call(_enforced)
        if workers.backend == "gloo":
            software |= {"nccl": None, "nccl_library": None}
        workers.software = decode(Software, software)
        workers.publish(Update(software=workers.software))


def _too_few_gpus(node: Node, gpus: int, grid: Grid) -> tuple[str, str] | None:
    if not gpus and grid.engine == "nccl-tests":
        return "CUDA finds no GPU here, and does on other nodes.", "Check the driver and the pod's GPUs."
    if not gpus:
        return "It has no GPU that NCCL can use.", "Check the driver, the pod's GPUs, and that the image has NCCL."
    if node.ranks > gpus and not grid.share_gpu:
        return f"It has {gpus} GPUs for {node.ranks} ranks.", "Lower sweep.ranks_per_node, or find the missing GPUs."
    return None


def _leave_out(workers: Workers, problems: dict[str, tuple[str, str]]) -> None:
    """What every node suffers from is the run's own set-up, and blames none of them."""
    shared = len(problems) == len(workers.nodes)
    findings = [
        new_finding("cannot-start", message, status="warn" if shared else "fail", node=name, fix=fix)
        for name, (message, fix) in problems.items()
    ]
    workers.publish(Update(findings=findings))
    workers.nodes = [node for node in workers.nodes if node.name not in problems]


async def _keep_ranks(host: Host, count: int) -> None:
    await kill_ranks(host, [local_rank for local_rank in host.ranks if local_rank >= count])


async def _enforced(host: Host) -> dict[str, str]:
    return enforced_settings(host.environment)


async def _settings(host: Host) -> dict[str, str]:
    return communication_settings(host.environment)
