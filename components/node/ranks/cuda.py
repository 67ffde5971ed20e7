"""One GPU through the CUDA driver, which every container with a GPU has: memory, a stream, events and graphs."""

import ctypes
import functools
import os
import pkgutil
import uuid
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from .patterns import PERIOD, Span, Table

_NOT_READY = 600
_NON_BLOCKING = _CAPTURE_THREAD_LOCAL = RECORD_IN_GRAPH = 1
_THREADS = 256  # of a block, as kernels.ptx assumes


class _Driver:
    """Each function raises on an error."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")
        self.cuInit(0)

    def __getattr__(self, name: str) -> Any:
        function: Any = self.library[name]
        function.errcheck = lambda status, *_: self.check(status, name)
        setattr(self, name, function)
        return function

    def check(self, status: int, name: str) -> None:
        if status:
            words = ctypes.c_char_p()
            self.library.cuGetErrorString(status, byref(words))
            raise RuntimeError(f"CUDA error: {(words.value or b'unknown').decode()} ({status}, in {name})")

    def get(self, kind: Any, name: str, *arguments: Any) -> Any:
        """Call a function whose first argument is its result."""
        getattr(self, name)(byref(result := kind()), *arguments)
        return result


driver = functools.cache(_Driver)


def count_gpus() -> int:
    try:
        return int(driver().get(c_int, "cuDeviceGetCount").value)
    except (OSError, RuntimeError):  # there is no driver, or it finds no GPU
        return 0


class Gpu:
    """All its work goes to one stream. It uses the primary context, as NCCL and torch do."""

    def __init__(self, index: int) -> None:
        self.index, self._cuda = index, driver()
        self._device = self._cuda.get(c_int, "cuDeviceGet", index)
        self._cuda.cuCtxSetCurrent(self._cuda.get(c_void_p, "cuDevicePrimaryCtxRetain", self._device))
        self.stream = self._cuda.get(c_void_p, "cuStreamCreate", _NON_BLOCKING)
        self._scratch = Span(0, 0)
        self._events: list[c_void_p] = []
        self._graph: c_void_p | None = None

    def uuid(self) -> str:
        return f"GPU-{uuid.UUID(bytes=self._cuda.get(ctypes.c_char * 16, 'cuDeviceGetUuid', self._device).raw)}"

    def pci_address(self) -> str:
        return str(self._cuda.get(ctypes.c_char * 32, "cuDeviceGetPCIBusId", 32, self._device).value.decode().lower())

    def free_bytes(self) -> int:
        return int(self._cuda.get(c_size_t, "cuMemGetInfo_v2", byref(c_size_t())).value)

    def allocate(self, size_bytes: int) -> Span:
        span = Span(self._cuda.get(c_uint64, "cuMemAlloc_v2", c_size_t(size_bytes)).value, size_bytes)
        self.clear(span)
        return span

    def free(self, span: Span) -> None:
        if span.address:
            self._cuda.cuMemFree_v2(c_uint64(span.address))

    def clear(self, span: Span) -> None:
        self._cuda.cuMemsetD8Async(c_uint64(span.address), 0, c_size_t(span.size_bytes), self.stream)

    def write(self, span: Span, source: bytes | c_void_p) -> None:
        self._cuda.cuMemcpyHtoDAsync_v2(c_uint64(span.address), source, c_size_t(span.size_bytes), self.stream)

    def read(self, span: Span) -> bytes:
        data = ctypes.create_string_buffer(span.size_bytes)
        self._cuda.cuMemcpyDtoHAsync_v2(data, c_uint64(span.address), c_size_t(span.size_bytes), self.stream)
        self.synchronize()
        return data.raw

    def synchronize(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        """Poll until the stream is idle, as nccl-tests does. `meanwhile` may raise to end the wait."""
        query, stream = self._cuda.library.cuStreamQuery, self.stream
        while (status := query(stream)) == _NOT_READY:
            meanwhile()
            os.sched_yield()
        self._cuda.check(status, "cuStreamQuery")

    def fill(self, span: Span, table: Table) -> None:
        self._pattern(span, table, checking=False)

    def count_wrong(self, span: Span, table: Table) -> int:
        self._pattern(span, table, checking=True)
        return int.from_bytes(self.read(Span(self._scratch.address, 8)), "little")

    def _pattern(self, span: Span, table: Table, checking: bool) -> None:
        data = b"".join([bytes(8), *table.rows])  # the counter, then the table
        if self._scratch.size_bytes < len(data):
            self.synchronize()
            self.free(self._scratch)
            self._scratch = self.allocate(len(data))
        self.write(Span(start := self._scratch.address, len(data)), data)
        elements = span.size_bytes // len(table.rows) // table.element_bytes
        grid = min(PERIOD, -(-elements // _THREADS)), len(table.rows)
        self._launch("pattern", 8 * table.element_bytes, grid, span.address, elements, start + 8, start * checking)

    def hold(self, time_us: float) -> None:
        """Keep the stream busy, so that what is launched meanwhile runs without gaps."""
        self._launch("wait", 32, (1, 1), int(time_us * 1e3))

    def _launch(self, name: str, bits: int, grid: tuple[int, int], *arguments: int) -> None:
        values = [c_uint64(argument) for argument in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self._cuda.cuLaunchKernel(_kernel(name, bits), *grid, 1, _THREADS, 1, 1, 0, self.stream, pointers, None)

    def mark(self, number: int, flags: int = 0) -> None:
        while len(self._events) <= number:
            self._events.append(self._cuda.get(c_void_p, "cuEventCreate", 0))
        self._cuda.cuEventRecordWithFlags(self._events[number], self.stream, flags)

    def between_marks_us(self, count: int) -> list[float]:
        """From each of the first `count` marks to the next."""
        pairs = ((self._events[number - 1], self._events[number]) for number in range(1, count))
        return [self._cuda.get(c_float, "cuEventElapsedTime", *pair).value * 1e3 for pair in pairs]

    def capture(self, launch: Callable[[], None]) -> Callable[[], object]:
        """Record what `launch` does as a graph, in place of the last one. Gives the function that replays it."""
        self.drop_graph()
        # NCCL's threads make CUDA calls of their own meanwhile, which the global mode would take for errors.
        self._cuda.cuStreamBeginCapture_v2(self.stream, _CAPTURE_THREAD_LOCAL)
        try:
            launch()
        finally:
            status = self._cuda.library.cuStreamEndCapture(self.stream, byref(graph := c_void_p()))
        self._cuda.check(status, "cuStreamEndCapture")
        self._graph = self._cuda.get(c_void_p, "cuGraphInstantiateWithFlags", graph, c_uint64(0))
        self._cuda.cuGraphDestroy(graph)
        return functools.partial(self._cuda.cuGraphLaunch, self._graph, self.stream)

    def drop_graph(self) -> None:
        if self._graph:
            self._cuda.cuGraphExecDestroy(self._graph)
            self._graph = None


@functools.cache
def _kernel(name: str, bits: int) -> c_void_p:
    function: c_void_p = driver().get(c_void_p, "cuModuleGetFunction", _module(), f"{name}{bits}".encode())
    return function


@functools.cache
def _module() -> Any:
    return driver().get(c_void_p, "cuModuleLoadData", kernel_source())


def kernel_source() -> bytes:
    """The driver compiles it for whichever GPU it has."""
    template = pkgutil.get_data(str(__package__), "kernels.ptx") or b""
    header = b".version 6.0\n.target sm_60\n.address_size 64\n"
    return header + b"".join(template.replace(b"BITS", b"%d" % bits) for bits in (8, 16, 32, 64))
