"""From the calls that a job's ranks recorded to its workload: the collectives of one training step."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import yaml

from ...core.types.collectives import COLLECTIVES, ELEMENT_BYTES
from ...core.types.formatting import counted, listed
from ...model.config.workloads import MAX_CALLS, Workload
from ...model.dumps import Dump, Entry, Group
from ...model.errors import InputError

_LATEST = 12_000  # calls of a rank, among which a step is looked for
_SAME_AS = {"barrier": "all_reduce", "send": "sendrecv", "recv": "sendrecv"}

Ranks = tuple[int, ...]
Kind = tuple[str, int, str, Ranks, Ranks]  # collective, size, type, and the bytes that each rank sends and receives


def extract_workload(dumps: Mapping[int, Dump]) -> Workload:
    members, notes = _members(dumps)
    world = max([*(dump.world for dump in dumps.values()), *(max(ranks) + 1 for ranks in members.values())])
    left_out: Counter[str] = Counter()
    by_group: dict[Ranks, Counter[Kind]] = defaultdict(Counter)
    speakers: dict[tuple[Group, Ranks], int] = {}  # the first rank of each group speaks for it
    exchanges = {
        (e.group, e.number, rank): e.call
        for rank, d in dumps.items()
        for e in d.entries
        if e.call.operation == "alltoall"
    }
    for rank, dump in sorted(dumps.items()):
        if all(entry.call.peer is None for entry in dump.entries) and not any(
            min(set(members[group]) & dumps.keys(), default=rank) == rank for group in {e.group for e in dump.entries}
        ):
            continue
        step, repeats = _one_step(dump.entries[-_LATEST:])
        if not speakers and step:
            seen = f"which repeat {repeats:,} times" if repeats else "all that there are, since they do not repeat"
            notes.append(f"One step is taken to be {counted(len(step), 'call')} of rank {rank}, {seen}.")
        for entry in step:
            call, ranks = entry.call, members[entry.group]
            collective = _SAME_AS.get(call.operation, call.operation)
            if call.peer is not None:
                ranks = tuple(sorted({rank, *ranks[call.peer : call.peer + 1]}))
            if speakers.setdefault((entry.group, ranks), rank) != rank or (len(ranks) < 2 and call.peer is None):
                continue
            if collective not in COLLECTIVES or len(ranks) < 2:
                left_out[call.operation] += 1
                continue
            each = [own for other in ranks if (own := exchanges.get((entry.group, entry.number, other)))]
            sent, received = tuple(own.input_bytes for own in each), tuple(own.output_bytes for own in each)
            uneven = collective == "alltoall" and len(each) == len(ranks) and len({*sent, *received}) > 1
            size, dtype = max(call.size_bytes, 4), call.dtype if call.dtype in ELEMENT_BYTES else "uint8"
            by_group[ranks][
                (collective, max(*sent, *received), dtype, sent, received)
                if uneven
                else (collective, size, dtype, (), ())
            ] += 1
    if len(dumps) < world:
        notes.append(f"Only {len(dumps):,} of the {world:,} ranks are recorded; the others are taken to do the same.")
        by_group = {shifted: own for ranks, own in by_group.items() for shifted in _alike(ranks, world)} | by_group
    if left_out:
        notes.append(f"Left out: {listed(f'{count} of {name}' for name, count in left_out.items())}.")
    return _workload(by_group, world, notes)


def _members(dumps: Mapping[int, Dump]) -> tuple[dict[Group, Ranks], list[str]]:
    users: dict[Group, list[int]] = defaultdict(list)
    for rank, dump in sorted(dumps.items()):
        for group in dict.fromkeys(entry.group for entry in dump.entries):
            users[group].append(rank)
    members = {group: group.ranks or tuple(ranks) for group, ranks in users.items()}
    # A log gives only sizes. Frameworks put the busiest group innermost, and each further one around it.
    calls = Counter(entry.group for dump in dumps.values() for entry in dump.entries if entry.group.size)
    world = max(dump.world for dump in dumps.values())
    inner = [group for group, _ in calls.most_common() if group.size < world]
    stride = 1
    for group in [*inner, *(calls.keys() - inner)]:
        stride = stride if stride * group.size <= world else 1
        members[group] = tuple(range(0, stride * group.size, stride))
        stride *= group.size
    note = f"The job is taken to have the {world} ranks that the log shows, and its busiest group to be of neighbours."
    return members, [note] * bool(inner)


def _alike(ranks: Ranks, world: int) -> Iterator[Ranks]:
    """The groups of the same shape that fill the job."""
    free = set(range(world))
    for start in range(world):
        if start in free and free.issuperset(shifted := tuple(rank - ranks[0] + start for rank in ranks)):
            free.difference_update(shifted)
            yield shifted


def _one_step(entries: Sequence[Entry]) -> tuple[Sequence[Entry], int]:
    """The last of the longest run of repeats, and their number. Sizes may differ from step to step."""
    keys: tuple[Callable[[Entry], Hashable], ...] = (
        lambda e: (e.group, e.call.operation, e.call.size_bytes * (e.call.operation != "alltoall")),
        lambda e: (e.group, e.call.operation),
    )
    for key in keys:
        known: dict[Hashable, int] = {}
        matches, period, end = _longest_repeat(np.array([known.setdefault(key(e), len(known)) for e in entries]))
        if matches and 2 * (matches + period) >= len(entries):
            times_ns = [entry.time_ns for entry in entries[end - matches - period : end][::-1][::period]]
            length = period * _repeats_in_a_step([later - earlier for later, earlier in pairwise(times_ns)])
            if length == 1:  # in a log, buckets of one size differ only in their buffers
                same, buckets, _ = _longest_repeat(np.array([entry.buffer for entry in entries[end - matches : end]]))
                length = buckets if same + buckets >= 0.9 * matches else 1
            return entries[end - length : end], (matches + period) // length
    return entries, 0


def _longest_repeat(codes: Any) -> tuple[int, int, int]:
    """How many calls in a row are the same as those one period before, that period, and where they end."""
    best = (0, 0, 0)
    for period in range(1, len(codes) // 2 + 1):
        if len(codes) - period <= best[0]:
            break
        edges = np.flatnonzero(np.concatenate([[True], codes[period:] != codes[:-period], [True]]))
        longest = int(np.diff(edges).argmax())
        if (matches := int(edges[longest + 1] - edges[longest] - 1)) >= max(period, best[0] + 1):
            best = matches, period, int(edges[longest + 1]) - 1 + period
    return best


def _repeats_in_a_step(gaps_ns: list[int]) -> int:
    """Buckets of one size look like steps. But one pause in every few, for the forward pass, is the longest."""
    for count in range(2, min(len(gaps_ns) // 3, 256) + 1):
        phases = sorted((gaps_ns[start::count] for start in range(count)), key=min)
        if min(phases[-1]) > 1.5 * max(np.quantile(phase, 0.75) for phase in phases[:-1]):
            return count
    return 1


def _workload(by_group: Mapping[Ranks, Counter[Kind]], world: int, notes: list[str]) -> Workload:
    """Groups that share no rank and make the same calls run side by side. The first one's splits stand for all."""
    families: dict[Hashable, list[list[Ranks]]] = defaultdict(list)
    for ranks, kinds in sorted(by_group.items()):
        shape = tuple(sorted((kind[0], 0 if kind[3] else kind[1], kind[2], count) for kind, count in kinds.items()))
        alike = families[len(ranks), shape]
        if not (family := next((own for own in alike if all(set(ranks).isdisjoint(other) for other in own)), None)):
            alike.append(family := [])
        family.append(ranks)
    groups = {f"g{number}": family for number, family in enumerate(own for alike in families.values() for own in alike)}
    fields = ("collective", "size_bytes", "dtype", "sent_bytes", "received_bytes")
    calls = [
        {**dict(zip(fields, kind, strict=True)), "calls": count, "groups": name}
        for name, family in groups.items()
        for kind, count in by_group[family[0]].items()
    ]
    if not 0 < len(calls) <= MAX_CALLS:
        raise InputError(
            f"a step of this job has {len(calls):,} distinct calls between ranks; a replay takes 1 to {MAX_CALLS}"
        )
    return Workload.model_validate({"ranks": world, "notes": notes, "groups": groups, "collectives": calls})


def workload_yaml(workload: Workload) -> str:
    return yaml.safe_dump(
        workload.model_dump(exclude_defaults=True), sort_keys=False, default_flow_style=None, width=120
    )
