"""How long to measure a cell. Node 0 decides for all ranks, so they always agree on iteration counts.

A sample is one batch of operations, timed on the device as a whole and averaged over the ranks.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Depth:
    error: float  # stop when the standard error of the mean is this share of it,
    budget_s: float  # or when the timed operations have taken this long,
    min_samples: int  # but never before this many samples


DEPTHS = {"quick": Depth(0.03, 0.02, 3), "standard": Depth(0.01, 0.1, 5), "thorough": Depth(0.003, 1.0, 20)}

# Starting a batch costs a few microseconds, which a batch of this length hides.
_BATCH_US = 1000.0
_MAX_BATCH = 64
_MAX_ROUND = 200


def batch_size(time_us: float) -> int:
    return max(1, min(_MAX_BATCH, math.ceil(_BATCH_US / max(time_us, 0.1))))


def samples_wanted(depth: Depth, times_us: Sequence[float], batch: int) -> int:
    """How many more samples to take; 0 when the estimate is stable or the budget is spent."""
    if len(times_us) < depth.min_samples:
        return depth.min_samples - len(times_us)
    mean = statistics.fmean(times_us)
    needed = math.ceil((statistics.stdev(times_us) / mean / depth.error) ** 2)
    affordable = int(depth.budget_s * 1e6 / (mean * batch))
    # At most doubling: one early outlier makes `needed` far larger than it turns out to be.
    return max(0, min(needed - len(times_us), affordable - len(times_us), len(times_us), _MAX_ROUND))


def cell_cost_s(depth: Depth, size_bytes: int, algbw_gb_per_s: float) -> float:
    """Roughly how long a cell takes: a part of its budget, its samples, and two untimed operations."""
    return 0.01 + depth.budget_s / 4 + (depth.min_samples + 2) * size_bytes / (algbw_gb_per_s * 1e9)
