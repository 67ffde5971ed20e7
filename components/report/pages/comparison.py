"""The page that puts clusters or configurations side by side."""

from collections.abc import Iterator
from itertools import groupby

from ...core.types.formatting import (
    MISSING,
    bandwidth,
    counted,
    duration,
    format_size,
    listed,
    percent,
    shorten,
    size_range,
)
from ...model import comparison as compared
from ...model.comparison import Comparison, Panel, Scaling
from ..document import Block, Chart, Charts, Details, Entry, Line, Note, Page, Point, Rule, Section, Table, Tile
from ..headline import SHARED_GPU
from ..words import collective_name, first_sentence
from .assessment import shapes_table, sources

_MOST_TILES = 6
_MOST_ONE_SIDED_ROWS = 4


def comparison_page(comparison: Comparison) -> Page:
    sides = comparison.sides
    labels = dict.fromkeys(line.label for panel in comparison.panels for line in panel.lines)
    styles = {label: index for index, label in enumerate(labels)}
    panels = [
        Section(panel.title, [*([Note(panel.conclusion)] if index else []), *_panel_blocks(panel, styles)])
        for index, panel in enumerate(comparison.panels)
    ]
    scaling = Section("Scaling with node count", list(_scaling_blocks(comparison.scaling)))
    # When the sides are one cluster at several node counts, that is the story.
    scaling_first = any(line.label not in {side.name for side in sides} for line in comparison.scaling)
    sharing = [side.name for side in sides if side.shared_gpu]
    lead, rest = first_sentence(comparison.conclusion)
    methods = (line.curve.series for panel in comparison.panels for line in panel.lines)
    return Page(
        title=_title([side.name for side in sides]),
        badge=Note("Comparison"),
        lead=lead,
        remarks=[rest] if rest else [],
        context=[
            *dict.fromkeys(f"{s.backend or 'backend unknown'}, {s.engine or 'unknown'} engine" for s in methods),
            counted(sum(len(side.run_ids) for side in sides), "run"),
        ],
        notices=[
            *([Note(f"{listed(sharing)}: {SHARED_GPU}", "warn")] if sharing else []),
            *(Note(warning, "unknown") for warning in comparison.warnings),
        ],
        tiles=[
            _tile(line)
            for panel in comparison.panels[:1]
            for line in panel.lines[:_MOST_TILES]
            if line.curve.peak_busbw_gb_per_s
        ],
        sections=[*([scaling, *panels] if scaling_first else [*panels, scaling]), _differences_section(comparison)],
    )


def _title(names: list[str]) -> str:
    title = " against ".join(names) if len(names) == 2 else ", ".join(names)
    return title if len(title) <= 70 else f"{shorten(names[0], 50)} and {counted(len(names) - 1, 'other')}"


def _tile(line: compared.Line) -> Tile:
    curve = line.curve
    remarks = [
        "plateau" if curve.plateau_busbw_gb_per_s else "peak, no plateau",
        *([f"{percent(curve.ceiling.share)} of its ceiling"] if curve.ceiling else []),
        *([f"latency {duration(curve.latency_floor_us)}"] if curve.latency_floor_us else []),
    ]
    return Tile(line.label, bandwidth(curve.plateau_busbw_gb_per_s or curve.peak_busbw_gb_per_s), ", ".join(remarks))


def _panel_blocks(panel: Panel, styles: dict[str, int]) -> Iterator[Block]:
    charts = [chart for chart in _panel_charts(panel, styles) if any(line.points for line in chart.lines)]
    assumed = any(line.ratios and line.uncertainty == "assumed" for line in panel.lines)
    basis = (
        "the scatter inside each run, where a side has too few runs to show more" if assumed else "the repeated runs"
    )
    yield Charts(charts, f"Shaded: three standard errors, from {basis}." * any(line.ratios for line in panel.lines))
    if (ranges := _ranges_table(panel)).rows:
        yield ranges
    if any(line.curve.peak_busbw_gb_per_s for line in panel.lines):
        yield shapes_table(
            "Side", [(line.label + f", {line.runs} runs" * (line.runs > 1), line.curve) for line in panel.lines]
        )
    yield from map(Note, sources([line.curve for line in panel.lines]))
    yield Details("Every size", [_sizes_table(panel)])


def _panel_charts(panel: Panel, styles: dict[str, int]) -> Iterator[Chart]:
    def lines(points: list[list[Point]]) -> list[Line]:
        return [Line(ln.label, own, styles[ln.label]) for ln, own in zip(panel.lines, points, strict=True) if own]

    if not panel.lines:
        return
    speeds = [
        [Point(p.size_bytes, p.busbw_gb_per_s or 0) for p in ln.points] if ln.curve.peak_busbw_gb_per_s else []
        for ln in panel.lines
    ]
    yield Chart(title="Bus bandwidth, higher is better", y_label="GB/s", lines=lines(speeds))
    yield Chart(
        title=f"{'Bus bandwidth' if _scaled_by_ranks(panel) else 'Speed'} against {panel.lines[0].label}",
        y_label="Ratio, above 1× is faster",
        y_axis="ratio",
        lines=lines([[Point(r.size_bytes, r.ratio, (r.low, r.high)) for r in ln.ratios] for ln in panel.lines]),
        levels=[Rule("", 1.0)],
    )
    times = [[Point(p.size_bytes, p.time_us) for p in ln.points] for ln in panel.lines]
    yield Chart(title="Latency, lower is better", y_label="Time of one operation", y_axis="time", lines=lines(times))
    shares = [
        [Point(p.x, 100 * p.y / ln.curve.ceiling.busbw_gb_per_s) for p in own] if ln.curve.ceiling else []
        for ln, own in zip(panel.lines, speeds, strict=True)
    ]
    yield Chart(
        title="Share of each one's own ceiling", y_label="%", lines=lines(shares), levels=[Rule("ceiling", 100)]
    )


