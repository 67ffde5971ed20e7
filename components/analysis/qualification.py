"""Whether each candidate is qualified: pass, fail or untested."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from ..core.locate.acceptance import best_alone, best_by_rail
from ..core.locate.pairing import CONTROL
from ..core.types.findings import Finding
from ..core.types.formatting import bandwidth
from ..core.types.registry import new_finding, table
from ..model.advice import NodeAcceptance
from ..model.record import Record
from ..model.trend import NodeResult
from ..model.verdict import NOT_QUALIFIED, settle
from .acceptance import identified
from .history.nodes import rail_cell
from .rating.racks import judge_nics
from .rating.standards import standards_of

_SLOW_PEERS = "slow-peers"
_CLEARLY = 0.85  # of another run's level, which the load on the fabric moves too
_ACROSS_RAILS = 0.9  # rails differ from each other a little
# A test of the node itself that gave no result, or a doubtful one.
_DOUBTS = {
    *((code, "unknown") for code in ("rails", _SLOW_PEERS, "dcgm", "probe-timeout")),
    *((code, "warn") for code in ("gpu-matmul", "gpu-copy", "node-all-reduce", "probe-timeout")),
}
# These hold for every candidate, even where a dead one explains the other failures of the launch.
_SHARED = ("gpu-unused", "socket-fallback", "nvlink-unused", "below-ceiling")


def qualify(record: Record, earlier: Sequence[NodeResult] = ()) -> Record:
    """Set `acceptance` in each group. `earlier` are the history's results, newest first."""
    candidates = record.config["qualify"]["nodes"]
    interrupted = any(f.code in ("interrupted", "step-failed") for group in record.groups() for f in group.findings)
    for group in record.groups():
        own = [name for name in group.selected_nodes if name in candidates]
        if group is record:
            own += [name for name in candidates if all(name not in other.selected_nodes for other in record.groups())]
        kept = [f for f in group.findings if f.code not in (NOT_QUALIFIED, _SLOW_PEERS, "below-ceiling")]
        standards = standards_of(group)
        found = [*judge_nics(group, standards, any_variant=True), *_slow_peers(group, own, earlier)]
        group.findings = list(_sparing_peers(kept, own)) + standards.policy.apply(found)
        rows = [_row(group, name, group.complete and not interrupted) for name in own]
        group.acceptance = [row for row, _ in rows]
        for row, why in rows:
            if row.result == "untested":
                group.findings.append(new_finding(NOT_QUALIFIED, f"Not qualified yet. {why}", node=row.node))
    return settle(record)


def _sparing_peers(findings: list[Finding], candidates: list[str]) -> Iterator[Finding]:
    """A peer's ranks hang, and its counters grow, when a candidate fails. Only its own checks say anything of it."""
    has_fault = any(finding.status == "fail" and finding.node in candidates for finding in findings)
    for finding in findings:
        if finding.node in (None, *candidates):
            yield finding
        elif not has_fault or (finding.code in table("checks") and not finding.code.endswith("-counters")):
            yield replace(finding, status="warn") if finding.status == "fail" else finding


def _slow_peers(group: Record, candidates: list[str], earlier: Sequence[NodeResult]) -> Iterator[Finding]:
    """Slow peers would let a slow candidate through. One that is under their former level is not cleared."""
    controls = [m for m in group.pair_measurements if m.purpose == CONTROL]
    now, best = best_by_rail(controls), best_by_rail(group.pair_measurements)
    levels = next(iter(now.values()), {})
    passed = [r.rails for r in earlier if r.node in now and r.result == "pass" and r.cell == rail_cell(group)]
    for rail, level in levels.items():
        own = {name: best[name][rail] for name in candidates if rail in best.get(name, {})}
        before = [rails[rail] for rails in passed if rail in rails][:10]
        usual = max([median(before) if before else _ACROSS_RAILS * median(levels.values()), *own.values()])
        if 0 < level < _CLEARLY * usual:
            seen = f"{bandwidth(level)} with each other on rail {rail}"
            yield new_finding(_SLOW_PEERS, f"The peers get {seen}; expected {bandwidth(usual)}.", nodes=sorted(now))
            message = f"With these slow peers, its rail {rail} gets less than the {bandwidth(usual)} expected."
            for name in (name for name in own if own[name] < _CLEARLY * usual):
                yield new_finding(_SLOW_PEERS, message, status="unknown", node=name)


def _row(group: Record, name: str, finished: bool) -> tuple[NodeAcceptance, str]:
    """With the reason why it is untested."""
    own = [finding for finding in group.findings if name in finding.all_nodes]
    faults = [f.code for f in own if f.status == "fail" and f.node]
    other_dead = any(f.code.startswith("dead-") and f.node for f in group.findings)
    general = [f for f in group.findings if not f.node and (not f.nodes or name in f.nodes)]
    gaps = [f for f in general if f.status == "fail" and (f.code in _SHARED or not other_dead)]
    gaps += [f for f in own if (f.code, f.status) in _DOUBTS]
    tested = finished and any(f.code == "rails" and f.status == "pass" for f in own)
    if not tested:  # what ended the run is found last
        gaps += [f for f in reversed(group.findings) if f.status == "warn" and f.code not in table("checks")]
    row = NodeAcceptance(
        node=name,
        result="fail" if faults else "pass" if tested and not gaps else "untested",
        reasons=list(dict.fromkeys(faults or [f.code for f in gaps[:1]] or ["pairs-untested"] * (not tested))),
        warnings=list(dict.fromkeys(f.code for f in own if f.status == "warn")),
        node_busbw_gb_per_s=best_alone(group.node_measurements).get(name),
        rail_busbw_gb_per_s=min(best_by_rail(group.pair_measurements).get(name, {}).values(), default=None),
    )
    why = gaps[0].message if gaps else "No pod of the launch ran on it; is it busy?"
    return identified(row, next((facts for facts in group.facts if facts.node == name), None)), why
