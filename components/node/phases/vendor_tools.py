"""DCGM's diagnostics and perftest, where the image has them."""

import asyncio
import re
from dataclasses import replace

from ...core.hardware.dcgm import DIAGNOSTICS_S, judge_diagnostics
from ...core.protocol.updates import Update
from ...core.types.findings import Finding
from ..agent.host import Host, kill_ranks
from ..agent.programs import has_program, run_program
from ..cancelling import cancel
from ..coordinator.members import Node
from ..coordinator.workers import Workers

_START_S = 1.0  # for a server to listen
_PERFTEST_S = 30.0
_PERFTEST_ROW = re.compile(r"^\s*8388608\s+\d+\s+[\d.]+\s+([\d.]+)", re.MULTILINE)

End = tuple[Node, str]  # with its NIC


async def run_dcgm(workers: Workers, nodes: list[Node], level: int) -> None:
    workers.announce("DCGM's diagnostics")
    limit_s = 60 + 3 * DIAGNOSTICS_S[level]
    answers = await workers.on_nodes(_diagnose, level, limit_s, nodes=nodes, timeout_s=limit_s + 30)
    answers = {node.name: answers.get(node.name, judge_diagnostics("no answer")) for node in nodes}
    findings = [replace(finding, node=name) for name, own in answers.items() for finding in own]
    workers.publish(Update(findings=workers.job_spec.policy.apply(findings)))


async def _diagnose(host: Host, level: int, limit_s: float) -> list[Finding]:
    if not has_program(host, "dcgmi"):
        return []
    await kill_ranks(host, list(host.ranks))  # DCGM fails a GPU that is in use
    # Where a host engine runs already, this one ends at once, and dcgmi uses the other.
    serve = ["nv-hostengine", "--no-daemon", "--pid", str(host.folder / "dcgm.pid")]
    engine = asyncio.create_task(run_program(host, serve, limit_s, 1))
    try:
        await asyncio.wait([engine], timeout=3 * _START_S)
        result = await run_program(host, ["dcgmi", "diag", "-r", str(level), "-j"], limit_s, 1 << 20)
    finally:
        await cancel(engine)
    return judge_diagnostics(result.output)


async def explain_rail(suspect: End, first: End, second: End, gpu: int, min_slowdown: float) -> list[str]:
    """Whether a slow rail is the wire, GPUDirect or NCCL, and then the figures. Empty if perftest cannot say."""
    lines: list[str] = []
    for memory, cause in (("host", "the NIC, its cable or its switch port"), ("GPU", "GPUDirect: check PCIe and ACS")):
        options = [f"--use_cuda={gpu}"] * (memory == "GPU")
        usual = await _write_bandwidth(second, first, options)
        if not usual:
            return lines and ["perftest finds the wire healthy, and cannot use GPU memory here.", *lines]
        own = await _write_bandwidth(suspect, first, options)
        lines.append(f"ib_write_bw from {memory} memory: {own:g} Gb/s, and {usual:g} between the peers")
        if own < usual * (1 - min_slowdown):
            return [f"perftest points to {cause}.", *lines]
    return ["perftest finds the wire and GPUDirect healthy, which points to NCCL or its settings.", *lines]


async def _write_bandwidth(client: End, server: End, options: list[str]) -> float:
    """In Gb/s, or 0 if it failed."""
    serving = server[0].call(_perftest, ["-d", server[1], *options], 0.0)
    sending = client[0].call(_perftest, ["-d", client[1], *options, server[0].address], _START_S)
    return (await asyncio.gather(serving, sending))[1]


async def _perftest(host: Host, options: list[str], delay_s: float) -> float:
    if not has_program(host, "ib_write_bw"):
        return 0.0
    await asyncio.sleep(delay_s)
    gid = host.environment.get("NCCL_IB_GID_INDEX", "")
    run = ["ib_write_bw", "-s", "8388608", "-D", "3", "-F", "--report_gbits", *["-x", gid] * gid.isdecimal(), *options]
    row = _PERFTEST_ROW.search((await run_program(host, run, _PERFTEST_S, 1 << 14)).output)
    return float(row[1]) if row else 0.0
