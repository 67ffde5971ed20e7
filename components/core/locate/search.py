"""The search for slow and dead nodes, rails, links and uplinks. It measures nothing itself.

`search` is a generator: it yields a round of trials, is sent their results, and returns what it found.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Literal, TypeVar

from .evidence import PairEvidence, Result
from .follow_up import Intermittent, follow_up
from .pairing import ACROSS, ACROSS_ALONE, Layout, Pair, Round, Trial, pair_of, survey, turns
from .retests import retests

T = TypeVar("T")

MAX_RETESTS = 12
_FEW = 4  # so few nodes are all paired with each other: one slow node slows half of any round
_MAX_SURVEYS = 3
_RAIL_MARGIN = 1.5  # rails differ from each other more than nodes do

# node: some of its rails. link: between two healthy nodes. group: every node of one. uplink: of one group.
# between: groups, with none to single out. fabric: every node.
Kind = Literal["node", "link", "group", "uplink", "between", "fabric"]


@dataclass(frozen=True, kw_only=True)
class Fault:
    """On one rail."""

    kind: Kind
    names: tuple[str, ...]  # nodes; groups for `group`, `uplink` and `between`
    rail: int
    results: list[Result]
    usual_gb_per_s: float

    @property
    def gb_per_s(self) -> float:
        """0 if no test of it ever finished."""
        return median([result.gb_per_s for result in self.results if result.gb_per_s] or [0.0])


@dataclass(kw_only=True)
class Outcome:
    faults: list[Fault] = field(default_factory=list)
    undecided: list[str] = field(default_factory=list)  # neither cleared nor blamed
    intermittent: list[Intermittent] = field(default_factory=list)  # slow at times
    usual_gb_per_s: float = 0.0
    threshold: float = 0.0  # the smallest slowdown that would have been noticed


def search(layout: Layout, noticed: Sequence[Pair] = ()) -> Generator[list[Trial], Round, Outcome]:
    """`noticed` are pairs that have been slow before the search."""
    outcome, _ = yield from _search_tier(layout.tiers(), noticed)
    unclear = (name for part in outcome.intermittent if part.recurs is None for name in part.names)
    outcome.undecided = list(dict.fromkeys([*outcome.undecided, *unclear]))
    return outcome


def _search_tier(
    layout: Layout, noticed: Sequence[Pair] = (), of_groups: bool = False
) -> Generator[list[Trial], Round, tuple[Outcome, PairEvidence]]:
    # A leaf that is alone in its block has nobody to be tested with, short of crossing a tier that may be narrower.
    alone = {group: names for group, names in layout.groups().items() if of_groups and group and len(names) == 1}
    inside = [name for name in layout.names if layout.group_of.get(name) not in alone]
    evidence = yield from _gather_evidence(dataclasses.replace(layout, names=inside))
    outcome = _conclude(evidence)
    if layout.group_of:
        outcome.faults = list(_by_group(layout, outcome.faults))
        yield from _across(evidence, outcome, alone)
        outcome.faults = [fault for fault in outcome.faults if not _crosses_slow_uplink(layout, fault, outcome.faults)]
    outcome.intermittent += yield from follow_up(evidence, noticed)
    return outcome, evidence


def advance(steps: Generator[list[Trial], Round, T], results: Round) -> list[Trial] | T:
    """The next round, or what was found."""
    try:
        return steps.send(results)
    except StopIteration as end:
        found: T = end.value
        return found


def _gather_evidence(layout: Layout) -> Generator[list[Trial], Round, PairEvidence]:
    surveys = _MAX_SURVEYS if len(layout.names) <= _FEW else 1
    if layout.thorough:
        surveys = max(surveys, *(turns(len(members)) for members in layout.groups().values()))
    rounds = []
    for turn in range(surveys):
        rounds.append((yield survey(layout, turn)))
    evidence = PairEvidence(layout, rounds)
    for _ in range(MAX_RETESTS):
        may_hide = surveys == len(rounds) < _surveys_if_alike(len(layout.names)) and _all_alike(evidence)
        if may_hide or (surveys < _MAX_SURVEYS and any(_whole_rails(evidence))):
            trials = survey(layout, surveys)
            surveys += 1
        elif not (trials := retests(evidence)):
            break
        rounds.append((yield trials))
        evidence = PairEvidence(layout, rounds)
    return evidence


def _surveys_if_alike(count: int) -> int:
    """Among few nodes, the slow ones can slow every pair of a round, and so look normal."""
    return _MAX_SURVEYS if count < 8 else 2 if count <= 16 else 1


def _all_alike(evidence: PairEvidence) -> bool:
    return all(evidence.is_fast(result) for results in evidence.by_link.values() for result in results)


def _conclude(evidence: PairEvidence) -> Outcome:
    usual = evidence.usual_gb_per_s
    outcome = Outcome(usual_gb_per_s=median([*filter(None, usual)] or [0.0]), threshold=evidence.threshold)
    undecided: list[str] = []
    for name, rail in evidence.suspect_ends():
        if evidence.end_is_faulty((name, rail)):
            results = evidence.by_end[name, rail]
            outcome.faults.append(
                Fault(kind="node", names=(name,), rail=rail, results=results, usual_gb_per_s=usual[rail])
            )
        else:
            undecided.append(name)
    for pair, rail in evidence.suspect_links():
        if evidence.link_is_faulty((pair, rail)):
            results = evidence.by_link[pair, rail]
            outcome.faults.append(
                Fault(kind="link", names=pair, rail=rail, results=results, usual_gb_per_s=usual[rail])
            )
        else:
            undecided += pair
    outcome.faults += _whole_rails(evidence)
    outcome.undecided = list(dict.fromkeys(undecided))
    return outcome


def _whole_rails(evidence: PairEvidence) -> Iterator[Fault]:
    """A rail that is dead on every node, or on every node far slower than the other rails. Two nodes are one link."""
    names = tuple(evidence.layout.names)
    kind: Kind = "link" if len(names) == 2 else "fabric"
    for rail in range(evidence.layout.rails):
        results = [result for (_, own), link in evidence.by_link.items() if own == rail for result in link]
        others = median([level for other, level in enumerate(evidence.usual_gb_per_s) if other != rail] or [0.0])
        if results and max(result.gb_per_s for result in results) <= others * (
            1 - min(0.9, _RAIL_MARGIN * evidence.threshold)
        ):
            yield Fault(kind=kind, names=names, rail=rail, results=results, usual_gb_per_s=others)


def _by_group(layout: Layout, faults: Sequence[Fault]) -> Iterator[Fault]:
    """Where no node of a group is healthy, the group's switch or uplink explains it better than each node does."""
    shared = defaultdict(list)
    for fault in faults:
        if fault.kind == "node":
            shared[layout.group_of[fault.names[0]], fault.rail].append(fault)
        else:
            yield fault
    groups = layout.groups()
    for (group, _), own in shared.items():
        if len(own) < len(groups[group]):
            yield from own
        else:
            results = [result for fault in own for result in fault.results]
            yield dataclasses.replace(own[0], kind="group", names=(group,), results=list(dict.fromkeys(results)))


