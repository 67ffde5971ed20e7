"""GPUs, through NVML. Every query may be unsupported, and then its fact is None."""

import ctypes
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import UUID

import pynvml

from ...core.hardware.counters import HARDWARE_SLOWDOWN
from ...core.hardware.facts import Gpu
from .sysfs import read, read_match

_LOST = {15: "it has fallen off the bus", 16: "it needs a reset"}  # by NVML's return code
_RECOVERY = {
    0: "none",
    1: "a reset",
    2: "a reboot",
    3: "its peer traffic drained",
    4: "draining and a reset",
    5: "its IMEX domain recovered",
}
_FABRIC_STATES = {0: "none", 1: "not-started", 2: "in-progress", 3: "ready"}
_FABRIC_HEALTH = {2: "failed", 3: "limited"}
_RECOVERY_FIELD = 230
_NVLINKS = range(18)
# Each has a field id, which Hopper answers, and a counter number for the older call.
_NVLINK_ERRORS = {"nvlink_replay_errors": (161, 0), "nvlink_recovery_errors": (162, 1), "nvlink_crc_errors": (163, 2)}
# Blackwell has none of those, and these field ids instead.
_BLACKWELL_ERRORS = {
    "nvlink_receive_errors": 208, "nvlink_integrity_errors": 211, "nvlink_recovery_errors": 213,
    "nvlink_failed_recoveries": 214,
}  # fmt: skip
_GT_PER_S = {1: 2.5, 2: 5.0, 3: 8.0, 4: 16.0, 5: 32.0, 6: 64.0}


@dataclass(frozen=True, kw_only=True)
class Reading:
    driver: str | None = None
    gpus: list[Gpu] | None = None
    error: str | None = None


class Device:
    """One GPU. `nvml` is the pynvml module."""

    def __init__(self, nvml: ModuleType, index: int) -> None:
        self.index = index
        self.lost: str | None = None
        self._nvml = nvml
        self._handle: Any = None
        try:
            self._handle = nvml.nvmlDeviceGetHandleByIndex(index)
        except pynvml.NVMLError as error:
            if error.value != pynvml.NVML_ERROR_NO_PERMISSION:  # which is someone else's GPU
                self.lost = _LOST.get(error.value, f"NVML says {error}")

    def ask(self, query: str, *arguments: object) -> Any:
        # An old binding lacks some functions, and an old driver answers that it does.
        function = getattr(self._nvml, f"nvmlDeviceGet{query}", None)
        if function is None or self._handle is None:
            return None
        try:
            return function(self._handle, *arguments)
        except pynvml.NVMLError as error:
            self.lost = self.lost or _LOST.get(error.value)
        except UnicodeDecodeError:  # some drivers return rubbish for a name
            pass
        return None

    def fields(self, ids: list[int] | list[tuple[int, int]]) -> list[int]:
        """The values of those that are supported."""
        return [field.value.ullVal for field in self.ask("FieldValues", ids) or [] if field.nvmlReturn == 0]

    def temperature_c(self) -> int | None:
        return _integer(self.ask("Temperature", pynvml.NVML_TEMPERATURE_GPU))

    def ecc_uncorrected(self) -> int | None:
        return _integer(self.ask("TotalEccErrors", pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC))

    def clock_events(self) -> int | None:
        """A healthy GPU shows hardware slowdown for a moment while it changes clocks, so that must show twice."""
        events = self._clock_events()
        if events and events & HARDWARE_SLOWDOWN:
            time.sleep(0.2)
            return events & (self._clock_events() or 0)
        return events

    def _clock_events(self) -> int | None:
        events = self.ask("CurrentClocksEventReasons")
        return _integer(self.ask("CurrentClocksThrottleReasons") if events is None else events)

    def counters(self) -> dict[str, int]:
        """NVLink errors are summed over the links."""
        counters = {"ecc_uncorrected": self.ecc_uncorrected()}
        for name, (field, number) in _NVLINK_ERRORS.items():
            values = self.fields([(field, link) for link in _NVLINKS]) or [
                value for link in _NVLINKS if (value := self.ask("NvLinkErrorCounter", link, number)) is not None
            ]
            counters[name] = sum(values) if values else None
        for name, field in _BLACKWELL_ERRORS.items():
            if counters.get(name) is None and (values := self.fields([(field, link) for link in _NVLINKS])):
                counters[name] = sum(values)
        return {name: value for name, value in counters.items() if value is not None}


