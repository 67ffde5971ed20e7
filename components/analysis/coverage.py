"""Which nodes the runs of the last week have missed."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from ..core.findings import Finding
from ..core.words import counted, listed
from .past import Past

_WEEK = timedelta(days=7)


def last_swept(runs: Sequence[Past]) -> dict[str, datetime]:
    """`runs` are newest first."""
    return {node: run.started_at for run in reversed(runs) if run.started_at and run.curves for node in run.nodes}


def stale_nodes(selected: Sequence[str], runs: Sequence[Past], now: datetime) -> dict[str, datetime | None]:
    """A node that was never swept counts from when a run first selected it, so a new one is not overdue."""
    swept = last_swept(runs)
    first_seen = {node: run.started_at for run in runs if run.started_at for node in run.selected_nodes}
    return {node: swept.get(node) for node in selected if now - swept.get(node, first_seen.get(node, now)) > _WEEK}


def stale_findings(stale: dict[str, datetime | None]) -> Iterator[Finding]:
    """The finding names no node of its own: nothing is known against any of them."""
    if stale:
        names = (
            f"{node} ({f'last on {moment:%Y-%m-%d}' if moment else 'not seen swept'})" for node, moment in stale.items()
        )
        yield Finding(
            code="stale-nodes",
            status="warn",
            message=f"No run has swept {counted(len(stale), 'node')} for over a week: {listed(names)}.",
            fix="Free them for a run, or raise `nodes`; each run takes the nodes that were swept longest ago.",
        )
