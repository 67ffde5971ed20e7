"""What the pair tests so far show: which ends are healthy, which are to blame, and which need another test.

An end is one rail of one node. A pair is as slow as its slower end, so one good result clears both of them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median, median_low
from typing import NamedTuple

from .pairing import CONTROL, QUIET, Layout, Pair, Round, Trial

End = tuple[str, int]
Link = tuple[Pair, int]

_MIN_FAILURES = 3
_FALSE_BLAME = 0.002  # the chance that is allowed for a whole search of a healthy cluster
_NOISE_MARGIN = 2.5  # standard deviations
_MAX_THRESHOLD = 0.5  # half the bandwidth is suspect, however noisy the rest
_MEDIAN_TO_STDEV = 1.4826


class Result(NamedTuple):
    trial: Trial
    gb_per_s: float


class PairEvidence:
    def __init__(self, layout: Layout, rounds: Sequence[Round]) -> None:
        self.layout = layout
        measured: dict[Link, list[float]] = defaultdict(list)
        for results in rounds:
            for trial, value in results.items():
                measured[trial.pair, trial.rail].append(value)
        self.usual_gb_per_s = _pooled([_usual(measured, r, layout.min_slowdown) for r in range(layout.rails)])
        self.threshold = min(
            max(layout.min_slowdown, _NOISE_MARGIN * self._noise(measured)), max(_MAX_THRESHOLD, layout.min_slowdown)
        )
        self.by_link: dict[Link, list[Result]] = defaultdict(list)
        self.by_end: dict[End, list[Result]] = defaultdict(list)
        for result in (result for results in rounds for result in self._trustworthy(results)):
            self.by_link[result.trial.pair, result.trial.rail].append(result)
            for name in result.trial.pair:
                self.by_end[name, result.trial.rail].append(result)
        self.healthy = {end for end, results in self.by_end.items() if any(map(self.is_fast, results))}
        self._fast_by_rail = Counter(r.trial.rail for link in self.by_link.values() for r in link if self.is_fast(r))
        self.failures_needed, self._quiet_failures_needed = (
            self._count_failures_needed(),
            self._count_failures_needed(only=QUIET),
        )

    def share(self, result: Result) -> float:
        return result.gb_per_s and result.gb_per_s / self.usual_gb_per_s[result.trial.rail]

    def is_fast(self, result: Result) -> bool:
        return self.share(result) >= 1 - self.threshold

    def suspect_ends(self) -> list[End]:
        """Those never seen to be healthy, on the rails where some are."""
        rails = sorted(self._fast_by_rail)
        return [(name, rail) for name in self.layout.names for rail in rails if (name, rail) not in self.healthy]

    def suspect_links(self) -> list[Link]:
        """Slow every time, though each end is clearly faster with others."""
        return [link for link, results in self._healthy_links() if self._stands_out(link, results)]

    def _stands_out(self, link: Link, results: Sequence[Result]) -> bool:
        if any(map(self.is_fast, results)):
            return False
        # A slow end that was cleared by one narrow escape must not pass its blame on to the link.
        ends = [max(map(self.share, self.by_end[name, link[1]])) for name in link[0]]
        return (
            median(map(self.share, results)) < min(1, *ends) * (1 - self.threshold)
            and min(ends) > 1 - 0.7 * self.threshold
        )

    def partners(self, end: End) -> set[str]:
        return {name for result in self.by_end.get(end, []) for name in result.trial.pair} - {end[0]}

    def end_is_faulty(self, end: End) -> bool:
        """It takes two healthy partners: with one, the fault might lie between them."""
        peers = [name for name in self.partners(end) if (name, end[1]) in self.healthy]
        return len(peers) >= 2 and self._enough(self.by_end[end])

    def link_is_faulty(self, link: Link) -> bool:
        return self._enough(self.by_link[link])

    def needs_control(self, rail: int, results: Sequence[Result]) -> bool:
        """The peers' speed must be seen more than once too, or one lucky result would make all others look slow."""
        return any(result.gb_per_s for result in results) and self._fast_by_rail[rail] < self.failures_needed - 1

    def _enough(self, results: Sequence[Result]) -> bool:
        if not any(result.gb_per_s for result in results):
            return len(results) >= 2  # a hang is not noise, and each one costs a time limit
        # On an oversubscribed fabric, healthy pairs that run at once are slow. Three nodes make one pair at a time.
        quiet = sum(result.trial.purpose == QUIET or len(self.layout.names) <= 3 for result in results)
        if (
            quiet >= self._quiet_failures_needed
            and self._fast_by_rail[results[0].trial.rail] >= self._quiet_failures_needed
        ):
            return True
        return (
            quiet > 0
            and len(results) >= self.failures_needed
            and not self.needs_control(results[0].trial.rail, results)
        )

    def _healthy_links(self) -> Iterable[tuple[Link, list[Result]]]:
        for (pair, rail), results in self.by_link.items():
            if (pair[0], rail) in self.healthy and (pair[1], rail) in self.healthy:
                yield (pair, rail), results

    def _trustworthy(self, results: Round) -> list[Result]:
        """If the healthy pairs of a round are slow too, the whole fabric was, and slowness then proves nothing."""
        found = [Result(trial, value) for trial, value in results.items()]
        controls = [self.share(result) for result in found if result.trial.purpose == CONTROL]
        if not controls or median(controls) >= 1 - self.threshold:
            return found
        return [result for result in found if result.trial.purpose == CONTROL or self.is_fast(result)]

    def _noise(self, measured: dict[Link, list[float]]) -> float:
        """From what faults cannot cause: results above the usual, and differences between repeats of one test."""
        above, between = [], []
        for (_, rail), values in measured.items():
            logs = [math.log(value / self.usual_gb_per_s[rail]) for value in values if value]
            above += [log for log in logs if log > 0]
            between += [abs(first - second) / math.sqrt(2) for first, second in pairwise(logs)]
        # Tests are repeated for a bad result, which overstates their differences; they only weigh in by their number.
        gaps = above + between
        return _MEDIAN_TO_STDEV * median(gaps) if len(gaps) >= 3 else 0.0

    def _count_failures_needed(self, only: str | None = None) -> int:
        """The more often healthy pairs have looked slow, the more bad results in a row it takes to rule out luck."""
        fast = [
            self.is_fast(result)
            for _, results in self._healthy_links()
            if len(results) == 1 or any(map(self.is_fast, results))  # the others may be faults
            for result in results
            if only in (None, result.trial.purpose)
        ]
        # Half a bad result is assumed, since a handful of good ones does not show that the fabric is quiet.
        chance = (fast.count(False) + 0.5) / (len(fast) + 1)
        suspects = len(self.layout.names) * self.layout.rails
        return max(_MIN_FAILURES, math.ceil(math.log(_FALSE_BLAME / suspects) / math.log(chance)))


def _usual(measured: dict[Link, list[float]], rail: int, min_slowdown: float) -> float:
    """The level of the faster nodes, which holds even if most are slow. By rail, since rails may differ by design."""
    links = {pair: median_low(live) for (pair, r), v in measured.items() if r == rail and (live := [*filter(None, v)])}
    by_name = defaultdict(list)
    for pair, value in links.items():
        for name in pair:
            by_name[name].append(value)
    if not links:
        return 0.0
    top = _upper_quartile(map(_upper_quartile, by_name.values()))
    return median(value for value in links.values() if value >= top * (1 - min_slowdown))


def _pooled(levels: list[float]) -> list[float]:
    """With few nodes, luck sets a rail's level. One that is near the others', or a little above, takes theirs."""
    live = [*filter(None, levels)]
    common = median(live) if len(live) >= 3 else 0.0
    return [common if 0.95 * common < level < 1.25 * common else level for level in levels]


def _upper_quartile(values: Iterable[float]) -> float:
    ordered = sorted(values, reverse=True)
    return ordered[(len(ordered) - 1) // 4]
