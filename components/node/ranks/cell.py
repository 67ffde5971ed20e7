"""One cell on one rank: a plain operation, and rounds that are checked and timed."""

import functools
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from ...core.nccl_log.tuning_log import parse_choices
from ...core.sweep.pacing import ROUND_SAMPLES
from ...core.types.cells import Cell
from ...core.types.collectives import footprint_bytes
from .device import Rank
from .operations import OPERATIONS, Place, tables
from .patterns import UNWRITTEN, count_wrong, fill
from .timers import ROUNDS, Batch

_ALIGNMENT = 256  # NCCL is slower on buffers that are not aligned
_GLOO_LACKS = ("not support", "no support", "Invalid scalar type")


class Slots:
    """The arena, divided into buffers for one cell. Operations move through them, as nccl-tests' do, so that a
    message is not served from the GPU's cache."""

    def __init__(self, cell: Cell, place: Place, arena: torch.Tensor) -> None:
        self._cell, self._place, self._arena = cell, place, arena
        self._operation = OPERATIONS[cell.collective]
        self._stride = _aligned(cell.size_bytes) + _aligned(footprint_bytes(cell, place.ranks) - cell.size_bytes)
        self._count = max(1, arena.numel() // self._stride)
        # Slot 0 is the one that is checked. An operation in place changes its input, so the others keep out of it.
        self._first_free = int(cell.in_place and self._count > 1)
        self.checkable_in_a_round = not cell.in_place or self._count > 1

    def buffers(self, slot: int, size_bytes: int | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """The output and the input, of the cell's size or a smaller one."""
        cell, place, operation = self._cell, self._place, self._operation
        size_bytes = size_bytes or cell.size_bytes
        start, part_bytes = slot * self._stride, size_bytes // place.ranks
        whole = self._view(start, size_bytes)
        has_part = operation.part_in or operation.part_out
        if cell.in_place:
            other = self._view(start + place.rank * part_bytes, part_bytes) if has_part else whole
        else:
            # Out of step, a smaller operation leaves no right values behind for the checked one.
            shift = _ALIGNMENT if size_bytes < cell.size_bytes else 0
            other = self._view(start + _aligned(cell.size_bytes) + shift, part_bytes if has_part else size_bytes)
        return (other, whole) if operation.part_out else (whole, other)

    def _view(self, start: int, size_bytes: int) -> torch.Tensor:
        return self._arena[start : start + size_bytes].view(self._place.dtype)

    def operation(self, slot: int = 0, size_bytes: int | None = None) -> Callable[[], object]:
        return functools.partial(self._operation.call, *self.buffers(slot, size_bytes), self._place)

    def batches(self, batch: int, warm_up_bytes: int | None) -> list[Batch]:
        """A round: its warm-up, then its samples. The first operation of the cell's size is the one in slot 0."""
        short: list[Batch] = [[self.operation(self._count - 1, warm_up_bytes)]] if warm_up_bytes else []
        count = batch * (1 + ROUND_SAMPLES - len(short))
        slots = [0] + [self._first_free + index % (self._count - self._first_free) for index in range(1, count)]
        calls = {slot: self.operation(slot) for slot in set(slots)}
        return short + [[calls[slot] for slot in slots[at : at + batch]] for at in range(0, count, batch)]

    def write_inputs(self) -> None:
        output, source = self.buffers(0)
        given, _ = tables(self._cell.collective, self._place)
        output.fill_(UNWRITTEN)
        if given is not None:
            fill(source, given)

    def count_wrong(self) -> int:
        _, due = tables(self._cell.collective, self._place)
        return 0 if due is None else count_wrong(self.buffers(0)[0], due, max(1 << 20, self._arena.numel() // 32))


def _aligned(size_bytes: int) -> int:
    return -(-size_bytes // _ALIGNMENT) * _ALIGNMENT


def _lay_out(rank: Rank, cell: Cell, arena_bytes: int) -> Slots:
    rank.held.pop("round", None)
    place = Place(dist.get_rank(), dist.get_world_size(), getattr(torch, cell.dtype), rank.device)
    return Slots(cell, place, rank.arena(arena_bytes + 2 * _ALIGNMENT))


def try_once(rank: Rank, cell: dict[str, Any], arena_bytes: int) -> float:
    """One plain operation. Gives its time in microseconds."""
    asked = Cell(**cell)
    operation = _lay_out(rank, asked, arena_bytes).operation()
    rank.synchronize()
    rank.arrived, started = True, time.perf_counter()
    try:
        operation()
    except RuntimeError as error:
        if rank.backend == "gloo" and any(words in str(error) for words in _GLOO_LACKS):
            raise NotImplementedError(f"this torch's gloo has no {asked.collective} of {asked.dtype}") from error
        raise
    rank.synchronize()
    return (time.perf_counter() - started) * 1e6


def check_and_sample(
    rank: Rank, cell: dict[str, Any], arena_bytes: int, timing: str, batch: int, warm_up_bytes: int | None
) -> dict[str, Any]:
    """One round. The result that is checked comes from the very round that is timed, where memory allows."""
    slots = _lay_out(rank, Cell(**cell), arena_bytes)
    batches = slots.batches(batch, warm_up_bytes)
    slots.write_inputs()
    rank.arrived = True
    rank.held["round"] = ROUNDS[timing](batches)
    times_us = sample(rank, batch, rounds=1)
    if not slots.checkable_in_a_round:
        slots.write_inputs()
        slots.operation()()
    return {"wrong": slots.count_wrong(), "times_us": times_us, "choices": parse_choices(rank.new_log_lines())}


def sample(rank: Rank, batch: int, rounds: int) -> list[float]:
    """The time of one operation in each sample."""
    rank.arrived = True
    return [time_us / batch for _ in range(rounds) for time_us in rank.held["round"]()]
