"""How long to measure a cell. Node 0 decides for all ranks, so they always agree on iteration counts.

A sample is one batch of operations, timed on the device as a whole and averaged over the ranks. Samples come in
rounds, each with a warm-up that is not timed: one more batch, or a smaller operation that lasts at least 0.7 ms.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Depth:
    error: float  # stop when the standard error of the mean is this share of it,
    budget_s: float  # or when the timed operations have taken this long;
    min_samples: int  # never before this many samples,
    slow_samples: int  # and a cell far from that error gets this many, however long they take


ROUND_SAMPLES = 3
DEPTHS = {
    "quick": Depth(0.05, 0.003, 3, 3),
    "standard": Depth(0.03, 0.01, 3, 6),
    "thorough": Depth(0.003, 0.5, 21, 48),
}

# A mark on the device costs a few microseconds, which a batch of this length hides.
_BATCH_US = 700.0
NCCL_TESTS_ITERATIONS = 20
_LOOP_US, _LONG_BATCH_US = 300.0, 2000.0
_MAX_BATCH = 64  # enough for messages of a mebibyte to outrun a GPU's cache
_MIN_WARM_UP_BYTES = 1 << 20  # enough to use up the burst that a rate-limited link allows after a pause


def batch_size(time_us: float) -> int:
    return max(1, min(_MAX_BATCH, math.ceil(_BATCH_US / max(time_us, 0.1))))


def direct_batch(time_us: float, waits_for_all: bool) -> tuple[str, int]:
    """The timer and the operations in a sample, where NCCL is called itself.

    A short operation's time depends on how many are launched in a row, so it gets nccl-tests' own loop. That lasts
    to longer times where a sender can run ahead of its receivers.
    """
    if time_us <= (_LOOP_US if waits_for_all else 3 * _LOOP_US):
        return "loop", NCCL_TESTS_ITERATIONS
    return "marks", min(NCCL_TESTS_ITERATIONS // 4, math.ceil((1 if waits_for_all else 3) * _LONG_BATCH_US / time_us))


def warm_up_bytes(size_bytes: int, earlier_us: Mapping[int, float]) -> int | None:
    """A size that has been run before, and can be the warm-up for one at least eight times as large."""
    sizes = (size for size, time_us in earlier_us.items() if time_us >= _BATCH_US)
    return max((size for size in sizes if _MIN_WARM_UP_BYTES <= size <= size_bytes // 8), default=None)


def rounds_wanted(depth: Depth, times_us: Sequence[float], batch: int) -> int:
    """How many more rounds to run; 0 when the estimate is stable or the budget is spent."""
    taken, mean = len(times_us), statistics.fmean(times_us)
    needed = math.ceil((statistics.stdev(times_us) / mean / depth.error) ** 2)
    least = depth.slow_samples if needed > 2 * taken else 0
    affordable = max(least, int(depth.budget_s * 1e6 / (mean * batch)))
    # At most trebling: one early outlier makes `needed` far larger than it turns out to be.
    wanted = max(depth.min_samples, min(needed, affordable, 3 * taken))
    return max(0, math.ceil((wanted - taken) / ROUND_SAMPLES))


def cell_cost_s(depth: Depth, size_bytes: int, algbw_gb_per_s: float) -> float:
    """Roughly how long a cell takes: its messages, a part of its budget, and its rounds."""
    operations = depth.min_samples / ROUND_SAMPLES * (1 + ROUND_SAMPLES)
    return 0.01 + depth.budget_s / 2 + operations * size_bytes / (algbw_gb_per_s * 1e9)
