"""Whether the numbers are good: against the ceiling, a published figure, earlier runs and other node counts."""

from collections.abc import Iterator

from ...core.thresholds.slowdowns import SCALING
from ...core.types.formatting import (
    MISSING,
    bandwidth,
    counted,
    duration,
    format_size,
    listed,
    percent,
    size_range,
    timestamp,
)
from ...model import assessment
from ...model.record import Record
from ..curves import Curve, by_collective, curve_labels, curves
from ..document import Block, Chart, Charts, Details, Entry, Heading, Line, Note, Point, Rule, Section, Table
from .overview import assessed, ceiling_share, curve_name, overview_table

_MOST_CHARTS = 4
_MOST_ROWS = 100


def results_section(group: Record) -> Section:
    shown = curves(group.measurements)
    judged = {
        label: found for label, c in zip(curve_labels(shown), shown, strict=True) if (found := assessed(group, c))
    }
    blocks: list[Block] = [overview_table(group)] if shown else []
    if any(c.peak_busbw_gb_per_s for c in judged.values()):
        table = shapes_table("Curve", list(judged.items()))
        folded = Details("Plateau, latency floor and dips of each curve", [table])
        blocks = [*blocks, folded] if len(by_collective(shown)) > 1 else [table]
    return Section("Results", [*blocks, *map(Note, sources(list(judged.values())))])


def shapes_table(first_column: str, labelled: list[tuple[str, assessment.Curve]]) -> Table:
    rows: list[list[Entry]] = [
        [
            label,
            bandwidth(c.plateau_busbw_gb_per_s) if c.plateau_busbw_gb_per_s else "not reached",
            bandwidth(c.peak_busbw_gb_per_s),
            ceiling_share(c),
            percent(c.published.share if c.published else None),
            bandwidth(c.floor_busbw_gb_per_s),
            duration(c.latency_floor_us),
            format_size(c.half_size_bytes) if c.half_size_bytes else MISSING,
            listed((f"−{dip.depth:.0%} at {format_size(dip.size_bytes)}" for dip in c.dips), 2),
        ]
        for label, c in labelled
    ]
    columns = [
        "Plateau",
        "Peak",
        "Of ceiling",
        "Of published",
        "Site's floor",
        "Latency floor",
        "Half plateau at",
        "Dips",
    ]
    return Table([first_column, *columns], rows).trimmed()


def sources(judged: list[assessment.Curve]) -> list[str]:
    """Where each ceiling and published figure comes from."""
    ceilings = [c.ceiling for c in judged if c.ceiling]
    sentences = [
        *(f"Ceiling: {ceiling.source}." for ceiling in ceilings),
        *(ceiling.note for ceiling in ceilings if ceiling.note),
        *(
            f"Published: {bandwidth(p.busbw_gb_per_s)} at {format_size(p.size_bytes)}, {p.conditions} ({p.source})."
            for c in judged
            if (p := c.published)
        ),
    ]
    return list(dict.fromkeys(sentences))


def baseline_section(group: Record) -> Section:
    return Section("Against earlier runs", list(_baseline_blocks(group, group.assessment)) if group.assessment else [])


def _baseline_blocks(group: Record, judged: assessment.Assessment) -> Iterator[Block]:
    compared = [(c, found) for c in curves(group.measurements) if (found := assessed(group, c)) and found.usual]
    lost = {regression.series for regression in judged.regressions}
    charts = [
        _usual_charts(
            curve, found, {size for r in judged.regressions if r.series == found.series for size in r.sizes_bytes}
        )
        for curve, found in ([pair for pair in compared if pair[1].series in lost] or compared[:1])[:_MOST_CHARTS]
    ]
    yield from charts[:1]
    if charts[1:]:
        yield Details(f"{counted(len(charts) - 1, 'more curve')} with a loss", charts[1:])
    if losses := [*judged.regressions, *judged.unclear][:_MOST_ROWS]:
        names = {curve.series: curve.label for curve in judged.curves}
        again = {True: "still there", False: "gone", None: "not measured"}
        rows = [
            [
                names.get(r.series, r.series.name),
                size_range(r.sizes_bytes),
                listed(r.nodes),
                percent(r.loss),
                again[r.confirmed] + ", too noisy to judge" * (r in judged.unclear),
            ]
            for r in losses
        ]
        yield Table(["Loss in", "Sizes", "Nodes", "Slowdown", "Measured again"], rows).trimmed()
    if judged.changes:
        yield Heading("What changed since the last of them")
        yield Table(
            ["What", "Before", "Now"], [[c.what, c.before or "unset", c.after or "unset"] for c in judged.changes]
        )
    if stale := judged.stale_nodes:
        rows = [[node, timestamp(when) if when else "never"] for node, when in stale.items()]
        yield Details(
            f"{counted(len(stale), 'node')} not swept for a week", [Table(["Node", "Last swept"], rows)], True
        )


