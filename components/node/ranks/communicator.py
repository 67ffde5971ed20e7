"""Forming and leaving a communicator. Any ranks can form one by themselves, without the rest of the job."""

import ctypes
import os
from typing import Any

from .device import Rank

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
