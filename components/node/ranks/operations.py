"""Each collective through torch: its buffers, its call, what it is given and what it must give."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from .patterns import PERIOD, contributions, rows

# torch 2.13 renamed these two, and warns at every call of the old names.
_all_gather = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
_reduce_scatter = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor
ROOT = 0


@dataclass(frozen=True)
class Place:
    rank: int
    ranks: int
    dtype: torch.dtype
    device: torch.device


@dataclass(frozen=True)
class Operation:
    call: Callable[[torch.Tensor, torch.Tensor, Place], Any]  # on the output and the input
    # Tables for `fill`: the input, and the output that must come of it. None where this rank has none.
    tables: Callable[[Place], tuple[torch.Tensor | None, torch.Tensor | None]]
    part_in: bool = False  # the input is one rank's part of the size
    part_out: bool = False


def _row(place: Place, source: int) -> torch.Tensor:
    return rows(torch.tensor([source]), place.dtype)


def _reduced(place: Place) -> tuple[torch.Tensor, torch.Tensor]:
    table = contributions(place.ranks, place.dtype)
    return table[place.rank : place.rank + 1], table.sum(0, keepdim=True)


def _reduced_at_root(place: Place) -> tuple[torch.Tensor, torch.Tensor | None]:
    own, total = _reduced(place)
    return own, total if place.rank == ROOT else None


def _reduced_and_scattered(place: Place) -> tuple[torch.Tensor, torch.Tensor]:
    """Each part starts at another place in the row, so that no two ranks are due the same values."""
    own, total = _reduced(place)
    shifts = (torch.arange(place.ranks)[:, None] + torch.arange(PERIOD)) % PERIOD
    return own[0][shifts], total[0][shifts[place.rank : place.rank + 1]]


def _gathered(place: Place) -> tuple[torch.Tensor, torch.Tensor]:
    return _row(place, place.rank), rows(torch.arange(place.ranks), place.dtype)


def _broadcast(place: Place) -> tuple[torch.Tensor | None, torch.Tensor]:
    return _row(place, ROOT) if place.rank == ROOT else None, _row(place, ROOT)


def _exchanged(place: Place) -> tuple[torch.Tensor, torch.Tensor]:
    """A row for each pair of sender and receiver."""
    peers = torch.arange(place.ranks)
    return rows(place.rank * place.ranks + peers, place.dtype), rows(peers * place.ranks + place.rank, place.dtype)


def _passed_on(place: Place) -> tuple[torch.Tensor, torch.Tensor]:
    return _row(place, place.rank), _row(place, (place.rank - 1) % place.ranks)


def _send_and_receive(output: torch.Tensor, source: torch.Tensor, place: Place) -> None:
    """To the next rank and from the one before, as nccl-tests' sendrecv does."""
    send = dist.P2POp(dist.isend, source, (place.rank + 1) % place.ranks)
    receive = dist.P2POp(dist.irecv, output, (place.rank - 1) % place.ranks)
    for work in dist.batch_isend_irecv([send, receive]):
        work.wait()


OPERATIONS = {
    "all_reduce": Operation(lambda output, _, place: dist.all_reduce(output), _reduced),
    "all_gather": Operation(lambda output, source, _: _all_gather(output, source), _gathered, part_in=True),
    "reduce_scatter": Operation(
        lambda output, source, _: _reduce_scatter(output, source), _reduced_and_scattered, part_out=True
    ),
    "broadcast": Operation(lambda output, _, place: dist.broadcast(output, ROOT), _broadcast),
    "reduce": Operation(lambda output, _, place: dist.reduce(output, ROOT), _reduced_at_root),
    "alltoall": Operation(lambda output, source, _: dist.all_to_all_single(output, source), _exchanged),
    "sendrecv": Operation(_send_and_receive, _passed_on),
}


@functools.lru_cache(maxsize=2)
def tables(collective: str, place: Place) -> tuple[torch.Tensor | None, ...]:
    """Made on the CPU, where whole-number arithmetic needs no kernels to be loaded, and kept on the device."""
    made = OPERATIONS[collective].tables(place)
    return tuple(None if table is None else table.to(place.dtype).to(place.device) for table in made)
