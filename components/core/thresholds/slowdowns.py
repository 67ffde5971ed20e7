"""Whether times are slower than usual by more than chance. Node 0 and analysis both ask here, so they agree."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import NormalDist, fmean, median

from ..sweep.series import Points, Series, judgeable, series_of
from ..types.cells import Measurement
from .noise import ENOUGH_RUNS, CellBaseline, cpu_slowdown, roughness, scatter, smoothed
from .reference import Baseline, NodeBaseline

# The chance that an unchanged run is suspected, shared out among all its sizes, and again among all its nodes.
FALSE_ALARM = 0.005
LARGE_SLOWDOWN = 0.5  # of the bandwidth: noise that hides this much leaves a run unjudged
_WINDOW = 3  # neighbouring sizes that are judged together
_NOTICEABLE = 2.0  # standard deviations: enough for a size inside a slow window, or for a second look at a suspect
_BEYOND_SCATTER = 4.0  # standard deviations of the run's own samples
NINE_IN_TEN = NormalDist().inv_cdf(0.9)

# A measurement's `purpose`.
FIXED_TESTS, HEALTH_CHECK, SCALING, CONFIRM, FOLLOW_UP = "shapes", "admission", "scaling", "confirm", "follow-up"


@dataclass(frozen=True)
class SizeResult:
    """One size of a slowdown."""

    usual: CellBaseline
    cell: Measurement
    scatter: float

    @property
    def time_us(self) -> float:
        return self.cell.time_us or 0

    def stands_out(self, cells: Sequence[Measurement]) -> bool:
        """Whether the best of these is slower by more than their own samples, or a busy CPU, can explain."""
        least = min(self.usual.slowdown(m.time_us or 0) - cpu_slowdown(m) for m in cells)
        pooled = math.sqrt(fmean(scatter(m) ** 2 for m in cells))
        if least >= _BEYOND_SCATTER * max(self.scatter, pooled):
            return True
        # A link that drops packets is both slow and unsteady, but none of its samples is fast. By the host's clock,
        # the same is true of a busy CPU.
        return all(
            m.timing != "host" and m.time_min_us and self.usual.score(m.time_min_us) >= _BEYOND_SCATTER for m in cells
        )


@dataclass(frozen=True, kw_only=True)
class Slowdown:
    series: Series
    sizes: list[SizeResult]  # neighbours
    beyond_noise: bool = True  # otherwise it is large, and yet inside the noise between runs
    nodes: tuple[str, ...] = ()  # in a fixed test, the nodes that were measured

    @property
    def sizes_bytes(self) -> list[int]:
        return [slow.usual.size_bytes for slow in self.sizes]

    @property
    def fraction(self) -> float:
        """Of the bandwidth."""
        return 1 - math.exp(-fmean(slow.usual.slowdown(slow.time_us) for slow in self.sizes))

    @property
    def established(self) -> bool:
        return sum(slow.usual.established for slow in self.sizes) >= min(2, len(self.sizes))

    def clearest(self) -> list[SizeResult]:
        """The few that are worth measuring again."""
        ranked = sorted(self.sizes, key=lambda s: s.usual.at_least(s.scatter).score(s.time_us))
        return sorted(ranked[-_WINDOW:], key=lambda slow: slow.usual.size_bytes)

    def persists(self, repeats: Iterable[Measurement], min_slowdown: float) -> bool | None:
        """Whether it is there in the best time of each size that was measured again. None if none was."""
        best_us = _best_us(repeats)
        again = [(s.usual, best_us[s.usual.size_bytes]) for s in self.sizes if s.usual.size_bytes in best_us]
        return 2 * sum(_noticeable(*pair, min_slowdown) for pair in again) > len(again) if again else None

    def clear(self, repeats: Sequence[Measurement] = ()) -> bool:
        """Whether it is beyond the noise between runs, and beyond the noise inside this one."""
        sizes = self.clearest()
        marks = [s.stands_out([s.cell, *(m for m in repeats if m.size_bytes == s.cell.size_bytes)]) for s in sizes]
        return self.beyond_noise and 2 * sum(marks) > len(marks)

    def returns(self, cells: Sequence[Measurement]) -> bool:
        """Whether one later measurement is nearly as slow as the first, and as clearly so."""
        marks = [
            s.usual.slowdown(m.time_us or 0) >= 0.75 * s.usual.slowdown(s.time_us) and s.stands_out([m])
            for s in self.sizes
            for m in cells
            if m.size_bytes == s.cell.size_bytes
        ]
        return 2 * sum(marks) > len(marks)


def _large(slowdown: float) -> bool:
    return 1 - math.exp(-slowdown) >= LARGE_SLOWDOWN


def _noticeable(usual: CellBaseline, time_us: float, min_slowdown: float) -> bool:
    # Under the whole of min_slowdown, so that a slowdown just above it is not cleared by a little luck.
    enough = 1 - usual.time_us / time_us >= 0.75 * min_slowdown
    return enough and (usual.score(time_us) >= _NOTICEABLE or _large(usual.slowdown(time_us)))


def threshold(tests: int, runs: int, freedom: int | None = None) -> float:
    """Student's quantile, approximated from the normal one. By default each noise draws on five sizes or nodes."""
    z, freedom = -NormalDist().inv_cdf(FALSE_ALARM / tests), freedom or 5 * (runs - 1)
    return z if runs < ENOUGH_RUNS else math.sqrt(freedom * math.expm1(z**2 * (freedom - 1.5) / (freedom - 1) ** 2))


