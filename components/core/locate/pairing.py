"""Who is tested with whom: rounds of disjoint pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

# A pair measurement's `purpose`.
SURVEY, RETEST, CONTROL, ACROSS = "survey", "retest", "control", "across"
ACROSS_ALONE = "across-alone"  # one pair, which even an oversubscribed uplink has room for
QUIET = "quiet"  # a retest with no other test on its rail, so that the search itself does not crowd an uplink
FOLLOW_UP = "follow-up"  # a quiet test of a pair that was slow and then was not, or of a pair to compare it with
# Those of what follows a search: all nodes but the blamed ones, and acceptance.
WITHOUT_BLAMED, FLOOR, SOAK = "without-blamed", "floor", "soak"
RACK = "rack"  # all nodes of one NVLink domain

PLATEAU_BYTES = 512 << 20  # of a pair test; one NIC of 800 Gbit/s is at its limit well before this

Pair = tuple[str, str]


class Trial(NamedTuple):
    pair: Pair
    rail: int
    purpose: str


Round = Mapping[Trial, float]  # bus bandwidth in GB/s, or 0 where it hung or failed; one that did not run is missing


@dataclass(frozen=True, kw_only=True)
class Layout:
    names: Sequence[str]
    rails: int
    group_of: Mapping[str, str] = field(default_factory=dict)  # for every name, or empty
    wider: Sequence[Mapping[str, str]] = ()  # the same for each tier above that, the nearest first
    thorough: bool = False
    min_slowdown: float = 0.1

    def groups(self) -> dict[str, list[str]]:
        members: dict[str, list[str]] = {}
        for name in self.names:
            members.setdefault(self.group_of.get(name, ""), []).append(name)
        return members

    def members(self, group: str) -> list[str]:
        """Of a group of any tier."""
        return [name for name in self.names if any(tier.get(name) == group for tier in (self.group_of, *self.wider))]

    def tiers(self) -> "Layout":
        """Without the nearest tiers that hold all nodes in one group, or each by itself."""
        layout = self
        while layout.group_of and len(layout.groups()) in (1, len(layout.names)):
            layout = replace(layout, group_of=next(iter(layout.wider), {}), wider=layout.wider[1:])
        return layout

    def of_groups(self, groups: Mapping[str, Sequence[str]]) -> "Layout":
        """One tier up, where each of these groups counts as a node."""
        above = [{group: tier[names[0]] for group, names in groups.items()} for tier in self.wider]
        return replace(self, names=list(groups), group_of=next(iter(above), {}), wider=above[1:]).tiers()


def in_turn(trials: Sequence[Trial]) -> list[Trial]:
    """Those of a round that have their rail to themselves: the quiet ones, and the controls that vouch for them."""
    quiet = any(trial.purpose == QUIET for trial in trials)
    return [trial for trial in trials if trial.purpose == FOLLOW_UP or (quiet and trial.purpose in (QUIET, CONTROL))]


def pair_of(first: str, second: str) -> Pair:
    return (first, second) if first < second else (second, first)


def turns(count: int) -> int:
    """The rounds in which each meets every other."""
    return max(1, count - 1 + count % 2)


def pairing(names: Sequence[str], turn: int) -> list[Pair]:
    """One round of a round-robin. Turn 0 pairs neighbours, which tend to share a switch. An odd one sits out."""
    seats: list[str | None] = [*names, *[None] * (len(names) % 2)]
    table = seats[::2] + seats[::-2]
    shift = turn % turns(len(names))
    table = table[:1] + table[1 + shift :] + table[1 : 1 + shift]
    facing = ((table[seat], table[-1 - seat]) for seat in range(len(table) // 2))
    return [pair_of(first, second) for first, second in facing if first is not None and second is not None]


def survey(layout: Layout, turn: int) -> list[Trial]:
    """Everybody, inside their own group, on every rail."""
    pairs = [pair for members in layout.groups().values() for pair in pairing(members, turn)]
    return [Trial(pair, rail, SURVEY) for pair in pairs for rail in range(layout.rails)]
