"""The page that compares clusters or configurations."""

from collections.abc import Iterator
from itertools import groupby

from ...core.types.formatting import bandwidth, counted, duration, format_size, listed, percent, shorten, size_range
from ...model import comparison as compared
from ...model.comparison import Comparison, Panel, Scaling
from ..curves import collective_name
from ..document import Block, Chart, Charts, Details, Line, Note, Page, Point, Row, Rule, Section, Table, Tile
from ..findings import group_by
from ..headline import SHARED_GPU, sentences
from . import replay
from .results import metrics_table, sources

_MAX_TILES = 6
_MAX_ONE_SIDED_ROWS = 4


def comparison_page(comparison: Comparison) -> Page:
    names = [side.name for side in comparison.sides]
    lines = [line for panel in comparison.panels for line in panel.lines]
    styles = {label: index for index, label in enumerate(dict.fromkeys(line.label for line in lines))}
    sections = [
        Section(panel.title, [*([Note(panel.conclusion)] if index else []), *_panel_blocks(panel, styles)])
        for index, panel in enumerate(comparison.panels)
    ]
    # If the sides are one cluster at several node counts, scaling is the main result.
    scaling_first = any(scaling.label not in names for scaling in comparison.scaling)
    scaling = Section("Scaling with node count", _scaling_blocks(comparison.scaling))
    sections.insert(0 if scaling_first else len(sections), scaling)
    sections.insert(0, Section("Bandwidth for the money", _for_the_money(comparison)))
    sections.insert(0, Section("The job's collectives", replay.compared(comparison)))
    notices = [Note(warning, "unknown") for warning in comparison.warnings]
    if sharing := [side.name for side in comparison.sides if side.shared_gpu]:
        notices.insert(0, Note(f"{listed(sharing)}: {SHARED_GPU}", "warn"))
    series = (line.curve.series for line in lines)
    methods = dict.fromkeys(f"{s.backend or 'backend unknown'}, {s.engine or 'unknown'} engine" for s in series)
    title = " against ".join(names) if len(names) == 2 else ", ".join(names)
    lead, *remarks = sentences(comparison.conclusion)
    return Page(
        title=title if len(title) <= 70 else f"{shorten(names[0], 50)} and {counted(len(names) - 1, 'other')}",
        badge=Note("Comparison"),
        lead=lead,
        remarks=remarks,
        context=[*methods, counted(sum(len(side.run_ids) for side in comparison.sides), "run")],
        notices=notices,
        tiles=[tile for panel in comparison.panels[:1] for tile in _tiles(panel)],
        sections=[*sections, Section("Differences in versions and settings", _differences(comparison))],
    )


def _tiles(panel: Panel) -> Iterator[Tile]:
    """With the figures of the conclusion."""
    for line in panel.lines[:_MAX_TILES]:
        if size := panel.size_bytes:
            remark, curve = f"at {format_size(size)}", line.curve
            for name, most, _ in [curve.ceiling.yardstick] if curve.ceiling else ():
                remark += f", {percent(line.busbw_at(size) / most)} of its {name}"
            remark += f", latency {duration(curve.latency_floor_us)}" if curve.latency_floor_us else ""
            yield Tile(line.label, bandwidth(line.busbw_at(size)), remark)


def _for_the_money(comparison: Comparison) -> list[Block]:
    prices = {side.name: side.price for side in comparison.sides if side.price}
    panel = next(iter(comparison.panels), None)
    if not prices or not panel or not panel.size_bytes:
        return []
    speeds = {line.side: line.busbw_at(panel.size_bytes) for line in panel.lines if line.side in prices}
    value = {name: speed / prices[name] for name, speed in speeds.items()}
    rows: list[Row] = [
        {
            "Side": name,
            "Bus bandwidth": bandwidth(speeds[name]),
            "Price of a GPU for an hour": f"{prices[name]:g}",
            "For each unit of that price": bandwidth(value[name]),
            "Of the best": Note(percent(share := value[name] / max(value.values())), bar=share),
        }
        for name in sorted(value, key=lambda name: -value[name])
    ]
    return [
        Table(rows, f"For {panel.title} at {format_size(panel.size_bytes)}. It says nothing of the GPUs' own speed.")
    ]


def _panel_blocks(panel: Panel, styles: dict[str, int]) -> Iterator[Block]:
    if not (lines := panel.lines):
        return
    # Between different numbers of ranks the ratios are those of bus bandwidth, not of time.
    ranks = {line.curve.series.ranks or 1 for line in lines}
    by_busbw = len(ranks) > 1 and min(ranks) > 1
    yield _charts(lines, styles, f"{'Bus bandwidth' if by_busbw else 'Speed'} against {lines[0].label}")
    caption = "By bus bandwidth, which can be higher on more ranks even where an operation takes longer."
    yield Table((_ranges_row(line, lines[0]) for line in lines[1:] if line.ratios), caption if by_busbw else "")
    metrics = metrics_table(
        "Side", ((ln.label + (f", {ln.runs} runs" if ln.runs > 1 else ""), ln.curve) for ln in lines)
    )
    blocks: list[Block] = [metrics, *sources([line.curve for line in lines])]
    yield Details("Plateau, latency floor and dips of each curve", blocks, in_markdown=True)
    yield Details("All sizes", [_sizes_table(lines)])


