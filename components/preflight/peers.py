"""The odd one out among nodes that should be alike."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ..core.hardware.fabric_detection import held_elsewhere
from ..core.types.findings import Finding
from ..core.types.registry import found
from .subject import Subject, majority

Trait = Callable[[Subject], str | None]

# Settings that must agree between ranks. Those that name a host or a file are each node's own.
_SHARED_SETTING = re.compile(r"(NCCL|FI|OFI_NCCL)_(?!HOSTID$|\w*(_FILE|_ADDR|_ADDR_RANGE|_ID|_UUID)$)\w+")


def _listed(values: Iterable[str | None]) -> str | None:
    return ", ".join(sorted({value for value in values if value})) or None


_TRAITS: dict[str, Trait] = {
    "driver": lambda s: s.facts.driver,
    "kernel": lambda s: s.facts.host.kernel,
    "GPU model": lambda s: s.facts.gpu_model,
    "VBIOS": lambda s: _listed(gpu.vbios for gpu in s.facts.gpus or []),
    "adapter firmware": lambda s: _listed(
        port.firmware for port in s.ports if s.on_rdma and not held_elsewhere(s.facts)
    ),
    # A node that has too few has failed already.
    "number of GPUs": lambda s: _count(
        len(s.facts.gpus) if s.facts.gpus and s.facts.in_sweep else s.facts.gpu_count,
        s.facts.gpu_count,
        s.expected.gpus,
    ),
    "number of fabric ports": lambda s: (
        _count(len(s.ports), len(s.ports), s.expected.rdma_ports)
        if s.on_rdma and s.facts.in_sweep and s.facts.ports is not None
        else None
    ),
}


def _count(count: int | None, judged: int | None, expected: int | None) -> str | None:
    return None if count is None or (judged or 0) < (expected or 0) else str(count)


def check_peers(subjects: list[Subject]) -> Iterator[Finding]:
    kinds = defaultdict(list)
    for subject in subjects:
        kinds[subject.facts.machine_type].append(subject)
    findings = list(compare_nccl(subjects))
    for peers in kinds.values():
        names = {name for s in peers for name in s.facts.settings if _SHARED_SETTING.fullmatch(name)}
        traits = _TRAITS | {name: _setting(name) for name in sorted(names)}
        findings += [finding for name, trait in traits.items() for finding in _odd_ones(peers, name, trait)]
        yield from _device_names(peers)
    yield from findings
    if not findings and len(kinds) < len(subjects):
        yield found("node-differs", "pass", "The nodes agree in versions, device counts and settings.")


def compare_nccl(subjects: list[Subject]) -> Iterator[Finding]:
    """Across machine types too: two releases of NCCL cannot talk to each other."""
    return _odd_ones(subjects, "NCCL version", lambda s: s.facts.nccl)


def _setting(name: str) -> Trait:
    return lambda subject: subject.facts.settings.get(name, "not set")


def _odd_ones(peers: list[Subject], name: str, trait: Trait) -> Iterator[Finding]:
    values = {subject.facts.node: value for subject in peers if (value := trait(subject)) is not None}
    counts = Counter(values.values())
    if len(counts) < 2:
        return
    if usual := majority(values.values()):
        for node, value in values.items():
            if value != usual:
                message = f"Its {name} is {value}; on most nodes it is {usual}."
                yield replace(found("node-differs", "warn", message), node=node)
    else:
        shown = sorted(value for value, _ in counts.most_common(4))
        message = f"The nodes differ in {name}, with no majority: {' or '.join(shown)}; expected them alike."
        evidence = [f"{node}: {value}" for node, value in list(values.items())[:20]]
        yield found("node-differs", "warn", message, fix="Bring the nodes into line.", evidence=evidence)


def _device_names(peers: list[Subject]) -> Iterator[Finding]:
    bindings = {s.facts.node: names for s in peers if (names := _names_by_address(s))}
    addresses = {address for names in bindings.values() for address in names}
    usual = {address: majority(names.get(address) for names in bindings.values()) for address in addresses}
    for node, names in bindings.items():
        if len(bindings) >= 3:
            odd = {
                name: f"on most nodes it is {usual[at]}" for at, name in names.items() if usual[at] not in (None, name)
            }
        elif len(bindings) == 1 or any(other != names for other in bindings.values()):
            odd = dict.fromkeys(_out_of_order(list(names.values())), "expected the names to follow PCI order")
        else:
            odd = {}
        for address, name in names.items():
            if name in odd:
                message = f"The adapter at {address} is called {name}; {odd[name]}."
                yield replace(found("rdma-device-names", "warn", message, name), node=node)


def _names_by_address(subject: Subject) -> dict[str, str]:
    """Virtual functions are named as they are made, and udev's names follow the address already."""
    ports = [port for port in subject.ports if not port.virtual and re.fullmatch(r"mlx5_[0-9]{1,4}", port.device)]
    return dict(sorted((port.pci_address, port.device) for port in ports if port.pci_address))


def _out_of_order(names: list[str]) -> list[str]:
    """The driver numbers adapters as it finds them, so one that came up late or was reset stands out."""
    numbers = [int(name.rpartition("_")[2]) for name in names]
    return [name for name, number, following in zip(names, numbers, numbers[1:], strict=False) if number > following]
