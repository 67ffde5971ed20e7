"""How many workers a launch has, and where the scheduler may put them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from ...core.hardware.topology import domains
from ...kube.dra import Offer
from ...kube.kinds import Object
from ...kube.nodes import ARCH_LABEL, HOSTNAME_LABEL, INSTANCE_TYPE_LABEL, Node, most_offered, usually_offered
from ...model.config import Config
from ...model.config.expect import machine_row
from .spec import ROLE_LABEL, Hardware, Launch

_USUAL_GPUS = 8
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def hardware_of(nodes: Sequence[Node], config: Config) -> Hardware:
    """From the nodes; or where there are none, from the configuration and the machine table."""
    settings = config.kubernetes
    labels = nodes[0].labels if nodes else settings.node_selector
    instance_type = labels.get(INSTANCE_TYPE_LABEL)
    row = machine_row(config.machine or instance_type)
    gpus = most_offered(nodes).get(settings.gpu_resource) or config.expect.gpus or (row and row.expected.gpus)
    return Hardware(
        gpus=(gpus or _USUAL_GPUS) if settings.gpus_per_node is None else settings.gpus_per_node,
        instance_type=instance_type,
        allocatable=usually_offered(nodes) if nodes else None,
        offer=max(
            (node.offer for node in nodes), key=lambda offer: (len(offer.gpus), len(offer.nics)), default=Offer()
        ),
        arm=labels.get(ARCH_LABEL) == "arm64",
        in_racks=bool(domains({node.name: node.labels for node in nodes})),
    )


def among(launch: Launch, candidates: Sequence[Node], last_swept: Mapping[str, datetime]) -> Launch:
    """The launch on as many of `candidates` as the configuration allows, and on no other node."""
    size = min(len(candidates), launch.config.nodes.max or len(candidates))
    if (workload := launch.config.replay.workload) and launch.config.profile == "replay":
        per_node = launch.config.sweep.ranks_per_node or launch.hardware.gpus or 1
        size = min(size, max(launch.minimum, -(-workload.ranks // per_node)))
    affinity = _node_affinity(_terms(candidates))
    if size < len(candidates) and last_swept:
        # Only a preference, because the scheduler knows which nodes are free. The second tier is the fallback.
        oldest = sorted(candidates, key=lambda n: last_swept[n.name].timestamp() if n.name in last_swept else 0)
        affinity["nodeAffinity"][_PREFERRED] = [
            {"weight": 50, "preference": term}
            for tier in (oldest[:size], oldest[: min(2 * size, (size + len(oldest)) // 2)])
            for term in _terms(tier)
        ]
    return replace(launch, size=size, affinity=affinity)


def preferring(launch: Launch, nodes: Sequence[Node]) -> Launch:
    """So strongly that they get their pods before any other node of the launch does."""
    terms = [{"weight": 100, "preference": term} for term in _terms(nodes)]
    return replace(launch, affinity={"nodeAffinity": launch.affinity["nodeAffinity"] | {_PREFERRED: terms}})


def on_new_nodes(launch: Launch, shared_labels: Sequence[str], excluded: Sequence[str]) -> Launch:
    """The launch on a pool that must grow: on any nodes that agree in `shared_labels`, except the `excluded` ones."""
    affinity = together(launch, shared_labels)
    if excluded:
        affinity |= _node_affinity([_by_name("NotIn", *excluded)])
    return replace(launch, size=launch.minimum, affinity=affinity, needs_new_nodes=True)


def named(names: Sequence[str]) -> Object:
    """An affinity for exactly these nodes."""
    return _node_affinity([_by_name("In", name) for name in names])


def together(launch: Launch, labels: Sequence[str]) -> Object:
    """An affinity that keeps the workers on nodes with the same values of these labels."""
    peers = {"matchLabels": launch.own_labels | {ROLE_LABEL: "worker"}}
    terms = [{"labelSelector": peers, "topologyKey": label} for label in labels]
    return {"podAffinity": {_REQUIRED: terms}} if terms else {}


def _node_affinity(terms: list[Object]) -> Object:
    return {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}}


def _by_name(operator: str, *names: str) -> Object:
    return {"matchFields": [{"key": "metadata.name", "operator": operator, "values": [name]} for name in names]}


def _terms(nodes: Sequence[Node]) -> list[Object]:
    """A field takes one name for each term, which is bulky. The label takes a list, but may differ from the name."""
    if all(node.labels.get(HOSTNAME_LABEL) == node.name for node in nodes):
        return [{"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "In", "values": [n.name for n in nodes]}]}]
    return [_by_name("In", node.name) for node in nodes]


def non_preempting_class(classes: Sequence[Object]) -> str | None:
    """A priority class under which pods preempt nobody, or None if that is so by default.

    A pod cannot set `preemptionPolicy: Never` for itself. So take a class that does, or else the lowest there is.
    """
    default = min((c for c in classes if c.get("globalDefault")), key=_value, default={})
    lowest = min(classes, key=_value, default={})
    if default.get("preemptionPolicy") == "Never" or _value(lowest) >= _value(default):
        return None
    polite = [c for c in classes if c.get("preemptionPolicy") == "Never" and _value(c) <= _value(default)]
    return str(max(polite, key=_value, default=lowest)["metadata"]["name"])


def _value(priority: Object) -> int:
    return int(priority.get("value", 0))
