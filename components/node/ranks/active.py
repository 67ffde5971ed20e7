"""The active tests of one GPU: a matrix product, a copy from the host, and its PCIe speed during that copy."""

import itertools
from collections.abc import Callable
from typing import Any

import torch

from ..probes.deadline import Probes
from ..probes.nvml import link_under_load
from .device import Rank, describe

_SIDE = 8192  # large enough to fill the biggest GPU
_COPY_BYTES = 128 << 20
_WORKSPACE_BYTES = 2 << 30


def exercise(rank: Rank, rounds: int, only: int | None = None) -> dict[str, Any] | None:
    """`only` is the one local rank to test, so that it has the host's memory and PCIe switches to itself."""
    if only not in (None, rank.local_rank):
        return None
    result: dict[str, Any] = {"nccl": describe(rank)["software"].get("nccl")}
    properties = torch.cuda.get_device_properties(rank.device)
    if hasattr(properties, "uuid"):  # from torch 2.5
        result["uuid"] = f"GPU-{properties.uuid}"
    if torch.cuda.mem_get_info()[0] >= _WORKSPACE_BYTES:
        result |= _product(rank.device, rounds) | _copy(rank.device, rounds, result.get("uuid"))
        torch.cuda.empty_cache()
    return result


def _product(device: torch.device, rounds: int) -> dict[str, Any]:
    """Of zeros and ones, whose sums are whole numbers that half precision holds exactly (they stay under 2048)."""
    left, right = (torch.empty(_SIDE, _SIDE, device=device, dtype=torch.float16).bernoulli_(0.25) for _ in range(2))
    product = torch.empty_like(left)
    time_s = _best_time_s(lambda: torch.mm(left, right, out=product), rounds)
    # Each row's sum can be had without the product. These sums stay under 2**24, so single precision is exact too.
    row_sums = (left.float() * right.sum(1, dtype=torch.float32)).sum(1)
    wrong_rows = int((product.sum(1, dtype=torch.float32) != row_sums).sum())
    return {"matmul_tflop_per_s": round(2 * _SIDE**3 / time_s / 1e12, 2), "wrong_rows": wrong_rows}


def _copy(device: torch.device, rounds: int, uuid: str | None) -> dict[str, Any]:
    source = torch.empty(_COPY_BYTES, dtype=torch.uint8, pin_memory=True)
    target = torch.empty_like(source, device=device)
    time_s = _best_time_s(lambda: target.copy_(source, non_blocking=True), rounds)
    probes = Probes(timeout_s=10)
    reading = probes.start("NVML", lambda: link_under_load(uuid, device.index))
    while probes.running():
        target.copy_(source)
    return {"copy_gb_per_s": round(_COPY_BYTES / time_s / 1e9, 2), **(reading() or {})}


def _best_time_s(operation: Callable[[], object], rounds: int) -> float:
    """The first rounds load the library and wake the clocks; the best one is free of that."""
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(rounds + 1)]
    operation()
    marks[0].record()
    for mark in marks[1:]:
        operation()
        mark.record()
    torch.cuda.synchronize()
    return float(min(start.elapsed_time(end) for start, end in itertools.pairwise(marks))) / 1e3
