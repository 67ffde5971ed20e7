"""The next round of pair tests, from the results so far."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from .evidence import Result, Suspicion
from .pairing import CONTROL, QUIET, RETEST, Pair, Trial, pair_of, pairing

_MOST_CONTROLS = 3
_MOST_QUIET_LINKS = 32  # they run in turn, and a crowded fabric makes hundreds of links look slow


def retests(seen: Suspicion) -> list[Trial]:
    """Each suspect with a sound partner that it has not met, each doubtful link again, and a few sound pairs.

    No node is in two pairs; a suspect that finds no partner waits. Empty when nothing is left to decide.
    """
    ends = [end for end in seen.doubtful_ends() if not seen.end_is_guilty(end)]
    links = [link for link in seen.doubtful_links() if not seen.link_is_guilty(link)]
    open_cases = [(end[1], seen.by_end.get(end, [])) for end in ends] + [(k[1], seen.by_link[k]) for k in links]
    free = dict.fromkeys(seen.layout.names)
    trials: list[Trial] = []

    def book(pair: Pair, rails: list[int], purpose: str) -> None:
        if pair[0] in free and pair[1] in free:
            del free[pair[0]], free[pair[1]]
            trials.extend(Trial(pair, rail, purpose) for rail in rails)

    rails = sorted({rail for rail, _ in open_cases})
    # Where only the peers' speed is still in doubt, a pair of sound nodes is kept for that.
    if any(len(results) >= seen.strikes and seen.needs_control(rail, results) for rail, results in open_cases):
        for pair in list(islice(_controls(seen, rails, free), 1)):
            book(pair, rails, CONTROL)
    suspects: dict[str, list[int]] = defaultdict(list)
    for name, rail in sorted(ends, key=lambda end: len(seen.by_end.get(end, []))):
        suspects[name].append(rail)
    groups, busy = seen.layout.groups(), {*suspects, *(name for pair, _ in links for name in pair)}
    for name, own in suspects.items():
        if name in free and (partner := _partner(seen, name, own, groups, free, busy)):
            book(pair_of(name, partner), sorted(own), _purpose(seen.by_end.get((name, rail), []) for rail in own))
    by_pair: dict[Pair, list[int]] = defaultdict(list)
    for pair, rail in sorted(links, key=lambda link: len(seen.by_link[link])):
        by_pair[pair].append(rail)
    purposes = {pair: _purpose(seen.by_link[pair, rail] for rail in own) for pair, own in by_pair.items()}
    waiting = set([pair for pair, purpose in purposes.items() if purpose == QUIET][_MOST_QUIET_LINKS:])
    for pair, own in by_pair.items():
        if pair not in waiting:
            book(pair, sorted(own), purposes[pair])
    for pair in list(islice(_controls(seen, rails, free), _MOST_CONTROLS)):
        book(pair, rails, CONTROL)
    return trials


def _purpose(by_rail: Iterable[Sequence[Result]]) -> str:
    """What has been slow twice is tested by itself. A hang is not caused by a crowd."""
    return QUIET if any(len(results) >= 2 and any(r.gb_per_s for r in results) for results in by_rail) else RETEST


def _partner(
    seen: Suspicion, name: str, rails: list[int], groups: dict[str, list[str]], free: dict[str, None], busy: set[str]
) -> str | None:
    """From its own group while that has a sound node to offer, so that no uplink is part of the test."""
    met = set.intersection(*(seen.partners((name, rail)) for rail in rails))

    def sound(other: str) -> bool:
        return all((other, rail) in seen.sound for rail in rails)

    near = [other for other in groups[seen.layout.group_of.get(name, "")] if sound(other)]
    pool = near if len(near) >= 2 else [*near, *filter(sound, seen.layout.names)]
    # A fresh partner tells more, but once two have been met, any will do for another look.
    offered = [other for other in pool if other in free and (other not in met or sum(map(sound, met)) >= 2)]
    return min(offered, key=lambda other: (other in busy, other in met), default=None)


def _controls(seen: Suspicion, rails: list[int], free: dict[str, None]) -> Iterator[Pair]:
    doubtful = {pair for pair, _ in seen.doubtful_links()}
    for members in seen.layout.groups().values() if rails else ():
        idle = [name for name in members if name in free and all((name, rail) in seen.sound for rail in rails)]
        yield from (pair for pair in pairing(idle, 0) if pair not in doubtful)