def _charts(lines: list[compared.Line], styles: dict[str, int], ratio_title: str) -> Charts:
    speeds, ratios, times, shares = [], [], [], []
    for line in lines:
        label, style = line.label, styles[line.label]
        times.append(Line(label, [Point(p.size_bytes, p.time_us) for p in line.points], style))
        if line.ratios:
            ratios.append(Line(label, [Point(r.size_bytes, r.ratio, (r.low, r.high)) for r in line.ratios], style))
        if line.curve.peak_busbw_gb_per_s:
            points = [Point(p.size_bytes, p.busbw_gb_per_s or 0) for p in line.points]
            speeds.append(Line(label, points, style))
            if ceiling := line.curve.ceiling:
                shares.append(Line(label, [Point(p.x, 100 * p.y / ceiling.yardstick[1]) for p in points], style))
    assumed = any(line.ratios and line.uncertainty == "assumed" for line in lines)
    basis = "the noise within each run, where a side has too few runs" if assumed else "the repeated runs"
    return Charts(
        Chart("Bus bandwidth, higher is better", "bandwidth", speeds),
        Chart(ratio_title, "ratio", ratios, levels=[Rule("", 1.0)]),
        Chart("Latency, lower is better", "time", times),
        Chart("Share of each side's own ceiling or wire rate", "percent", shares, levels=[Rule("", 100)]),
        caption=f"Shaded: three standard errors, estimated from {basis}." if ratios else "",
    )


def _ranges_row(line: compared.Line, reference: compared.Line) -> Row:
    faster, slower, level = "Faster at", "Slower at", "Within noise at"
    spans: dict[str, list[str]] = {f"Against {reference.label}": [line.label], faster: [], slower: [], level: []}
    for column, neighbours in groupby(line.ratios, lambda r: faster if r.low > 1 else slower if r.high < 1 else level):
        ratios = list(neighbours)
        most = f" (up to {max(max(r.ratio, 1 / r.ratio) for r in ratios):.1f}×)" if column != level else ""
        spans[column].append(size_range([r.size_bytes for r in ratios]) + most)
    return {column: "; ".join(texts) for column, texts in spans.items()}


def _sizes_table(lines: list[compared.Line]) -> Table:
    columns: dict[str, dict[int, str]] = {}
    for line in lines:
        columns |= {
            f"{line.label}: busbw": {p.size_bytes: bandwidth(p.busbw_gb_per_s) for p in line.points},
            f"{line.label}: time": {p.size_bytes: duration(p.time_us) for p in line.points},
            f"{line.label}: ratio": {r.size_bytes: f"{r.ratio:.2f} ({r.low:.2f} to {r.high:.2f})" for r in line.ratios},
        }
    sizes = sorted({size for column in columns.values() for size in column})
    return Table({"Size": format_size(size), **{name: c.get(size) for name, c in columns.items()}} for size in sizes)


def _scaling_blocks(scalings: list[Scaling]) -> Iterator[Block]:
    for name, own in group_by(scalings, lambda scaling: collective_name(scaling.collective)).items():
        speeds, floors, rows = [], [], []
        for style, scaling in enumerate(scaling for scaling in own if scaling.points):
            label, first = f"{scaling.label}, at {format_size(scaling.size_bytes)}", scaling.points[0]
            speeds.append(Line(label, [Point(p.node_count, p.busbw_gb_per_s) for p in scaling.points], style))
            if known := [Point(p.node_count, p.latency_floor_us) for p in scaling.points if p.latency_floor_us]:
                floors.append(Line(label, known, style))
            for p in scaling.points:
                share = p.busbw_gb_per_s / first.busbw_gb_per_s if first.busbw_gb_per_s else None
                row = {name: label, "Nodes": f"{p.node_count:,}", "Bus bandwidth": bandwidth(p.busbw_gb_per_s)}
                row |= {"Relative to the fewest nodes": percent(share), "Latency floor": duration(p.latency_floor_us)}
                rows.append(row)
        yield Charts(
            Chart(f"{name}: bus bandwidth", "bandwidth", speeds, "nodes"),
            Chart(f"{name}: latency floor", "time", floors, "nodes"),
        )
        yield Table(rows)


def _differences(comparison: Comparison) -> Iterator[Block]:
    names, differences = [side.name for side in comparison.sides], comparison.differences
    rows = []
    for difference in differences:
        values = (shorten(value or "not set or not known", 200) for value in difference.values)
        rows.append({"Version or setting": difference.what, **dict(zip(names, values, strict=True))})
    unrecorded = [name for index, name in enumerate(names) if not any(d.values[index] for d in differences)]
    if not rows:
        yield Note("The runs record no difference.")
    elif len(names) - len(unrecorded) > 1 or len(rows) <= _MAX_ONE_SIDED_ROWS:
        yield Table(rows)
    else:
        yield Note(f"Unknown: none of these versions and settings is recorded for {listed(unrecorded)}.")
        yield Details("What is recorded", [Table(rows)], in_markdown=True)
