"""Whether times are slower than normal by more than chance. Node 0 and analysis both ask here, so they agree."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import NormalDist, fmean, median

from ..sweep.series import Points, Series, judgeable, series_of
from ..types.cells import Measurement
from .noise import ENOUGH_RUNS, CellBaseline, roughness, scatter, smoothed
from .reference import Baseline, NodeBaseline

# The chance that an unchanged run is suspected, shared out among all its sizes, and again among all its nodes.
FALSE_ALARM = 0.005
LARGE_LOSS = 0.5  # of the bandwidth: noise that hides this much leaves a run unjudged
_WINDOW = 3  # neighbouring sizes that are judged together
_NOTICEABLE = 2.0  # standard deviations: enough for a size inside a slow window, or for a second look at a suspect
_BEYOND_SCATTER = 4.0  # standard deviations of the run's own samples
_NINE_IN_TEN = NormalDist().inv_cdf(0.9)

# A measurement's `purpose`.
FIXED_TESTS, ADMISSION, SCALING, CONFIRM, FOLLOW_UP = "shapes", "admission", "scaling", "confirm", "follow-up"


@dataclass(frozen=True)
class Slow:
    """One size of a loss."""

    normal: CellBaseline
    cell: Measurement
    scatter: float

    @property
    def time_us(self) -> float:
        return self.cell.time_us or 0

    def stands_out(self, cells: Sequence[Measurement]) -> bool:
        """Whether the best of these is slower by more than their own samples can explain."""
        best_us = min(m.time_us or 0 for m in cells)
        pooled = math.sqrt(fmean(scatter(m) ** 2 for m in cells))
        if self.normal.slowdown(best_us) >= _BEYOND_SCATTER * max(self.scatter, pooled):
            return True
        # A link that drops packets is both slow and unsteady, but none of its samples is fast. By the host's clock,
        # the same is true of a busy CPU.
        return all(
            m.timing != "host" and m.time_min_us and self.normal.score(m.time_min_us) >= _BEYOND_SCATTER for m in cells
        )


@dataclass(frozen=True, kw_only=True)
class Slowdown:
    series: Series
    sizes: list[Slow]  # neighbours
    beyond_noise: bool = True  # otherwise it is large, and yet inside the noise between runs
    nodes: tuple[str, ...] = ()  # in a fixed shape, the nodes that were measured

    @property
    def sizes_bytes(self) -> list[int]:
        return [slow.normal.size_bytes for slow in self.sizes]

    @property
    def fraction(self) -> float:
        """Of the bandwidth."""
        return 1 - math.exp(-fmean(slow.normal.slowdown(slow.time_us) for slow in self.sizes))

    @property
    def established(self) -> bool:
        return sum(slow.normal.established for slow in self.sizes) >= min(2, len(self.sizes))

    def clearest(self) -> list[Slow]:
        """The few that are worth measuring again."""
        ranked = sorted(self.sizes, key=lambda s: s.normal.at_least(s.scatter).score(s.time_us))
        return sorted(ranked[-_WINDOW:], key=lambda slow: slow.normal.size_bytes)

    def persists(self, repeats: Iterable[Measurement], min_loss: float) -> bool | None:
        """Whether it is there in the best time of each size that was measured again. None if none was."""
        best_us = _best_us(repeats)
        again = [(s.normal, best_us[s.normal.size_bytes]) for s in self.sizes if s.normal.size_bytes in best_us]
        return 2 * sum(_noticeable(*pair, min_loss) for pair in again) > len(again) if again else None

    def clear(self, repeats: Sequence[Measurement] = ()) -> bool:
        """Whether it is beyond the noise between runs, and beyond the noise inside this one."""
        sizes = self.clearest()
        marks = [s.stands_out([s.cell, *(m for m in repeats if m.size_bytes == s.cell.size_bytes)]) for s in sizes]
        return self.beyond_noise and 2 * sum(marks) > len(marks)

    def returns(self, cells: Sequence[Measurement]) -> bool:
        """Whether one later measurement is nearly as slow as the first, and as clearly so."""
        marks = [
            s.normal.slowdown(m.time_us or 0) >= 0.75 * s.normal.slowdown(s.time_us) and s.stands_out([m])
            for s in self.sizes
            for m in cells
            if m.size_bytes == s.cell.size_bytes
        ]
        return 2 * sum(marks) > len(marks)


def _large(slowdown: float) -> bool:
    return 1 - math.exp(-slowdown) >= LARGE_LOSS


def _noticeable(normal: CellBaseline, time_us: float, min_loss: float) -> bool:
    # Under the whole of min_loss, so that a loss just above it is not cleared by a little luck.
    enough = 1 - normal.time_us / time_us >= 0.75 * min_loss
    return enough and (normal.score(time_us) >= _NOTICEABLE or _large(normal.slowdown(time_us)))


def _threshold(tests: int, runs: int) -> float:
    """Student's quantile, by its expansion around the normal one. Each noise draws on five sizes or nodes."""
    z = -NormalDist().inv_cdf(FALSE_ALARM / tests)
    return z if runs < ENOUGH_RUNS else z + (z**3 + z) / (4 * 5 * (runs - 1))


