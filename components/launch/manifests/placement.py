"""How large a gang is, and where the scheduler may put it."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import datetime

from ...kube.api import Api
from ...kube.kinds import NODE, PRIORITY_CLASS, Object
from ...kube.nodes import INSTANCE_TYPE_LABEL, ZONE_LABEL, Node, boundary_labels, most_offered, usually_offered
from ...model.config import Config
from ...model.config.expect import machine_row
from .naming import ROLE_LABEL
from .spec import Hardware, Launch
from .template import HOSTNAME_LABEL

_USUAL_GPUS = 8
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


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
    )


def among(launch: Launch, candidates: Sequence[Node], last_swept: Mapping[str, datetime]) -> Launch:
    """A gang of as many of `candidates` as the configuration allows, and of no other node."""
    size = min(len(candidates), launch.config.nodes.max or len(candidates))
    affinity: Object = {_REQUIRED: {"nodeSelectorTerms": _terms(candidates)}}
    if size < len(candidates) and last_swept:
        # Only a preference: the scheduler knows which nodes are free. Two tiers cover for a first that is busy.
        oldest = sorted(candidates, key=lambda n: last_swept[n.name].timestamp() if n.name in last_swept else 0)
        affinity["preferredDuringSchedulingIgnoredDuringExecution"] = [
            {"weight": 50, "preference": term}
            for tier in (oldest[:size], oldest[: min(2 * size, (size + len(oldest)) // 2)])
            for term in _terms(tier)
        ]
    return dataclasses.replace(launch, size=size, affinity={"nodeAffinity": affinity})


def named(names: Sequence[str]) -> Object:
    return {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [_by_name("In", name) for name in names]}}}


def _by_name(operator: str, name: str) -> Object:
    return {"matchFields": [{"key": "metadata.name", "operator": operator, "values": [name]}]}


def _terms(nodes: Sequence[Node]) -> list[Object]:
    """A field takes one name for each term, which is bulky; a label takes a list, but need not be the name."""
    if all(node.labels.get(HOSTNAME_LABEL) == node.name for node in nodes):
        return [{"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "In", "values": [n.name for n in nodes]}]}]
    return [_by_name("In", node.name) for node in nodes]


def on_new_nodes(api: Api, launch: Launch, barred: Sequence[str]) -> Launch:
    """For a pool that must grow: any node but the `barred` ones, as long as all of the gang's are alike."""
    affinity = together(launch, [key for key in boundary_labels(launch.config) if _in_use(api, launch.config, key)])
    if barred:
        fields = [field for name in barred for field in _by_name("NotIn", name)["matchFields"]]
        affinity["nodeAffinity"] = {_REQUIRED: {"nodeSelectorTerms": [{"matchFields": fields}]}}
    return dataclasses.replace(launch, size=launch.minimum, affinity=affinity, needs_new_nodes=True)


def together(launch: Launch, labels: Sequence[str]) -> Object:
    """Each pod goes where the first one's values of these labels are."""
    peers = {"matchLabels": launch.own_labels | {ROLE_LABEL: "worker"}}
    terms = [{"labelSelector": peers, "topologyKey": label} for label in labels]
    return {"podAffinity": {_REQUIRED: terms}} if terms else {}


def _in_use(api: Api, config: Config, label: str) -> bool:
    """A node that lacks a label could never be chosen, and an autoscaler knows nothing of those that come later."""
    if label in (INSTANCE_TYPE_LABEL, ZONE_LABEL):
        return next(api.items(NODE, labelSelector=label), None) is not None
    return label in config.kubernetes.group_by


def priority_class(api: Api, config: Config) -> str | None:
    return config.kubernetes.priority_class or harmless_class(list(api.items(PRIORITY_CLASS)))


def harmless_class(classes: Sequence[Object]) -> str | None:
    """A class under which pods preempt nobody, if they would without one.

    A pod cannot say `preemptionPolicy: Never` for itself. So take a class that does, or else the lowest there is.
    """
    default = min((c for c in classes if c.get("globalDefault")), key=_value, default={})
    lowest = min(classes, key=_value, default={})
    if default.get("preemptionPolicy") == "Never" or _value(lowest) >= _value(default):
        return None
    polite = [c for c in classes if c.get("preemptionPolicy") == "Never" and _value(c) <= _value(default)]
    return str(max(polite, key=_value, default=lowest)["metadata"]["name"])


def _value(priority: Object) -> int:
    return int(priority.get("value", 0))
