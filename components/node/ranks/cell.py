"""One cell on one rank: a plain operation, and rounds that are checked and timed."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...core.nccl_log.tuning_log import parse_choices
from ...core.types.cells import Cell, Splits
from ...core.types.collectives import COLLECTIVES, footprint_bytes, has_defined_result
from .device import Rank
from .engine import Operation
from .patterns import Span, tables
from .timers import Batch, host_round, loop_round, stream_round

_ALIGNMENT = 256  # NCCL is slower on buffers that are not aligned
_SPARE_BYTES = 3 * _ALIGNMENT  # for rounding up, and for a barrier's one element
_CONNECTING = (" via ", "Connected ", "NVLS comm")  # what NCCL logs when a call has to connect first


class Slots:
    """The arena, divided into buffers for one cell. Operations move through them, as nccl-tests' do, so that a
    message is not served from the GPU's cache."""

    def __init__(self, rank: Rank, cell: Cell, arena_bytes: int, splits: Splits | None) -> None:
        self._splits = splits
        rank.round = None  # it may hold the old arena
        self._rank, self._cell, self._arena = rank, cell, rank.arena(arena_bytes + _SPARE_BYTES)
        self._stride = _aligned(cell.size_bytes) + _aligned(footprint_bytes(cell, rank.place[1]) - cell.size_bytes)
        self._count = max(1, (self._arena.size_bytes - _ALIGNMENT) // self._stride)
        # Slot 0 is the one that is checked. An operation in place changes its input, so the others keep out of it.
        self._first_free = int(cell.in_place and self._count > 1)
        self.checkable_in_a_round = not cell.in_place or self._count > 1

    def buffers(self, slot: int, size_bytes: int | None = None) -> tuple[Span, Span]:
        """The output and the input, of the cell's size or a smaller one."""
        cell, (rank, ranks) = self._cell, self._rank.place
        size_bytes = size_bytes or cell.size_bytes
        whole = Span(self._arena.address + slot * self._stride, size_bytes)
        other_bytes = size_bytes // ranks if cell.collective in ("all_gather", "reduce_scatter") else size_bytes
        if cell.in_place:
            other = Span(whole.address + rank * other_bytes % size_bytes, other_bytes)
        else:
            # Out of step, a smaller operation leaves no right values behind for the checked one.
            shift = _ALIGNMENT if size_bytes < cell.size_bytes else 0
            other = Span(whole.address + _aligned(cell.size_bytes) + shift, other_bytes)
        return (other, whole) if cell.collective == "reduce_scatter" else (whole, other)

    def operation(self, slot: int = 0, size_bytes: int | None = None) -> Operation:
        if self._splits and not size_bytes:
            rank = self._rank.place[0]
            received = [sent[rank] for sent in self._splits]
            return self._rank.engine.uneven_alltoall(*self.buffers(slot), received, self._splits[rank])
        return self._rank.engine.operation(self._cell.collective, self._cell.dtype, *self.buffers(slot, size_bytes))

    def batches(self, timer: str, batch: int, samples: int, warm_up_bytes: int | None) -> list[Batch]:
        """A round: its warm-up, then its samples. The first operation of the cell's size is the one in slot 0."""
        count = batch * samples + (0 if warm_up_bytes else 2 if timer == "loop" else batch)
        slots = [0] + [self._first_free + index % (self._count - self._first_free) for index in range(1, count)]
        calls = {slot: self.operation(slot) for slot in set(slots)}
        every = [calls[slot] for slot in slots]
        first = count - batch * samples
        smaller = [self.operation(self._count - 1, warm_up_bytes)] if warm_up_bytes else []
        # Without a barrier, a sender would wait for a late rank inside a sample. The loop has one before each sample.
        warm_up = [*smaller, *([] if timer == "loop" else self.barrier()), *every[:first]]
        return [warm_up, *(every[at : at + batch] for at in range(first, count, batch))]

    def barrier(self) -> Batch:
        """Nothing where the cell's own operations line the ranks up."""
        element = Span(self._arena.address + self._arena.size_bytes // _ALIGNMENT * _ALIGNMENT - 4, 4)
        if COLLECTIVES[self._cell.collective].waits_for_all:
            return []
        return [self._rank.engine.operation("all_reduce", "float32", element, element)]

    def write_inputs(self) -> None:
        output, source = self.buffers(0)
        given, _ = tables(self._cell.collective, self._cell.dtype, *self._rank.place)
        self._rank.memory.clear(output)
        if given:
            self._rank.memory.fill(source, given)

    def count_wrong(self) -> int:
        _, due = tables(self._cell.collective, self._cell.dtype, *self._rank.place)
        if not due or self._splits or not has_defined_result(self._cell):
            return 0
        return self._rank.memory.count_wrong(self.buffers(0)[0], due)


def _aligned(size_bytes: int) -> int:
    return -(-size_bytes // _ALIGNMENT) * _ALIGNMENT


def try_once(rank: Rank, cell: dict[str, Any], arena_bytes: int, splits: Splits | None = None) -> float:
    """One plain operation. Gives its time in microseconds."""
    slots = Slots(rank, Cell(**cell), arena_bytes, splits)
    operation = slots.operation()
    rank.engine.synchronize()
    rank.arrived, started = True, time.perf_counter()
    operation()
    rank.engine.synchronize()
    time_us = (time.perf_counter() - started) * 1e6
    for barrier in slots.barrier():  # it too has to connect before a graph captures it
        barrier()
    rank.engine.synchronize()
    return time_us


def check_and_sample(
    rank: Rank,
    cell: dict[str, Any],
    arena_bytes: int,
    timer: str,
    batch: int,
    samples: int,
    warm_up_bytes: int | None,
    splits: Splits | None = None,
) -> dict[str, Any]:
    """One round. The result that is checked comes from the very round that is timed, where memory allows."""
    slots = Slots(rank, Cell(**cell), arena_bytes, splits)
    batches = slots.batches(timer, batch, samples, warm_up_bytes)
    slots.write_inputs()
    rank.arrived, rank.sampled_s, rank.waited_s = True, 0.0, 0.0
    if timer == "loop":
        rank.round = loop_round(rank.engine, batches, slots.barrier(), rank.local_barrier)
    else:
        rank.round = stream_round(rank.engine, rank.gpu, batches, timer) if rank.gpu else host_round(batches)
    times_us = sample(rank, batch, rounds=1)
    if not slots.checkable_in_a_round:
        slots.write_inputs()
        slots.operation()()
        rank.engine.synchronize()
    wrong, lines = slots.count_wrong(), rank.new_log_lines()
    if len(rank.networks) > 1:
        raise RuntimeError(f"NCCL changed its network between communicators: {', then '.join(rank.networks)}")
    connected = any(words in line for line in lines for words in _CONNECTING)
    return {"wrong": wrong, "times_us": times_us, "choices": parse_choices(lines), "connected": connected}


def sample(rank: Rank, batch: int, rounds: int) -> list[float]:
    """The time of one operation in each sample."""
    assert rank.round
    rank.arrived = True
    before_s, started = 0.0 if rank.gpu else _waited_s(), time.perf_counter()
    times_us = [time_us / batch for _ in range(rounds) for time_us in rank.round()]
    rank.sampled_s += time.perf_counter() - started
    rank.waited_s += 0.0 if rank.gpu else max(0.0, _waited_s() - before_s)
    return times_us


def _waited_s() -> float:
    """How long this process's threads have been ready to run, and had no CPU."""
    waited_ns = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # the thread has ended
            waited_ns += int(path.read_text().split()[1])
    return waited_ns / 1e9


def cpu_wait(rank: Rank) -> float:
    """The share of the last cell's time in which this rank waited for a CPU."""
    return round(min(1.0, rank.waited_s / rank.sampled_s), 3)
