"""Merges similar findings, so that a fault on many nodes takes one line."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from ..core.types.findings import Finding
from ..core.types.formatting import counted, listed

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

_WORST_FIRST = ("fail", "warn", "unknown", "note", "pass")
_MAX_LINES_PER_CODE = 5

# What findings must share to be merged, strictest first. Messages about one fault often differ only in their numbers.
_MERGE_KEYS: tuple[Callable[[Finding], Hashable], ...] = (
    lambda finding: finding.message,
    lambda finding: re.sub(r"\d[\d.,]*", "", f"{finding.message} {finding.fix}"),
    lambda finding: finding.fix,
    lambda finding: None,
)


class MergedFinding:
    """Findings with the same code and status, and the same or nearly the same message."""

    def __init__(self, members: list[Finding]) -> None:
        first = members[0]
        self.members, self.status, self.code, self.fix = members, first.status, first.code, first.fix
        self.nodes = list(dict.fromkeys(node for member in members for node in member.all_nodes))
        self.varied = any(member.message != first.message for member in members)
        self.message = first.message
        if self.varied:
            on = f", on {listed(first.all_nodes)}" if first.all_nodes else ""
            self.message += f" (The first of {len(members):,}{on}.)"

    @property
    def where(self) -> str:
        """The nodes and devices, abridged if they are many."""
        devices = listed(dict.fromkeys(member.device for member in self.members if member.device), 4)
        if len(self.nodes) <= 1:
            return ", ".join(filter(None, [*self.nodes, devices]))
        places = list(dict.fromkeys(filter(None, map(place, self.members))))
        if len(places) <= 4:
            return "; ".join(places)
        return f"{counted(len(self.nodes), 'node')}: {listed(self.nodes, 4)}" + (f"; {devices}" if devices else "")

    def __str__(self) -> str:
        return f"{self.code}{f' ({self.where})' if self.where else ''}: {self.message}"


def place(finding: Finding) -> str:
    return ", ".join(filter(None, (listed(finding.all_nodes), finding.device)))


def merge_findings(findings: Iterable[Finding]) -> list[MergedFinding]:
    """Worst first, then in the order found, which puts a cause before its secondary errors."""
    merged: list[MergedFinding] = []
    for same_code in group_by(findings, lambda finding: (finding.status, finding.code)).values():
        groupings = (group_by(same_code, key).values() for key in _MERGE_KEYS)
        merged += map(MergedFinding, next(groups for groups in groupings if len(groups) <= _MAX_LINES_PER_CODE))
    return sorted(merged, key=lambda finding: _WORST_FIRST.index(finding.status))


def group_by(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
