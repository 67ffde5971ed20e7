"""How long to measure a cell. Node 0 decides for all ranks, so they always agree on iteration counts.

A sample is one batch of operations, timed as a whole. Samples come in rounds, each with a warm-up that is not timed:
one more batch, or a smaller operation that lasts at least 0.7 ms.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Depth:
    error: float  # stop when the standard error of the mean is this share of it,
    budget_s: float  # or when the timed operations have taken this long;
    min_samples: int  # never before this many samples,
    slow_samples: int  # and a cell far from that error gets this many, however long they take


ROUND_SAMPLES = 3
DEPTHS = {
    "quick": Depth(0.05, 0.003, 2, 3),
    "standard": Depth(0.03, 0.01, 2, 6),
    "thorough": Depth(0.003, 0.5, 21, 48),
}

# A mark on the device costs a few microseconds, which a batch of this length hides.
_BATCH_US = 700.0
NCCL_TESTS_ITERATIONS = 20
_LOOP_US, _ROOTED_LOOP_US, _LONG_BATCH_US = 300.0, 2500.0, 2000.0
_RUN_AHEAD_BYTES = 64 << 20  # beyond this size, NCCL's buffers hold little of twenty messages
_LONG_SAMPLE_US = 4000.0  # samples this long seldom differ, and take most of a sweep's time
_MAX_BATCH = 64  # enough for messages of a mebibyte to outrun a GPU's cache
_MIN_WARM_UP_BYTES = 1 << 20  # enough to use up the burst that a rate-limited link allows after a pause


class Pace(NamedTuple):
    timer: str  # of ranks/timers.py
    batch: int  # operations in a sample
    samples: int = ROUND_SAMPLES  # in a round


def batch_size(time_us: float) -> int:
    return max(1, min(_MAX_BATCH, math.ceil(_BATCH_US / max(time_us, 0.1))))


def direct_pace(time_us: float, rooted: bool, size_bytes: int) -> Pace:
    """Where NCCL is called itself.

    A short operation's time depends on how many are launched in a row, so it gets nccl-tests' own loop. That lasts
    to longer times in a collective with a root, where a sender runs ahead of its receivers until the buffers are full.
    """
    timer, batch = "loop", NCCL_TESTS_ITERATIONS
    if time_us > (_ROOTED_LOOP_US if rooted and size_bytes <= _RUN_AHEAD_BYTES else _LOOP_US):
        timer, batch = (
            "marks",
            min(NCCL_TESTS_ITERATIONS // 4, math.ceil((3 if rooted else 1) * _LONG_BATCH_US / time_us)),
        )
    return Pace(timer, batch, _fewest_samples(time_us * batch))


def _fewest_samples(sample_us: float) -> int:
    return 2 if sample_us >= _LONG_SAMPLE_US else ROUND_SAMPLES


def warm_up_bytes(size_bytes: int, earlier_us: Mapping[int, float]) -> int | None:
    """A size that has been run before, and can be the warm-up for one at least eight times as large."""
    sizes = (size for size, time_us in earlier_us.items() if time_us >= _BATCH_US)
    return max((size for size in sizes if _MIN_WARM_UP_BYTES <= size <= size_bytes // 8), default=None)


def rounds_wanted(depth: Depth, times_us: Sequence[float], pace: Pace) -> int:
    """How many more rounds to run; 0 when the estimate is stable or the budget is spent."""
    taken, mean = len(times_us), statistics.fmean(times_us)
    needed = math.ceil((statistics.stdev(times_us) / mean / depth.error) ** 2)
    far = 2 * taken if taken > 2 else 8  # two samples say little about the error, but do show a stall
    least = depth.slow_samples if needed > far else 0
    affordable = max(least, int(depth.budget_s * 1e6 / (mean * pace.batch)))
    fewest = max(depth.min_samples, _fewest_samples(mean * pace.batch))  # the pace was set by a guess
    # At most doubling: one early outlier makes `needed` far larger than it turns out to be.
    wanted = max(fewest, min(needed, affordable, 2 * taken))
    return max(0, math.ceil((wanted - taken) / pace.samples))


def cell_cost_s(depth: Depth, size_bytes: int, algbw_gb_per_s: float) -> float:
    """Roughly how long a cell takes: its messages, a part of its budget, and its rounds."""
    operations = math.ceil(depth.min_samples / ROUND_SAMPLES) * (1 + ROUND_SAMPLES)
    return 0.01 + depth.budget_s / 2 + operations * size_bytes / (algbw_gb_per_s * 1e9)
