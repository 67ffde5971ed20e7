"""Colours that colour-blind readers can tell apart, always with dashes, a marker or a sign beside them."""

from collections.abc import Sequence
from typing import NamedTuple

from ..document import Chart, Line

INK, MUTED, GRID, ALARM = "#1b2330", "#5b6676", "#e6e9ee", "#b3261e"

# Okabe and Ito's palette, without the yellow that is lost on white.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_DASHES: tuple[tuple[float, ...], ...] = ((), (4, 1.5), (1.2, 1.4), (6, 1.5, 1.2, 1.5), (8, 2))
# matplotlib's name for each marker, and its outline around the origin for the legend.
_MARKERS = (
    ("o", "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"),
    ("s", "M-3.5-3.5h7v7h-7z"),
    ("^", "M0-4.5l4.5 8h-9z"),
    ("D", "M0-5l5 5-5 5-5-5z"),
    ("v", "M0 4.5l4.5-8h-9z"),
    (">", "M4.5 0l-8 4.5v-9z"),
    ("<", "M-4.5 0l8 4.5v-9z"),
    ("P", "M-1.5-4.5h3v3h3v3h-3v3h-3v-3h-3v-3h3z"),
)

SIGNS = {"pass": "✓", "warn": "!", "fail": "✕", "incomplete": "…", "unknown": "?", "plain": ""}


class Style(NamedTuple):
    colour: str
    dashes: tuple[float, ...]
    marker: str
    outline: str


class Band(NamedTuple):
    least_share: float
    label: str
    colour: str


# Darker is worse, so the map reads without colour too.
BANDS = (
    Band(0.95, "95% or more", "#d5e6f3"),
    Band(0.90, "90 to 95%", "#fbe3a8"),
    Band(0.80, "80 to 90%", "#f5ad4e"),
    Band(0.60, "60 to 80%", "#d55e00"),
    Band(1e-12, "under 60%", "#8a1c0c"),
    Band(0.0, "hung or failed", "#000000"),
)


def style(line: Line) -> Style:
    dashes = line.style if line.dashes is None else line.dashes
    colour, marker = _COLOURS[line.style % len(_COLOURS)], _MARKERS[line.style % len(_MARKERS)]
    return Style(colour, _DASHES[dashes % len(_DASHES)], *marker)


def band(share: float) -> Band:
    return next((band for band in BANDS if share >= band.least_share), BANDS[-1])


def legend(charts: Sequence[Chart]) -> list[Line]:
    return list({(line.label, line.style): line for chart in charts for line in chart.lines if line.label}.values())