def _least_fraction(slowdown: float, min_slowdown: float) -> float:
    return max(min_slowdown, 1 - math.exp(-slowdown))


class CurveTest:
    """One curve of a run against its baseline. The run has `tests` cells in all."""

    def __init__(self, baseline: Baseline, points: Points, tests: int) -> None:
        by_size = [usual for usual in baseline.by_size if usual.size_bytes in points]
        cells = [points[usual.size_bytes] for usual in by_size]
        # Until there are runs enough to show the noise between them, this run and the baseline show what they can.
        ratios = [usual.slowdown(m.time_us or 0) for usual, m in zip(by_size, cells, strict=True)]
        rough = roughness(ratios, [usual.time_us for usual in by_size])
        by_size = [n if n.runs >= ENOUGH_RUNS else n.at_least(noise) for n, noise in zip(by_size, rough, strict=True)]
        self.series = baseline.series
        self.sizes = list(map(SizeResult, by_size, cells, smoothed(list(map(scatter, cells)))))
        width = min(_WINDOW, len(by_size))
        self._windows = [self.sizes[start : start + width] for start in range(len(by_size) - width + 1)]
        self._stdev = math.sqrt(width + width * (width - 1) * baseline.correlation)
        self._bar = self._stdev * threshold(tests, int(median(usual.runs for usual in by_size)))

    def slowdowns(self, min_slowdown: float) -> Iterator[Slowdown]:
        slow_windows = [w for w in self._windows if sum(s.usual.score(s.time_us) for s in w) >= self._bar]
        large_windows = [w for w in self._windows if all(_large(s.usual.slowdown(s.time_us)) for s in w)]
        suspects, large = ({s.cell.size_bytes for w in windows for s in w} for windows in (slow_windows, large_windows))
        for slow, stretch in groupby(self.sizes, lambda s: _noticeable(s.usual, s.time_us, min_slowdown)):
            sizes = list(stretch)
            own = {s.cell.size_bytes for s in sizes}
            slowdown = Slowdown(series=self.series, sizes=sizes, beyond_noise=bool(own & suspects))
            if slow and own & (suspects | large) and slowdown.fraction >= min_slowdown:
                yield slowdown

    def detectable(self, min_slowdown: float) -> list[float]:
        """For each window of sizes, smallest first: the slowdown that would be suspected nine times in ten."""
        needed = self._bar + NINE_IN_TEN * self._stdev
        return [
            _least_fraction(needed / sum(1 / s.usual.error for s in window), min_slowdown) for window in self._windows
        ]


