"""Which nodes a run has missed, and which the runs of the last week have."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from ...core.types.findings import Finding
from ...core.types.formatting import counted
from ...core.types.registry import new_finding
from ...model.record import Record
from ...model.verdict import LOW_COVERAGE
from .summary import RunSummary

SAMPLE_ONLY = "sample-only"
_WEEK = timedelta(days=7)


def unchecked_findings(record: Record) -> Iterator[Finding]:
    """Of a finished preflight. If a sweep follows, its own coverage replaces this."""
    groups = record.groups()
    checked, selected = sum(len(g.facts) for g in groups), sum(len(g.selected_nodes) for g in groups)
    if 0 < 2 * checked < selected:
        yield new_finding(LOW_COVERAGE, "Most of the selected nodes were not checked.")


def coverage_findings(record: Record) -> Iterator[Finding]:
    """Of a finished sweep, all groups together. A node that was swept alone has not used its network."""
    groups = record.groups()
    if not any(group.planned_cells for group in groups) or not all(group.complete for group in groups):
        return
    if all(m.status in ("unsupported", "skipped") for group in groups for m in group.measurements):
        message = "No cell could be measured: all were unsupported or skipped."
        yield new_finding(LOW_COVERAGE, message, fix="See each cell's reason in the report.")
        return
    if record.site.launcher in (None, "local"):
        return
    failed = {finding.node for group in groups for finding in group.findings if finding.status == "fail"}
    selected = [set(group.selected_nodes + group.nodes) for group in groups]
    swept = [group.nodes for group in groups if group.measurements]
    paired = {node for nodes in swept if len(nodes) > 1 for node in nodes} - failed
    if 2 * len(paired) >= sum(len(nodes - failed) for nodes in selected):
        return
    bounds = record.config.get("nodes") or {}
    sizes = [min(len(nodes - failed), bounds.get("max") or len(nodes)) for nodes in selected]
    asked = sum(size for size in sizes if size > 1)
    gap = "most of the selected nodes were not tested with a peer" if paired else "no pair of nodes was tested"
    if 2 * len(paired) < asked and bounds.get("min", 1) < 2:
        fix = (
            "Run it when more nodes are free, or set kubernetes.queue to wait for them. To accept fewer, set nodes.min."
        )
        yield new_finding(LOW_COVERAGE, f"Too few nodes took part: {gap}.", fix=fix)
    else:
        yield new_finding(SAMPLE_ONLY, f"As configured, {gap}.")


def last_swept(runs: Sequence[RunSummary]) -> dict[str, datetime]:
    """`runs` are newest first."""
    return {node: run.started_at for run in reversed(runs) if run.started_at and run.curves for node in run.nodes}


def stale_nodes(selected: Sequence[str], runs: Sequence[RunSummary], now: datetime) -> dict[str, datetime | None]:
    """A node that was never swept counts from when a run first selected it, so a new one is not overdue."""
    swept = last_swept(runs)
    first_seen = {node: run.started_at for run in runs if run.started_at for node in run.selected_nodes}
    return {node: swept.get(node) for node in selected if now - swept.get(node, first_seen.get(node, now)) > _WEEK}


def stale_findings(stale: dict[str, datetime | None]) -> Iterator[Finding]:
    """The finding names no node of its own: nothing is known against any of them."""
    if stale:
        evidence = [
            f"{node}: {f'last on {last:%Y-%m-%d}' if last else 'not seen swept'}" for node, last in stale.items()
        ]
        message = f"No run has swept {counted(len(stale), 'node')} for over a week."
        yield new_finding("stale-nodes", message, nodes=list(stale), evidence=evidence)
