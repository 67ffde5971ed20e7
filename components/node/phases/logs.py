"""The last phase of every launch: what the ranks' own logs say."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import replace

from ...core.hardware.fabric_detection import detect_fabric
from ...core.hardware.fabrics import AUTO
from ...core.nccl_log.scanner import scan_lines
from ...core.nccl_log.signatures import signature_code
from ...core.nccl_log.summary import LogSummary
from ...core.nccl_log.sweep_diagnosis import Circumstances, diagnose_sweep
from ..agent.host import Host
from ..coordinator.members import Node
from ..coordinator.workers import Workers

_SCAN_S = 90.0
_MAX_LINE_CHARACTERS = 1 << 20


async def read_logs(workers: Workers) -> None:
    scanned: dict[str, LogSummary] = {}

    async def ask(node: Node) -> None:
        scanned.update(await workers.on_nodes(scan_logs, nodes=[node], timeout_s=_SCAN_S))

    try:
        await asyncio.gather(*map(ask, workers.everyone))
    finally:  # after an interrupt there are only seconds, and one silent node must not cost the others' answers
        summary = LogSummary()
        for node in workers.everyone:
            summary.add(scanned.get(node.name, LogSummary()), as_host=node.name)
        update = diagnose_sweep(summary, _circumstances(workers))
        workers.publish(replace(update, findings=workers.job_spec.policy.apply(update.findings)))


async def scan_logs(host: Host) -> LogSummary:
    # In a thread, so that heartbeats go on.
    return await asyncio.to_thread(scan_lines, _lines(host))


def _lines(host: Host) -> Iterator[str]:
    """A variant is the site's experiment, and may turn the fabric off on purpose."""
    for path in [path for log in host.logs if log.variant is None for path in (log.nccl, log.output)]:
        with contextlib.suppress(FileNotFoundError), path.open(encoding="utf-8", errors="replace") as file:
            while line := file.readline(_MAX_LINE_CHARACTERS):
                yield line.rstrip("\n")


def _circumstances(workers: Workers) -> Circumstances:
    cells = [m for section in workers.measurements.values() for m in section if not m.variant]
    across_nodes = any((m.node_count or 0) > 1 for m in cells)
    failed = [m for m in cells if m.status in ("timeout", "error")]
    faults = {finding.code for finding in workers.findings if finding.status == "fail"}
    starved = any(finding.code == "rank-out-of-memory" for finding in workers.findings)
    facts = [node.facts for node in workers.everyone if node.facts]
    fabric = detect_fabric(facts, workers.job_spec.policy)
    may_have_rdma = any(node.ports is None or any(port.active for port in node.ports) for node in facts)
    return Circumstances(
        fabric=fabric,
        fabric_in_doubt=fabric == "tcp" and workers.job_spec.fabric == AUTO and may_have_rdma,
        swept=[node.name for node in workers.nodes],
        in_racks={node.name for nodes in workers.racks().values() for node in nodes if across_nodes},
        shared_gpu=workers.job_spec.grid.share_gpu,
        broke=bool(failed) or not workers.complete or len(workers.nodes) < len(workers.everyone),
        lost_a_rank=starved
        or any(node.lost for node in workers.everyone)
        or bool(faults & {"rank-crashed", "rank-hung"}),
        ran_out_of_memory=any(signature_code(m.reason or "") == "out-of-memory" for m in failed),
        measured=any(m.status == "ok" for m in cells),
    )
