"""A rank's state: its engine, its device and memory, and what it says about its software."""

import ctypes
import functools
import os
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import cuda, direct, libraries
from .engine import Engine, Operation
from .patterns import HostMemory, Span
from .timers import Round

# Left free for NCCL's own buffers, which grow with the channels and peers of a communicator.
_GPU_RESERVE_BYTES = 2 << 30
_MIN_ARENA_BYTES = 1 << 20
_NETWORK = re.compile(r"NCCL INFO Using network (.+)")


@dataclass(kw_only=True)
class Rank:
    """The state of this process. Every function that node 0 calls gets it as its first argument."""

    local_rank: int
    wanted_engine: str = "torch"  # as the configuration says
    gpu: cuda.Gpu | None = None
    engine: Engine = field(init=False)
    engines: dict[str, Engine] = field(default_factory=dict)  # the training check needs a second one
    plugins_loaded: bool = False
    arrived: bool = False  # in the current call, it has reached the point where it waits for its peers
    networks: dict[str, None] = field(default_factory=dict)  # that its communicators have used
    # Of the current communicator:
    place: tuple[int, int] = (0, 1)  # its rank, and the number of ranks
    replaced: dict[str, bytes | None] = field(default_factory=dict)  # the earlier values of its variables
    local_barrier: Operation = field(init=False)  # on a GPU
    round: Round | None = None
    sampled_s: float = 0.0  # of the current cell: how long its rounds took,
    waited_s: float = 0.0  # and how long the rank's threads waited for a CPU meanwhile
    _arena: Span = field(default=Span(0, 0))
    _log_offset: int = 0

    @property
    def memory(self) -> cuda.Gpu | HostMemory:
        return self.gpu or HostMemory()

    def arena(self, size_bytes: int) -> Span:
        """Memory for messages, allocated once and shared by every cell."""
        size_bytes = max(size_bytes, _MIN_ARENA_BYTES)
        if self._arena.size_bytes < size_bytes:
            self._arena = Span(0, 0)  # in case the next line fails
            self._arena = self.engine.allocate(size_bytes)
        return Span(self._arena.address, size_bytes)

    def use(self, name: str) -> int:
        """Change to this engine. Gives the bytes that its arena holds."""
        if name not in self.engines:
            self.engines[name] = (
                direct.DirectEngine(self.gpu) if self.gpu and name == "nccl" else _torch().TorchEngine(self.gpu)
            )
        if self._arena.size_bytes and self.engine is not self.engines[name]:
            self.free_arena()
        self.engine = self.engines[name]
        return self._arena.size_bytes

    def free_arena(self) -> None:
        self._arena = self.engine.allocate(0)

    def new_log_lines(self) -> list[str]:
        """What NCCL has logged since the last look."""
        path = Path(os.environ["NCCL_DEBUG_FILE"])
        if not path.exists():
            return []
        with path.open("rb") as log:
            log.seek(self._log_offset)
            data = log.read()
        self._log_offset += len(data)
        text = data.decode(errors="replace")
        self.networks |= dict.fromkeys(_NETWORK.findall(text))
        return text.splitlines()


def _torch() -> Any:
    from . import through_torch

    return through_torch


def describe(rank: Rank) -> dict[str, Any]:
    return choose_engine(rank.wanted_engine)


@functools.cache
def choose_engine(wanted: str) -> dict[str, Any]:
    """Loads the libraries. Gives the engine, the GPUs that it can use, and the versions."""
    gpus, nccl = 0, None
    if wanted != "torch" and ((gpus := cuda.count_gpus()) or wanted == "nccl"):
        nccl = direct.library()
    if wanted == "nccl" and not nccl:
        raise OSError("libnccl.so.2 cannot be loaded, or torch has NCCL linked in")
    software = {"python": platform.python_version(), **libraries.torch_versions()}
    gpus = gpus if nccl else _torch().usable_gpus()
    if gpus:
        # torch reports the version that it was built against; a preloaded or newer library may be the one in use.
        path = libraries.mapped("nccl")
        software |= {
            "nccl": direct.version(ctypes.CDLL(path)) if path else _torch().nccl_version(),
            "nccl_library": path,
        }
    return {"engine": "nccl" if nccl else "torch", "gpus": gpus, "software": software}


def prepare(rank: Rank, backend: str, engine: str, share_gpu: bool, local_ranks: int) -> int:
    """Take a device. Gives the bytes that this rank may use for messages."""
    if backend == "gloo":
        # gloo makes working copies of a message, up to twice its size.
        return rank.use(engine) // 3 + _free_host_bytes() // local_ranks // 3
    gpus = cuda.count_gpus() or 1
    rank.gpu = rank.gpu or cuda.Gpu(rank.local_rank % gpus if share_gpu else rank.local_rank)
    held_bytes = rank.use(engine)
    return max(0, int(0.95 * (rank.gpu.free_bytes() // -(-local_ranks // gpus) + held_bytes - _GPU_RESERVE_BYTES)))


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
