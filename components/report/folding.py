"""A fault that many nodes share is one line."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..core.types.findings import Finding, FindingStatus
from ..core.types.formatting import counted, listed

WORST_FIRST: tuple[FindingStatus, ...] = ("fail", "warn", "unknown", "pass")
_MOST_LINES_FOR_A_CODE = 5

# From the strictest likeness to the loosest. Messages about one fault often differ in their figures alone.
_LIKENESSES: tuple[Callable[[Finding], object], ...] = (
    lambda finding: finding.message,
    lambda finding: re.sub(r"\d[\d.,]*", "", f"{finding.message} {finding.fix}"),
    lambda finding: finding.fix,
    lambda finding: None,
)


@dataclass(frozen=True)
class Folded:
    """Findings of one code and status that say the same, or nearly."""

    members: list[Finding]

    @property
    def status(self) -> FindingStatus:
        return self.members[0].status

    @property
    def code(self) -> str:
        return self.members[0].code

    @property
    def varied(self) -> bool:
        return len({member.message for member in self.members}) > 1

    @property
    def message(self) -> str:
        first = self.members[0]
        if not self.varied:
            return first.message
        return f"{first.message} (The first of {len(self.members):,}{f', on {first.node}' if first.node else ''}.)"

    @property
    def fix(self) -> str | None:
        return self.members[0].fix

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(member.node for member in self.members if member.node))

    @property
    def where(self) -> str:
        nodes = self.nodes
        devices = listed(dict.fromkeys(member.device for member in self.members if member.device), 4)
        if len(nodes) <= 1:
            return ", ".join(filter(None, [*nodes, devices]))
        places = list(dict.fromkeys(map(place, self.members)))
        if len(places) <= 4:
            return "; ".join(places)
        return f"{counted(len(nodes), 'node')}: {listed(nodes, 4)}" + (f"; {devices}" if devices else "")


def place(finding: Finding) -> str:
    return ", ".join(filter(None, (finding.node, finding.device)))


def fold_findings(findings: Iterable[Finding]) -> list[Folded]:
    """Worst first, and otherwise in the order in which they were found, which puts a cause before its fallout."""
    lines: list[Folded] = []
    for of_a_code in _grouped(findings, lambda finding: (finding.status, finding.code)):
        groupings = (_grouped(of_a_code, likeness) for likeness in _LIKENESSES)
        lines += map(Folded, next(groups for groups in groupings if len(groups) <= _MOST_LINES_FOR_A_CODE))
    return sorted(lines, key=lambda line: WORST_FIRST.index(line.status))


def _grouped(findings: Iterable[Finding], key: Callable[[Finding], object]) -> list[list[Finding]]:
    groups = defaultdict(list)
    for finding in findings:
        groups[key(finding)].append(finding)
    return list(groups.values())
