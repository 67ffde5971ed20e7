"""Draws charts and heat maps as inline SVG."""

import io
import math
import re
import warnings
from collections import defaultdict
from html import escape

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from ...core.types.formatting import duration, format_size, one_line, shorten
from ..document import Chart, HeatMap, Line
from .palette import ALARM, GRID, INK, MUTED, band, style

_SETTINGS = {
    "svg.fonttype": "none",  # text stays text: small, searchable and sharp
    "svg.hashsalt": "nccl-sweep",  # the same record gives the same file
    "text.parse_math": False,
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": "#b8c0cc",
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": GRID,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 5,
}
_X_LABELS = {"size": "Message size", "nodes": "Nodes", "runs": "Runs, oldest first"}
_Y_LABELS = {
    "bandwidth": "GB/s", "percent": "%", "microseconds": "µs", "time": "Time of one operation",
    "ratio": "Ratio, above 1× is faster",
}  # fmt: skip
_MAX_NAMED_NODES = 48
_NODES_IN_A_STRIP = 128
_SQUARE = ((0.05, 0.05), (0.95, 0.05), (0.95, 0.95), (0.05, 0.95), (0.05, 0.05))

_TAG = re.compile(r"<[^>]*>")
_ID_OR_REFERENCE = re.compile(r'(\bid="|href="#|url\(#)')
_LONG_DECIMAL = re.compile(r"(\.\d\d)\d+")


def figure_svg(shown: Chart | HeatMap, prefix: str, narrow: bool = False) -> str:
    """Every id starts with `prefix`, since all the figures of a page share one set of ids."""
    text = io.StringIO()
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _chart(shown, narrow) if isinstance(shown, Chart) else _heat_map(shown)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    width, height = figure.get_size_inches() * 72
    # matplotlib's own style sheet is dropped: it would apply to the whole page.
    body = text.getvalue().split("</defs>", 1)[1]
    body = _TAG.sub(lambda tag: _tidied(tag[0], prefix), re.sub(r">\s+<", "><", body))
    label = escape(shown.title if isinstance(shown, Chart) else "Bandwidth by node and rail")
    limit = f' style="max-width:{width:.0f}pt"' * isinstance(shown, HeatMap)
    return f'<svg class="plot"{limit} viewBox="0 0 {width:.0f} {height:.0f}" role="img" aria-label="{label}">{body}'


def _tidied(tag: str, prefix: str) -> str:
    return _ID_OR_REFERENCE.sub(rf"\g<1>{prefix}-", _LONG_DECIMAL.sub(r"\1", " ".join(tag.split())))


def _chart(chart: Chart, narrow: bool) -> Figure:
    """Margins are fixed, since fitting them to the labels takes matplotlib as long again as the drawing."""
    width_in, height_in = (4, 2.6) if narrow else (12, 2.8) if chart.x_axis == "runs" else (6, 3.4)
    left, bottom = 0.72 / width_in, 0.48 / height_in
    figure = Figure(figsize=(width_in, height_in))
    axes = figure.add_axes((left, bottom, 1 - left - 0.24 / width_in, 0.97 - bottom))
    axes.set_xlabel(_X_LABELS[chart.x_axis], va="bottom")
    axes.set_ylabel(_Y_LABELS[chart.y_axis], va="top")
    axes.xaxis.set_label_coords((1 + left) / 2, 0.01, figure.transFigure)
    axes.yaxis.set_label_coords(0.005, (1 + bottom) / 2, figure.transFigure)
    _set_x_axis(axes, chart, most_ticks=5 if narrow else 8)
    _set_y_axis(axes, chart)
    for line in chart.lines:
        _draw_line(axes, line, len(chart.lines))
    _draw_rules(axes, chart)
    axes.minorticks_off()
    return figure


