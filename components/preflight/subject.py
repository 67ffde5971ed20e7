"""A node together with what is expected of it: from the configuration, the machine table, or most other nodes."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, get_args

from ..core.hardware.fabric_detection import cabled, detect_fabric, fitted_fabric, held_elsewhere
from ..core.hardware.fabrics import AUTO, fabric_named
from ..core.hardware.facts import NodeFacts, Port, PortKind
from ..core.hardware.ports import fabric_ports
from ..core.types.codec import encode
from ..core.types.policy import Expected, Policy, find_machine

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
    alone: bool = False  # the fabric was detected on a machine by itself, which can run without it
    unconnected: str | None = None  # the fabric that such a machine is built for, if no port of it has a link

    @property
    def port_kind(self) -> PortKind | None:
        return fabric_named(self.fabric).port_kind

    @property
    def on_rdma(self) -> bool:
        return bool(self.port_kind) and not self.bystander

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


def subjects(nodes: list[NodeFacts], policy: Policy) -> list[Subject]:
    detected, policy = policy.fabric == AUTO, replace(policy, fabric=detect_fabric(nodes, policy))
    each = [_subject(facts, policy, Expected(), detected) for facts in nodes]
    if detected and len(nodes) == 1:
        unconnected = fitted_fabric(nodes[0], policy) if policy.fabric == "tcp" else None
        return [replace(each[0], alone=True, unconnected=unconnected)]
    kinds = defaultdict(list)
    for subject in each:
        kinds[_kind(subject.facts)].append(subject)
    usual = {kind: _usual(peers) for kind, peers in kinds.items() if len(peers) >= 3}
    labels = {kind: _usual_labels(kinds[kind]) for kind in usual}
    return [
        replace(_subject(s.facts, policy, usual[kind], detected), usual_ports=labels[kind])
        if (kind := _kind(s.facts)) in usual
        else s
        for s in each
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


def _subject(facts: NodeFacts, policy: Policy, usual: Expected, detected: bool) -> Subject:
    fabric, bystander = (policy.fabric, False) if detected else _fabric(facts, policy)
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
        healthy = [port for port in ports if port.active and (port.rate_gbit_per_s or 0) >= least]
        ports = healthy if len(healthy) + hidden >= (expected.rdma_ports or len(ports)) else ports
    return Subject(facts=facts, fabric=fabric, bystander=bystander, expected=expected, origins=origins, ports=ports)


def _fabric(facts: NodeFacts, policy: Policy) -> tuple[str, bool]:
    """A site that has chosen TCP may still expect RDMA ports, or have InfiniBand for other work."""
    if policy.fabric != "tcp":
        return policy.fabric, False
    if policy.expected.names_rdma:
        return max(get_args(PortKind), key=lambda kind: sum(port.kind == kind for port in facts.ports or [])), False
    has_infiniband = any(port.kind == "infiniband" and cabled(port) for port in facts.ports or [])
    return ("infiniband", True) if has_infiniband else ("tcp", False)
