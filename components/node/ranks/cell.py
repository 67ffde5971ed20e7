"""One cell on one rank: a first operation, then a batch that is checked and timed."""

import time
from typing import Any

import torch
import torch.distributed as dist

from ...core.cells import Cell
from ...core.collectives import footprint_bytes
from ...core.tuning_log import parse_choices
from .device import Rank
from .operations import OPERATIONS, Place, tables
from .patterns import UNWRITTEN, count_wrong, fill
from .timers import TIMERS, Batch, Timer

_ALIGNMENT = 256  # NCCL is slower on buffers that are not aligned


class Slots:
    """The arena, divided into buffers for one cell. Operations move through them, as nccl-tests' do, so that a
    message is not served from the GPU's cache."""

    def __init__(self, cell: Cell, place: Place, arena: torch.Tensor) -> None:
        self._cell, self._place, self._arena = cell, place, arena
        self._operation = OPERATIONS[cell.collective]
        self._stride = _aligned(cell.size_bytes) + _aligned(footprint_bytes(cell, place.ranks) - cell.size_bytes)
        self.count = max(1, arena.numel() // self._stride)
        self.batch = 1
        self.timer: Timer | None = None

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

    def operations(self, batch: int) -> Batch:
        """Slot 0 is the one that is checked. An operation in place changes its input, so only one may use that."""
        if self._cell.in_place:
            slots = [0] + [1 + index % (self.count - 1) for index in range(batch - 1 if self.count > 1 else 0)]
        else:
            slots = [index % self.count for index in range(batch)]
        self.batch = len(slots)
        buffers, call, place = [self.buffers(slot) for slot in slots], self._operation.call, self._place

        def run() -> None:
            for output, source in buffers:
                call(output, source, place)

        return run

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
    asked = Cell(**cell)
    place = Place(dist.get_rank(), dist.get_world_size(), getattr(torch, asked.dtype), rank.device)
    slots = rank.held["slots"] = Slots(asked, place, rank.arena(arena_bytes + 2 * _ALIGNMENT))
    if not run:
        return None
    operation = slots.operations(1)
    rank.synchronize()
    rank.arrived, started = True, time.perf_counter()
    try:
        operation()
    except RuntimeError as error:
        if rank.backend == "gloo" and any(words in str(error) for words in ("not support", "Invalid scalar type")):
            raise NotImplementedError(f"this torch's gloo has no {asked.collective} of {asked.dtype}") from error
        raise
    rank.synchronize()
    return (time.perf_counter() - started) * 1e6


def check_and_sample(rank: Rank, timing: str, batch: int, samples: int, line_up: bool) -> dict[str, Any]:
    """The batch that is checked is the very one that is timed; that first run is also its warm-up."""
    slots: Slots = rank.held["slots"]
    slots.write_inputs()
    rank.arrived = True
    slots.timer = TIMERS[timing](slots.operations(batch))
    slots.timer.run()
    wrong = slots.count_wrong()
    return {
        "wrong": wrong,
        "batch": slots.batch,
        "times_us": [time_us / slots.batch for time_us in slots.timer.time_us(samples, line_up)],
        "choices": parse_choices(rank.new_log_lines()),
    }


def sample(rank: Rank, samples: int, line_up: bool) -> list[float]:
    slots: Slots = rank.held["slots"]
    assert slots.timer
    rank.arrived = True
    return [time_us / slots.batch for time_us in slots.timer.time_us(samples, line_up)]
