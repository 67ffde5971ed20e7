"""How far apart two sides must be for one to count as faster."""

import math
from collections.abc import Sequence
from statistics import median

from ...core.sweep.series import Points
from ...core.thresholds.noise import CellBaseline, cell_baselines, cpu_slowdown

_ERRORS = 3.0  # standard errors on each side of a ratio: with two, one comparison in twenty would name a false winner


def usual_times(runs: Sequence[Points]) -> list[CellBaseline]:
    """The margin of a ratio then covers all that a busy CPU can explain."""
    return [
        usual.at_least(median(cpu_slowdown(run[usual.size_bytes]) for run in runs if usual.size_bytes in run))
        for usual in cell_baselines(runs)
    ]


def margin_of(pair: Sequence[CellBaseline], least_error: float = 0) -> float:
    """The factor within which the ratio of their times may be chance."""
    error = math.sqrt(sum(usual.noise**2 * min(1, math.pi / 2 / usual.runs) for usual in pair))  # of medians
    return math.exp(_ERRORS * max(error, least_error))
