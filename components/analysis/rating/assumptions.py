"""Saying so where a result rests on taking imported output for NCCL's own choice."""

from collections.abc import Iterable, Iterator

from ...core.types.findings import Finding
from ...core.types.registry import new_finding
from ...model.record import Record

SETTINGS_ASSUMED = "settings-assumed"
_FIX = "If anything was forced, say so with --ran-with 'NCCL_ALGO=Ring NCCL_PROTO=LL'; if not, with --ran-with default."
# Each holds a curve to a figure that depends on the algorithm and protocol.
_DEPENDENT = ("below-floor", "below-ceiling", "below-published", "bandwidth-dip")


def assumption(records: Iterable[Record], subject: str = "The output") -> str | None:
    names = sorted({name for record in records for name in record.assumed_settings()})
    return f"{subject} does not show {' or '.join(names)}, so NCCL's own choice is assumed." if names else None


def assumption_warnings(records: Iterable[Record], subject: str = "The output") -> list[str]:
    return [f"{words} {_FIX}"] if (words := assumption(records, subject)) else []


def assumption_findings(group: Record, baselines: Iterable[Record] = ()) -> Iterator[Finding]:
    """Of a group that has been judged."""
    compared = bool(group.assessment and group.assessment.baseline_runs)
    rated = any(finding.code in _DEPENDENT and finding.status != "unknown" for finding in group.findings)
    own = assumption([group]) if compared or rated else None
    if words := own or (compared and assumption(baselines, "The output of a baseline")):
        yield new_finding(SETTINGS_ASSUMED, words)
