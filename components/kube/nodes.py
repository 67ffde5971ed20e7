"""Which nodes a run is about, which of them it may use, and which belong together."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kubernetes.utils import parse_quantity

from ..core.types.findings import Finding, FindingStatus
from ..model.config import Config
from .api import Api
from .kinds import NODE, Object, true_condition

INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type"
ZONE_LABEL = "topology.kubernetes.io/zone"
_GPU_MODEL_LABEL = "nvidia.com/gpu.product"
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    labels: Mapping[str, str]
    ready: bool
    taints: Sequence[Object]  # those that keep pods away
    capacity: Mapping[str, int]  # of devices and huge pages
    allocatable: Mapping[str, int]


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
        capacity=devices(status.get("capacity", {})),
        allocatable=devices(status.get("allocatable", {})),
    )


def devices(amounts: Mapping[str, str]) -> dict[str, int]:
    return {name: int(parse_quantity(n)) for name, n in amounts.items() if "/" in name or name.startswith("hugepages")}


def label_selector(config: Config) -> str:
    return ",".join(f"{key}={value}" for key, value in config.kubernetes.node_selector.items())


def select_nodes(api: Api, config: Config) -> list[Node]:
    settings = config.kubernetes
    nodes = map(parse_node, api.items(NODE, labelSelector=label_selector(config)))
    if names := set(settings.node_names):
        return [node for node in nodes if node.name in names]
    if settings.node_selector or settings.gpus_per_node == 0:
        return list(nodes)
    return [node for node in nodes if settings.gpu_resource in node.capacity]


def tolerations(config: Config, nodes: Iterable[Node] = ()) -> list[Object]:
    """New hardware is kept cordoned or tainted until it is accepted, so acceptance tolerates what named nodes have."""
    settings = config.kubernetes
    keys = {settings.gpu_resource}
    if config.profile == "acceptance" and settings.node_names:
        keys |= {taint["key"] for node in nodes if node.ready for taint in node.taints}
    own: list[Object] = [{"key": key, "operator": "Exists"} for key in sorted(keys)]
    site: list[Object] = [
        {key: int(text) if key == "tolerationSeconds" else text for key, text in entry.items()}
        for entry in settings.tolerations
    ]
    return own + site


def _tolerates(toleration: Object, taint: Object) -> bool:
    return (
        toleration.get("key") in (None, "", taint["key"])
        and toleration.get("effect") in (None, "", taint["effect"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
    )


def out_of_reach(node: Node, config: Config) -> Finding | None:
    """Why no pod of ours is sent there, not even for preflight."""
    if not node.ready:
        message = "Kubernetes reports it as not ready, so it was left out."
        fix = "See its conditions with `kubectl describe node`."
        return Finding(code="node-not-ready", status="warn", node=node.name, message=message, fix=fix)
    tolerated = tolerations(config, [node])
    if barriers := [taint["key"] for taint in node.taints if not any(_tolerates(t, taint) for t in tolerated)]:
        state = "is cordoned" if _CORDON["key"] in barriers else f"has the taint {', '.join(barriers)}"
        fix = "To test it, add to kubernetes.tolerations, or name it under `profile: acceptance`."
        message = f"It {state}, so it was neither checked nor swept."
        return Finding(code="node-skipped", status="unknown", node=node.name, message=message, fix=fix)
    return None


def missing(name: str) -> Finding:
    message = "The cluster has no such node, or none that matches the node selector."
    fix = "See whether it was removed or relabelled, or correct kubernetes.node_names."
    return Finding(code="node-missing", status="warn", node=name, message=message, fix=fix)


def short_of_devices(node: Node, wanted: Mapping[str, int], best: Mapping[str, int]) -> Finding | None:
    """`best` is the most that any node of its group has. What none of them has is for the scheduler to refuse."""
    for resource, count in wanted.items():
        if (offered := node.allocatable.get(resource, 0)) < count <= best.get(resource, 0):
            # A plugin that withdraws some devices has found them faulty; one that offers none may be restarting.
            status: FindingStatus = "fail" if offered and "/" in resource else "warn"
            message = f"It offers {offered} of {resource} where {count} are expected, so it was left out."
            fix = "See the log of its device plugin, which withdraws devices that it finds unhealthy."
            return Finding(code="device-not-offered", status=status, node=node.name, message=message, fix=fix)
    return None


def most_offered(nodes: Sequence[Node]) -> dict[str, int]:
    best: dict[str, int] = {}
    for node in nodes:
        for resource, count in node.allocatable.items():
            best[resource] = max(best.get(resource, 0), count)
    return best


def usually_offered(nodes: Sequence[Node]) -> dict[str, int]:
    """No more than most of them have, so that one node with a spare NIC does not make all the others look short."""
    usual = most_offered(nodes)
    for resource, most in usual.items():
        fitted = [count for node in nodes if (count := node.capacity.get(resource))]
        usual[resource] = min(most, statistics.median_high(fitted or [most]))
    return usual


def boundary_labels(config: Config) -> list[str]:
    """A gang never spans two values of any of these."""
    return list(dict.fromkeys([INSTANCE_TYPE_LABEL, ZONE_LABEL, _GPU_MODEL_LABEL, *config.kubernetes.group_by]))


def group_nodes(nodes: Sequence[Node], config: Config) -> list[list[Node]]:
    """The largest group first, and always at least one. Nodes that can form no gang go with the first."""
    groups: dict[tuple[str | int | None, ...], list[Node]] = {}
    for node in nodes:
        groups.setdefault(_likeness(node, config), []).append(node)
    usable: list[list[Node]] = []
    idle: list[Node] = []
    for group in sorted(groups.values(), key=len, reverse=True):
        if any(_has_gpus(node, config) and not out_of_reach(node, config) for node in group):
            usable.append(group)
        else:
            idle += group
    first, *others = usable or [[]]
    return [first + idle, *others]


def _has_gpus(node: Node, config: Config) -> bool:
    return config.kubernetes.gpus_per_node == 0 or node.capacity.get(config.kubernetes.gpu_resource, 0) > 0


def _likeness(node: Node, config: Config) -> tuple[str | int | None, ...]:
    values = tuple(node.labels.get(label) for label in boundary_labels(config))
    if INSTANCE_TYPE_LABEL in node.labels or config.kubernetes.gpus_per_node == 0:
        return values
    # Bare metal has only its GPU count to tell machines apart. Rounded up to a power of two, a machine that has
    # lost one of eight stays among its peers, where that shows.
    gpus = node.capacity.get(config.kubernetes.gpu_resource, 0)
    return (*values, (gpus - 1).bit_length() if gpus else None)
