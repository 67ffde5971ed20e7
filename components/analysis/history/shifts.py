"""Where a series of runs changed level for good."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

_SIGMAS = 4.5
_LEAST_CHANGE = 0.04
_SHORTEST = 2  # runs; one alone is a bad night
_STEP_TO_STDEV = 1.4826 / 2**0.5  # from the median step between neighbours, which a change of level hardly moves


def level_starts(values: Sequence[float]) -> list[int]:
    """The index at which each level after the first begins, by binary segmentation on a log scale."""
    if len(values) < 2 * _SHORTEST:
        return []
    logs = np.log(values)
    noise = max(_STEP_TO_STDEV * float(np.median(np.abs(np.diff(logs)))), _LEAST_CHANGE / 10)
    padded = np.pad(logs, 1, mode="reflect")
    calm = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
    starts = sorted(_splits(calm, 0, noise))
    while starts:
        levels = [np.median(logs[start:end]) for start, end in pairwise([0, *starts, len(logs)])]
        steps = np.abs(np.diff(levels))
        if steps.min() >= _LEAST_CHANGE:
            break
        del starts[int(steps.argmin())]
    return starts


def _splits(logs: NDArray[np.float64], offset: int, noise: float) -> list[int]:
    left = np.arange(_SHORTEST, len(logs) - _SHORTEST + 1)
    if not len(left):
        return []
    right, sums = len(logs) - left, np.cumsum(logs)
    gaps = np.abs(sums[left - 1] / left - (sums[-1] - sums[left - 1]) / right) / np.sqrt(1 / left + 1 / right)
    if gaps.max() < _SIGMAS * noise:
        return []
    at = int(left[gaps.argmax()])
    return [*_splits(logs[:at], offset, noise), offset + at, *_splits(logs[at:], offset + at, noise)]
