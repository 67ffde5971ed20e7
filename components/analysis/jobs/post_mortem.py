"""From the ranks' flight-recorder dumps to the rank that hung the job, if one did."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import median

from ...core.types.findings import Finding
from ...core.types.formatting import counted, listed
from ...core.types.registry import new_finding
from ...model.dumps import Call, Dump, Entry, Group

_SAME_SIZE = ("all_reduce", "broadcast", "reduce", "all_gather", "reduce_scatter")  # on every rank
_NEEDS_ALL = ("all_reduce", "all_gather", "reduce_scatter", "barrier")  # it cannot end before every rank has entered
_MOST_NAMED = 8
_JUST_BEGUN_NS, _EARLIER_ATTEMPT_NS = 30 * 10**9, 60 * 10**9

ByRank = dict[int, dict[int, Entry]]  # of one group: by rank and sequence number


@dataclass
class _Stall:
    """The first operation of a group that does not finish."""

    entry: Entry
    entered: dict[int, Entry]
    absent: list[int]
    without_dump: list[int]
    finished: int = 0  # ranks

    def __str__(self) -> str:
        return f"{self.entry.call}, number {self.entry.number} of process group {self.entry.group}"

    @property
    def where(self) -> str:
        return f" at {self.entry.call.line}" if self.entry.call.line else ""


def post_mortem(dumps: Mapping[int, Dump], hosts: Mapping[int, str], world: int, at_an_exit: bool) -> list[Finding]:
    """From the logs come `hosts`, the number of ranks in `world`, and whether a peer's exit set the dumps off."""
    recorded = {entry.group for dump in dumps.values() for entry in dump.entries}
    world = max(world, 1 + max([*dumps, *(max(group.ranks, default=0) for group in recorded)]))
    return _Job(_one_attempt(dumps), hosts, world).findings(at_an_exit)


def _one_attempt(dumps: Mapping[int, Dump]) -> dict[int, Dump]:
    """A rank that was killed may have left the dump of an earlier attempt in place."""
    began = median([dump.entries[0].time_ns for dump in dumps.values() if dump.entries] or [0])
    return {r: d for r, d in dumps.items() if not d.entries or d.entries[-1].time_ns > began - _EARLIER_ATTEMPT_NS}


