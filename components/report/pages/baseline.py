"""Report sections that compare the sweep with earlier runs and with smaller node counts."""

from collections.abc import Iterator

from ...analysis.jobs.replay import REPLAY
from ...core.thresholds.slowdowns import SCALING
from ...core.types.formatting import bandwidth, counted, duration, listed, percent, size_range, timestamp
from ...model import assessment
from ...model.record import Record
from ..curves import Curve, by_collective, curves
from ..document import Block, Chart, Charts, Details, Line, Point, Rule, Table
from .results import assessed

_MAX_CHARTS = 4
_MAX_ROWS = 100
_MEASURED_AGAIN = {True: "still slow", False: "recovered", None: "not measured"}


def comparison(group: Record) -> Iterator[Block]:
    if not (result := group.assessment):
        return
    compared = [(c, rated) for c in curves(group.measurements) if (rated := assessed(group, c)) and rated.usual]
    regressed = [(c, rated) for c, rated in compared if any(r.series == rated.series for r in result.regressions)]
    charts = [_baseline_charts(c, rated, result.regressions) for c, rated in regressed[:_MAX_CHARTS] or compared[:1]]
    yield from charts[:1]
    yield Details(f"{counted(len(charts) - 1, 'more curve')} with a regression", charts[1:])
    labels = {curve.series: curve.label for curve in result.curves}
    yield Table(
        {
            "Curve": labels.get(r.series, r.series.name),
            "Sizes": None if r.series.collective == REPLAY else size_range(r.sizes_bytes),
            "Nodes": listed(r.nodes),
            "Slowdown": percent(r.loss),
            "Measured again": _MEASURED_AGAIN[r.confirmed] + (", too noisy to judge" if r in result.unclear else ""),
        }
        for r in [*result.regressions, *result.unclear][:_MAX_ROWS]
    )
    changes = ({"What": c.what, "Before": c.before or "unset", "Now": c.after or "unset"} for c in result.changes)
    yield Table(changes, title="What changed since the latest baseline run")
    stale = [{"Node": node, "Last swept": timestamp(at) if at else "never"} for node, at in result.stale_nodes.items()]
    yield Details(f"{counted(len(stale), 'node')} not swept for a week", [Table(stale)], in_markdown=True)


def _baseline_charts(curve: Curve, rated: assessment.Curve, regressions: list[assessment.Regression]) -> Charts:
    slow_sizes = {size for r in regressions if r.series == rated.series for size in r.sizes_bytes}
    now = {m.size_bytes: curve.gb_per_s(m) for m in curve.cells}
    usual = [u for u in rated.usual if u.size_bytes in now and u.change > -1]

    def lines(baseline: list[float]) -> list[Line]:
        band, run = [], []
        for u, y in zip(usual, baseline, strict=True):
            band.append(Point(u.size_bytes, y, (y / (1 + 2 * u.noise), y * (1 + 2 * u.noise))))
            run.append(Point(u.size_bytes, y * (1 + u.change), mark="alarm" if u.size_bytes in slow_sizes else None))
        return [Line(f"baseline, from {counted(rated.baseline_runs, 'run')}", band, 6), Line("this run", run)]

    return Charts(
        Chart(
            f"{curve.name}: {curve.measure}", "bandwidth", lines([now[u.size_bytes] / (1 + u.change) for u in usual])
        ),
        Chart("Speed relative to the baseline", "ratio", lines([1.0] * len(usual))),
        caption="Shaded: twice the noise between runs." + (" Red circles mark a regression." if slow_sizes else ""),
    )


def scaling(group: Record) -> Iterator[Block]:
    """For each collective, the first curve that was also measured on fewer nodes."""
    smaller = curves(m for m in group.scaling_measurements if m.purpose in (SCALING, None))
    for own in by_collective(group.measurements).values():
        if main := next((main for main in own if any(curve.kind == main.kind for curve in smaller)), None):
            family = [c for c in (main, *smaller) if c.kind == main.kind and c.has_busbw and c.first.node_count]
            if len(family) > 1:
                yield from _scaling_blocks(sorted(family, key=lambda curve: curve.first.node_count or 0))


def _scaling_blocks(family: list[Curve]) -> Iterator[Block]:
    name = family[0].name
    peaks = [Point(curve.first.node_count or 0, curve.peak_gb_per_s) for curve in family]
    # One node does not use the network, so it is no reference for several.
    reference = next((point for point in peaks if point.x > 1), peaks[0])
    level = Rule(counted(int(reference.x), "node"), reference.y)
    lines = [Line(counted(c.first.node_count or 0, "node"), c.bandwidth_points(), i) for i, c in enumerate(family)]
    yield Charts(
        Chart(f"{name}: peak bus bandwidth by node count", "bandwidth", [Line("", peaks)], "nodes", [level]),
        Chart(f"{name}: bus bandwidth by size", "bandwidth", lines),
    )
    yield Table(
        {
            name: line.label,
            "Peak": bandwidth(curve.peak_gb_per_s),
            f"Relative to {level.label}": percent(curve.peak_gb_per_s / level.at if level.at else None),
            "Time at the smallest size": duration(curve.first.time_us),
        }
        for line, curve in zip(lines, family, strict=True)
    )
