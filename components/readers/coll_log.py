"""The calls in a log of NCCL_DEBUG_SUBSYS=COLL. One process speaks for the job."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path

from ..core.types.collectives import COLLECTIVES
from ..core.types.formatting import as_printed
from ..model.dumps import Call, Dump, Entry, Group
from ..model.files import read_lines

_MOST_CALLS = 50_000
_CALL = re.compile(
    r":(\d+:)\d+ (\[\d+\]) NCCL INFO (\w+): opCount \w+ sendbuff (\S+) recvbuff \S+ (?:acc \S+ )?count (\d{1,15}) "
    r"datatype (\d{1,2}) op \d+ root (\d{1,7}) comm (\w+) \[nranks=(\d{1,6})\]"
)
_COMMUNICATOR = re.compile(r"NCCL INFO .*\bn[rR]anks[ =](\d{1,5})\b")
_HOST = re.compile(r"(?:-1)?([\w.-]{0,100})$")
# As nccl.h numbers them.
_TYPES = [
    ("int8", 1), ("uint8", 1), ("int32", 4), ("uint32", 4), ("int64", 8), ("uint64", 8), ("float16", 2), ("float32", 4),
    ("float64", 8), ("bfloat16", 2),
]  # fmt: skip
_OPERATIONS = {name.replace("_", ""): name for name in COLLECTIVES}


def read_calls(paths: Sequence[Path]) -> dict[int, Dump]:
    """Of the first process that logs any. Its rank is not known, and neither are the ranks of its groups."""
    entries: deque[Entry] = deque(maxlen=_MOST_CALLS)
    first, processes, world = None, set(), 0
    for line in map(as_printed, chain.from_iterable(map(read_lines, paths))):
        if "ranks" in line.lower() and (opened := _COMMUNICATOR.search(line)):
            world = max(world, int(opened[1]))
        if ": opCount " in line and (match := _CALL.search(line)):
            pid, gpu, name, buffer, count, kind, root, communicator, ranks = match.groups()
            process = (_HOST.findall(line[: match.start()][-100:])[0], pid, gpu)
            processes.add(process)
            if process == (first := first or process):
                dtype, width = _TYPES[int(kind)] if int(kind) < len(_TYPES) else ("float8", 1)
                operation = _OPERATIONS.get(name.lower(), name.lower())
                size = (
                    int(count)
                    * width
                    * (int(ranks) if operation in COLLECTIVES and COLLECTIVES[operation].split else 1)
                )
                call = Call(operation, size, size, dtype, int(root) if operation in ("send", "recv") else None)
                entries.append(Entry(Group(communicator, size=int(ranks)), 0, call, "done", 0, buffer=buffer))
    return (
        {0: Dump(0, str(paths[0]), list(_with_alltoalls(entries)), world=max(world, len(processes)))} if entries else {}
    )


def _with_alltoalls(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Before NCCL 2.28, an all-to-all is a send to every rank and a receive from each."""
    for (group, exchanges), together in groupby(entries, lambda entry: (entry.group, entry.call.peer is not None)):
        own = list(together)
        for start in range(0, len(own), 2 * group.size):
            batch = own[start : start + 2 * group.size]
            sends = {entry.call.peer: entry.call.size_bytes for entry in batch if entry.call.operation == "send"}
            if exchanges and len(sends) == group.size:
                yield batch[0]._replace(call=Call("alltoall", sum(sends.values()), 0, batch[0].call.dtype))
            else:
                yield from batch
