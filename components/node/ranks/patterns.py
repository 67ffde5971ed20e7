"""Known values for each collective to send, and the values that must arrive.

Each rank has a row of pseudo-random whole numbers, repeated along its buffer. The row's length is a prime, so a chunk
that lands in the wrong place meets other values. Every rank's values differ, so a contribution that is missing,
doubled or from the wrong rank shows. Sums stay whole numbers that the type holds exactly, in any order of adding.
No row that only travels holds a 0, and no sum is 0, so a buffer that was cleared and never written shows too.
"""

import ctypes
import functools
import random
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

PERIOD = 2039
ROOT = 0
_POOL = 16381  # rows are windows on one pool of values, and start at this many different places

# The largest whole number up to which each type is exact.
_EXACT = {"bfloat16": 256, "float16": 2048, "int8": 127, "uint8": 255}
_EXACT_WIDE = 1 << 24
_FORMATS = {"float32": "f", "float16": "e", "float64": "d", "int8": "b", "uint8": "B", "int32": "i", "int64": "q"}
_HOST_BLOCK_ROWS = 128


class Span(NamedTuple):
    address: int
    size_bytes: int


class Table(NamedTuple):
    """A buffer has one equal part for each row, and repeats the row along its part."""

    rows: tuple[bytes, ...]

    @property
    def element_bytes(self) -> int:
        return len(self.rows[0]) // PERIOD


def pack(values: Sequence[int], dtype: str) -> bytes:
    if dtype == "bfloat16":  # the upper half of a float32
        return memoryview(pack(values, "float32")).cast("H")[1::2].tobytes()
    return struct.pack(f"<{len(values)}{_FORMATS[dtype]}", *values)


@functools.cache
def _pool(largest: int) -> list[int]:
    draw = random.Random(largest).random  # the one method whose sequence every Python keeps
    return [1 + int(draw() * largest) for _ in range(_POOL + PERIOD)]


@functools.cache
def _packed_pool(dtype: str) -> bytes:
    return pack(_pool(_EXACT.get(dtype, _EXACT_WIDE)), dtype)


def _start(source: int) -> int:
    return source * PERIOD % _POOL


def moved(sources: Iterable[int], dtype: str) -> Table:
    """A row for each source, for collectives that only move data."""
    pool = _packed_pool(dtype)
    width = len(pool) // (_POOL + PERIOD)
    return Table(tuple(pool[_start(source) * width : (_start(source) + PERIOD) * width] for source in sources))


def contribution(rank: int, ranks: int, dtype: str) -> list[int]:
    """A rank's row in a collective that adds."""
    limit = _EXACT.get(dtype, _EXACT_WIDE)
    # With more ranks than a narrow type can count, they take turns: each adds to one element in `turns`.
    turns = -(-ranks * 4 // limit)
    row, first = [0] * PERIOD, -rank % turns
    row[first::turns] = _pool(limit // -(-ranks // turns))[_start(rank) + first : _start(rank) + PERIOD : turns]
    return row


@functools.lru_cache(maxsize=16)
def _total(ranks: int, dtype: str) -> bytes:
    return pack(list(map(sum, zip(*(contribution(rank, ranks, dtype) for rank in range(ranks)), strict=True))), dtype)


def _rotated(row: bytes, elements: int) -> bytes:
    at = elements % PERIOD * (len(row) // PERIOD)
    return row[at:] + row[:at]


@functools.lru_cache(maxsize=2)
def tables(collective: str, dtype: str, rank: int, ranks: int) -> tuple[Table | None, Table | None]:
    """The input, and the output that must come of it. None where this rank has none."""
    peers = range(ranks)
    if collective in ("all_reduce", "reduce", "reduce_scatter"):
        own, total = pack(contribution(rank, ranks, dtype), dtype), _total(ranks, dtype)
        if collective == "reduce_scatter":  # each part starts at another place, so no two ranks are due the same values
            return Table(tuple(_rotated(own, peer) for peer in peers)), Table((_rotated(total, rank),))
        return Table((own,)), Table((total,)) if collective == "all_reduce" or rank == ROOT else None
    sent, received = {
        "all_gather": ([rank], peers),
        "broadcast": ([ROOT] if rank == ROOT else [], [ROOT]),
        "alltoall": ([rank * ranks + peer for peer in peers], [peer * ranks + rank for peer in peers]),
        "sendrecv": ([rank], [(rank - 1) % ranks]),
    }[collective]
    return moved(sent, dtype) if sent else None, moved(received, dtype)


class HostMemory:
    """Writes and checks the patterns for gloo. `cuda.Gpu` does the same on a GPU."""

    def clear(self, span: Span) -> None:
        ctypes.memset(span.address, 0, span.size_bytes)

    def fill(self, span: Span, table: Table) -> None:
        for address, block in _blocks(span, table):
            ctypes.memmove(address, block, len(block))

    def count_wrong(self, span: Span, table: Table) -> int:
        kind, wrong = {1: "B", 2: "H", 4: "I", 8: "Q"}[table.element_bytes], 0
        for address, block in _blocks(span, table):
            if (seen := ctypes.string_at(address, len(block))) != block:
                pairs = zip(*(struct.iter_unpack(kind, data) for data in (seen, block)), strict=True)
                wrong += sum(one != other for one, other in pairs)
        return wrong


def _blocks(span: Span, table: Table) -> Iterator[tuple[int, bytes]]:
    part_bytes = span.size_bytes // len(table.rows)
    for index, row in enumerate(table.rows):
        block = row * min(_HOST_BLOCK_ROWS, part_bytes // len(row) + 1)
        for at in range(0, part_bytes, len(block)):
            yield span.address + index * part_bytes + at, block[: part_bytes - at]
