"""Collectives by calling libnccl itself, with the same calls as nccl-tests."""

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_void_p
from itertools import accumulate
from typing import Any

from ...core.types.collectives import ELEMENT_BYTES
from .cuda import Gpu
from .engine import Operation
from .libraries import load
from .native_loop import bound, row
from .patterns import ROOT, Span

# As nccl.h numbers them.
_TYPES = {"int8": 0, "uint8": 1, "int32": 2, "int64": 4, "float16": 6, "float32": 7, "float64": 8, "bfloat16": 9}
_SUM, _IN_PROGRESS = 0, 7
# Each function, and its arguments between the type and the communicator.
_FUNCTIONS = {
    "all_reduce": ("ncclAllReduce", _SUM),
    "all_gather": ("ncclAllGather",),
    "reduce_scatter": ("ncclReduceScatter", _SUM),
    "broadcast": ("ncclBroadcast", ROOT),
    "reduce": ("ncclReduce", _SUM, ROOT),
    "alltoall": ("ncclAlltoAll",),  # from NCCL 2.28
}


class _UniqueId(ctypes.Structure):
    _fields_ = [("data", ctypes.c_ubyte * 128)]


@functools.cache
def library() -> ctypes.CDLL | None:
    nccl = load("nccl", 2)
    # Network plugins such as aws-ofi-nccl link it. From a wheel they find it only because a framework has loaded it.
    load("cudart", 13, 12, 11)
    if hasattr(nccl, "ncclResetDebugInit"):
        # A reset would empty NCCL's own file, so it logs to standard output, which is appended to that file instead.
        os.dup2(os.open(os.environ["NCCL_DEBUG_FILE"], os.O_WRONLY | os.O_APPEND | os.O_CREAT), 1)
        libc = ctypes.CDLL(None)
        libc.setlinebuf(c_void_p.in_dll(libc, "stdout"))
        os.putenv("NCCL_DEBUG_FILE", "")
    return nccl


def version(nccl: ctypes.CDLL) -> str:
    nccl.ncclGetVersion(byref(code := c_int()))
    return f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"


def _divided(span: Span, parts_bytes: list[int]) -> list[tuple[int, Span]]:
    """Each rank, with its part."""
    return list(enumerate(map(Span, accumulate(parts_bytes, initial=span.address), parts_bytes)))


def _check(status: int) -> None:
    if status and (nccl := library()):
        raise RuntimeError(f"NCCL error: {nccl.ncclGetErrorString(status).decode()}")


class _Calls:
    """An operation, as a table of calls into NCCL."""

    def __init__(self, table: bytes) -> None:
        self.table, self._run = table, bound(table)

    def __call__(self) -> None:
        _check(self._run())


def joined(operations: Sequence[Any]) -> Operation:
    """Operations of this engine as one, which launches them with no Python in between."""
    return _Calls(b"".join(operation.table for operation in operations))


class DirectEngine:
    def __init__(self, gpu: Gpu) -> None:
        nccl = library()
        assert nccl, "this engine is only chosen where the library loads"
        nccl.ncclGetErrorString.restype = ctypes.c_char_p
        self._gpu, self._nccl = gpu, nccl
        self._arena = Span(0, 0)
        self._communicator, self._rank, self._ranks = c_void_p(), 0, 1
        self._state = c_int()

    def allocate(self, size_bytes: int) -> Span:
        self._gpu.free(self._arena)
        self._arena = Span(0, 0)  # in case the next line fails
        self._arena = self._gpu.allocate(size_bytes) if size_bytes else self._arena
        return self._arena

    def rendezvous(self, address: str) -> str:
        _check(self._nccl.ncclGetUniqueId(byref(unique := _UniqueId())))
        return bytes(unique).hex()

    def _form(self, rendezvous: str, rank: int, ranks: int) -> c_void_p:
        unique, communicator = _UniqueId.from_buffer_copy(bytes.fromhex(rendezvous)), c_void_p()
        _check(self._nccl.ncclCommInitRank(byref(communicator), ranks, unique, rank))
        return communicator

    def keep_plugins_loaded(self) -> None:
        self._form(self.rendezvous(""), 0, 1)

    def join(self, rendezvous: str, rank: int, ranks: int, address: str) -> None:
        self._communicator, self._rank, self._ranks = self._form(rendezvous, rank, ranks), rank, ranks

    def leave(self) -> None:
        self.synchronize()
        self._gpu.drop_graph()  # NCCL waits for a communicator's graphs to be destroyed before it destroys that
        communicator, self._communicator = self._communicator, c_void_p()
        if communicator:
            _check(self._nccl.ncclCommDestroy(communicator))

    def operation(self, collective: str, dtype: str, output: Span, source: Span) -> Operation:
        part_bytes = min(output.size_bytes, source.size_bytes) // (self._ranks if collective == "alltoall" else 1)
        name, *options = _FUNCTIONS.get(collective, ("",))
        if function := getattr(self._nccl, str(name), None):
            elements = part_bytes // ELEMENT_BYTES[dtype]
            return _Calls(self._row(function, source.address, output.address, elements, _TYPES[dtype], *options))
        if collective == "sendrecv":  # to the next rank and from the one before
            after, before = (self._rank + 1) % self._ranks, (self._rank - 1) % self._ranks
            return self._exchange(dtype, [(before, output)], [(after, source)])
        parts = [part_bytes] * self._ranks
        return self._exchange(dtype, _divided(output, parts), _divided(source, parts))

    def uneven_alltoall(self, output: Span, source: Span, received: list[int], sent: list[int]) -> Operation:
        return self._exchange("uint8", _divided(output, received), _divided(source, sent))

    def _exchange(self, dtype: str, received: list[tuple[int, Span]], sent: list[tuple[int, Span]]) -> Operation:
        rows = [
            self._row(function, span.address, span.size_bytes // ELEMENT_BYTES[dtype], _TYPES[dtype], peer)
            for both in zip(sent, received, strict=True)
            for function, (peer, span) in zip((self._nccl.ncclSend, self._nccl.ncclRecv), both, strict=True)
        ]
        return _Calls(b"".join([row(self._nccl.ncclGroupStart), *rows, row(self._nccl.ncclGroupEnd)]))

    def _row(self, function: Any, *arguments: Any) -> bytes:
        return row(function, *arguments, self._communicator.value or 0, self._gpu.stream.value or 0)

    def synchronize(self) -> None:
        self._gpu.synchronize(self._check_communicator)

    def _check_communicator(self) -> None:
        """A network error does not end the kernel that waits for it. The agent then replaces this process."""
        if self._communicator:
            self._nccl.ncclCommGetAsyncError(self._communicator, byref(self._state))
            if self._state.value != _IN_PROGRESS:
                _check(self._state.value)

    def log_choices(self, wanted: bool) -> None:
        if reset := getattr(self._nccl, "ncclResetDebugInit", None):  # from NCCL 2.24
            subsystems = os.environ["NCCL_DEBUG_SUBSYS"]
            os.putenv("NCCL_DEBUG_SUBSYS", subsystems if wanted else subsystems.replace(",TUNING", ""))
            reset()

    def capture(self, launch: Callable[[], None]) -> Operation:
        return self._gpu.capture(launch)
