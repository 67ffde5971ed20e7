"""What `fabric: auto` stands for: the fabric that the nodes have."""

from collections import Counter
from collections.abc import Sequence

from ..types.policy import Policy, find_machine
from .fabrics import AUTO, FABRICS
from .facts import NodeFacts, Port
from .ports import card, fabric_ports, gpu_switches_of
from .selection import parse_selection

# Every ConnectX adapter lists its Ethernet ports as RDMA ports, also where they only serve the front end.
_LEAST_ROCE_GBIT_PER_S, _PLAINLY_ROCE_GBIT_PER_S = 100, 200
_MANY_CARDS = 4  # nobody fits so many for storage or the front end


def detect_fabric(nodes: Sequence[NodeFacts], policy: Policy) -> str:
    """The configured fabric; or for `auto` the one that half of the nodes or more have, and else `tcp`."""
    if policy.fabric != AUTO:
        return policy.fabric
    votes = Counter(_fabric_of(facts, policy, alone=len(nodes) == 1) for facts in nodes)
    without = votes.pop("tcp", 0)
    votes.pop(None, 0)
    return next((fabric for fabric, _ in votes.most_common(1) if fabric and votes.total() >= without), "tcp")


def fitted_fabric(facts: NodeFacts, policy: Policy) -> str | None:
    """The one that the node was built for, whether or not it works."""
    machine = find_machine(policy.machines, policy.machine or facts.machine_type)
    ports = {kind: fabric_ports(facts, kind) for kind in ("infiniband", "roce")}
    seen = [kind for kind in ports if _form_a_fabric(ports[kind], facts)]
    seen.sort(key=lambda kind: _size(ports[kind], facts), reverse=True)
    for name, fabric in FABRICS.items():  # those that have a PCI device of their own; with ports, they go first
        has_ports = any(port.kind and port.kind == fabric.port_kind for port in facts.ports or [])
        if fabric.pci_kind and (facts.pci_devices(fabric.pci_kind) or has_ports):
            seen.insert(0 if fabric.port_kind else len(seen), name)
    if machine:
        own = (name for kind in seen for name in machine.fabrics if kind in (name, FABRICS[name].port_kind))
        return next(own, machine.fabrics[0])
    if not seen and policy.expected.names_rdma:
        return max(ports, key=lambda kind: len(ports[kind]))
    return next(iter(seen), None)


def cabled(port: Port) -> bool:
    return port.active or port.physical_state == "LinkUp"


def _fabric_of(facts: NodeFacts, policy: Policy, alone: bool) -> str | None:
    """None where the adapters cannot be seen."""
    if fabric := fitted_fabric(facts, policy):
        if not alone or policy.machine or policy.expected.names_rdma or facts.pci_devices("aperture"):
            return fabric
        return fabric if any(map(cabled, fabric_ports(facts, fabric))) else "tcp"  # it may never have been cabled
    return None if facts.ports is None or held_elsewhere(facts) else "tcp"


def held_elsewhere(facts: NodeFacts) -> int:
    """Adapters that a preflight pod finds on the bus alone: in exclusive mode, only the pod that holds one lists it."""
    seen = {port.pci_address for port in facts.ports or []}
    return 0 if facts.in_sweep else sum(nic.address not in seen and not nic.lost for nic in facts.pci_devices("nic"))


def _form_a_fabric(ports: list[Port], facts: NodeFacts) -> bool:
    ports = [port for port in ports if port.kind]
    switches = set(gpu_switches_of(ports, facts)) - {None}
    if not any(map(cabled, ports)):
        return len(switches) > 1 or len(set(map(card, ports))) >= _MANY_CARDS
    if ports[0].kind == "infiniband":
        return True
    named = facts.settings.get("NCCL_IB_HCA", "")
    if named and any(parse_selection("NCCL_IB_HCA", named).selects(port.device, port.port) for port in ports):
        return True
    fast = [port for port in ports if port.active and (port.rate_gbit_per_s or 0) >= _LEAST_ROCE_GBIT_PER_S]
    plain = [port for port in fast if not port.virtual and "_bond" not in port.device]
    return bool(fast) and (
        bool(switches)
        or len(set(map(card, ports))) > 1
        or any((port.rate_gbit_per_s or 0) >= _PLAINLY_ROCE_GBIT_PER_S for port in plain)
    )


def _size(ports: list[Port], facts: NodeFacts) -> tuple[int, int, float]:
    beside_gpus = sum(map(bool, gpu_switches_of(ports, facts)))
    return beside_gpus, len(ports), sum(port.rate_gbit_per_s or 0 for port in ports if port.active)
