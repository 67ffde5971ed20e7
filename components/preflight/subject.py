"""A node together with what is expected of it: from the configuration, the machine table, or most other nodes."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ..core.codec import encode
from ..core.fabric import RDMA_FABRICS, fabric_ports
from ..core.facts import NodeFacts, Port
from .policy import Expected, Policy, find_machine

T = TypeVar("T", bound=Hashable)
CONFIGURED = "from `expect`"
_BY_MAJORITY = "as on most nodes"


@dataclass(frozen=True, kw_only=True)
class Subject:
    facts: NodeFacts
    fabric: str
    # The run is over TCP, and the node has InfiniBand all the same. Plain faults there warn, and nothing else does.
    bystander: bool
    expected: Expected
    origins: dict[str, str]  # of each expectation
    ports: list[Port]  # the fabric's
    usual_ports: frozenset[str] = frozenset()  # the labels that the fabric's have on most nodes

    @property
    def on_rdma(self) -> bool:
        return self.fabric in RDMA_FABRICS and not self.bystander

    def ports_without_settings(self) -> list[Port]:
        """The fabric's ports as the hardware alone suggests them, whatever NCCL_IB_HCA says."""
        facts, expected = replace(self.facts, settings={}), self.expected
        return fabric_ports(facts, self.fabric, expected.rdma_ports, expected.rdma_rate_gbit_per_s)

    def wanted(self, name: str, unit: str = "") -> str:
        """For a message: `expected 400 Gb/s (from `expect`)`."""
        value = getattr(self.expected, name)
        return f"expected {f'{value:g}' if isinstance(value, float) else value}{unit} ({self.origins[name]})"


def majority(values: Iterable[T | None]) -> T | None:
    """What more than half have, of three or more."""
    known = Counter(value for value in values if value is not None)
    return next((value for value, n in known.most_common(1) if known.total() >= 3 and 2 * n > known.total()), None)


def held_elsewhere(facts: NodeFacts) -> int:
    """Adapters that a preflight pod finds on the bus alone: in exclusive mode, only the pod that holds one lists it."""
    seen = {port.pci_address for port in facts.ports or []}
    return 0 if facts.in_sweep else sum(nic.address not in seen and not nic.lost for nic in facts.pci_devices("nic"))


def subjects(nodes: list[NodeFacts], policy: Policy) -> list[Subject]:
    alone = [_subject(facts, policy, Expected()) for facts in nodes]
    kinds = defaultdict(list)
    for subject in alone:
        kinds[_kind(subject.facts)].append(subject)
    usual = {kind: _usual(peers) for kind, peers in kinds.items() if len(peers) >= 3}
    labels = {kind: _usual_labels(kinds[kind]) for kind in usual}
    return [
        replace(_subject(s.facts, policy, usual[kind]), usual_ports=labels[kind])
        if (kind := _kind(s.facts)) in usual
        else s
        for s in alone
    ]


def _kind(facts: NodeFacts) -> tuple[str | None, ...]:
    return facts.machine_type, facts.gpu_model


def _usual(peers: list[Subject]) -> Expected:
    whole = [s for s in peers if s.on_rdma and s.facts.ports is not None and not held_elsewhere(s.facts)]
    # A port that is down or slower on most nodes has no cable, or another job.
    rates = [[port.rate_gbit_per_s or 0 for port in s.ports if port.active] for s in whole]
    return Expected(
        gpus=majority(s.facts.gpu_count for s in peers) or None,
        nvlinks=majority(gpu.nvlinks for s in peers for gpu in s.facts.gpus or []) or None,
        rdma_ports=majority(node.count(max(node, default=0)) for node in rates) or None,
        rdma_rate_gbit_per_s=majority(max(node, default=0) for node in rates) or None,
    )


def _usual_labels(peers: list[Subject]) -> frozenset[str]:
    counts = Counter(port.label for s in peers for port in s.ports if port.active)
    return frozenset(label for label, count in counts.items() if 2 * count > len(peers))


def _subject(facts: NodeFacts, policy: Policy, usual: Expected) -> Subject:
    fabric, bystander = _fabric(facts, policy)
    layers = {_BY_MAJORITY: usual}
    if machine := find_machine(policy.machines, policy.machine or facts.machine_type):
        applies = fabric in machine.fabrics and not bystander
        row = machine.expected if applies else replace(machine.expected, rdma_ports=None, rdma_rate_gbit_per_s=None)
        layers[f"for {machine.name}"] = row
    layers[CONFIGURED] = policy.expected
    values: dict[str, Any] = {}
    origins = {}
    for origin, layer in layers.items():
        for name, value in encode(layer).items():
            if value is not None:
                values[name], origins[name] = value, origin
    expected = Expected(**values)
    ports = fabric_ports(facts, fabric, expected.rdma_ports, expected.rdma_rate_gbit_per_s)
    if hidden := held_elsewhere(facts):
        # The fabric's ports may be the hidden ones, and the faulty ones in sight have no part in it.
        least = expected.rdma_rate_gbit_per_s or max((port.rate_gbit_per_s or 0 for port in ports), default=0)
        sound = [port for port in ports if port.active and (port.rate_gbit_per_s or 0) >= least]
        ports = sound if len(sound) + hidden >= (expected.rdma_ports or len(ports)) else ports
    return Subject(facts=facts, fabric=fabric, bystander=bystander, expected=expected, origins=origins, ports=ports)


def _fabric(facts: NodeFacts, policy: Policy) -> tuple[str, bool]:
    """`tcp` is the default, so it may only mean that nobody has named the fabric."""
    if policy.fabric != "tcp":
        return policy.fabric, False
    expected = policy.expected
    if expected.rdma_ports or expected.rdma_rate_gbit_per_s or expected.rdma_firmware or expected.rdma_mtu_bytes:
        return max(RDMA_FABRICS, key=lambda kind: sum(port.kind == kind for port in facts.ports or [])), False
    cabled = any(p.kind == "infiniband" and (p.active or p.physical_state == "LinkUp") for p in facts.ports or [])
    return ("infiniband", True) if cabled else ("tcp", False)
