"""What is normal for a cell: its usual time, and how far runs stray from it. All of it is on a log scale."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

ENOUGH_RUNS = 5  # to know a cell's noise, and so to fail a run
ASSUMED_NOISE = 0.03  # the least that is believed of fewer runs
_LEAST_NOISE = 0.01
_ASSUMED_CORRELATION = 0.5
_MAD_TO_STDEV = 1.4826


@dataclass(frozen=True, kw_only=True)
class Normal:
    size_bytes: int
    time_us: float
    noise: float  # one standard deviation of log(time) between runs
    runs: int  # that the noise comes from
    pinned: bool = False

    @property
    def established(self) -> bool:
        return self.pinned or self.runs >= ENOUGH_RUNS

    def slowdown(self, time_us: float) -> float:
        return math.log(time_us / self.time_us)

    def score(self, time_us: float) -> float:
        """The slowdown in standard deviations, allowing for the usual time being a median of few runs."""
        return self.slowdown(time_us) / (self.noise * math.sqrt(1 + min(1, math.pi / 2 / self.runs)))


def spread(times_us: Sequence[float]) -> float:
    """The standard deviation of log(time). A rare wild run is left out, or it would hide every later loss."""
    if len(times_us) < 2:
        return 0.0
    middle = math.log(median(times_us))
    offsets = sorted((math.log(time_us) - middle for time_us in times_us), key=abs)
    wild = max(0.1, 5 * _MAD_TO_STDEV * abs(offsets[len(offsets) // 2]))
    always_kept = len(offsets) - len(offsets) // 5
    kept = offsets[:always_kept] + [offset for offset in offsets[always_kept:] if abs(offset) < wild]
    mean = sum(kept) / len(kept)
    return math.sqrt(sum((offset - mean) ** 2 for offset in kept) / (len(kept) - 1))


def normal_of(size_bytes: int, times_us: Sequence[float], noise: float) -> Normal:
    least = _LEAST_NOISE if len(times_us) >= ENOUGH_RUNS else ASSUMED_NOISE
    usual_us = float(f"{median(times_us):.6g}")  # thousands of these travel to the nodes as text
    return Normal(size_bytes=size_bytes, time_us=usual_us, noise=round(max(noise, least), 4), runs=len(times_us))


def normals_of(runs: Sequence[Mapping[int, float]], most_runs: int) -> list[Normal]:
    """From each run's time by size, newest first. A size that looks steadier than its neighbours takes their noise."""
    sizes = sorted({size for run in runs for size in run})
    times = [[run[size] for run in runs if size in run][:most_runs] for size in sizes]
    own = [spread(times_us) for times_us in times]
    return [normal_of(size, times[i], max(own[i], median(own[max(0, i - 2) : i + 3]))) for i, size in enumerate(sizes)]


def correlation_of(runs: Sequence[Mapping[int, float]], normals: Sequence[Normal]) -> float:
    """How much neighbouring sizes stray together: 0 if each has its own luck, 1 if a slow run is slow throughout."""
    if len(runs) < ENOUGH_RUNS:
        return _ASSUMED_CORRELATION
    together = total = 0.0
    for run in runs:
        scores = [max(-3, min(3, n.score(run[n.size_bytes]))) for n in normals if n.size_bytes in run]
        for first, second in pairwise(scores):
            together += first * second
            total += (first * first + second * second) / 2
    return round(max(0, together / total), 2) if total else _ASSUMED_CORRELATION
