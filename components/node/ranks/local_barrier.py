"""Lining up the ranks of one host before a timed loop, as nccl-tests' MPI barrier does."""

import ctypes
import mmap
import os
from pathlib import Path

from .engine import Operation

current_cpu = ctypes.CDLL(None).sched_getcpu


def local_barrier(file: Path, place: int, count: int) -> Operation:
    """Ranks leave a collective some microseconds apart. They leave this together, and each on a CPU of its own."""
    file.touch()
    with file.open("r+b") as shared:  # not to append, which libc refuses where the file system has no fallocate
        os.posix_fallocate(shared.fileno(), 0, 16 * count)  # on a full disk, a hole would end the rank with SIGBUS
        words = memoryview(mmap.mmap(shared.fileno(), 0)).cast("q")
    arrivals, cpus = words[:count], words[count:]

    def meet() -> None:
        arrivals[place] += 1
        while min(arrivals) < arrivals[place]:
            os.sched_yield()

    def wait() -> None:
        cpus[place] = current_cpu()
        meet()
        _leave_shared_cpu(cpus.tolist(), place)
        meet()

    return wait


def _leave_shared_cpu(cpus: list[int], place: int) -> None:
    """Ranks sleep between cells, and the kernel may wake two on one CPU, where they would take turns to launch. A loop
    ends before the kernel moves one away. The affinity is restored, because NCCL's new threads would inherit it."""
    movers = [other for other, cpu in enumerate(cpus) if cpu in cpus[:other]]
    if place in movers:
        allowed = os.sched_getaffinity(0)
        if free := sorted(allowed.difference(cpus))[movers.index(place) :: len(movers)]:
            os.sched_setaffinity(0, free)
            os.sched_setaffinity(0, allowed)
