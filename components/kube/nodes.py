"""Selecting the nodes of a run, finding those that it cannot use, and grouping the rest."""

import hashlib
import statistics
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kubernetes.utils import parse_quantity

from ..core.types.findings import Finding
from ..core.types.registry import new_finding
from ..model.config import Config
from ..model.config.kubernetes import as_in_a_pod
from .api import Api
from .dra import NIC_DRIVER, Offer, offers
from .kinds import NODE, Object, true_condition

INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type"
ZONE_LABEL = "topology.kubernetes.io/zone"
HOSTNAME_LABEL = "kubernetes.io/hostname"
_GPU_MODEL_LABEL = "nvidia.com/gpu.product"
ARCH_LABEL = "kubernetes.io/arch"
DRA_NICS = f"{NIC_DRIVER}/nics"  # our name for a node's count of them
QUALIFIED = "NcclSweepQualified"  # the type of our node condition
BLAMED_LABEL = "nccl-sweep/blamed"
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    labels: Mapping[str, str]
    ready: bool
    taints: Sequence[Object]  # those that keep pods away
    capacity: Mapping[str, int]  # of devices and huge pages
    allocatable: Mapping[str, int]
    boot: str = ""  # differs for another machine of the same name, and after a reboot
    qualified: Object = field(default_factory=dict)  # our condition
    offer: Offer = field(default_factory=Offer)  # what it has only through DRA; such GPUs count in the two above too


def parse_node(obj: Object) -> Node:
    spec, status = obj.get("spec", {}), obj.get("status", {})
    taints = [taint for taint in spec.get("taints", []) if taint["effect"] != "PreferNoSchedule"]
    if spec.get("unschedulable") and all(taint["key"] != _CORDON["key"] for taint in taints):
        taints.append(_CORDON)
    return Node(
        name=obj["metadata"]["name"],
        labels=obj["metadata"].get("labels", {}),
        ready=bool(true_condition(obj, "Ready")),
        taints=taints,
        boot=hashlib.sha256(
            f"{obj['metadata'].get('uid')} {status.get('nodeInfo', {}).get('bootID')}".encode()
        ).hexdigest()[:12],
        qualified=next((c for c in status.get("conditions") or [] if c["type"] == QUALIFIED), {}),
        capacity=devices(status.get("capacity", {})),
        allocatable=devices(status.get("allocatable", {})),
    )


def devices(amounts: Mapping[str, str]) -> dict[str, int]:
    """The counts of devices and huge pages among these resource quantities."""
    return {name: int(parse_quantity(n)) for name, n in amounts.items() if "/" in name or name.startswith("hugepages")}


def label_selector(config: Config) -> str:
    return ",".join(f"{key}={value}" for key, value in config.kubernetes.node_selector.items())


def select_nodes(api: Api, config: Config) -> list[Node]:
    settings = config.kubernetes
    offered = offers(api)
    parsed = map(parse_node, api.items(NODE, labelSelector=label_selector(config)))
    nodes = (_with_offer(node, offered.get(node.name), settings.gpu_resource) for node in parsed)
    if names := set(settings.node_names):
        return [node for node in nodes if node.name in names]
    if settings.node_selector or settings.gpus_per_node == 0:
        return list(nodes)
    return [node for node in nodes if settings.gpu_resource in node.capacity]


def _with_offer(node: Node, offer: Offer | None, gpu_resource: str) -> Node:
    """A node that has the device plugin too is asked through that, or two pods could be given one GPU."""
    if not offer:
        return node
    offer = replace(offer, gpus=[]) if node.allocatable.get(gpu_resource) else offer
    counts = {name: len(own) for name, own in ((gpu_resource, offer.gpus), (DRA_NICS, offer.nics)) if own}
    labels = {_GPU_MODEL_LABEL: offer.gpu_model.replace(" ", "-")} if offer.gpu_model else {}
    return replace(
        node,
        labels={**labels, **node.labels},
        capacity={**node.capacity, **counts},
        allocatable={**node.allocatable, **counts},
        offer=offer,
    )


def tolerations(config: Config, nodes: Iterable[Node] = ()) -> list[Object]:
    """New hardware is kept cordoned or tainted until it is accepted, so acceptance tolerates what named nodes have."""
    settings = config.kubernetes
    nodes = list(nodes)
    keys = {settings.gpu_resource, *(t["key"] for node in nodes for t in node.taints if t["key"] == ARCH_LABEL)}
    if config.profile == "acceptance" and settings.node_names:
        keys |= {taint["key"] for node in nodes if node.ready for taint in node.taints}
    if config.qualifies:
        keys |= {config.qualify.taint, _CORDON["key"]}
    own: list[Object] = [{"key": key, "operator": "Exists"} for key in sorted(keys)]
    return own + as_in_a_pod(settings.tolerations)


