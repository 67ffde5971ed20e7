"""What is usual for a cell: its usual time, and how far runs deviate from it. All of it is on a log scale."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median
from typing import TypeVar

from ..types.cells import Measurement

T = TypeVar("T")

ENOUGH_RUNS = 5  # to know a cell's noise, and so to fail a run
BASELINE_RUNS = 30
ASSUMED_NOISE = 0.03  # the least that is believed of fewer runs
_LEAST_NOISE = 0.01
_ASSUMED_CORRELATION = 0.5
_MAD_TO_STDEV = 1.4826
# A cell's samples share one launch and one moment, so two launches differ by more than the samples do.
_LAUNCH_TO_SAMPLES = 1.5
_MOST_SCATTER = 10.0  # more than a hundred samples can have
_DRIFT_ERRORS = 5.0  # standard errors of the slope
_STEADY_DRIFT_ERRORS = 3.5  # where it came night by night, and not in one step


@dataclass(frozen=True, kw_only=True)
class CellBaseline:
    size_bytes: int
    time_us: float
    noise: float  # one standard deviation of log(time) between runs
    runs: int  # that the noise comes from
    pinned: bool = False
    drift: bool = False  # the runs have been getting slower, so the time is that of the earliest

    @property
    def established(self) -> bool:
        return self.pinned or self.runs >= ENOUGH_RUNS

    @property
    def error(self) -> float:
        """Of one run's slowdown, allowing for the usual time being a median of few runs."""
        return self.noise * math.sqrt(1 + min(1, math.pi / 2 / self.runs))

    def slowdown(self, time_us: float) -> float:
        return math.log(time_us / self.time_us)

    def score(self, time_us: float) -> float:
        return self.slowdown(time_us) / self.error

    def at_least(self, noise: float) -> "CellBaseline":
        return dataclasses.replace(self, noise=round(noise, 4)) if noise > self.noise else self


def scatter(m: Measurement) -> float:
    """How far a cell's samples deviate from their mean, as a share of it. 0 where the record has no samples."""
    return min(m.time_stdev_us / m.time_us, _MOST_SCATTER) if m.samples and m.time_stdev_us and m.time_us else 0.0


def cpu_slowdown(m: Measurement) -> float:
    """How much of a cell's time a busy CPU can explain. It can last a whole run, so no scatter shows it."""
    return -math.log(1 - min(m.cpu_wait or 0, 0.99))


def smoothed(values: Sequence[float]) -> list[float]:
    """A size that looks steadier than its neighbours was lucky, and takes their noise."""
    return [max(own, median(values[max(0, i - 2) : i + 3])) for i, own in enumerate(values)]


def roughness(log_ratios: Sequence[float], times_us: Sequence[float]) -> list[float]:
    """By size, the noise that two curves show by how their ratio jumps from each size to the next.

    A real change is a step or a slope, and moves this little. It needs no samples, which nccl-tests does not print.
    A jump at a shorter size counts for less, since a longer operation averages more of the same hiccups.
    """

    def around(index: int) -> float:
        near = range(len(log_ratios))[max(0, min(index - 4, len(log_ratios) - 6)) : max(index + 5, 6)]
        steps = {before: log_ratios[after] - log_ratios[before] for before, after in pairwise(near)}
        if len(steps) < 5:
            return 0.0
        usual = median(steps.values())
        jumps = (abs(step - usual) * math.sqrt(min(1, times_us[at] / times_us[index])) for at, step in steps.items())
        return _MAD_TO_STDEV * median(jumps) / math.sqrt(2)

    return [around(index) for index in range(len(log_ratios))]


