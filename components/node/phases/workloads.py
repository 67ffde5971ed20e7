"""The training check and the site's own command."""

import asyncio
from dataclasses import asdict, replace
from typing import Any

from ...core.protocol.job_spec import Training
from ...core.protocol.updates import Update
from ...core.types.registry import new_finding
from ...core.types.workloads import CommandResult, TrainingResult
from ..agent.host import Host, kill_ranks
from ..agent.programs import run_program
from ..coordinator.members import Node
from ..coordinator.memory import check_memory
from ..coordinator.process_group import GroupFailure
from ..coordinator.workers import Workers

_COMMAND_PORT = 29571  # for the command's own rendezvous, clear of torchrun's default and of the agents' port
_OUTPUT_BYTES = 8192  # of node 0's output, and of the first nodes where the command failed
_MOST_FAILURES_IN_FULL = 16
_QUIET_OUTPUT_BYTES = 1024  # of any other node's,
_ALL_QUIET_BYTES = 256 << 10  # and of all those together, since the results must fit through node 0's log


async def train(workers: Workers) -> None:
    settings = workers.job_spec.training
    if settings is None:
        return
    workers.announce("training check")
    try:
        together = await _samples_per_s(workers, workers.nodes, settings)
        alone = await _samples_per_s(workers, workers.nodes[:1], settings) if len(workers.nodes) > 1 else together
    except GroupFailure as failure:
        fix = "Compare with the sweep: if that passed, look at the image's torch and cuDNN."
        message = f"The training check did not finish: {failure}"
        workers.publish(Update(findings=[new_finding("training-failed", message, fix=fix)]))
        return
    ranks = sum(node.ranks for node in workers.nodes)
    result = TrainingResult(
        node_count=len(workers.nodes),
        ranks=ranks,
        **asdict(settings),
        samples_per_s=together,
        one_node_samples_per_s=alone,
        scaling_efficiency=together / (alone * ranks / workers.nodes[0].ranks),
    )
    workers.publish(Update(training=result))


async def _samples_per_s(workers: Workers, nodes: list[Node], settings: Training) -> float:
    group, timeout_s = workers.group(nodes, engine="torch"), workers.job_spec.grid.cell_timeout_s
    try:
        await group.start()
        await group.join({}, timeout_s)
        times_s = await group.call("training:train", timeout_s + settings.steps, **asdict(settings))
    except GroupFailure as failure:
        await group.kill()
        await check_memory(failure.by_node)
        raise
    await group.leave(timeout_s)
    return float(len(times_s) * settings.batch_size * settings.steps / max(times_s))


async def run_command(workers: Workers) -> None:
    command = workers.job_spec.command
    if command is None:
        return
    workers.announce("the site's command")
    shared = {"NNODES": len(workers.nodes), "MASTER_ADDR": workers.nodes[0].address, "MASTER_PORT": _COMMAND_PORT}
    places = [shared | {"NODE_RANK": rank, "NPROC_PER_NODE": node.ranks} for rank, node in enumerate(workers.nodes)]
    calls = (
        node.call(_run, node.name, command.run, command.timeout_s, place)
        for node, place in zip(workers.nodes, places, strict=True)
    )
    results = _shortened(await asyncio.gather(*calls))
    findings = [
        new_finding(
            "command-failed",
            f"The site's command was ended after {command.timeout_s:g} s."
            if result.exit_status is None
            else f"The site's command exited with status {result.exit_status}.",
            node=result.node,
        )
        for result in results
        if result.exit_status != 0
    ]
    workers.publish(Update(commands=results, findings=findings))


def _shortened(results: list[CommandResult]) -> list[CommandResult]:
    failed = [result.node for result in results if result.exit_status != 0]
    in_full = {results[0].node, *failed[:_MOST_FAILURES_IN_FULL]}
    kept = min(_QUIET_OUTPUT_BYTES, _ALL_QUIET_BYTES // len(results))
    return [result if result.node in in_full else replace(result, output=result.output[-kept:]) for result in results]


async def _run(host: Host, name: str, run: list[str], timeout_s: float, place: dict[str, Any]) -> CommandResult:
    await kill_ranks(host, list(host.ranks))  # the command gets the GPUs to itself
    # torchrun reads the PET_ names, and an operator's own values would describe a job with the excluded nodes in it.
    variables = {prefix + key: str(value) for key, value in place.items() for prefix in ("", "PET_")}
    variables |= {"RANK": variables["NODE_RANK"], "WORLD_SIZE": variables["NNODES"]}
    return replace(await run_program(host, run, timeout_s, _OUTPUT_BYTES, variables), node=name)
