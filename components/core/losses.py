"""Whether times are slower than normal by more than chance. Node 0 and analysis both ask here, so they agree."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import NormalDist, fmean, median

from .cells import Measurement
from .noise import ENOUGH_RUNS, Normal
from .reference import Baseline, NodeBaseline
from .series import Series, judgeable, series_of

# The chance that an unchanged run is suspected, shared out among all its sizes, and again among all its nodes.
_FALSE_ALARM = 0.005
_WINDOW = 3  # neighbouring sizes that are judged together
_NOTICEABLE = 2.0  # standard deviations: enough for a size inside a slow window, or for a second look at a suspect

# A measurement's `purpose`.
SHAPES, ADMISSION, SCALING, CONFIRM = "shapes", "admission", "scaling", "confirm"


@dataclass(frozen=True, kw_only=True)
class Loss:
    series: Series
    normals: list[Normal]  # of neighbouring sizes
    times_us: list[float]
    nodes: tuple[str, ...] = ()  # in a fixed shape, the nodes that were measured

    @property
    def sizes_bytes(self) -> list[int]:
        return [normal.size_bytes for normal in self.normals]

    @property
    def fraction(self) -> float:
        """Of the bandwidth."""
        return 1 - math.exp(-fmean(map(Normal.slowdown, self.normals, self.times_us)))

    @property
    def established(self) -> bool:
        return sum(normal.established for normal in self.normals) >= min(2, len(self.normals))

    def clearest_sizes(self) -> list[int]:
        """The few that are worth measuring again."""
        ranked = sorted(zip(map(Normal.score, self.normals, self.times_us), self.sizes_bytes, strict=True))
        return sorted(size for _, size in ranked[-_WINDOW:])

    def persists(self, repeats_us: Mapping[int, float], min_loss: float) -> bool | None:
        """Whether it is there in the best time of each size that was measured again. None if none was."""
        again = [(normal, repeats_us[normal.size_bytes]) for normal in self.normals if normal.size_bytes in repeats_us]
        return 2 * sum(_noticeable(*pair, min_loss) for pair in again) > len(again) if again else None


def _noticeable(normal: Normal, time_us: float, min_loss: float) -> bool:
    # Under the whole of min_loss, so that a loss just above it is not cleared by a little luck.
    return normal.score(time_us) >= _NOTICEABLE and 1 - normal.time_us / time_us >= 0.75 * min_loss


def _threshold(tests: int, runs: int) -> float:
    """Student's quantile, by its expansion around the normal one. Each noise draws on five sizes or nodes."""
    z = -NormalDist().inv_cdf(_FALSE_ALARM / tests)
    return z if runs < ENOUGH_RUNS else z + (z**3 + z) / (4 * 5 * (runs - 1))


def sweep_losses(curves: Sequence[tuple[Baseline, Mapping[int, float]]], min_loss: float) -> list[Loss]:
    """Each curve is a baseline and this run's time by size. The worst loss comes first."""
    tests = sum(len(times_us) for _, times_us in curves)
    losses = [loss for curve in curves for loss in _curve_losses(*curve, tests, min_loss)]
    return sorted(losses, key=lambda loss: (not loss.established, -loss.fraction * len(loss.normals)))


def _curve_losses(baseline: Baseline, times_us: Mapping[int, float], tests: int, min_loss: float) -> Iterable[Loss]:
    normals = [normal for normal in baseline.normals if normal.size_bytes in times_us]
    if not normals:
        return
    scores = [normal.score(times_us[normal.size_bytes]) for normal in normals]
    width = min(_WINDOW, len(normals))
    window_stdev = math.sqrt(width + width * (width - 1) * baseline.correlation)
    bar = window_stdev * _threshold(tests, int(median(normal.runs for normal in normals)))
    starts = [i for i in range(len(normals) - width + 1) if sum(scores[i : i + width]) >= bar]
    suspects = {normal.size_bytes for start in starts for normal in normals[start : start + width]}
    for slow, group in groupby(normals, lambda normal: _noticeable(normal, times_us[normal.size_bytes], min_loss)):
        stretch = list(group)
        if slow and any(normal.size_bytes in suspects for normal in stretch):
            loss = Loss(series=baseline.series, normals=stretch, times_us=[times_us[n.size_bytes] for n in stretch])
            if loss.fraction >= min_loss:
                yield loss


def best_repeats_us(series: Series, repeats: Iterable[Measurement], nodes: Iterable[str]) -> dict[int, float]:
    """By size, the best time when `series` was measured again on exactly these nodes."""
    best: dict[int, float] = {}
    wanted = set(nodes)
    for m in repeats:
        if is_repeat(m, series) and m.time_us and (not m.nodes or set(m.nodes) == wanted):
            best[m.size_bytes] = min(m.time_us, best.get(m.size_bytes, math.inf))
    return best


def is_repeat(m: Measurement, series: Series) -> bool:
    return m.purpose == CONFIRM and judgeable(m) and series_of(series.backend, series.engine, m) == series


def fixed_shapes(measurements: Iterable[Measurement]) -> list[Measurement]:
    """Of each node alone and of pairs: those that every run makes, at the largest size of each."""
    kept = [m for m in measurements if m.purpose in (SHAPES, ADMISSION) and m.rail is None and judgeable(m)]
    return list({tuple(m.nodes): m for m in sorted(kept, key=lambda m: m.size_bytes) if m.nodes}.values())


def shape_losses(baselines: Sequence[NodeBaseline], shapes: Sequence[Measurement], min_loss: float) -> list[Loss]:
    """A pair is as slow as its slower node, so it is held to the slower of their two normals."""
    losses = []
    for baseline in baselines:
        for m in shapes:
            known = all(node in baseline.normals for node in m.nodes)
            series = series_of(baseline.series.backend, baseline.series.engine, m)
            if not (known and m.time_us and (series, m.size_bytes) == (baseline.series, baseline.size_bytes)):
                continue
            normal = max((baseline.normals[node] for node in m.nodes), key=lambda normal: normal.time_us)
            loss = Loss(series=series, normals=[normal], times_us=[m.time_us], nodes=tuple(m.nodes))
            if loss.fraction >= min_loss and normal.score(m.time_us) >= _threshold(len(shapes), normal.runs):
                losses.append(loss)
    return losses
