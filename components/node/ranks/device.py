"""A rank's device and memory, and what it says about its software."""

import ctypes
import os
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

# Left free for NCCL's own buffers, which grow with the channels and peers of a communicator.
_GPU_RESERVE_BYTES = 2 << 30
_MIN_ARENA_BYTES = 1 << 20


@dataclass(kw_only=True)
class Rank:
    """The state of this process. Every function that node 0 calls gets it as its first argument."""

    local_rank: int
    backend: str = "gloo"
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    arrived: bool = False  # in the current call, it has reached the point where it waits for its peers
    held: dict[str, Any] = field(default_factory=dict)  # what lives as long as the communicator
    _arena: torch.Tensor | None = None
    _log_offset: int = 0

    def arena(self, size_bytes: int) -> torch.Tensor:
        """Bytes on the device, allocated once and shared by every cell."""
        size_bytes = max(size_bytes, _MIN_ARENA_BYTES)
        if self.arena_bytes < size_bytes:
            self.free_arena()
            self._arena = torch.zeros(size_bytes, dtype=torch.uint8, device=self.device)
        assert self._arena is not None
        return self._arena[:size_bytes]

    @property
    def arena_bytes(self) -> int:
        return 0 if self._arena is None else self._arena.numel()

    def free_arena(self) -> None:
        self._arena = None
        torch.cuda.empty_cache()

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def new_log_lines(self) -> list[str]:
        """What NCCL has logged since the last look."""
        path = Path(os.environ["NCCL_DEBUG_FILE"])
        if not path.exists():
            return []
        with path.open("rb") as log:
            log.seek(self._log_offset)
            data = log.read()
        self._log_offset += len(data)
        return data.decode(errors="replace").splitlines()


def describe(rank: Rank) -> dict[str, Any]:
    gpus = torch.cuda.device_count() if dist.is_nccl_available() and torch.cuda.is_available() else 0
    software = {"python": platform.python_version(), "torch": str(torch.__version__), "cuda": torch.version.cuda}
    return {"gpus": gpus, "software": software | (_loaded_nccl() if gpus else {})}


def _loaded_nccl() -> dict[str, str | None]:
    """torch reports the version that it was built against; a preloaded or newer library may be the one in use."""
    mapped = re.search(r"/\S*/libnccl\.so[.\d]*$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    if not mapped:  # linked into torch
        return {"nccl": ".".join(map(str, torch.cuda.nccl.version()[:3]))}
    code = ctypes.c_int()
    ctypes.CDLL(mapped[0]).ncclGetVersion(ctypes.byref(code))
    return {"nccl": f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}", "nccl_library": mapped[0]}


def prepare(rank: Rank, backend: str, share_gpu: bool, local_ranks: int) -> int:
    """Take a device. Gives the bytes that this rank may use for messages."""
    rank.backend = backend
    if backend == "gloo":
        # gloo makes working copies of a message, up to twice its size.
        return _free_host_bytes() // local_ranks // 3 + rank.arena_bytes // 3
    gpus = torch.cuda.device_count()
    if rank.device.type != "cuda":
        rank.device = torch.device("cuda", rank.local_rank % gpus if share_gpu else rank.local_rank)
        torch.cuda.set_device(rank.device)
        torch.cuda.set_stream(torch.cuda.Stream())  # a graph cannot be captured on the default stream
    sharers = -(-local_ranks // gpus)
    room_bytes = torch.cuda.mem_get_info()[0] // sharers + rank.arena_bytes - _GPU_RESERVE_BYTES
    return max(0, int(room_bytes * 0.95))  # the rest is for checking results


def _free_host_bytes() -> int:
    """The machine's, or the container's if that is less."""
    available = re.search(r"MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text())
    assert available
    free = [int(available[1]) << 10]
    for folder, limit, usage in (("", "max", "current"), ("memory", "limit_in_bytes", "usage_in_bytes")):
        files = [Path("/sys/fs/cgroup", folder, f"memory.{name}") for name in (limit, usage, "stat")]
        if all(file.exists() for file in files) and (most := files[0].read_text().strip()).isdigit():
            cache = re.findall(r"^(?:in)?active_file (\d+)", files[2].read_text(), re.MULTILINE)
            free.append(int(most) - int(files[1].read_text()) + sum(map(int, cache)))
    return max(0, min(free))