def _draw_line(axes: Axes, line: Line, line_count: int) -> None:
    # NCCL's default lies exactly under one of the forced choices, and must show around it.
    weight = 1.6 if line.label.startswith("default") else 1.0
    look = style(line)
    dashes = (0, look.dashes) if look.dashes else "-"
    xs, ys = [p.x for p in line.points], [p.y for p in line.points]
    spreads = [p.spread or (p.y, p.y) for p in line.points]
    if any(p.spread for p in line.points):
        bottom, top = axes.get_ylim()
        lows, highs = ([min(max(y, bottom), top) for y in ends] for ends in zip(*spreads, strict=True))
        axes.fill_between(xs, lows, highs, color=look.colour, alpha=0.16 / math.sqrt(line_count), linewidth=0)
    size = weight * (3.8 if len(xs) <= 60 else 1.5)
    solid = [index for index, p in enumerate(line.points) if p.mark != "unconfirmed"]
    axes.plot(
        xs, ys, color=look.colour, linestyle=dashes, lw=1.5 * weight, marker=look.marker, ms=size, markevery=solid
    )
    for mark, marker, face, edge, extra in (
        ("unconfirmed", look.marker, "white", look.colour, 1),
        ("alarm", "o", "none", ALARM, 7),
        ("failed", "x", "none", ALARM, 7),
    ):
        if marked := [(p.x, p.y) for p in line.points if p.mark == mark]:
            axes.plot(*zip(*marked, strict=True), linestyle="", marker=marker, ms=size + extra, mfc=face, mec=edge)


def _set_x_axis(axes: Axes, chart: Chart, most_ticks: int) -> None:
    xs = sorted({p.x for line in chart.lines for p in line.points}) or [1]
    if chart.x_axis == "runs":
        ticks = list(range(0, len(chart.x_labels), math.ceil(len(chart.x_labels) / (9 if most_ticks > 5 else 3)) or 1))
        axes.set_xticks(ticks, [_label(chart.x_labels[tick]) for tick in ticks])
        axes.set_xlim(-0.5, max(len(chart.x_labels), 1) - 0.5)
    else:
        axes.set_xscale("log", base=2)
        axes.set_xlim(xs[0] / 1.3, xs[-1] * 1.3)
        ticks = _size_ticks(xs[0], xs[-1], most_ticks) if chart.x_axis == "size" else [int(x) for x in xs]
        axes.set_xticks(ticks, [format_size(tick) if chart.x_axis == "size" else f"{tick:,}" for tick in ticks])


def _size_ticks(smallest: float, largest: float, most: int) -> list[int]:
    """1 KiB, 1 MiB and 1 GiB are among them, and so are the two ends where there is room."""
    low, high = math.ceil(math.log2(smallest / 1.05)), math.floor(math.log2(largest * 1.05))
    step = next((step for step in (1, 2, 5) if high - low < most * step), 10)
    powers = {power for power in range(low, high + 1) if power % step == 0}
    room = (high - low) / (most + 1)
    powers |= {end for end in (low, high) if low <= high and all(abs(end - power) >= room for power in powers)}
    return [1 << power for power in sorted(powers)] or [int(largest)]


def _set_y_axis(axes: Axes, chart: Chart) -> None:
    # The spread may widen the limits only so far: one stalled sample must not flatten every curve.
    linear = chart.y_axis not in ("time", "ratio")
    reach = 1.25 if linear else 4
    points = [p for line in chart.lines for p in line.points]
    ys = [min(max(y, p.y / reach), p.y * reach) for p in points for y in (p.y, *(p.spread or ()))]
    ys += [level.at for level in chart.levels]
    if linear:
        axes.set_ylim(0, max(ys, default=0) * 1.1 or 1)
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
        axes.yaxis.set_major_formatter("{x:,g}")
    else:
        ys = [y for y in ys if y > 0] or [1]
        margin = 1.4 if chart.y_axis == "time" else 1.1
        low, high = min(ys) / margin, max(ys) * margin
        ticks = _round_values(low, high)
        axes.set_yscale("log")
        axes.set_ylim(low, high)
        labels = [_round_time(tick) if chart.y_axis == "time" else f"{tick:g}×" for tick in ticks]
        axes.set_yticks(ticks, labels)