def _crosses_slow_uplink(layout: Layout, link: Fault, faults: Sequence[Fault]) -> bool:
    """A node that is alone in its group has to be tested through other groups' uplinks."""
    return link.kind == "link" and any(
        len({*link.names} & {*layout.members(fault.names[0])}) == 1
        for fault in faults
        if fault.kind == "uplink" and fault.rail == link.rail
    )


def _across(inside: PairEvidence, outcome: Outcome, alone: dict[str, list[str]]) -> Generator[list[Trial], Round, None]:
    """The same search once more, with each group as one node, and its healthy nodes standing for it."""
    layout = inside.layout
    suspects = {name for name, _ in inside.suspect_ends()}
    healthy = {group: [name for name in names if name not in suspects] for group, names in layout.groups().items()}
    members = {group: names for group, names in healthy.items() if names} | alone
    if len(members) < 2 or not inside.healthy:
        return
    # The same number of pairs crosses every uplink, or a large group would look slow on an oversubscribed fabric.
    width = min(map(len, members.values()))
    found, evidence = yield from _as_groups(_search_tier(layout.of_groups(members), of_groups=True), members, width)
    outcome.intermittent += [dataclasses.replace(part, are_groups=True) for part in found.intermittent if part.recurs]
    known = {fault.rail for fault in outcome.faults if fault.kind == "fabric"}
    for fault in found.faults:
        if fault.rail not in known:
            kind: Kind = "uplink" if fault.kind in ("node", "group", "uplink") else "between"
            outcome.faults.append(dataclasses.replace(fault, kind=kind))
    outcome.undecided += found.undecided
    known |= {fault.rail for fault in found.faults}
    if rails := [r for r in range(layout.rails) if r not in known and _under(inside, r, evidence.usual_gb_per_s[r])]:
        outcome.faults += yield from _lone_pair_across(inside, members, rails)


def _as_groups(
    steps: Generator[list[Trial], Round, T], members: dict[str, list[str]], width: int
) -> Generator[list[Trial], Round, T]:
    """Run steps whose trials name groups."""
    try:
        trials = next(steps)
        while True:
            trials = steps.send((yield from _between_groups(trials, members, width)))
    except StopIteration as end:
        found: T = end.value
        return found


def _lone_pair_across(
    inside: PairEvidence, members: dict[str, list[str]], rails: list[int]
) -> Generator[list[Trial], Round, list[Fault]]:
    """All crossings are slower than the inside. An oversubscribed fabric is, by design, but not for a single pair."""
    first, second, *_ = members
    trials = [Trial(pair_of(first, second), rail, ACROSS_ALONE) for rail in rails]
    results: dict[int, list[Result]] = defaultdict(list)
    for _ in range(2):
        for trial, value in (yield from _between_groups(trials, members, 1)).items():
            results[trial.rail].append(Result(trial, value))
    return [
        Fault(kind="between", names=tuple(members), rail=rail, results=own, usual_gb_per_s=inside.usual_gb_per_s[rail])
        for rail, own in results.items()
        if all(_under(inside, rail, result.gb_per_s) for result in own)
    ]


def _under(inside: PairEvidence, rail: int, gb_per_s: float) -> bool:
    return gb_per_s < inside.usual_gb_per_s[rail] * (1 - inside.threshold)


def _between_groups(
    trials: Sequence[Trial], members: dict[str, list[str]], width: int
) -> Generator[list[Trial], Round, Round]:
    """A trial of two groups is `width` pairs of their nodes at once, and its result is their median."""
    parts = {
        trial: [
            Trial(pair_of(members[trial.pair[0]][seat], members[trial.pair[1]][seat]), trial.rail, purpose)
            for seat in range(width if purpose == ACROSS else 1)
        ]
        for trial in trials
        for purpose in [ACROSS_ALONE if trial.purpose == ACROSS_ALONE else ACROSS]
    }
    results = yield [part for own in parts.values() for part in own]
    measured = {trial: [results[part] for part in own if part in results] for trial, own in parts.items()}
    return {trial: median(values) for trial, values in measured.items() if values}
