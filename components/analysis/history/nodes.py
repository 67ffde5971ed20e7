"""What one run says of each of its nodes, and each node over time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ...core.locate.acceptance import best_by_rail
from ...core.locate.blame import CODES
from ...core.locate.intermittent import INTERMITTENT
from ...model.record import Record
from ...model.trend import NodeResult, NodeTrend

_MOST_RESULTS = 60


def passed_nodes(group: Record) -> set[str]:
    """Those that were tested with a peer and passed. A failure that nobody is blamed for may be anybody's."""
    if group.qualifies:
        return {row.node for row in group.acceptance if row.result == "pass"}
    failures = [finding for finding in group.findings if finding.status == "fail"]
    broken = any(cell.status in ("timeout", "error") or cell.wrong for cell in group.measurements)
    tested = len(group.nodes) > 1 and any(cell.usable for cell in group.measurements)
    if not group.complete or not tested or broken or not all(finding.node for finding in failures):
        return set()
    unsteady = {node for f in group.findings if f.code == INTERMITTENT for node in f.all_nodes or group.nodes}
    slow = (f for f in group.findings if f.status == "warn" and f.code in ("regression", *CODES))
    return set(group.nodes) - unsteady - {node for finding in (*failures, *slow) for node in finding.all_nodes}


def rail_cell(group: Record) -> str:
    """Rails of two runs may be compared only if this is the same."""
    m = next((m for m in group.pair_measurements if m.rail is not None), None)
    return f"{group.backend} {group.engine} {m.timing} {m.size_bytes}" if m else ""


def node_results(group: Record) -> Iterator[NodeResult]:
    passed, rails, cell = passed_nodes(group), best_by_rail(group.pair_measurements), rail_cell(group)
    faults = defaultdict(list)
    for finding in group.findings:
        if finding.status == "fail" and finding.node:
            faults[finding.node].append(finding.code)
    for node in sorted({*passed, *faults, *rails}):
        # A peer that a healthy candidate kept up with has shown the same as that candidate.
        vouched = group.qualifies and passed and not any(f.code == "slow-peers" for f in group.findings)
        is_peer = vouched and all(row.node != node for row in group.acceptance)
        yield NodeResult(
            node=node,
            run_id=group.run_id,
            started_at=group.started_at,
            result="fail" if faults[node] else "pass" if node in passed or is_peer else "untested",
            codes=list(dict.fromkeys(faults[node])),
            rails=rails.get(node, {}),
            cell=cell,
        )


def add_results(trend: NodeTrend, newest_first: Sequence[NodeResult]) -> NodeTrend:
    """Failures in a row count once, so a repeat offender is one that passed, or was repaired, and failed again."""
    judged = [result for result in newest_first if result.result != "untested"]
    before = [*(result.result for result in judged[1:]), "pass"]
    trend.last_passed = next((result.started_at for result in judged if result.result == "pass"), None)
    trend.failing = bool(judged) and judged[0].result == "fail"
    trend.failures = sum((now.result, last) == ("fail", "pass") for now, last in zip(judged, before, strict=False))
    trend.failure_codes = [code for code, _ in Counter(code for r in judged for code in r.codes).most_common()]
    trend.results = [result for result in newest_first if result.rails or result.codes][:_MOST_RESULTS][::-1]
    return trend
