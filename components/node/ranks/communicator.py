"""Forming and leaving a communicator. Any ranks can form one by themselves, without the rest of the job."""

import functools
import os
import socket
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import PrefixStore, TCPStore  # type: ignore[attr-defined]  # public, but not in an __all__

from ...core.types.software import release
from ..agent.host import interface_of
from .device import Rank

_NEVER = timedelta(days=2)  # node 0 keeps the time


def host_store(rank: Rank, address: str) -> int:
    """Gives the port where this rank's peers can meet, on the control network."""
    return int(_store_at(address).port)


@functools.cache
def _store_at(address: str) -> TCPStore:
    listener = socket.create_server((address, 0), family=socket.getaddrinfo(address, 0)[0][0], backlog=4096)
    port = listener.getsockname()[1]
    options: dict[str, Any] = {"master_listen_fd": listener.detach()}
    if (2, 4) <= (release(torch.__version__) or ()) < (2, 8):
        options["use_libuv"] = False  # the default server of these releases refuses a socket that is handed to it
    return TCPStore(address, port, is_master=True, timeout=_NEVER, wait_for_workers=False, **options)


def join(
    rank: Rank,
    address: str,
    store_address: str,
    store_port: int,
    name: str,
    size: int,
    offset: int,
    variables: dict[str, str],
) -> None:
    """NCCL reads NCCL_ALGO and NCCL_PROTO anew for each communicator, at its first operation."""
    rank.held["environment"] = {key: os.environ.get(key) for key in variables}
    os.environ.update(variables)
    # Left to itself gloo takes the address of the host's name, which is often loopback.
    if interface := interface_of(address):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    rank.arrived = True
    store = PrefixStore(name, TCPStore(store_address, store_port, is_master=False, timeout=_NEVER))
    dist.init_process_group(rank.backend, store=store, rank=offset + rank.local_rank, world_size=size, timeout=_NEVER)


def leave(rank: Rank) -> None:
    for key, value in rank.held.pop("environment", {}).items():
        if value is None:
            del os.environ[key]
        else:
            os.environ[key] = value
    rank.held.clear()  # NCCL waits for a communicator's graphs to be destroyed before it destroys that
    rank.arrived = True
    rank.synchronize()
    if dist.is_initialized():
        dist.destroy_process_group()