def _usual_charts(curve: Curve, judged: assessment.Curve, lost_sizes: set[int]) -> Charts:
    label = f"usual, from {counted(judged.baseline_runs, 'run')}"
    now = {m.size_bytes: curve.gb_per_s(m) for m in curve.cells}
    usual = [u for u in judged.usual if u.size_bytes in now and u.change > -1]

    def lines(before: list[float]) -> list[Line]:
        pairs = list(zip(usual, before, strict=True))
        band = [Point(u.size_bytes, y, (y / (1 + 2 * u.noise), y * (1 + 2 * u.noise))) for u, y in pairs]
        run = [
            Point(u.size_bytes, y * (1 + u.change), mark="alarm" if u.size_bytes in lost_sizes else None)
            for u, y in pairs
        ]
        return [Line(label, band, 6), Line("this run", run, 0)]

    return Charts(
        [
            Chart(
                title=f"{curve_name(curve)}: {curve.measure}",
                y_label="GB/s",
                lines=lines([now[u.size_bytes] / (1 + u.change) for u in usual]),
            ),
            Chart(title="Speed against the usual", y_label="Ratio", y_axis="ratio", lines=lines([1.0] * len(usual))),
        ],
        "Shaded: twice the noise between runs." + " Red circles mark the sizes of a loss." * bool(lost_sizes),
    )


def scaling_section(group: Record) -> Section:
    smaller = curves(m for m in group.scaling_measurements if m.purpose in (SCALING, None))
    families = [
        sorted([main, *alike], key=lambda curve: curve.first.node_count or 0)
        for main in curves(group.measurements)
        if (alike := [curve for curve in smaller if curve.kind == main.kind])
    ]
    firsts = {family[0].first.collective: family for family in reversed(families)}
    return Section("Scaling", [block for family in reversed(firsts.values()) for block in _scaling_blocks(family)])


def _scaling_blocks(family: list[Curve]) -> Iterator[Block]:
    family = [curve for curve in family if curve.on_the_bus and curve.first.node_count]
    if len(family) < 2:
        return
    name = curve_name(family[0])
    peaks = [Point(curve.first.node_count or 0, curve.peak_gb_per_s) for curve in family]
    labels = [counted(int(point.x), "node") for point in peaks]
    lines = [Line(label, c.bandwidth_points(), i) for i, (label, c) in enumerate(zip(labels, family, strict=True))]
    # One node uses no fabric, so it is no yardstick for several.
    first = next((point for point in peaks if point.x > 1), peaks[0])
    level = Rule(f"as on {counted(int(first.x), 'node')}", first.y)
    yield Charts(
        [
            Chart(
                title=f"{name}: peak bus bandwidth by node count",
                x_axis="nodes",
                y_label="GB/s",
                lines=[Line("", peaks, 0)],
                levels=[level],
            ),
            Chart(title=f"{name}: bus bandwidth by size", y_label="GB/s", lines=lines),
        ]
    )
    rows = [
        [
            label,
            bandwidth(c.peak_gb_per_s),
            percent(c.peak_gb_per_s / first.y if first.y else None),
            duration(c.first.time_us),
        ]
        for label, c in zip(labels, family, strict=True)
    ]
    yield Table([name, "Peak", f"Against {counted(int(first.x), 'node')}", "Time at the smallest size"], rows)
