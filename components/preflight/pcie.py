"""Checks of the PCIe paths that NCCL's traffic takes: those of GPUs and fabric adapters, and no others."""

from collections.abc import Iterator
from typing import NamedTuple

from ..core.hardware.fabric_detection import held_elsewhere
from ..core.hardware.facts import PciDevice, PciLink, Port
from ..core.hardware.gpu_links import hangs_on_its_cpu
from ..core.types.findings import Finding, FindingStatus
from ..core.types.registry import found, or_pass
from .subject import Subject


class _Measure(NamedTuple):
    code: str
    now: str
    best: str
    form: str


_WIDTH = _Measure("pcie-width", "width", "max_width", "x{:g}")
_SPEED = _Measure("pcie-speed", "speed_gt_per_s", "max_speed_gt_per_s", "{:g} GT/s")


def check_pcie(subject: Subject) -> Iterator[Finding]:
    gpus, nics = _gpus(subject), _nics(subject, subject.ports)
    if gpus or nics:
        yield from _links(gpus + nics, _WIDTH, subject)
    elif subject.facts.pci is None and (subject.facts.gpus or subject.ports):
        message = "The PCI devices could not be read, so links, ACS and distances were not checked."
        for code in ("pcie-width", "pcie-acs"):
            yield found(code, "unknown", message, fix="Mount the host's /sys.")
    if nics:
        yield from _links(nics, _SPEED, subject)
    if len(gpus + nics) > 1 and not hangs_on_its_cpu(subject.facts.gpu_model):
        yield from _acs(gpus + nics, subject)
    if gpus and nics and not held_elsewhere(subject.facts):
        yield from _distances(gpus, _nics(subject, subject.ports + subject.ports_without_settings()), subject)


def check_loaded_links(subject: Subject) -> Iterator[Finding]:
    """Of the GPUs whose links were read during the copy test."""
    tested = {gpu.pci_address for gpu in subject.facts.gpus or [] if gpu.copy_gb_per_s}
    if gpus := [device for device in _gpus(subject) if device.address in tested]:
        yield from _links(gpus, _SPEED, subject)


def _gpus(subject: Subject) -> list[PciDevice]:
    """In the sweep's pods, only those that the pod was given."""
    if hangs_on_its_cpu(subject.facts.gpu_model):
        return []
    given = {gpu.pci_address for gpu in subject.facts.gpus or []} if subject.facts.in_sweep else set()
    devices = [device for device in subject.facts.pci_devices("gpu") if not device.lost]
    return [device for device in devices if device.address in given] or devices


def _nics(subject: Subject, ports: list[Port]) -> list[PciDevice]:
    addresses = {port.pci_address for port in ports} if subject.on_rdma else set()
    return [device for device in subject.facts.pci or [] if device.address in addresses]


def _label(device: PciDevice, subject: Subject) -> str:
    """A GPU goes by its address, which a preflight pod and the sweep's pods agree on."""
    return next((port.device for port in subject.ports if port.pci_address == device.address), device.address)


def _links(devices: list[PciDevice], measure: _Measure, subject: Subject) -> Iterator[Finding]:
    findings: dict[str, Finding] = {}
    for device in devices:
        twins = [other.links[0] for other in devices if other.device_id == device.device_id and other.links]
        best_twin = max((getattr(link, measure.now) or 0 for link in twins), default=0)
        for link in device.links:
            now, best = getattr(link, measure.now), getattr(link, measure.best)
            if now and best and now < best:
                own = link.address == device.address
                status = _severity(link, device, measure, best_twin > now, subject) if own else "warn"
                where = "Its PCIe link" if own else f"The link of the PCIe switch above it ({link.address})"
                message = f"{where} runs at {measure.form.format(now)}; expected {measure.form.format(best)}."
                fix = "A virtual machine hides the slot's own limit; ask the host." if status == "unknown" else None
                findings.setdefault(
                    link.address, found(measure.code, status, message, _label(device, subject), fix=fix)
                )
    if any(getattr(link, measure.now) and getattr(link, measure.best) for d in devices for link in d.links):
        kinds = " and ".join(sorted({"GPUs" if device.kind == "gpu" else "adapters" for device in devices}, key=len))
        yield from or_pass(measure.code, findings.values(), f"The links of the {kinds} run at their best.")
    else:
        fix = "Virtual machines often hide it. Otherwise mount the host's /sys."
        yield found(measure.code, "unknown", "The state of the PCIe links could not be read.", fix=fix)


def _severity(
    link: PciLink, device: PciDevice, measure: _Measure, twin_better: bool, subject: Subject
) -> FindingStatus:
    # Desktop boards share lanes between slots by design, so a lone card with no expectations is no ground to fail.
    in_earnest = subject.on_rdma or subject.expected.gpus or len(subject.facts.pci_devices(device.kind)) > 2
    if in_earnest and (twin_better or (link.both_ends and measure is _WIDTH and not subject.facts.host.virtual)):
        return "fail"
    return "unknown" if subject.facts.host.virtual and not twin_better else "warn"


def _acs(devices: list[PciDevice], subject: Subject) -> Iterator[Finding]:
    if subject.facts.host.virtual:
        yield found("pcie-acs", "pass", "This is a virtual machine, which needs ACS on.")
        return
    alarms = [
        found(
            "pcie-acs",
            "warn",
            "ACS sends its peer-to-peer traffic through the CPU; expected ACS off on bare metal.",
            _label(device, subject),
            evidence=[f"bridge {address}" for address in device.acs_bridges],
        )
        for device in devices
        if device.acs_bridges
    ]
    if not alarms and any(device.acs_bridges is None for device in devices):
        fix = "Run as root or with CAP_SYS_ADMIN; on Kubernetes, in a namespace that admits privileged pods."
        yield found("pcie-acs", "unknown", "The bridges' configuration space could not be read.", fix=fix)
    else:
        yield from or_pass("pcie-acs", alarms, "No bridge above a GPU or an adapter redirects traffic.")


def _distances(gpus: list[PciDevice], nics: list[PciDevice], subject: Subject) -> Iterator[Finding]:
    sockets, switches = {nic.numa_node for nic in nics}, {nic.root_port for nic in nics} - {None}
    near = [gpu for gpu in gpus if gpu.root_port in switches]
    # A topology file exists because the bus that a virtual machine shows is not the real one.
    blind = None in sockets or any(gpu.numa_node is None for gpu in gpus) or "NCCL_TOPO_FILE" in subject.facts.settings
    if blind and not near:
        fix = "A virtual machine may hide it. Check that NCCL_TOPO_FILE names the vendor's file, if there is one."
        yield found("gpu-nic-distance", "unknown", "The PCI topology could not be read.", fix=fix)
        return
    alarms = []
    for gpu in (gpu for gpu in gpus if gpu not in near):
        if not blind and gpu.numa_node not in sockets:
            message = "Every fabric adapter is on another NUMA node; expected one beside this GPU."
            alarms.append(found("gpu-nic-distance", "warn", message, gpu.address))
        elif 2 * len(near) > len(gpus):
            message = "No fabric adapter shares its PCIe switch; expected one, as the other GPUs have."
            alarms.append(found("gpu-nic-distance", "warn", message, gpu.address))
    yield from or_pass("gpu-nic-distance", alarms, "Every GPU has a fabric adapter near it.")