def _round_values(low: float, high: float) -> list[float]:
    """The finest round steps of a logarithmic axis that do not crowd it."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 1.1, 1.25, 1.5, 2, 3, 4, 5, 6, 7, 8, 9), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1,)):
        values = [step * 10.0**power for power in powers for step in steps if low <= step * 10.0**power <= high]
        if len(values) <= 8:
            break
    return values


def _round_time(time_us: float) -> str:
    figure, unit = duration(time_us).replace(",", "").split()
    return f"{float(figure):g} {unit}"


def _draw_rules(axes: Axes, chart: Chart) -> None:
    for index, level in enumerate(sorted(chart.levels, key=lambda level: -level.at)):
        axes.axhline(level.at, color=INK, linewidth=0.9, linestyle=(0, (1, 2) if index else (6, 3)), zorder=1.5)
        # Curves rise to the right, so the left is free. Two levels may nearly meet, so the labels are staggered.
        axes.annotate(
            _label(level.label, 60), (0.01 + 0.32 * (index // 2), level.at), (0, -3 if index else 2),
            axes.get_yaxis_transform(), "offset points", va="top" if index else "bottom", size=8.5,
        )  # fmt: skip
    for index, rule in enumerate(chart.events):
        axes.axvline(rule.at, color=ALARM, linewidth=1, linestyle=(0, (4, 2)))
        late = rule.at > 0.6 * len(chart.x_labels)
        axes.annotate(
            _label(rule.label, 70), (rule.at, 0.04 + 0.08 * (index % 5)), (-4 if late else 4, 0),
            axes.get_xaxis_transform(), "offset points", ha="right" if late else "left", color=ALARM,
        )  # fmt: skip


def _heat_map(shown: HeatMap) -> Figure:
    """Nodes run across and rails down, in as many strips as it takes to keep each square visible."""
    named = len(shown.nodes) <= _MAX_NAMED_NODES
    across = min(max(len(shown.nodes), 24), _NODES_IN_A_STRIP)
    strips = math.ceil(len(shown.nodes) / across)
    square_in = 11.2 / across
    longest = min(max(map(len, shown.nodes)), 28)
    gap = (0.2 + 0.06 * longest if named else 0.24) / square_in
    heading = 0.24 / square_in if any(shown.racks) else 0
    pitch = heading + len(shown.rails) + gap
    used = min(across, len(shown.nodes))
    figure = Figure(figsize=(0.8 + used * square_in, strips * pitch * square_in))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.7 / square_in, used + 0.1 / square_in), ylim=(strips * pitch, 0))
    axes.set_axis_off()
    squares, frames = defaultdict(list), []
    for index, (node, shares) in enumerate(zip(shown.nodes, shown.shares, strict=True)):
        x, top = index % across, index // across * pitch + heading
        if heading and (x == 0 or shown.racks[index] != shown.racks[index - 1]):
            room = min(shown.racks[index:].count(shown.racks[index]), across - x) * square_in
            axes.plot([x - 0.02, x - 0.02], [top - heading, top + len(shares)], color=INK, linewidth=1)
            axes.text(
                x + 0.04 / square_in,
                top - heading / 2,
                _label(shown.racks[index], max(2, int(14 * room))),
                va="center",
                size=8,
            )
        for row, share in enumerate(shares):
            if (node, shown.rails[row]) in shown.blamed:
                frames.append(Path([(x + dx, top + row + dy) for dx, dy in _SQUARE], closed=True))
            if share is not None:
                squares[band(share).colour].append(Path([(x + dx, top + row + dy) for dx, dy in _SQUARE], closed=True))
                if across <= 32:
                    ink = "white" if share < 0.8 else INK
                    axes.text(x + 0.5, top + row + 0.5, f"{share:.0%}", ha="center", va="center", size=8, color=ink)
        below = top + len(shares) + 0.04 / square_in
        if named:
            axes.text(x + 0.5, below, _node_label(node), rotation=90, ha="center", va="top", size=8)
        elif x % 32 == 0:
            axes.text(x, below, f"↑ {_node_label(node)}", va="top", size=8, color=MUTED)
        for row, rail in enumerate(shown.rails if x == 0 else ()):
            if square_in > 0.13 or row in (0, len(shown.rails) - 1):
                axes.text(-0.06 / square_in, top + row + 0.5, rail, ha="right", va="center", size=8, color=MUTED)
    # One path for each colour: 8,000 separate squares would take seconds, and an image is not allowed.
    for colour, paths in squares.items():
        axes.add_artist(PathPatch(Path.make_compound_path(*paths), facecolor=colour, linewidth=0))
    if frames:
        axes.add_artist(
            PathPatch(Path.make_compound_path(*frames), fill=False, edgecolor=INK, linewidth=min(2, 12 * square_in))
        )
    return figure


def _node_label(node: str) -> str:
    """Cuts the middle of a long name, because names differ at their start or their end."""
    name = one_line(node)
    return name if len(name) <= 28 else f"{name[:17]}…{name[-10:]}"


def _label(text: str, characters: int = 24) -> str:
    return shorten(one_line(text), characters)
