"""Following up pairs that were slow and then were not, to tell a fault that comes and goes from a bad moment.

Such a pair is tested again a few times. If it is slow once more, it gets a fixed experiment: the pair, each of its
nodes with another partner, and those partners together, all equally often. Only that experiment's results count, since
the earlier ones were picked for being slow.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from .evidence import Link, PairEvidence, Result
from .intermittent import chance_of
from .pairing import FOLLOW_UP, Pair, Round, Trial, pair_of

_MAX_PAIRS = 8  # they are tested in turn, so the time grows with their number
_MAX_EXPERIMENTS = 3
_REPEATS = 10  # a part that is slow one time in three is fast in all of them one time in 58
_PASSES = 24
# The chance that is allowed for luck. It is shared among the nodes, until there are enough to use every experiment.
_FALSE_ALARM, _MANY_NODES = 0.015, 30
_EACH_PARTNER = 0.05
_OFTEN = 5  # of _PASSES
_RARE = 0.05  # of the pairs


@dataclass(frozen=True, kw_only=True)
class Intermittent:
    """On one rail."""

    names: tuple[str, ...]  # a node, or a pair of which neither can be singled out
    rail: int
    slow: list[Result]
    tests: int
    share: float  # of the usual speed, when it was slow
    others_slow: int = 0
    other_tests: int = 0
    recurs: bool | None  # None if it was slow often, and so were the others
    are_groups: bool = False


Results = dict[Link, list[Result]]


def follow_up(
    evidence: PairEvidence, noticed: Sequence[Pair] = ()
) -> Generator[list[Trial], Round, list[Intermittent]]:
    """`noticed` are pairs that were slow before the search began, on a rail that is not known."""
    first = _unexplained(evidence)
    rails = range(evidence.layout.rails)
    pairs = list(
        dict.fromkeys([*(pair for pair in noticed if _is_cleared(evidence, pair, rails)), *(p for p, _ in first)])
    )
    waiting = [
        (pair, rail) for pair in pairs[:_MAX_PAIRS] for rail in rails if pair in noticed or (pair, rail) in first
    ]
    came_back: dict[Pair, Result] = {}
    for _ in range(_REPEATS):
        for (pair, _), results in (yield from _test(waiting)).items():
            if not evidence.is_fast(results[0]):
                came_back.setdefault(pair, results[0])
        waiting = [link for link in waiting if link[0] not in came_back]
    found: list[Intermittent] = []
    rings: list[tuple[set[str], int]] = []
    for (pair, rail, _), _ in sorted(came_back.values(), key=evidence.share):
        explained = any(part.recurs and set(pair) >= set(part.names) for part in found)
        tested = any(names >= set(pair) and own == rail for names, own in rings)
        if len(rings) < _MAX_EXPERIMENTS and not explained and not tested:
            ring = [*pair, *_partners(evidence, pair, rail, {name for pair in pairs for name in pair})]
            rings.append((set(ring), rail))
            found += yield from _experiment(evidence, ring, rail)
    found = list({(part.names, part.rail): part for part in found}.values())  # two experiments may find one node
    named = {name for part in found for name in part.names}
    once = {pair: (rail, slow) for (pair, rail), slow in reversed(first.items()) if named.isdisjoint(pair)}
    # Where many pairs were slow, they crowded each other or met other traffic, and no single one is worth remembering.
    if len(once) <= max(2, _RARE * len({pair for pair, _ in evidence.by_link})):
        for pair, (rail, slow) in once.items():
            tests, share = len(evidence.by_link[pair, rail]), median(map(evidence.share, slow))
            found.append(Intermittent(names=pair, rail=rail, slow=slow, tests=tests, share=share, recurs=False))
    return found


def _unexplained(evidence: PairEvidence) -> Results:
    """The slow results of pairs that the search has cleared, the slowest first. A hang fails the run by itself."""
    suspect = set(evidence.suspect_links())
    slow = {
        link: own
        for link, results in evidence.by_link.items()
        if (own := [result for result in results if result.gb_per_s and not evidence.is_fast(result)])
        and link not in suspect
        and all((name, link[1]) in evidence.healthy for name in link[0])
    }
    return dict(sorted(slow.items(), key=lambda item: min(map(evidence.share, item[1]))))


def _is_cleared(evidence: PairEvidence, pair: Pair, rails: Iterable[int]) -> bool:
    healthy = all((name, rail) in evidence.healthy for name in pair for rail in rails)
    return healthy and all(pair != other for other, _ in evidence.suspect_links())


def _test(links: Sequence[Link]) -> Generator[list[Trial], Round, Results]:
    """Each once, in as many rounds as it takes for no node to be in two pairs."""
    results: Results = {}
    while links:
        booked: dict[str, Pair] = {}
        for pair, _ in links:
            if booked.keys().isdisjoint(pair):
                booked |= dict.fromkeys(pair, pair)
        measured = yield [Trial(pair, rail, FOLLOW_UP) for pair, rail in links if booked.get(pair[0]) == pair]
        results |= {(trial.pair, trial.rail): [Result(trial, value)] for trial, value in measured.items()}
        links = [link for link in links if booked.get(link[0][0]) != link[0]]
    return results


def _partners(evidence: PairEvidence, pair: Pair, rail: int, suspects: set[str]) -> list[str]:
    group_of, suspect = evidence.layout.group_of, {name for other, _ in evidence.suspect_links() for name in other}
    healthy = [name for name in evidence.layout.names if name not in pair and (name, rail) in evidence.healthy]
    healthy.sort(key=lambda name: (group_of.get(name) != group_of.get(pair[0]), name in suspect, name in suspects))
    return healthy[:2]


def _experiment(
    evidence: PairEvidence, ring: Sequence[str], rail: int
) -> Generator[list[Trial], Round, list[Intermittent]]:
    """Each node with the next. The first two are the suspects."""
    pair = pair_of(*ring[:2])
    links = list(dict.fromkeys((pair_of(name, ring[place - 1]), rail) for place, name in enumerate(ring)))
    results: Results = defaultdict(list)
    for _ in range(_PASSES):
        latest = yield from _test(links)
        for link, own in latest.items():
            results[link] += own
        if not all(result.gb_per_s for own in latest.values() for result in own):
            break  # every further hang would cost a time limit
    by_pair = {link[0]: own for link, own in results.items()}
    # Healthy links have small dips. Where those are common, a fault stands out only among the deep ones.
    bars = 1 - evidence.threshold, (1 - evidence.threshold) ** 3
    allowed = _FALSE_ALARM / min(len(evidence.layout.names), _MANY_NODES) / len(bars)
    explanations = [one for bar in bars for one in _explanations(evidence, (pair, rail), by_pair, bar, allowed)]
    if explanations:
        return [min(explanations, key=lambda one: one[0])[1]]
    own = by_pair.get(pair, [])
    if len(slow := [result for result in own if evidence.share(result) < bars[-1]]) < _OFTEN:
        return []
    share, recurs = median(map(evidence.share, slow)), True if len(ring) == 2 else None
    return [Intermittent(names=pair, rail=rail, slow=slow, tests=len(own), share=share, recurs=recurs)]


def _explanations(
    evidence: PairEvidence, suspect: Link, by_pair: dict[Pair, list[Result]], bar: float, allowed: float
) -> Iterator[tuple[float, Intermittent]]:
    """Each part that is under this share of the usual more often than the rest, with the chance that luck does that."""
    pair, rail = suspect
    slow = {link: [result for result in results if evidence.share(result) < bar] for link, results in by_pair.items()}

    def counts(links: Sequence[Pair]) -> tuple[int, int]:
        return sum(len(slow[link]) for link in links), sum(len(by_pair[link]) for link in links)

    nodes = dict.fromkeys(name for link in by_pair for name in link)
    for names in (pair, *((name,) for name in nodes)):
        own = [link for link in by_pair if set(names) <= set(link)]
        others_slow, other_tests = others = counts([link for link in by_pair if link not in own])
        chance = chance_of(*counts(own), *others)
        # A node must be slow with both of its partners, or the fault might lie between it and one of them.
        if chance <= allowed and (
            len(own) == 1 or all(chance_of(*counts([link]), *others) <= _EACH_PARTNER for link in own)
        ):
            results = [result for link in own for result in slow[link]]
            yield (
                chance,
                Intermittent(
                    names=names,
                    rail=rail,
                    slow=results,
                    tests=counts(own)[1],
                    share=median(map(evidence.share, results)),
                    others_slow=others_slow,
                    other_tests=other_tests,
                    recurs=True,
                ),
            )
