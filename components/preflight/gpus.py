"""Checks of the GPUs and their driver."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from ..core.hardware.counters import HARDWARE_SLOWDOWN
from ..core.hardware.facts import Gpu
from ..core.types.findings import Finding, FindingStatus
from ..core.types.registry import found, or_pass, table
from .subject import CONFIGURED, Subject

Alarm = tuple[FindingStatus, str] | None

_SLOWDOWN_CAUSES = {0x80: "the power brake", 0x40: "heat", 0x08: "heat or power"}
_SOFTWARE_THERMAL = 0x20
_HEAT_MARGIN_C = 3
_FABRIC_ALARMS: dict[str | None, Alarm] = {
    "not-started": ("fail", "It has not begun to join the NVLink fabric; expected that to be complete."),
    "in-progress": ("fail", "It is still waiting to join the NVLink fabric; expected that to be complete."),
    "failed": ("fail", "It failed to join the NVLink fabric, or the fabric is unhealthy."),
    "limited": ("warn", "The NVLink fabric has limited capacity; expected it to be healthy."),
}
# NVML refuses a query alike when the GPU lacks the feature. Only of these models is a refusal "not known".
_HAS_NVLINK = re.compile(r"\b(G?[ABH][1-9]00|V100)\b(?!.*(PCIe|NVL))", re.IGNORECASE)
_HAS_FABRIC_STATE = re.compile(r"\bG?[BH][1-9]00\b")
_HAS_MIG = re.compile(r"\b(G?[ABH][1-9]00|A30|H20)\b")
_UNSUPPORTED = "No permission helps if the GPU lacks the feature, or has ECC off or MIG on. Otherwise run as root."


def check_gpus(subject: Subject) -> Iterator[Finding]:
    facts = subject.facts
    yield from _count(subject)
    if facts.gpu_count == 0 and not facts.driver:
        return
    yield from _model(subject)
    yield from _driver(subject)
    yield from _lost(subject)
    if facts.gpus:
        yield from _health([_with_absent_features(gpu, subject) for gpu in facts.gpus if not gpu.lost], subject)
    elif facts.gpu_count != 0:
        message = "NVML shows no GPU here, so ECC, row remapping, clocks, temperature, NVLink and MIG were not checked."
        yield found("gpu-health", "unknown", message)


def _count(subject: Subject) -> Iterator[Finding]:
    """The machine table speaks of the machine, so a pod that asks for some of its GPUs is no fault."""
    facts, expected = subject.facts, subject.expected.gpus
    count = facts.gpu_count if facts.in_sweep or facts.pci is not None else None
    if facts.in_sweep and facts.gpus is not None and subject.origins.get("gpus") == CONFIGURED:
        count = len(facts.gpus)
    elif expected and not count and facts.in_sweep and facts.host.kernel is None and not facts.driver:
        count = 0 if subject.origins["gpus"] == CONFIGURED and count == 0 else None  # a copy of the adapters alone
    if count is None:
        fix = "Mount the host's /sys and /proc, or run where NVML is installed."
        yield found("gpu-count", "unknown", "Neither NVML nor the whole PCI bus could be read.", fix=fix)
    elif expected and count < expected:
        addresses = [f"found {device.address}" for device in facts.pci_devices("gpu")]
        yield found("gpu-count", "fail", f"GPUs found: {count}; {subject.wanted('gpus')}.", evidence=addresses)
    else:
        yield found("gpu-count", "pass", f"GPUs found: {count}.")


def _model(subject: Subject) -> Iterator[Finding]:
    facts, expected = subject.facts, subject.expected.gpu_model
    names: dict[str | None, str] = {gpu.label: gpu.name for gpu in facts.gpus or [] if gpu.name}
    names = names or ({None: facts.gpu_model} if facts.gpu_model else {})
    wrong = {label: name for label, name in names.items() if expected and not _words(expected) <= _words(name)}
    for label, name in wrong.items():
        yield found("gpu-model", "fail", f"The GPU is {name}; {subject.wanted('gpu_model')}.", label)
    models = sorted(set(names.values()))
    if len(models) > 1 and not wrong:
        yield found("gpu-model", "warn", f"It mixes {' and '.join(models)}; expected one model.")
    elif models and not wrong:
        yield found("gpu-model", "pass", f"The GPUs are {models[0]}.")
    elif expected and not models:
        yield found("gpu-model", "unknown", "The GPUs' model could not be read.", fix=table("checks")["gpu-health"].fix)


def _words(name: str) -> set[str]:
    """Whole words, so that A10 is not found in A100."""
    return set(re.findall(r"[a-z0-9]+", name.lower()))


def _driver(subject: Subject) -> Iterator[Finding]:
    facts, oldest = subject.facts, subject.expected.min_driver
    if facts.nvml_error and facts.gpu_count:
        needed = subject.expected.gpus or subject.on_rdma
        message = f"The node has GPUs, but NVML does not start: {facts.nvml_error}."
        yield found("gpu-driver", "fail" if needed else "warn", message)
    elif facts.driver and oldest and _numbers(facts.driver) < _numbers(oldest):
        message = f"The driver is {facts.driver}; {subject.wanted('min_driver', ' or later')}."
        yield found("gpu-driver", "fail", message)
    elif facts.driver:
        yield found("gpu-driver", "pass", f"The driver is {facts.driver}.")
    elif oldest:
        yield found("gpu-driver", "unknown", "The driver's version could not be read.", fix="Mount the host's /sys.")


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]{1,9}", version)]


def _lost(subject: Subject) -> Iterator[Finding]:
    facts, alarms = subject.facts, []
    for gpu in facts.gpus or []:
        if gpu.lost:
            alarms.append(found("gpu-lost", "fail", f"The driver cannot reach it: {gpu.lost}.", gpu.label))
        elif gpu.recovery not in (None, "none"):
            alarms.append(found("gpu-lost", "fail", f"The driver says that it needs {gpu.recovery}.", gpu.label))
    for device in facts.pci_devices("gpu"):
        if device.lost:
            alarms.append(found("gpu-lost", "fail", "The GPU no longer answers on the PCI bus.", device.address))
    yield from or_pass("gpu-lost", alarms, "Every GPU answers.") if facts.gpus else alarms


def _with_absent_features(gpu: Gpu, subject: Subject) -> Gpu:
    """What a GPU does not have is off, and not unknown."""
    facts, name = subject.facts, gpu.name
    if name is None:
        return gpu
    if gpu.nvlinks is None and not gpu.mig:
        # NVML also refuses when every link is down, which shows beside a twin that answers.
        twin_answers = any(other.nvlinks and other.name == name for other in facts.gpus or [])
        wanted = subject.expected.nvlinks or (facts.gpu_count != 1 and _HAS_NVLINK.search(name))
        gpu = replace(gpu, nvlinks=0) if twin_answers or not wanted else gpu
    if gpu.fabric_state is None and not _HAS_FABRIC_STATE.search(name):
        gpu = replace(gpu, fabric_state="none")
    return replace(gpu, mig=False) if gpu.mig is None and not _HAS_MIG.search(name) else gpu


def _health(gpus: list[Gpu], subject: Subject) -> Iterator[Finding]:
    most_links = max((gpu.nvlinks or 0 for gpu in gpus), default=0)
    links_up = f"NVLinks up: {most_links} a GPU." if most_links else "No NVLink is up, and none is expected."
    # Code, the fact that it needs, its alarm, and what is so when there is none.
    rows: list[tuple[str, str, Callable[[Gpu], Alarm], str]] = [
        ("gpu-ecc", "ecc_uncorrected", _ecc, "No GPU has uncorrected ECC errors."),
        ("gpu-row-remap", "repair_pending", _repairs, "No memory repair is pending or has failed."),
        ("gpu-slowdown", "clock_events", _slowdown, "No GPU is in hardware slowdown."),
        ("gpu-temperature", "temperature_c", _heat, "No GPU is too hot."),
        ("nvlink-state", "nvlinks", lambda gpu: _nvlinks(gpu, most_links, subject), links_up),
        ("nvlink-fabric", "fabric_state", lambda gpu: _FABRIC_ALARMS.get(gpu.fabric_state), "No GPU awaits a fabric."),
        ("gpu-mig", "mig", _mig, "MIG is off."),
    ]
    if subject.facts.in_sweep:  # before that, the node may well be busy
        rows.append(("gpu-processes", "processes", _processes, "No other process uses the GPUs."))
    for code, fact, judge, well in rows:
        alarms = [found(code, *alarm, gpu.label, evidence=_identity(gpu)) for gpu in gpus if (alarm := judge(gpu))]
        unread = [gpu.label for gpu in gpus if getattr(gpu, fact) is None]
        if unread and not alarms:
            yield found(code, "unknown", "NVML does not report this.", ", ".join(unread), fix=_UNSUPPORTED)
        elif gpus:
            yield from or_pass(code, alarms, well)


def _identity(gpu: Gpu) -> list[str]:
    """What a vendor asks for."""
    facts = {"serial": gpu.serial, "UUID": gpu.uuid, "PCI": gpu.pci_address, "temperature in C": gpu.temperature_c}
    return [f"{name}: {value}" for name, value in facts.items() if value]


def _ecc(gpu: Gpu) -> Alarm:
    return ("fail", f"Uncorrected ECC errors: {gpu.ecc_uncorrected}; expected none.") if gpu.ecc_uncorrected else None


def _repairs(gpu: Gpu) -> Alarm:
    if gpu.repair_failed:
        return "fail", "A faulty memory row could not be remapped; expected no such failure."
    return ("fail", "Faulty memory stays in use until a reset; expected none pending.") if gpu.repair_pending else None


def _slowdown(gpu: Gpu) -> Alarm:
    events = (gpu.clock_events or 0) & HARDWARE_SLOWDOWN
    cause = next((cause for bit, cause in _SLOWDOWN_CAUSES.items() if events & bit), None)
    return ("fail", f"The hardware has cut its clocks because of {cause}; expected full speed.") if cause else None


def _heat(gpu: Gpu) -> Alarm:
    limit_c = gpu.slowdown_temperature_c
    if limit_c and (gpu.temperature_c or 0) >= limit_c - _HEAT_MARGIN_C:
        return "warn", f"It is within {_HEAT_MARGIN_C} C of its slowdown temperature of {limit_c} C, or above it."
    if (gpu.clock_events or 0) & _SOFTWARE_THERMAL:
        return "warn", "The driver holds its clocks down because it is above its operating temperature."
    return None


def _nvlinks(gpu: Gpu, most_links: int, subject: Subject) -> Alarm:
    expected = subject.expected.nvlinks
    if gpu.nvlinks is None or gpu.nvlinks >= (most_links if expected is None else expected):
        return None
    wanted = subject.wanted("nvlinks") if expected else f"expected {most_links}, as on the node's other GPUs"
    # PCIe cards are bridged in pairs, and a site may leave some without a bridge.
    unbridged = not gpu.nvlinks and re.search(r"PCIe|NVL|RTX", gpu.name or "", re.IGNORECASE)
    lenient = unbridged and subject.origins.get("nvlinks") != CONFIGURED
    return "warn" if lenient else "fail", f"NVLinks up: {gpu.nvlinks}; {wanted}."


def _mig(gpu: Gpu) -> Alarm:
    return ("fail", "MIG is on; expected the whole GPU.") if gpu.mig else None


def _processes(gpu: Gpu) -> Alarm:
    return ("warn", "Another process is using it; expected it to be free.") if gpu.processes else None