def _least_loss(slowdown: float, min_loss: float) -> float:
    return max(min_loss, 1 - math.exp(-slowdown))


class CurveTest:
    """One curve of a run against its baseline. The run has `tests` cells in all."""

    def __init__(self, baseline: Baseline, points: Points, tests: int) -> None:
        by_size = [normal for normal in baseline.by_size if normal.size_bytes in points]
        cells = [points[normal.size_bytes] for normal in by_size]
        # Until there are runs enough to show the noise between them, this run and the baseline show what they can.
        slowdowns = [normal.slowdown(m.time_us or 0) for normal, m in zip(by_size, cells, strict=True)]
        rough = roughness(slowdowns, [normal.time_us for normal in by_size])
        by_size = [n if n.runs >= ENOUGH_RUNS else n.at_least(noise) for n, noise in zip(by_size, rough, strict=True)]
        self.series = baseline.series
        self.sizes = list(map(Slow, by_size, cells, smoothed(list(map(scatter, cells)))))
        width = min(_WINDOW, len(by_size))
        self._windows = [self.sizes[start : start + width] for start in range(len(by_size) - width + 1)]
        self._stdev = math.sqrt(width + width * (width - 1) * baseline.correlation)
        self._bar = self._stdev * _threshold(tests, int(median(normal.runs for normal in by_size)))

    def losses(self, min_loss: float) -> Iterator[Slowdown]:
        slow_windows = [w for w in self._windows if sum(s.normal.score(s.time_us) for s in w) >= self._bar]
        large_windows = [w for w in self._windows if all(_large(s.normal.slowdown(s.time_us)) for s in w)]
        suspects, large = ({s.cell.size_bytes for w in windows for s in w} for windows in (slow_windows, large_windows))
        for slow, stretch in groupby(self.sizes, lambda s: _noticeable(s.normal, s.time_us, min_loss)):
            sizes = list(stretch)
            own = {s.cell.size_bytes for s in sizes}
            loss = Slowdown(series=self.series, sizes=sizes, beyond_noise=bool(own & suspects))
            if slow and own & (suspects | large) and loss.fraction >= min_loss:
                yield loss

    def detectable(self, min_loss: float) -> list[float]:
        """For each window of sizes, smallest first: the loss that would be suspected nine times in ten."""
        needed = self._bar + _NINE_IN_TEN * self._stdev
        return [_least_loss(needed / sum(1 / s.normal.error for s in window), min_loss) for window in self._windows]


def curve_tests(curves: Sequence[tuple[Baseline, Points]]) -> list[CurveTest]:
    tests = sum(len(points) for _, points in curves)
    return [CurveTest(b, points, tests) for b, points in curves if any(n.size_bytes in points for n in b.by_size)]


def sweep_slowdowns(tests: Iterable[CurveTest], min_loss: float) -> list[Slowdown]:
    """The surest and worst loss comes first."""
    losses = [loss for test in tests for loss in test.losses(min_loss)]
    return sorted(losses, key=lambda loss: (not loss.clear(), not loss.established, -loss.fraction * len(loss.sizes)))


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
    kept = [m for m in measurements if m.purpose in (FIXED_TESTS, ADMISSION) and m.rail is None and judgeable(m)]
    return list({tuple(m.nodes): m for m in sorted(kept, key=lambda m: m.size_bytes) if m.nodes}.values())


def _held_to(baselines: Sequence[NodeBaseline], shapes: Sequence[Measurement]) -> Iterator[tuple[Series, Slow]]:
    """A pair is as slow as its slower node, so it is held to the slower of their two normals."""
    for baseline in baselines:
        for m in shapes:
            series = series_of(baseline.series.backend, baseline.series.engine, m)
            known = all(node in baseline.by_node for node in m.nodes)
            if known and (series, m.size_bytes) == (baseline.series, baseline.size_bytes):
                normal = max((baseline.by_node[node] for node in m.nodes), key=lambda normal: normal.time_us)
                yield series, Slow(normal, m, scatter(m))


def fixed_test_slowdowns(
    baselines: Sequence[NodeBaseline], shapes: Sequence[Measurement], min_loss: float
) -> list[Slowdown]:
    losses = []
    for series, slow in _held_to(baselines, shapes):
        beyond = slow.normal.score(slow.time_us) >= _threshold(len(shapes), slow.normal.runs)
        loss = Slowdown(series=series, sizes=[slow], beyond_noise=beyond, nodes=tuple(slow.cell.nodes))
        if loss.fraction >= (min_loss if beyond else max(min_loss, LARGE_LOSS)):
            losses.append(loss)
    return losses


def detectable_in_shapes(
    baselines: Sequence[NodeBaseline], shapes: Sequence[Measurement], min_loss: float
) -> list[float]:
    by_size = [slow.normal for _, slow in _held_to(baselines, shapes)]
    return [_least_loss((_threshold(len(shapes), n.runs) + _NINE_IN_TEN) * n.error, min_loss) for n in by_size]
