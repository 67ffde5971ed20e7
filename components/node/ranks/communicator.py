"""Forming and leaving a communicator. Any ranks can form one by themselves, without the rest of the job."""

import ctypes
import hashlib
import os
from pathlib import Path
from typing import Any

from .device import Rank
from .local_barrier import local_barrier

_getenv = ctypes.CDLL(None).getenv
_getenv.restype = ctypes.c_char_p


def rendezvous(rank: Rank, address: str) -> Any:
    return rank.engine.rendezvous(address)


def join(rank: Rank, address: str, seats: dict[str, tuple[Any, int]], size: int, variables: dict[str, str]) -> None:
    """`seats` has each local rank's rendezvous and rank. NCCL reads NCCL_ALGO and NCCL_PROTO for each communicator."""
    if not rank.plugins_loaded:
        rank.engine.keep_plugins_loaded()
        rank.plugins_loaded = True
    # By now nccl.conf and the network plugin have set their variables, from C, where os.environ does not see them.
    rank.replaced = {name: _getenv(name.encode()) for name in variables}
    for name, value in variables.items():
        os.putenv(name, value)
    rendezvous, number = seats[str(rank.local_rank)]
    rank.arrived, rank.place = True, (number, size)
    if rank.gpu:
        neighbours = sorted(other for its_rendezvous, other in seats.values() if its_rendezvous == rendezvous)
        file = Path(os.environ["NCCL_DEBUG_FILE"]).with_name(hashlib.sha256(str(rendezvous).encode()).hexdigest())
        rank.local_barrier = local_barrier(file, neighbours.index(number), len(neighbours))
    rank.engine.join(rendezvous, *rank.place, address)


def leave(rank: Rank) -> None:
    while rank.replaced:
        name, value = rank.replaced.popitem()
        if value is None:
            os.unsetenv(name)
        else:
            os.putenv(name, value)
    rank.arrived, rank.round = True, None
    rank.engine.leave()
