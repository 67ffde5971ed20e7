"""The next round of pair tests, from the results so far."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from .evidence import PairEvidence, Result
from .pairing import CONTROL, QUIET, RETEST, Pair, Trial, pair_of, pairing

_MAX_CONTROLS = 3
_MAX_QUIET_LINKS = 32  # they run in turn, and a crowded fabric makes hundreds of links look slow


def retests(evidence: PairEvidence) -> list[Trial]:
    """Each suspect with a healthy partner that it has not met, each suspect link again, and a few healthy pairs.

    No node is in two pairs; a suspect that finds no partner waits. Empty when nothing is left to decide.
    """
    ends = [end for end in evidence.suspect_ends() if not evidence.end_is_faulty(end)]
    links = [link for link in evidence.suspect_links() if not evidence.link_is_faulty(link)]
    open_cases = [(end[1], evidence.by_end.get(end, [])) for end in ends] + [(k[1], evidence.by_link[k]) for k in links]
    free = dict.fromkeys(evidence.layout.names)
    trials: list[Trial] = []

    def book(pair: Pair, rails: list[int], purpose: str) -> None:
        if pair[0] in free and pair[1] in free:
            del free[pair[0]], free[pair[1]]
            trials.extend(Trial(pair, rail, purpose) for rail in rails)

    rails = sorted({rail for rail, _ in open_cases})
    # Where only the peers' speed is still in doubt, a pair of healthy nodes is kept for that.
    if any(
        len(results) >= evidence.failures_needed and evidence.needs_control(rail, results)
        for rail, results in open_cases
    ):
        for pair in list(islice(_controls(evidence, rails, free), 1)):
            book(pair, rails, CONTROL)
    suspects: dict[str, list[int]] = defaultdict(list)
    for name, rail in sorted(ends, key=lambda end: len(evidence.by_end.get(end, []))):
        suspects[name].append(rail)
    groups, busy = evidence.layout.groups(), {*suspects, *(name for pair, _ in links for name in pair)}
    for name, own in suspects.items():
        if name in free and (partner := _partner(evidence, name, own, groups, free, busy)):
            book(pair_of(name, partner), sorted(own), _purpose(evidence.by_end.get((name, rail), []) for rail in own))
    by_pair: dict[Pair, list[int]] = defaultdict(list)
    for pair, rail in sorted(links, key=lambda link: len(evidence.by_link[link])):
        by_pair[pair].append(rail)
    purposes = {pair: _purpose(evidence.by_link[pair, rail] for rail in own) for pair, own in by_pair.items()}
    waiting = set([pair for pair, purpose in purposes.items() if purpose == QUIET][_MAX_QUIET_LINKS:])
    for pair, own in by_pair.items():
        if pair not in waiting:
            book(pair, sorted(own), purposes[pair])
    for pair in list(islice(_controls(evidence, rails, free), _MAX_CONTROLS)):
        book(pair, rails, CONTROL)
    return trials


def _purpose(by_rail: Iterable[Sequence[Result]]) -> str:
    """What has been slow twice is tested by itself. A hang is not caused by a crowd."""
    return QUIET if any(len(results) >= 2 and any(r.gb_per_s for r in results) for results in by_rail) else RETEST


def _partner(
    evidence: PairEvidence,
    name: str,
    rails: list[int],
    groups: dict[str, list[str]],
    free: dict[str, None],
    busy: set[str],
) -> str | None:
    """From its own group while that has a healthy node to offer, so that no uplink is part of the test."""
    met = set.intersection(*(evidence.partners((name, rail)) for rail in rails))

    def healthy(other: str) -> bool:
        return all((other, rail) in evidence.healthy for rail in rails)

    mates = groups[evidence.layout.group_of.get(name, "")]
    near = [other for other in mates if healthy(other)]
    # Where none of a small group is cleared yet, one slow node may have been in all of its tests.
    unmet = [other for other in mates if other != name and other not in met]
    if unmet and not near and len(groups) > 1 and len(met.intersection(mates)) < 2:
        return next((other for other in unmet if other in free), None)
    pool = near if len(near) >= 2 else [*near, *filter(healthy, evidence.layout.names)]
    # A fresh partner tells more, but once two have been met, any will do for another look.
    offered = [other for other in pool if other in free and (other not in met or sum(map(healthy, met)) >= 2)]
    group_of = evidence.layout.group_of
    crossed = {group_of.get(other) for other in met} - {group_of.get(name)}  # that group's uplink may be the slow part
    return min(offered, key=lambda other: (group_of.get(other) in crossed, other in busy, other in met), default=None)


def _controls(evidence: PairEvidence, rails: list[int], free: dict[str, None]) -> Iterator[Pair]:
    suspect = {pair for pair, _ in evidence.suspect_links()}
    for members in evidence.layout.groups().values() if rails else ():
        idle = [name for name in members if name in free and all((name, rail) in evidence.healthy for rail in rails)]
        yield from (pair for pair in pairing(idle, 0) if pair not in suspect)
