"""Measurements sorted into curves against size."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from ..core.sweep.series import judgeable
from ..core.tuning.ranking import fell_back
from ..core.types.cells import Measurement, cell_key
from ..core.types.collectives import COLLECTIVES, Algorithm, Protocol
from .document import Point
from .words import choice_name, collective_name, placement_name


@dataclass(frozen=True)
class Curve:
    """Usable cells that differ in size alone, smallest first."""

    cells: list[Measurement]

    @property
    def first(self) -> Measurement:
        return self.cells[0]

    @property
    def choice(self) -> str:
        return choice_name(self.first.algorithm, self.first.protocol)

    @property
    def kind(self) -> tuple[object, ...]:
        """What it has in common with the same curve on other nodes, or under a variant."""
        m = self.first
        return m.collective, m.dtype, m.in_place, self.choice, m.timing, m.timing_options

    @property
    def on_the_bus(self) -> bool:
        """One rank has no bus: its bus bandwidth is 0 by definition, and its algorithm bandwidth is shown instead."""
        return self.first.ranks != 1 and any(m.busbw_gb_per_s or not m.algbw_gb_per_s for m in self.cells[-1:])

    @property
    def measure(self) -> str:
        return "bus bandwidth" if self.on_the_bus else "algorithm bandwidth"

    def gb_per_s(self, m: Measurement) -> float:
        return (m.busbw_gb_per_s if self.on_the_bus else m.algbw_gb_per_s) or 0.0

    @property
    def peak(self) -> Measurement:
        return max(reversed(self.cells), key=self.gb_per_s)

    @property
    def peak_gb_per_s(self) -> float:
        return self.gb_per_s(self.peak)

    def bandwidth_points(self) -> list[Point]:
        return [self._bandwidth_point(m) for m in self.cells]

    def time_points(self) -> list[Point]:
        return [
            Point(m.size_bytes, m.time_us, _time_spread(m), "unconfirmed" if m.unconfirmed else None)
            for m in self.cells
            if m.time_us
        ]

    def _bandwidth_point(self, m: Measurement) -> Point:
        value, times = self.gb_per_s(m), _time_spread(m)
        spread = (value * m.time_us / times[1], value * m.time_us / times[0]) if times and m.time_us else None
        return Point(m.size_bytes, value, spread, "unconfirmed" if m.unconfirmed else None)


def _time_spread(m: Measurement) -> tuple[float, float] | None:
    return (m.time_min_us, m.time_max_us) if m.time_min_us and m.time_max_us else None


def curves(measurements: Iterable[Measurement]) -> list[Curve]:
    """In the order of the collectives, NCCL's default first. A size that was measured again shows its median."""
    found: dict[object, dict[int, list[Measurement]]] = defaultdict(lambda: defaultdict(list))
    for m in measurements:
        if judgeable(m) and not fell_back(m):
            found[cell_key(None, None, m)[:-1]][m.size_bytes].append(m)
    made = [Curve([_median(sizes[size]) for size in sorted(sizes)]) for sizes in found.values()]
    return sorted(made, key=lambda curve: _order(curve.first))


def _median(repeats: list[Measurement]) -> Measurement:
    return sorted(repeats, key=lambda m: m.time_us or 0.0)[(len(repeats) - 1) // 2]


def _order(m: Measurement) -> tuple[int, ...]:
    known = ((m.collective, tuple(COLLECTIVES)), (m.algorithm, get_args(Algorithm)), (m.protocol, get_args(Protocol)))
    return (
        bool(m.variant),
        bool(m.timing_options),
        *(names.index(name) if name in names else len(names) for name, names in known),
        bool(m.in_place),
    )


def by_collective(all_curves: Iterable[Curve]) -> dict[str | None, list[Curve]]:
    found = defaultdict(list)
    for curve in all_curves:
        found[curve.first.collective].append(curve)
    return found


def leading_curves(measurements: Iterable[Measurement]) -> list[Curve]:
    """For each collective, the curve that speaks for it: NCCL's default where that was measured."""
    return [of_one[0] for of_one in by_collective(curves(measurements)).values()]


def curve_labels(shown: Sequence[Curve]) -> list[str]:
    """What tells each from the others."""
    traits = [
        (
            collective_name(m.collective),
            choice_name(m.algorithm, m.protocol),
            m.variant,
            m.dtype,
            placement_name(m.in_place),
            m.timing,
            m.timing_options,
        )
        for m in (curve.first for curve in shown)
    ]
    telling = [len(set(column)) > 1 for column in zip(*traits, strict=True)]
    return [
        ", ".join(word for word, tells in zip(words, telling, strict=True) if tells and word)
        or (words[0] if words[1] == "default" else words[1])
        for words in traits
    ]
