"""Checks of what EFA and TCPXO need besides their devices."""

from collections.abc import Iterator

from ..core.hardware.facts import NodeFacts
from ..core.hardware.selection import nccl_integer
from ..core.types.findings import Finding
from ..core.types.registry import found, or_pass
from .subject import Subject

_TCPXO_INTERFACES = ",".join(f"eth{number}" for number in range(1, 9))


def check_efa(subject: Subject) -> Iterator[Finding]:
    facts, ports = subject.facts, subject.ports
    if subject.fabric != "efa" or not ports:
        return
    if any(port.gpudirect is False for port in ports):
        yield found("efa-gpudirect", "warn", "The EFA driver has found no NVIDIA peer-to-peer support; expected it.")
    elif all(port.gpudirect for port in ports):
        yield found("efa-gpudirect", "pass", "The EFA driver supports GPUDirect.")
    else:
        fix = "Only Amazon's build of the driver says. NCCL's log shows whether GPUDirect was used."
        yield found("efa-gpudirect", "unknown", "The EFA driver does not say whether it supports GPUDirect.", fix=fix)
    if facts.in_sweep:
        yield _provider(facts)
        yield _plugin(facts)
        yield from _huge_pages(facts)


def _provider(facts: NodeFacts) -> Finding:
    if facts.host.efa_provider is None:
        fix = "Put libfabric's fi_info on PATH, in a pod that has its EFA devices."
        return found("efa-provider", "unknown", "libfabric could not be asked for its providers.", fix=fix)
    if facts.host.efa_provider:
        return found("efa-provider", "pass", "libfabric has its EFA provider.")
    return found("efa-provider", "fail", "fi_info -p efa finds nothing; expected an entry for each device.")


def _plugin(facts: NodeFacts) -> Finding:
    plugins = facts.host.net_plugins
    if plugins is None:
        fix = "Run inside the image that the sweep uses."
        return found("net-plugin", "unknown", "The image's libraries could not be read.", fix=fix)
    if plugins:
        return found("net-plugin", "pass", f"NCCL can load {', '.join(plugins)}.")
    return found("net-plugin", "warn", "No libnccl-net library is on the library path; NCCL needs one for this fabric.")


def _huge_pages(facts: NodeFacts) -> Iterator[Finding]:
    free = facts.host.free_huge_pages
    if free == 0 and nccl_integer(facts.settings.get("FI_EFA_USE_HUGE_PAGE", "0")):
        yield found("huge-pages", "warn", "FI_EFA_USE_HUGE_PAGE asks for huge pages, and none is free.")
    elif free is not None:
        yield found("huge-pages", "pass", "Huge pages are free." if free else "EFA will do without huge pages.")


def check_tcpxo(subject: Subject) -> Iterator[Finding]:
    facts = subject.facts
    if subject.fabric != "tcpxo":
        return
    yield _apertures(facts)
    if facts.host.import_helper is None:
        yield found("tcpxo-helper", "unknown", "The loaded modules could not be read.", fix="Mount the host's /sys.")
    elif facts.host.import_helper:
        yield found("tcpxo-helper", "pass", "The import-helper module is loaded.")
    else:
        message = "The import-helper module is not loaded; the TCPXO daemon needs its device."
        yield found("tcpxo-helper", "fail", message, "dmabuf_import_helper")
    if facts.in_sweep:  # only the sweep's pods are attached to the GPU networks
        yield from _interfaces(facts)
        yield _plugin(facts)


def _apertures(facts: NodeFacts) -> Finding:
    on_bus, mounted = len(facts.pci_devices("aperture")), facts.host.apertures
    if mounted is not None and mounted < max(on_bus, 1):
        message = f"NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY holds {mounted} aperture devices; expected {on_bus or 'some'}."
        return found("tcpxo-apertures", "fail", message)
    if mounted or on_bus:
        return found("tcpxo-apertures", "pass", f"Aperture devices found: {mounted or on_bus}.")
    if facts.pci is None:
        return found("tcpxo-apertures", "unknown", "The PCI devices could not be read.", fix="Mount the host's /sys.")
    fix = "TCPXO needs an a3-megagpu-8g node. Check the node selector, or correct `fabric`."
    return found("tcpxo-apertures", "fail", "No aperture device is on the PCI bus; expected some.", fix=fix)


def _interfaces(facts: NodeFacts) -> Iterator[Finding]:
    if facts.interfaces is None:
        yield found("tcpxo-interfaces", "unknown", "The interfaces could not be read.", fix="Mount /sys.")
        return
    up = {interface.name: interface.up for interface in facts.interfaces}
    alarms = (
        found(
            "tcpxo-interfaces", "fail", f"The interface is {'down' if name in up else 'absent'}; expected it up.", name
        )
        for name in filter(None, (facts.settings.get("NCCL_FASTRAK_IFNAME") or _TCPXO_INTERFACES).split(","))
        if up.get(name, False) is False
    )
    yield from or_pass("tcpxo-interfaces", alarms, "Every GPU network's interface is up.")