def _tolerates(toleration: Object, taint: Object) -> bool:
    return (
        toleration.get("key") in (None, "", taint["key"])
        and toleration.get("effect") in (None, "", taint["effect"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
    )


def why_unreachable(node: Node, config: Config) -> Finding | None:
    """Why no pod can be sent to this node, not even for preflight."""
    if not node.ready:
        return new_finding("node-not-ready", "Kubernetes reports it as not ready, so it was left out.", node=node.name)
    tolerated = tolerations(config, [node])
    if keys := [taint["key"] for taint in node.taints if not any(_tolerates(t, taint) for t in tolerated)]:
        state = "is cordoned" if _CORDON["key"] in keys else f"has the taint {', '.join(keys)}"
        return new_finding("node-skipped", f"It {state}, so it was neither checked nor swept.", node=node.name)
    return None


def missing_nodes(names: Iterable[str], present: Container[str]) -> list[Finding]:
    message = "The cluster has no such node, or none that matches the node selector."
    return [new_finding("node-missing", message, node=name) for name in names if name not in present]


def short_of_devices(node: Node, wanted: Mapping[str, int], most: Mapping[str, int]) -> Finding | None:
    """`most` is the most that any node of its group offers. The scheduler reports what no node offers."""
    for resource, count in wanted.items():
        if (offered := node.allocatable.get(resource, 0)) < count <= most.get(resource, 0):
            # A plugin that withdraws some devices has found them faulty; one that offers none may be restarting.
            faulty = offered and "/" in resource
            message = f"It offers {offered} of {resource} where {count} are expected, so it was left out."
            return new_finding("device-not-offered", message, node=node.name, status="fail" if faulty else "warn")
    return None


def most_offered(nodes: Sequence[Node]) -> dict[str, int]:
    resources = dict.fromkeys(resource for node in nodes for resource in node.allocatable)
    return {resource: max(node.allocatable.get(resource, 0) for node in nodes) for resource in resources}


def usually_offered(nodes: Sequence[Node]) -> dict[str, int]:
    """No more than most nodes have, so that one node with a spare NIC does not make all the others look short."""
    usual = most_offered(nodes)
    for resource, most in usual.items():
        fitted = [count for node in nodes if (count := node.capacity.get(resource))]
        usual[resource] = min(most, statistics.median_high(fitted or [most]))
    return usual


def boundary_labels(config: Config) -> list[str]:
    """The nodes of one job all have the same value for each of these labels."""
    return list(dict.fromkeys([INSTANCE_TYPE_LABEL, ZONE_LABEL, _GPU_MODEL_LABEL, *config.kubernetes.group_by]))


def group_nodes(nodes: Sequence[Node], config: Config) -> list[list[Node]]:
    """At least one group, the largest first. A group without a usable node is added to the first."""
    groups: dict[tuple[str | int | None, ...], list[Node]] = {}
    for node in nodes:
        groups.setdefault(group_key(node, config), []).append(node)
    usable: list[list[Node]] = []
    unusable: list[Node] = []
    for group in sorted(groups.values(), key=len, reverse=True):
        if any(_has_gpus(node, config) and not why_unreachable(node, config) for node in group):
            usable.append(group)
        else:
            unusable += group
    first, *others = usable or [[]]
    return [first + unusable, *others]


def _has_gpus(node: Node, config: Config) -> bool:
    return config.kubernetes.gpus_per_node == 0 or node.capacity.get(config.kubernetes.gpu_resource, 0) > 0


def group_key(node: Node, config: Config) -> tuple[str | int | None, ...]:
    values = tuple(node.labels.get(label) for label in boundary_labels(config))
    if INSTANCE_TYPE_LABEL in node.labels or config.kubernetes.gpus_per_node == 0:
        return values
    # Bare metal has only its GPU count to tell machines apart. Rounded up to a power of two, a machine that has
    # lost one of eight stays among its peers, where that shows.
    gpus = node.capacity.get(config.kubernetes.gpu_resource, 0)
    return (*values, (gpus - 1).bit_length() if gpus else None)
