"""Collectives through torch.distributed: for gloo, for the training check, and where NCCL is linked into torch."""

import functools
import os
import secrets
import socket
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import HashStore, PrefixStore, TCPStore  # type: ignore[attr-defined]  # not in an __all__

from ...core.types.software import release
from ..agent.host import interface_of
from .cuda import Gpu
from .engine import Operation
from .patterns import ROOT, Span

_NEVER = timedelta(days=2)  # node 0 keeps the time
_GLOO_LACKS = ("not support", "no support", "Invalid scalar type")


def _send_and_receive(output: torch.Tensor, source: torch.Tensor) -> None:
    """To the next rank and from the one before, as nccl-tests' sendrecv does."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    send, receive = (
        dist.P2POp(dist.isend, source, (rank + 1) % ranks),
        dist.P2POp(dist.irecv, output, (rank - 1) % ranks),
    )
    for work in dist.batch_isend_irecv([send, receive]):
        work.wait()


CALLS: dict[str, Callable[[torch.Tensor, torch.Tensor], object]] = {
    "all_reduce": lambda output, _: dist.all_reduce(output),
    # torch 2.13 renamed these two, and warns at every call of the old names.
    "all_gather": getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor,
    "reduce_scatter": getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor,
    "broadcast": lambda output, _: dist.broadcast(output, ROOT),
    "reduce": lambda output, _: dist.reduce(output, ROOT),
    "alltoall": dist.all_to_all_single,
    "sendrecv": _send_and_receive,
}


def usable_gpus() -> int:
    return torch.cuda.device_count() if dist.is_nccl_available() and torch.cuda.is_available() else 0


def nccl_version() -> str:
    """The one that torch was built against."""
    return ".".join(map(str, torch.cuda.nccl.version()[:3]))


class TorchEngine:
    def __init__(self, gpu: Gpu | None) -> None:
        self._gpu, self.device = gpu, torch.device("cuda", gpu.index) if gpu else torch.device("cpu")
        self._arena = torch.empty(0)
        self._kept: list[object] = []
        self._graph: torch.cuda.CUDAGraph | None = None
        if gpu:
            torch.cuda.set_device(self.device)
            torch.cuda.set_stream(torch.cuda.ExternalStream(gpu.stream.value))

    def allocate(self, size_bytes: int) -> Span:
        self._arena = torch.empty(0)
        torch.cuda.empty_cache()
        self._arena = torch.zeros(size_bytes, dtype=torch.uint8, device=self.device)
        return Span(self._arena.data_ptr(), size_bytes)

    def rendezvous(self, address: str) -> list[Any]:
        return [address, _store_at(address).port, secrets.token_hex(8)]

    def keep_plugins_loaded(self) -> None:
        if self._gpu:
            alone: Any = dist.ProcessGroupNCCL(HashStore(), 0, 1)  # type: ignore[call-arg]
            self._kept.append(alone)
            alone.allreduce([torch.zeros(1, device=self.device)]).wait()

    def join(self, rendezvous: list[Any], rank: int, ranks: int, address: str) -> None:
        # Left to itself gloo takes the address of the host's name, which is often loopback.
        if interface := interface_of(address):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
        host, port, name = rendezvous
        store = PrefixStore(name, TCPStore(host, port, is_master=False, timeout=_NEVER))
        dist.init_process_group(
            "nccl" if self._gpu else "gloo", store=store, rank=rank, world_size=ranks, timeout=_NEVER
        )

    def leave(self) -> None:
        self._graph = None  # NCCL waits for a communicator's graphs to be destroyed before it destroys that
        self.synchronize()
        if dist.is_initialized():
            dist.destroy_process_group()

    def _bytes(self, span: Span) -> torch.Tensor:
        return self._arena[span.address - self._arena.data_ptr() :][: span.size_bytes]

    def uneven_alltoall(self, output: Span, source: Span, received: list[int], sent: list[int]) -> Operation:
        tensors = self._bytes(output)[: sum(received)], self._bytes(source)[: sum(sent)]
        return lambda: dist.all_to_all_single(*tensors, received, sent)

    def operation(self, collective: str, dtype: str, output: Span, source: Span) -> Operation:
        tensors = [self._bytes(span).view(getattr(torch, dtype)) for span in (output, source)]

        def call() -> None:
            try:
                CALLS[collective](*tensors)
            except RuntimeError as error:
                if not self._gpu and any(words in str(error) for words in _GLOO_LACKS):
                    raise NotImplementedError(f"this torch's gloo has no {collective} of {dtype}") from error
                raise

        return call

    def synchronize(self) -> None:
        if self._gpu:
            torch.cuda.synchronize()

    def log_choices(self, wanted: bool) -> None:
        """It stays on, since no launch is timed."""

    def capture(self, launch: Callable[[], None]) -> Operation:
        graph = self._graph = torch.cuda.CUDAGraph()
        # Not torch.cuda.graph(), which collects garbage and empties the cache each time.
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            launch()
        finally:
            graph.capture_end()
        return graph.replay


@functools.cache
def _store_at(address: str) -> TCPStore:
    listener = socket.create_server((address, 0), family=socket.getaddrinfo(address, 0)[0][0], backlog=4096)
    port = listener.getsockname()[1]
    options: dict[str, Any] = {"master_listen_fd": listener.detach()}
    if (2, 4) <= (release(torch.__version__) or ()) < (2, 8):
        options["use_libuv"] = False  # the default server of these releases refuses a socket that is handed to it
    return TCPStore(address, port, is_master=True, timeout=_NEVER, wait_for_workers=False, **options)