def _scaled_by_ranks(panel: Panel) -> bool:
    """Whether the ratios allow for different numbers of ranks, and so are not those of the times."""
    ranks = {line.curve.series.ranks or 1 for line in panel.lines}
    return len(ranks) > 1 and min(ranks) > 1


def _standing(ratio: compared.Ratio) -> str:
    return "faster" if ratio.low > 1 else "slower" if ratio.high < 1 else "level"


def _ranges_table(panel: Panel) -> Table:
    rows = []
    for line in panel.lines[1:]:
        ranges: dict[str, list[str]] = {"faster": [], "slower": [], "level": []}
        for standing, neighbours in groupby(line.ratios, _standing):
            alike = list(neighbours)
            most = f" (up to {max(max(r.ratio, 1 / r.ratio) for r in alike):.1f}×)" if standing != "level" else ""
            ranges[standing].append(size_range([r.size_bytes for r in alike]) + most)
        if line.ratios:
            rows.append([line.label, *("; ".join(spans) or MISSING for spans in ranges.values())])
    reference = panel.lines[0].label if panel.lines else ""
    caption = "By bus bandwidth, which can be higher on more ranks even where an operation takes longer."
    columns = [f"Against {reference}", "Faster at", "Slower at", "Too close to call at"]
    return Table(columns, rows, caption * _scaled_by_ranks(panel)).trimmed()


def _sizes_table(panel: Panel) -> Table:
    columns = ["Size"]
    figures: list[dict[int, str]] = []
    for line in panel.lines:
        columns += [line.label, "Time", "Ratio"]
        figures += [
            {p.size_bytes: bandwidth(p.busbw_gb_per_s) for p in line.points},
            {p.size_bytes: duration(p.time_us) for p in line.points},
            {r.size_bytes: f"{r.ratio:.2f} ({r.low:.2f} to {r.high:.2f})" for r in line.ratios},
        ]
    sizes = sorted({size for column in figures for size in column})
    return Table(columns, [[format_size(size), *(c.get(size, MISSING) for c in figures)] for size in sizes]).trimmed()


def _scaling_blocks(scalings: list[Scaling]) -> Iterator[Block]:
    for collective in dict.fromkeys(scaling.collective for scaling in scalings):
        alike = [scaling for scaling in scalings if scaling.collective == collective and scaling.points]
        name = collective_name(collective)
        speeds, floors, rows = [], [], []
        for style, scaling in enumerate(alike):
            label = f"{scaling.label}, at {format_size(scaling.size_bytes)}"
            speeds.append(Line(label, [Point(p.node_count, p.busbw_gb_per_s) for p in scaling.points], style))
            if known := [Point(p.node_count, p.latency_floor_us) for p in scaling.points if p.latency_floor_us]:
                floors.append(Line(label, known, style))
            rows += _scaling_rows(label, scaling)
        charts = [
            Chart(title=f"{name}: bus bandwidth", x_axis="nodes", y_label="GB/s", lines=speeds),
            Chart(
                title=f"{name}: latency floor",
                x_axis="nodes",
                y_label="Time of one operation",
                y_axis="time",
                lines=floors,
            ),
        ]
        yield Charts([chart for chart in charts if chart.lines])
        yield Table([name, "Nodes", "Bus bandwidth", "Against the fewest nodes", "Latency floor"], rows).trimmed()


def _scaling_rows(label: str, scaling: Scaling) -> list[list[Entry]]:
    first = scaling.points[0]
    return [
        [
            label if p is first else "",
            f"{p.node_count:,}",
            bandwidth(p.busbw_gb_per_s),
            percent(p.busbw_gb_per_s / first.busbw_gb_per_s if first.busbw_gb_per_s else None),
            duration(p.latency_floor_us),
        ]
        for p in scaling.points
    ]


def _differences_section(comparison: Comparison) -> Section:
    rows = [
        [d.what, *(shorten(value, 200) if value else MISSING for value in d.values)] for d in comparison.differences
    ]
    table = Table(["What", *(side.name for side in comparison.sides)], rows, f"{MISSING} is not set, or not known.")
    if not rows:
        return Section("What differs", [Note("Nothing that the runs record.")])
    silent = [
        side.name for i, side in enumerate(comparison.sides) if not any(d.values[i] for d in comparison.differences)
    ]
    if len(comparison.sides) - len(silent) > 1 or len(rows) <= _MOST_ONE_SIDED_ROWS:
        return Section("What differs", [table])
    note = Note(f"Cannot be told: none of these versions and settings is recorded for {listed(silent)}.")
    return Section("What differs", [note, Details("What is recorded", [table], in_markdown=True)])