@contextmanager
def devices(nvml: ModuleType = pynvml) -> Iterator[list[Device]]:
    """Raises NVMLError if NVML does not start."""
    nvml.nvmlInit()
    try:
        yield [Device(nvml, index) for index in range(nvml.nvmlDeviceGetCount())]
    finally:
        with suppress(pynvml.NVMLError):
            nvml.nvmlShutdown()


def read_gpus(nvml: ModuleType = pynvml) -> Reading:
    try:
        with devices(nvml) as found:
            return Reading(driver=nvml.nvmlSystemGetDriverVersion(), gpus=[_gpu(device) for device in found])
    except pynvml.NVMLError as error:
        return Reading(error=None if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND else str(error))


def link_under_load(uuid: str, nvml: ModuleType = pynvml) -> dict[str, Any]:
    """A busy GPU's PCIe speed, and the most that it and its host allow."""
    with suppress(pynvml.NVMLError), devices(nvml) as found:
        for device in found:
            if device.ask("UUID") == uuid:
                now, best = (_GT_PER_S.get(device.ask(f"{which}PcieLinkGeneration")) for which in ("Curr", "Max"))
                return {"speed_gt_per_s": now, "max_speed_gt_per_s": best}
    return {}


def _gpu(device: Device) -> Gpu:
    pci, mig, rows = device.ask("PciInfo"), device.ask("MigMode"), device.ask("RemappedRows")
    pending = rows[2] if rows else device.ask("RetiredPagesPendingStatus")
    links = [state for link in _NVLINKS if (state := device.ask("NvLinkState", link)) is not None]
    recovery, fabric = device.fields([_RECOVERY_FIELD]), _fabric_info(device)
    return Gpu(
        index=device.index,
        name=device.ask("Name"),
        serial=device.ask("Serial"),
        uuid=device.ask("UUID"),
        pci_address=f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0" if pci else None,
        vbios=device.ask("VbiosVersion"),
        recovery=_RECOVERY.get(recovery[0], f"recovery action {recovery[0]}") if recovery else None,
        temperature_c=device.temperature_c(),
        slowdown_temperature_c=device.ask("TemperatureThreshold", pynvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN) or None,
        clock_events=device.clock_events(),
        ecc_uncorrected=device.ecc_uncorrected(),
        repair_pending=None if pending is None else bool(pending),
        repair_failed=bool(rows[3]) if rows else None,
        nvlinks=sum(map(bool, links)) if links else None,
        fabric_state=fabric and _fabric_state(fabric),
        nvlink_domain=f"{UUID(bytes=bytes(fabric.clusterUuid))}.{fabric.cliqueId}"
        if fabric and any(fabric.clusterUuid)
        else None,
        mig=bool(mig[0]) if mig else None,
        processes=_other_processes(device),
        lost=device.lost,  # last, since any query above may be the one that finds out
    )


def _integer(value: Any) -> int | None:
    return None if value is None else int(value)


def _fabric_info(device: Device) -> Any:
    for query, structure in (
        ("GpuFabricInfoV", "c_nvmlGpuFabricInfo_v3_t"),
        ("GpuFabricInfo", "c_nvmlGpuFabricInfo_t"),
    ):
        info = getattr(pynvml, structure)() if hasattr(pynvml, structure) else None
        if info is not None and device.ask(query, ctypes.pointer(info)) is not None:
            return info
    return None


def _fabric_state(info: Any) -> str | None:
    state = _FABRIC_STATES.get(info.state & 0xFF)  # one byte, which some bindings declare as four
    if state != "ready" or info.status == pynvml.NVML_ERROR_NOT_SUPPORTED:
        return "none" if state == "ready" else state
    return "failed" if info.status else _FABRIC_HEALTH.get(getattr(info, "healthSummary", 0), state)


def _other_processes(device: Device) -> int | None:
    processes = device.ask("ComputeRunningProcesses")
    if processes is None:
        return None
    clients = {process.pid for process in device.ask("MPSComputeRunningProcesses") or []}
    pids = [process.pid for process in processes if process.pid not in clients]
    servers = [pid for pid in pids if (read(Path(f"/proc/{pid}/comm")) or "").startswith("nvidia-cuda-mps")]
    others = [pid for pid in pids if pid not in servers and not _ours(pid)]
    # In a container the server's process id is the host's and has no name here, but its clients give it away.
    return max(0, len(others) - bool(clients and not servers))


def _ours(pid: int) -> bool:
    while pid > 1 and pid != os.getpid():
        pid = int(read_match(Path(f"/proc/{pid}/status"), r"^PPid:\s*([0-9]+)") or 0)
    return pid == os.getpid()
