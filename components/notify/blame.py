"""Which nodes a run gives cause to label, and which it clears."""

import re

from ..analysis.history.nodes import passed_nodes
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
    """The nodes that were really tested and passed."""
    tested: set[str] = set()
    for group in record.groups():
        if swept and group.backend == "nccl" and not group.site.shared_gpu:
            tested |= passed_nodes(group)
        elif not swept and group.complete and all(f.node for f in group.findings if f.status == "fail"):
            tested |= {facts.node for facts in group.facts}
    return tested - set(blamed_nodes(record))