def spread(logs: Sequence[float]) -> float:
    """Their standard deviation. One wild run, or one in five, is left out, or it would hide every later slowdown."""
    if len(logs) < 2:
        return 0.0
    middle = median(logs)
    offsets = sorted((value - middle for value in logs), key=abs)
    wild = max(0.1, 5 * _MAD_TO_STDEV * abs(offsets[len(offsets) // 2]))
    always_kept = max(2, len(offsets) - max(1, len(offsets) // 5))
    kept = offsets[:always_kept] + [offset for offset in offsets[always_kept:] if abs(offset) < wild]
    mean = fmean(kept)
    return math.sqrt(sum((offset - mean) ** 2 for offset in kept) / (len(kept) - 1))


def evenly(items: Sequence[T], most: int) -> list[T]:
    """Evenly spaced, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[round(step * (len(items) - 1) / (most - 1))] for step in range(most)]


def _trend(logs: Sequence[float]) -> tuple[float, list[float]]:
    """The slope of their line in standard errors, and what is left of each without the line."""
    places = [place - (len(logs) - 1) / 2 for place in range(len(logs))]
    width, mean = sum(place**2 for place in places), fmean(logs)
    slope = sum(place * value for place, value in zip(places, logs, strict=True)) / width
    rest = [value - mean - slope * place for place, value in zip(places, logs, strict=True)]
    error = math.sqrt(sum(value**2 for value in rest) / (len(logs) - 2) / width)
    return slope / max(error, 1e-9), rest


def drifts(logs: Sequence[float]) -> bool:
    """Whether the runs, newest first, have been getting slower."""
    if len(logs) < ENOUGH_RUNS:
        return False
    steady = median(newer - older for newer, older in pairwise(logs)) > (logs[0] - logs[-1]) / len(logs) / 2
    return -_trend(logs)[0] >= (_STEADY_DRIFT_ERRORS if steady else _DRIFT_ERRORS)


def logs_of(cells: Sequence[Measurement]) -> list[float]:
    return [math.log(m.time_us) for m in cells if m.time_us]


def cell_baseline_of(cells: Sequence[Measurement], earliest: Sequence[Measurement] = ()) -> CellBaseline:
    """From one cell of each run, newest first. Runs that drift are given with the `earliest`, which then set the time.

    A drift is no noise. Counted as such, it would widen the limit as fast as it moved the usual time.
    """
    logs = logs_of(cells)
    level = median(logs)
    if earliest:
        level = min(level, median(logs_of(earliest)))
    between = spread(_trend(logs)[1] if earliest and len(logs) >= ENOUGH_RUNS else logs)
    within = _LAUNCH_TO_SAMPLES * median(map(scatter, cells)) / math.sqrt(len(cells))
    least = _LEAST_NOISE if len(cells) >= ENOUGH_RUNS else ASSUMED_NOISE
    return CellBaseline(
        size_bytes=cells[0].size_bytes,
        time_us=float(f"{math.exp(level):.6g}"),  # thousands of these travel to the nodes as text
        noise=round(max(between, within, least), 4),
        runs=len(cells),
        drift=bool(earliest),
    )


def earliest_of(cells: Sequence[T]) -> Sequence[T]:
    return cells[-max(3, len(cells) // 5) :]


def cell_baselines(
    runs: Sequence[Mapping[int, Measurement]], whole: Sequence[Mapping[int, Measurement]] = ()
) -> list[CellBaseline]:
    """From each run's cells by size, newest first. A drift is looked for in `whole`, which may reach further back."""
    sizes = sorted({size for run in runs for size in run})
    sample = evenly(whole, BASELINE_RUNS)
    offsets: list[dict[int, float]] = [{} for _ in sample]
    for size in sizes:
        logs = {place: math.log(run[size].time_us or 1) for place, run in enumerate(sample) if size in run}
        middle = median(logs.values()) if logs else 0.0
        for place, value in logs.items():
            offsets[place][size] = value - middle
    throughout = drifts([fmean(run.values()) for run in offsets if run])
    by_size = []
    for index, size in enumerate(sizes):
        near = sizes[max(0, index - 2) : index + 3]  # together they show a slope that the noise of one would hide
        drift = throughout or drifts(
            [fmean(run[other] for other in near if other in run) for run in offsets if size in run]
        )
        earliest = earliest_of([run[size] for run in sample if size in run]) if drift else ()
        by_size.append(cell_baseline_of([run[size] for run in runs if size in run][:BASELINE_RUNS], earliest))
    return list(map(CellBaseline.at_least, by_size, smoothed([usual.noise for usual in by_size])))


def correlation_of(runs: Sequence[Mapping[int, Measurement]], by_size: Sequence[CellBaseline]) -> float:
    """How much neighbouring sizes vary together: 0 if each has its own luck, 1 if a slow run is slow throughout."""
    if len(runs) < ENOUGH_RUNS or any(usual.drift for usual in by_size):
        return _ASSUMED_CORRELATION
    together = total = 0.0
    for run in runs:
        scores = [max(-3, min(3, n.score(run[n.size_bytes].time_us or 1))) for n in by_size if n.size_bytes in run]
        for first, second in pairwise(scores):
            together += first * second
            total += (first * first + second * second) / 2
    return round(max(0, together / total), 2) if total else _ASSUMED_CORRELATION
