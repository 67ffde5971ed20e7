"""Which nodes a run gives cause to label, and which it clears."""

import re

from ..core.locate.blame import CODES
from ..core.locate.intermittent import INTERMITTENT
from ..model.record import Record


def blamed_nodes(record: Record) -> dict[str, str]:
    """By node, the code of its first failing finding, as a label's value."""
    blamed: dict[str, str] = {}
    for group in record.groups():
        for finding in group.findings:
            if finding.status == "fail" and finding.node:
                blamed.setdefault(finding.node, re.sub(r"[^A-Za-z0-9]+", "-", finding.code)[:63].strip("-"))
    return blamed


def cleared_nodes(record: Record, *, swept: bool) -> set[str]:
    """The nodes that were really tested and passed. A failure that nobody is blamed for may be anybody's."""
    tested: set[str] = set()
    for group in record.groups():
        unexplained = any(finding.status == "fail" and not finding.node for finding in group.findings)
        broken = any(cell.status in ("timeout", "error") or cell.wrong for cell in group.measurements)
        if not group.complete or unexplained or broken:
            continue
        if not swept:
            tested |= {facts.node for facts in group.facts}
        elif _used_gpus_and_network(group):
            tested |= set(group.nodes) - _slow_at_times(group) - _still_slow(group)
    return tested - set(blamed_nodes(record))


def _used_gpus_and_network(group: Record) -> bool:
    across_gpus = group.backend == "nccl" and not group.site.shared_gpu and len(group.nodes) > 1
    return across_gpus and any(cell.usable for cell in group.measurements)


def _slow_at_times(group: Record) -> set[str]:
    return {node for f in group.findings if f.code == INTERMITTENT for node in f.all_nodes or group.nodes}


def _still_slow(group: Record) -> set[str]:
    warned = (f for f in group.findings if f.status == "warn" and f.code in ("regression", *CODES))
    return {node for finding in warned for node in finding.all_nodes}
