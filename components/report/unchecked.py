"""The checks that could not look, for the verdict line."""

from collections import defaultdict

from ..core.types.catalog import CHECKS
from ..core.types.formatting import counted, listed
from ..model.record import Record

# These lead the list, in words. Any other check goes by its code.
_NAMES = {"gpu-xid": "Xid errors", "pcie-acs": "ACS", "gpu-health": "GPU health"}


def unchecked_sentence(record: Record) -> str:
    nodes: dict[str, set[str | None]] = defaultdict(set)
    for finding in (finding for group in record.groups() for finding in group.findings):
        if finding.status == "unknown" and finding.code in CHECKS:
            nodes[finding.code].add(finding.node)
    checked = sum(len(group.facts) for group in record.groups())

    def name(code: str) -> str:
        some = None not in nodes[code] and len(nodes[code]) < checked
        return _NAMES.get(code, code) + (f" (on {counted(len(nodes[code]), 'node')})" if some else "")

    codes = [code for code in dict.fromkeys([*_NAMES, *CHECKS]) if code in nodes]
    return f"Not looked at: {listed(map(name, codes), 4)}." if codes else ""