class _Job:
    def __init__(self, dumps: dict[int, Dump], hosts: Mapping[int, str], world: int) -> None:
        if any(entry.state == "started" for dump in dumps.values() for entry in dump.entries):
            # The GPUs' own progress is known then, and a call that is only queued has not been entered.
            dumps = {r: replace(d, entries=[e for e in d.entries if e.state != "queued"]) for r, d in dumps.items()}
        self._dumps, self._hosts, self._world = dumps, hosts, world
        self._lost = [rank for rank in range(world) if rank not in dumps]
        self._groups: dict[Group, ByRank] = defaultdict(lambda: defaultdict(dict))
        for rank, dump in dumps.items():
            for entry in dump.entries:
                if entry.call.peer is None:
                    self._groups[entry.group][rank][entry.number] = entry

    def findings(self, at_an_exit: bool) -> list[Finding]:
        stalls = [stall for group, own in self._groups.items() if (stall := self._stall(group, own))]
        found = sorted([*stalls, *self._exchanges()], key=lambda stall: stall.entry.time_ns)
        waiting = {rank for stall in found for rank in stall.entered}
        young = list(filter(self._just_begun, found))
        stalls = [stall for stall in found if stall not in young]
        # When a peer exits, torch dumps at once. If several hosts lack dumps, some were only not collected.
        on_one_host = len({self._hosts.get(rank, rank) for rank in self._lost}) == 1
        stopped = found if at_an_exit and on_one_host else stalls
        causes = self._mismatch() or self._absent(stalls, waiting) or self._without_dump(stopped) or self._stuck(stalls)
        if not causes:
            return [self._no_hang(bool(stalls), running=any(not self._marked_late(s) for s in young))]
        if (named := {finding.rank for finding in causes}) != {None} and (others := waiting - named):
            groups = dict.fromkeys(str(stall.entry.group) for stall in stalls or found)
            where = f"process group{'s' * (len(groups) > 1)} {listed(groups, 4)}"
            message = f"Secondary: {_ranks(others)} only waited, in {where}."
            causes.append(new_finding("rank-waiting", message))
        return causes

    def _members(self, group: Group) -> Collection[int]:
        """Where they are not recorded: those that have used it, and whoever is gone."""
        everyone = range(self._world) if group.description == "default_pg" else ()
        return group.ranks or everyone or [*self._groups[group], *self._lost * (len(self._groups[group]) < 2)]

    def _stall(self, group: Group, by_rank: ByRank) -> _Stall | None:
        def may_wait(rank: int, entry: Entry) -> bool:
            return entry.is_open or (entry.state == "ended" and entry is self._dumps[rank].entries[-1])

        members, last = self._members(group), {rank: max(own) for rank, own in by_rank.items()}
        unfinished, passed = set(), -1  # a dump may be older than the others, and lack what its rank did since
        for rank, own in by_rank.items():
            for entry in own.values():
                if may_wait(rank, entry):
                    unfinished.add(entry.number)
                elif entry.number > passed and entry.call.operation in _NEEDS_ALL and entry.state == "done":
                    passed = entry.number
        for number in sorted(unfinished):
            entered = {rank: own[number] for rank, own in by_rank.items() if number in own}
            waiting = {rank: entry for rank, entry in entered.items() if may_wait(rank, entry)}
            absent = [rank for rank in members if rank in self._dumps and last.get(rank, -1) < number]
            lost = [rank for rank in members if rank not in self._dumps]
            behind = min((last.get(rank, number - 1) for rank in absent), default=number - 1)
            since = (e for r, own in by_rank.items() for n, e in own.items() if n > behind and not may_wait(r, e))
            if absent and any(entry.call.operation in _NEEDS_ALL for entry in since):
                continue
            is_open = any(entry.is_open for entry in waiting.values())
            if number >= passed + bool(absent or lost) and (absent or lost or is_open):
                return _Stall(next(iter(waiting.values())), waiting, absent, lost, len(entered) - len(waiting))
        return None

    def _just_begun(self, stall: _Stall) -> bool:
        """A job that runs has open calls too, and a dump with stack traces takes seconds to write."""
        young = [
            0 <= self._dumps[rank].written_ns - entry.time_ns < min(_JUST_BEGUN_NS, entry.timeout_ns or _JUST_BEGUN_NS)
            for rank, entry in stall.entered.items()
            if entry.is_open
        ]
        return bool(young) and all(young)

    def _marked_late(self, stall: _Stall) -> bool:
        """gloo marks a call as ended only after it has returned, even after the next one."""
        entries = (entry for own in self._groups.get(stall.entry.group, {}).values() for entry in own.values())
        is_over = any(entry.state == "ended" and entry.number >= stall.entry.number for entry in entries)
        return is_over and stall.entry.call.peer is None and not (stall.absent or stall.without_dump)

    def _exchanges(self) -> Iterator[_Stall]:
        """The sends and receives that do not finish."""
        calls: dict[tuple[Group, int, int, bool], list[Entry]] = defaultdict(list)
        for rank, dump in self._dumps.items():
            for entry in dump.entries:
                peer, ranks = entry.call.peer, entry.group.ranks or range(self._world)
                if peer is not None and 0 <= peer < len(ranks):
                    calls[entry.group, rank, ranks[peer], entry.call.operation == "send"].append(entry)
        for (group, rank, peer, sends), own in calls.items():
            if not (unfinished := [other for other in own if other.is_open]):
                continue
            entry = unfinished[0]
            opposite = calls.get((group, peer, rank, not sends), [])
            if answer := next((other for other in opposite if other.is_open), None):
                yield _Stall(entry, {rank: entry, peer: answer}, [], [])
                continue
            # All parts of a batch stay open until the last has finished, so this one may have had its answer.
            exchanges = (other for other in self._dumps[rank].entries if other.call.peer is not None)
            is_part = sum((other.group, other.number) == (group, entry.number) for other in exchanges) > 1
            before_ns = max((other.time_ns for other in own if not other.is_open), default=-entry.time_ns)
            if not (is_part and any(2 * other.time_ns > before_ns + entry.time_ns for other in opposite)):
                yield _Stall(entry, {rank: entry}, [peer] * (peer in self._dumps), [peer] * (peer in self._lost))

    def _about(self, code: str, rank: int, words: str, evidence: list[str]) -> Finding:
        host = self._hosts.get(rank)
        message = f"First cause: rank {rank}{f' on {host}' if host else ''} {words}."
        return new_finding(code, message, rank=rank, node=host, evidence=evidence)

    def _mismatch(self) -> list[Finding]:
        found = list(filter(None, map(_first_difference, self._groups.values())))
        if not found:
            return []
        entered = min(found, key=lambda entered: min(entry.time_ns for entry in entered.values()))
        (usual, count), *rest = Counter(_signature(entry.call) for entry in entered.values()).most_common()
        first = next(entry for entry in entered.values() if _signature(entry.call) == usual)
        odd = {rank: entry.call for rank, entry in entered.items() if _signature(entry.call) != usual}
        place = f"number {first.number} of process group {first.group}"
        if count == rest[0][1]:
            calls = {_signature(e.call): f"rank {r} called {_at(e.call)}" for r, e in reversed(entered.items())}
            message = f"First cause: the ranks disagree on {place}, with no majority: {listed(calls.values(), 3)}."
            return [new_finding("rank-mismatch", message)]
        others = f"{counted(count, 'other')} called {_at(first.call)}"
        return [
            self._about(
                "rank-mismatch", rank, f"called {_at(call)} as {place}, where {others}", [self._dumps[rank].source]
            )
            for rank, call in list(odd.items())[:_MOST_NAMED]
        ]

    def _absent(self, stalls: list[_Stall], waiting: set[int]) -> list[Finding]:
        found: dict[int, Finding] = {}
        for stall in stalls:
            for rank in stall.absent:
                if rank not in waiting and rank not in found and len(found) < _MOST_NAMED:
                    dump = self._dumps[rank]
                    last = f"its last call was {_at(dump.entries[-1].call)}" if dump.entries else "it called nothing"
                    words = f"never entered {stall}, which {_ranks(stall.entered)} entered{stall.where}; {last}"
                    found[rank] = self._about(
                        "rank-absent", rank, words, [dump.source, f"absent: {_ranks(stall.absent)}"]
                    )
        return list(found.values())

    def _without_dump(self, stalls: list[_Stall]) -> list[Finding]:
        """If most dumps are missing, it is likelier that they were not collected."""
        first = {rank: stall for stall in reversed(stalls) for rank in stall.without_dump}
        return [
            self._about(
                "rank-no-dump",
                rank,
                f"left no dump, and {_ranks(stall.entered)} stopped in {stall}{stall.where}",
                [f"without a dump: {_ranks(self._lost)}"],
            )
            for rank, stall in sorted(first.items())[: _MOST_NAMED if 2 * len(self._lost) <= self._world else 0]
        ]

    def _stuck(self, stalls: list[_Stall]) -> list[Finding]:
        """A rank may have queued a collective behind another, so only one that is first for all of its ranks counts."""
        if not stalls or any(stall.without_dump for stall in stalls):
            return []
        first = {
            rank: min((s.entered[rank] for s in stalls if rank in s.entered), key=lambda entry: entry.time_ns)
            for rank in {rank for stall in stalls for rank in stall.entered}
        }
        for stall in stalls:
            if stall.entry.call.peer is not None and len({e.call.size_bytes for e in stall.entered.values()}) > 1:
                calls = " and ".join(f"rank {rank} called {_at(entry.call)}" for rank, entry in stall.entered.items())
                return [new_finding("rank-mismatch", f"First cause: in process group {stall.entry.group}, {calls}.")]
        for stall in stalls:
            if not stall.absent and all(_place(first[rank]) == _place(entry) for rank, entry in stall.entered.items()):
                ending = f"{_ranks(stall.entered)} did not finish" if stall.finished else "none finished"
                message = (
                    f"All {len(stall.entered) + stall.finished} ranks entered {stall}{stall.where}, and {ending}. "
                    "No rank is to blame, and the fabric is suspect."
                )
                ranks = self._members(stall.entry.group) if stall.finished else stall.entered
                return [new_finding("collective-stuck", message, nodes=self._hosts_of(ranks))]
        evidence = [f"{_ranks(stall.entered)} in {stall}{stall.where}" for stall in stalls[:_MOST_NAMED]]
        message = "First cause: the ranks wait for each other, in calls that do not match."
        return [new_finding("collective-order", message, evidence=evidence)]

    def _hosts_of(self, ranks: Collection[int]) -> list[str]:
        return list(dict.fromkeys(self._hosts[rank] for rank in ranks if rank in self._hosts))

    def _no_hang(self, stalled: bool, running: bool) -> Finding:
        dumps = counted(len(self._dumps), "dump")
        if not any(dump.entries for dump in self._dumps.values()):
            fix = "Set TORCH_FR_BUFFER_SIZE and TORCH_NCCL_TRACE_BUFFER_SIZE to 2000."
            return new_finding("dumps", f"Nothing is recorded in {dumps}.", status="unknown", fix=fix)
        if running and self._lost:
            message = f"In {dumps}, the open calls had only just begun, and there is no dump for {_ranks(self._lost)}."
            fix = "Give all the dumps that there are, and the job's logs, which show whether a rank exited."
            return new_finding("dumps", message, status="unknown", fix=fix)
        if running:
            message = f"In {dumps}, the calls that are open had only just begun."
            return new_finding("dumps", message, status="unknown", fix="If the job hangs, dump again a minute later.")
        if self._lost:
            seen = "A collective may be stuck" if stalled else "No collective is stuck"
            message = f"{seen} in {dumps}, but there is none for {_ranks(self._lost)}."
            return new_finding("dumps", message, status="unknown", fix="Give the dumps of all ranks, from one attempt.")
        return new_finding("dumps", f"In {dumps}, all ranks called the same collectives, and none is stuck.")


def _place(entry: Entry) -> tuple[object, ...]:
    """The parts of a batch share it."""
    return entry.group, entry.number, entry.call.peer is None


def _signature(call: Call) -> tuple[object, ...]:
    return (call.operation, call.size_bytes, call.dtype) if call.operation in _SAME_SIZE else (call.operation,)


def _first_difference(by_rank: ByRank) -> dict[int, Entry]:
    """The entries of the first sequence number on which ranks differ."""
    seen: dict[int, Call] = {}
    differing = [
        number
        for own in by_rank.values()
        for number, entry in own.items()
        if (first := seen.setdefault(number, entry.call)) != entry.call and _signature(first) != _signature(entry.call)
    ]
    number = min(differing, default=None)
    return {rank: own[number] for rank, own in sorted(by_rank.items()) if number in own}


def _at(call: Call) -> str:
    return f"{call} at {call.line}" if call.line else str(call)


def _ranks(ranks: Collection[int]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {listed(map(str, sorted(ranks)), 4)}"