def curve_tests(curves: Sequence[tuple[Baseline, Points]]) -> list[CurveTest]:
    tests = sum(len(points) for _, points in curves)
    return [CurveTest(b, points, tests) for b, points in curves if any(n.size_bytes in points for n in b.by_size)]


def sweep_slowdowns(tests: Iterable[CurveTest], min_slowdown: float) -> list[Slowdown]:
    """The surest and worst slowdown comes first."""
    slowdowns = [slowdown for test in tests for slowdown in test.slowdowns(min_slowdown)]
    return sorted(slowdowns, key=lambda s: (not s.clear(), not s.established, -s.fraction * len(s.sizes)))


def repeats_of(series: Series, repeats: Iterable[Measurement], nodes: Iterable[str]) -> list[Measurement]:
    """Those in which `series` was measured again on exactly these nodes."""
    wanted = set(nodes)
    return [m for m in repeats if is_repeat(m, series) and (not m.nodes or set(m.nodes) == wanted)]


def best_repeats_us(series: Series, repeats: Iterable[Measurement], nodes: Iterable[str]) -> dict[int, float]:
    return _best_us(repeats_of(series, repeats, nodes))


def _best_us(cells: Iterable[Measurement]) -> dict[int, float]:
    best: dict[int, float] = {}
    for m in cells:
        best[m.size_bytes] = min(m.time_us or math.inf, best.get(m.size_bytes, math.inf))
    return best


def is_repeat(m: Measurement, series: Series) -> bool:
    return m.purpose == CONFIRM and judgeable(m) and series_of(series.backend, series.engine, m) == series


def fixed_tests_of(measurements: Iterable[Measurement]) -> list[Measurement]:
    """Of each node alone and of pairs: those that every run makes, at the largest size of each."""
    kept = [m for m in measurements if m.purpose in (FIXED_TESTS, HEALTH_CHECK) and m.rail is None and judgeable(m)]
    return list({tuple(m.nodes): m for m in sorted(kept, key=lambda m: m.size_bytes) if m.nodes}.values())


def _held_to(
    baselines: Sequence[NodeBaseline], fixed_tests: Sequence[Measurement]
) -> Iterator[tuple[Series, SizeResult]]:
    """A pair is as slow as its slower node, so it is held to the slower of their two baselines."""
    for baseline in baselines:
        for m in fixed_tests:
            series = series_of(baseline.series.backend, baseline.series.engine, m)
            known = all(node in baseline.by_node for node in m.nodes)
            if known and (series, m.size_bytes) == (baseline.series, baseline.size_bytes):
                usual = max((baseline.by_node[node] for node in m.nodes), key=lambda usual: usual.time_us)
                yield series, SizeResult(usual, m, scatter(m))


def fixed_test_slowdowns(
    baselines: Sequence[NodeBaseline], fixed_tests: Sequence[Measurement], min_slowdown: float
) -> list[Slowdown]:
    slowdowns = []
    for series, slow in _held_to(baselines, fixed_tests):
        beyond = slow.usual.score(slow.time_us) >= threshold(len(fixed_tests), slow.usual.runs)
        slowdown = Slowdown(series=series, sizes=[slow], beyond_noise=beyond, nodes=tuple(slow.cell.nodes))
        if slowdown.fraction >= (min_slowdown if beyond else max(min_slowdown, LARGE_SLOWDOWN)):
            slowdowns.append(slowdown)
    return slowdowns


def detectable_in_fixed_tests(
    baselines: Sequence[NodeBaseline], fixed_tests: Sequence[Measurement], min_slowdown: float
) -> list[float]:
    by_size = [slow.usual for _, slow in _held_to(baselines, fixed_tests)]
    return [
        _least_fraction((threshold(len(fixed_tests), n.runs) + NINE_IN_TEN) * n.error, min_slowdown) for n in by_size
    ]
