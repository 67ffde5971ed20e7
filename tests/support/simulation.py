"""Trials of the real analysis on made-up runs: 14 earlier ones, 2% of noise at each size and 1% for the whole run."""

import random

from nccl_sweep.components.analysis.analyze import analyze
from tests.support.runs import SIZES, found, run, sweep

EARLIER_RUNS = 14


def trial(seed, loss, algorithms=("default",)):
    """The `regression` findings for a run that lost `loss` at three neighbouring sizes of its first curve."""
    rng = random.Random(seed)

    def night(number, lost=None):
        first, *others = algorithms
        cells = sweep(rng=rng, loss=lost, algorithm=first)
        return run(number, cells + [m for name in others for m in sweep(rng=rng, algorithm=name)])

    start = rng.randrange(len(SIZES) - 2)
    earlier = [night(number) for number in range(EARLIER_RUNS)]
    latest = night(EARLIER_RUNS, dict.fromkeys(SIZES[start : start + 3], loss))
    return found(analyze(latest, earlier), "regression")
