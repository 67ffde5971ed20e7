"""Sorts measurements into curves against message size, and names and charts them."""

from collections.abc import Iterable, Sequence
from typing import get_args

from ..core.sweep.series import by_series
from ..core.tuning.ranking import fell_back
from ..core.types.cells import Measurement
from ..core.types.collectives import COLLECTIVES, NCCL_NAMES, Algorithm, Protocol
from .document import Point
from .findings import group_by

PLACEMENTS = {True: "in place", False: "out of place", None: ""}


def collective_name(collective: str | None) -> str:
    return collective or "unnamed collective"


def choice_name(algorithm: str | None, protocol: str | None) -> str:
    """Ring LL, Tree, or `default` when nothing was chosen."""
    chosen = [NCCL_NAMES.get(name, name) for name in (algorithm, protocol) if name and name != "default"]
    return " ".join(chosen) or "default"


class Curve:
    """Usable cells that differ only in size, smallest first."""

    def __init__(self, cells: list[Measurement]) -> None:
        first, last = cells[0], cells[-1]
        self.cells, self.first = cells, first
        self.choice = choice_name(first.algorithm, first.protocol)
        self.name = collective_name(first.collective) + ("" if self.choice == "default" else f" ({self.choice})")
        # What it shares with the same curve on other nodes, or under a variant.
        self.kind = first.collective, first.dtype, first.in_place, self.choice, first.timing, first.timing_options
        # The bus bandwidth of one rank is 0 by definition, so its algorithm bandwidth is shown instead.
        self.has_busbw = first.ranks != 1 and bool(last.busbw_gb_per_s or not last.algbw_gb_per_s)
        self.measure = "bus bandwidth" if self.has_busbw else "algorithm bandwidth"
        self.peak = max(reversed(cells), key=self.gb_per_s)
        self.peak_gb_per_s = self.gb_per_s(self.peak)

    def gb_per_s(self, m: Measurement) -> float:
        return (m.busbw_gb_per_s if self.has_busbw else m.algbw_gb_per_s) or 0.0

    def time_points(self) -> list[Point]:
        points = []
        for m in self.cells:
            spread = (m.time_min_us, m.time_max_us) if m.time_min_us and m.time_max_us else None
            points.append(Point(m.size_bytes, m.time_us or 0.0, spread, "unconfirmed" if m.unconfirmed else None))
        return points

    def bandwidth_points(self) -> list[Point]:
        points = []
        for value, time in zip(map(self.gb_per_s, self.cells), self.time_points(), strict=True):
            spread = (value * time.y / time.spread[1], value * time.y / time.spread[0]) if time.spread else None
            points.append(Point(time.x, value, spread, time.mark))
        return points


def curves(measurements: Iterable[Measurement]) -> list[Curve]:
    """Ordered by collective, NCCL's default first. A size that was measured several times shows its median."""
    series = by_series(None, None, (m for m in measurements if not fell_back(m)))
    return sorted((Curve(list(points.values())) for points in series.values()), key=_order)


def _order(curve: Curve) -> tuple[int, ...]:
    m = curve.first
    known = ((m.collective, tuple(COLLECTIVES)), (m.algorithm, get_args(Algorithm)), (m.protocol, get_args(Protocol)))
    positions = (names.index(name) if name in names else len(names) for name, names in known)
    return bool(m.variant), bool(m.timing_options), *positions, bool(m.in_place)


def by_collective(measurements: Iterable[Measurement]) -> dict[str, list[Curve]]:
    return group_by(curves(measurements), lambda curve: collective_name(curve.first.collective))


def main_curves(measurements: Iterable[Measurement]) -> list[Curve]:
    """One curve for each collective: NCCL's default, if that was measured."""
    return [own[0] for own in by_collective(measurements).values()]


def curve_labels(shown: Sequence[Curve]) -> list[str]:
    """Labels each curve with the properties in which the curves differ."""
    properties = []
    for curve in shown:
        m = curve.first
        name, placement = collective_name(m.collective), PLACEMENTS[m.in_place]
        properties.append((name, curve.choice, m.variant, m.dtype, placement, m.timing, m.timing_options))
    differing = [len(set(column)) > 1 for column in zip(*properties, strict=True)]
    return [
        ", ".join(word for word, differs in zip(words, differing, strict=True) if differs and word)
        or (words[0] if words[1] == "default" else words[1])
        for words in properties
    ]
