"""Parts that are slow only some of the time: their finding codes, and the odds that tell them from noise."""

import math
from collections.abc import Iterable

from ..types.findings import Finding

INTERMITTENT = "intermittent"  # warns: the part keeps coming back slow, within a run or from run to run
SLOW_ONCE = "transient-slowdown"  # passes: a pair was slow, and then was not. Later runs count these.


def slow_at_times(findings: Iterable[Finding]) -> set[tuple[str, ...]]:
    """The nodes and pairs that a run saw both slow and at full speed. The empty tuple is the whole job."""
    return {tuple(finding.all_nodes) for finding in findings if finding.code in (SLOW_ONCE, INTERMITTENT)}


def chance_of(slow: int, tests: int, others_slow: int, others: int) -> float:
    """That a part gets at least this many of the slow results, if it is like the others. Fisher's exact test."""
    all_slow = slow + others_slow
    ways = sum(math.comb(tests, own) * math.comb(others, all_slow - own) for own in range(slow, all_slow + 1))
    return ways / math.comb(tests + others, all_slow)
