"""The active tests of one GPU: a matrix product, a copy from the host, and its PCIe speed during that copy."""

import array
import ctypes
import os
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from ctypes import byref, c_float, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from ..probes.deadline import Probes
from ..probes.nvml import link_under_load
from .cuda import Gpu, driver
from .device import Rank, describe
from .libraries import load
from .patterns import PERIOD, Span, Table, pack

_SIDE = 8192  # large enough to fill the biggest GPU
_MATRIX_BYTES = _COPY_BYTES = 2 * _SIDE**2
_WORKSPACE_BYTES = 2 << 30
_FLOAT, _HALF, _COMPUTE_IN_FLOAT, _ANY_ALGORITHM = 0, 2, 68, -1  # as cuBLAS numbers them


def exercise(rank: Rank, rounds: int, only: int | None = None) -> dict[str, Any] | None:
    """`only` is the one local rank to test, so that it has the host's memory and PCIe switches to itself."""
    if only not in (None, rank.local_rank) or not (gpu := rank.gpu):
        return None
    result: dict[str, Any] = {"nccl": describe(rank)["software"].get("nccl"), "uuid": gpu.uuid()}
    if gpu.free_bytes() >= _WORKSPACE_BYTES:
        with ExitStack() as stack:
            spans = [gpu.allocate(_MATRIX_BYTES) for _ in range(4)]
            for span in spans:
                stack.callback(gpu.free, span)
            if cublas := load("cublas", 13, 12, 11):
                result |= _product(gpu, cublas, spans, rounds)
            result |= _copy(gpu, spans[0], rounds)
    return result


def _product(gpu: Gpu, cublas: ctypes.CDLL, spans: list[Span], rounds: int) -> dict[str, Any]:
    """Of zeros and ones, whose sums are whole numbers that half precision holds exactly (they stay under 2048)."""
    left, right, product, vectors = spans
    ones, sums, direct, indirect = (Span(vectors.address + place * 4 * _SIDE, 4 * _SIDE) for place in range(4))
    for seed, span in enumerate((left, right)):
        row = random.Random(seed).sample([0, 1], counts=[PERIOD - PERIOD // 8, PERIOD // 8], k=PERIOD)
        gpu.fill(span, Table((pack(row, "float16"),)))
    gpu.fill(ones, Table((pack([1] * PERIOD, "float16"),)))

    def call(name: str, *arguments: Any) -> None:
        if status := cublas[name](*arguments):
            raise RuntimeError(f"{name} gave cuBLAS error {status}")

    def multiply(matrix: Span, other: Span, result: Span, columns: int = 1, kind: int = _HALF) -> None:
        a, b, c = (c_void_p(span.address) for span in (matrix, other, result))
        call(
            "cublasGemmEx", handle, 0, 0, _SIDE, columns, _SIDE, byref(c_float(1)), a, _HALF, _SIDE, b, _HALF, _SIDE,
            byref(c_float(0)), c, kind, _SIDE, _COMPUTE_IN_FLOAT, _ANY_ALGORITHM,
        )  # fmt: skip

    call("cublasCreate_v2", byref(handle := c_void_p()))
    call("cublasSetStream_v2", handle, gpu.stream)
    time_s = _best_time_s(gpu, lambda: multiply(left, right, product, _SIDE), rounds)
    # Each row's sum can be had without the product. These sums stay under 2**24, so single precision is exact too.
    multiply(product, ones, direct, kind=_FLOAT)
    multiply(right, ones, sums)
    multiply(left, sums, indirect, kind=_FLOAT)
    pairs = zip(*(array.array("f", gpu.read(span)) for span in (direct, indirect)), strict=True)
    call("cublasDestroy_v2", handle)
    wrong_rows = sum(one != other or not one for one, other in pairs)
    return {"matmul_tflop_per_s": round(2 * _SIDE**3 / time_s / 1e12, 2), "wrong_rows": wrong_rows}


def _copy(gpu: Gpu, target: Span, rounds: int) -> dict[str, Any]:
    with beside(Path("/sys/bus/pci/devices", gpu.pci_address())):
        source = driver().get(c_void_p, "cuMemHostAlloc", c_size_t(_COPY_BYTES), 0)
        time_s = _best_time_s(gpu, lambda: gpu.write(target, source), rounds)
    probes, uuid = Probes(timeout_s=10), gpu.uuid()
    reading = probes.start("NVML", lambda: link_under_load(uuid))
    while probes.running():
        gpu.write(target, source)
        gpu.synchronize()
    driver().cuMemFreeHost(source)
    return {"copy_gb_per_s": round(_COPY_BYTES / time_s / 1e9, 2), **(reading() or {})}


@contextmanager
def beside(device: Path) -> Iterator[None]:
    """Run on the CPUs of a PCI device's NUMA node, so that new memory is there too, as far as the cpuset allows."""
    allowed = os.sched_getaffinity(0)
    with suppress(OSError, ValueError):
        mask = int((device / "local_cpus").read_text().replace(",", ""), 16)
        os.sched_setaffinity(0, {cpu for cpu in allowed if mask >> cpu & 1})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _best_time_s(gpu: Gpu, operation: Callable[[], object], rounds: int) -> float:
    """The first rounds load the library and wake the clocks; the best one is free of that."""
    for number in range(rounds + 1):
        operation()
        gpu.mark(number)
    gpu.synchronize()
    return min(gpu.between_marks_us(rounds + 1)) / 1e6
