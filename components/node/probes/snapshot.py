"""A cheap look at a node's counters and temperatures, to take before and after some work."""

import time
from pathlib import Path
from types import ModuleType

import pynvml

from ...core.hardware.counters import HARDWARE_SLOWDOWN, Snapshot
from ...core.hardware.facts import Gpu, Port
from .deadline import Probes
from .nvml import devices
from .rdma import port_folders, read_counters


def take_snapshot(root: str = "/", timeout_s: float = 10) -> Snapshot:
    """What does not answer in time is left out."""
    probes, at_s = Probes(timeout_s), time.monotonic()
    ports = probes.start("RDMA", lambda: _port_counters(Path(root)))
    gpus = probes.start("NVML", gpu_snapshot)() or Snapshot()
    counters = (ports() or {}) | gpus.counters
    return Snapshot(at_s=at_s, counters=counters, temperatures_c=gpus.temperatures_c, slowed=gpus.slowed)


def gpu_snapshot(nvml: ModuleType = pynvml) -> Snapshot:
    try:
        with devices(nvml) as found:
            gpus = {Gpu(index=device.index).label: device for device in found}
            return Snapshot(
                counters={label: counters for label, gpu in gpus.items() if (counters := gpu.counters())},
                temperatures_c={label: c for label, gpu in gpus.items() if (c := gpu.temperature_c()) is not None},
                slowed=[label for label, gpu in gpus.items() if (gpu.clock_events() or 0) & HARDWARE_SLOWDOWN],
            )
    except pynvml.NVMLError:
        return Snapshot()


def _port_counters(root: Path) -> dict[str, dict[str, int]]:
    ports = {Port(device=path.parent.parent.name, port=int(path.name)).label: path for path in port_folders(root)}
    return {label: counters for label, folder in ports.items() if (counters := read_counters(folder))}
