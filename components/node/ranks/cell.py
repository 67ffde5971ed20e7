"""One cell on one rank: a first operation, then rounds that are checked and timed."""

import functools
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from ...core.cells import Cell
from ...core.collectives import footprint_bytes
from ...core.pacing import ROUND_SAMPLES
from ...core.tuning_log import parse_choices
from .device import Rank
from .operations import OPERATIONS, Place, tables
from .patterns import UNWRITTEN, count_wrong, fill
from .timers import ROUNDS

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

    def buffers(self, slot: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The output and the input."""
        cell, place, operation = self._cell, self._place, self._operation
        start, part_bytes = slot * self._stride, cell.size_bytes // place.ranks
        whole = self._view(start, cell.size_bytes)
        has_part = operation.part_in or operation.part_out
        if cell.in_place:
            other = self._view(start + place.rank * part_bytes, part_bytes) if has_part else whole
        else:
            other = self._view(start + _aligned(cell.size_bytes), part_bytes if has_part else cell.size_bytes)
        return (other, whole) if operation.part_out else (whole, other)

    def _view(self, start: int, size_bytes: int) -> torch.Tensor:
        return self._arena[start : start + size_bytes].view(self._place.dtype)

    def operations(self, count: int) -> list[Callable[[], object]]:
        slots = [0] + [self._first_free + index % (self._count - self._first_free) for index in range(1, count)]
        calls = {slot: functools.partial(self._operation.call, *self.buffers(slot), self._place) for slot in set(slots)}
        return [calls[slot] for slot in slots]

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


def begin(rank: Rank, cell: dict[str, Any], arena_bytes: int, run: bool) -> float | None:
    """Lay out the cell's buffers. With `run`, also do one plain operation, and give its time in microseconds."""
    rank.held.pop("slots", None)
    rank.held.pop("round", None)
    asked = Cell(**cell)
    place = Place(dist.get_rank(), dist.get_world_size(), getattr(torch, asked.dtype), rank.device)
    slots = rank.held["slots"] = Slots(asked, place, rank.arena(arena_bytes + 2 * _ALIGNMENT))
    if not run:
        return None
    (operation,) = slots.operations(1)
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


def check_and_sample(rank: Rank, timing: str, batch: int) -> dict[str, Any]:
    """One round. The result that is checked comes from the very round that is timed, where memory allows."""
    slots: Slots = rank.held["slots"]
    operations = slots.operations(batch * (1 + ROUND_SAMPLES))
    slots.write_inputs()
    rank.arrived = True
    rank.held["round"] = ROUNDS[timing]([operations[at : at + batch] for at in range(0, len(operations), batch)])
    times_us = sample(rank, batch, rounds=1)
    if not slots.checkable_in_a_round:
        slots.write_inputs()
        operations[0]()
    return {"wrong": slots.count_wrong(), "times_us": times_us, "choices": parse_choices(rank.new_log_lines())}


def sample(rank: Rank, batch: int, rounds: int) -> list[float]:
    """The time of one operation in each sample."""
    rank.arrived = True
    return [time_us / batch for _ in range(rounds) for time_us in rank.held["round"]()]
