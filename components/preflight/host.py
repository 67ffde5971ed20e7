"""Checks of the kernel's modules and the container's limits."""

from collections.abc import Iterator

from ..core.hardware.facts import Host
from ..core.types.findings import Finding
from ..core.types.formatting import format_size
from ..core.types.registry import found
from ..core.types.software import release
from .subject import Subject

_MEMLOCK_FAILS_BYTES = 64 << 20  # the usual defaults, which NCCL's first buffers exceed
_MEMLOCK_WARNS_BYTES = 16 << 30  # as in AWS's health check
_SHM_BYTES = 1 << 30  # NCCL's own advice
_DMA_BUF_KERNEL = (5, 12)
_IN_THE_CONTAINER = "Run inside the container that the ranks use, with its own /proc and /dev."


def check_host(subject: Subject) -> Iterator[Finding]:
    facts = subject.facts
    for probe in facts.timed_out:
        yield found("probe-timeout", "warn", f"Reading {probe} gave no answer in time; expected one at once.")
    if subject.on_rdma and subject.port_kind != "efa" and subject.ports and facts.gpu_count != 0:
        yield _gpudirect(facts.host)
    if facts.in_sweep and subject.on_rdma:
        yield _memlock(facts.host.memlock_bytes)
    if facts.in_sweep and (len(facts.gpus) if facts.gpus else facts.gpu_count or 0) > 1:
        yield _shm(facts.host.shm_bytes)


def _gpudirect(host: Host) -> Finding:
    """DMA-BUF needs no module. No file proves that it works, which `gdr-disabled` finds out."""
    if host.peer_memory:
        return found("gpudirect", "pass", "A peer-memory module is loaded.")
    kernel = release(host.kernel)
    if host.peer_memory is False and (host.open_driver is False or (kernel and kernel < _DMA_BUF_KERNEL)):
        message = "No peer-memory module is loaded, and this driver or kernel has no DMA-BUF; expected one of the two."
        return found("gpudirect", "warn", message)
    if host.open_driver and kernel and kernel >= _DMA_BUF_KERNEL:
        return found("gpudirect", "pass", "The driver and the kernel have DMA-BUF; a sweep's log shows if it is used.")
    fix = "Mount the host's /sys and /proc. With DMA-BUF, only NCCL's log in the sweep can tell."
    return found("gpudirect", "unknown", "No peer-memory module was seen; DMA-BUF may serve instead.", fix=fix)


def _memlock(limit_bytes: int | None) -> Finding:
    if limit_bytes is None:
        return found("memlock-limit", "unknown", "The locked-memory limit could not be read.", fix=_IN_THE_CONTAINER)
    if limit_bytes < 0 or limit_bytes >= _MEMLOCK_WARNS_BYTES:
        return found("memlock-limit", "pass", "Enough memory may be locked.")
    message = f"Locked memory is limited to {format_size(limit_bytes)}; expected no limit, or 16 GiB or more."
    return found("memlock-limit", "fail" if limit_bytes <= _MEMLOCK_FAILS_BYTES else "warn", message)


def _shm(size_bytes: int | None) -> Finding:
    if size_bytes is None:
        return found("shm-too-small", "unknown", "The size of /dev/shm could not be read.", fix=_IN_THE_CONTAINER)
    if size_bytes >= _SHM_BYTES:
        return found("shm-too-small", "pass", "/dev/shm holds 1 GiB or more.")
    return found("shm-too-small", "warn", f"/dev/shm holds {format_size(size_bytes)}; expected 1 GiB or more.")
