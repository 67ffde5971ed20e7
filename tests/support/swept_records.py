"""Made-up records, for the steps that come after measuring."""

from datetime import UTC, datetime

from nccl_sweep.components.core.hardware.facts import NodeFacts
from nccl_sweep.components.core.types.cells import Measurement
from nccl_sweep.components.core.types.findings import Finding
from nccl_sweep.components.model.record import Record
from nccl_sweep.components.model.verdict import settle
from nccl_sweep.components.notify.announce import announce_verdict
from nccl_sweep.components.notify.memory import FileMemory


def fault(node=None, code="slow-node", status="fail", message="It is slow."):
    return Finding(code=code, status=status, node=node, message=message)


def checked(nodes=("a", "b", "c"), findings=(), **fields):
    facts = [NodeFacts(node=node) for node in nodes]
    known = {"run_id": "run-1", "cluster": "prod", "finished_at": datetime(2026, 1, 1, tzinfo=UTC), "facts": facts}
    return settle(Record(**known | fields, findings=list(findings)))


def swept(nodes=("a", "b", "c"), findings=(), **fields):
    cell = Measurement(
        collective="all_reduce", size_bytes=1 << 20, time_us=100.0, busbw_gb_per_s=14.0, algbw_gb_per_s=10.5
    )
    record = checked(
        nodes, findings, **{"engine": "torch", "backend": "nccl", "ranks": len(nodes), "measurements": [cell]} | fields
    )
    record.nodes = list(nodes)
    return record


def announce(config, record, origin):
    announce_verdict(config, record, origin, FileMemory())
