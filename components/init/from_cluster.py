"""A configuration from a live cluster's nodes and custom resources. It only reads."""

from dataclasses import dataclass, replace

from ..core.hardware.fabrics import FABRICS, fabric_named
from ..core.types.formatting import listed
from ..kube import kinds
from ..kube.api import Api, ApiError, connect
from ..kube.dra import GPU_DRIVER, Offer, offers
from ..kube.kinds import Kind, Object
from ..launch.manifests.launchers import LAUNCHERS
from ..lint.roles import RDMA_RESOURCE
from ..model.config.expect import machine_row
from ..model.config.kubernetes import Kubernetes
from ..model.errors import CannotComplete
from ..readers.manifest import whole_number
from .draft import Draft

# The launcher is the first of these that the cluster serves, since that is how its own jobs start.
_OPERATORS = ("pytorchjob", "trainjob", "mpijob", "jobset", "mpijob-v1alpha2")
_ATTACHMENT = Kind("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", "network-attachment-definitions")
_QUEUES = [Kind(f"kueue.x-k8s.io/{version}", "LocalQueue", "localqueues") for version in ("v1beta2", "v1beta1")]
_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
_TYPE_LABELS = (_INSTANCE_TYPE, "nvidia.com/gpu.product", "cloud.google.com/gke-accelerator")
_CLUSTER_LABELS = ("alpha.eksctl.io/cluster-name", "kubernetes.azure.com/cluster")
# Taints that say a node is unwell or about to go, which a sweep must not tolerate.
_PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "ToBeDeleted", "karpenter.sh/")


@dataclass(frozen=True)
class _Node:
    labels: dict[str, str]
    devices: dict[str, int]
    offer: Offer
    taints: frozenset[tuple[str, str, str]]

    @property
    def gpu_resource(self) -> str | None:
        return next((name for name in self.devices if name.endswith("/gpu")), None)


def draft_from_cluster(settings: Kubernetes) -> Draft:
    api = connect(settings)
    pools: dict[tuple[str | None, ...], list[_Node]] = {}
    offered = offers(api)
    for node in (_node(item, offered.get(item["metadata"]["name"], Offer())) for item in api.items(kinds.NODE)):
        if node.gpu_resource:
            pools.setdefault((node.gpu_resource, *map(node.labels.get, _TYPE_LABELS)), []).append(node)
    if not pools:
        raise CannotComplete(
            "no node of this cluster offers GPUs; check the device plugin, or for a pool that scales from zero start "
            "from a preset or from `init --from MANIFEST`"
        )
    pool, *others = sorted(pools.values(), key=len, reverse=True)
    labels = {k: v for k, v in pool[0].labels.items() if all(node.labels.get(k) == v for node in pool)}
    draft = Draft(f"a live cluster's {len(pool)} GPU node{'s' * (len(pool) > 1)}")
    draft.set("cluster", to=settings.context or next(filter(None, map(labels.get, _CLUSTER_LABELS)), "cluster"))
    draft.notes.append("`cluster` names the reports and the history: give each cluster its own.")
    _launcher(draft, api)
    _fabric(draft, api, pool, labels)
    for key, value in settings.model_dump(include={"kubeconfig", "context"}).items():
        draft.set("kubernetes", key, to=value)
    draft.set("kubernetes", "namespace", to=api.namespace)
    _placement(draft, pool, labels, others)
    _queue(draft, api)
    draft.set("kubernetes", "dra", "gpu_class", to=GPU_DRIVER if all(node.offer.gpus for node in pool) else None)
    draft.notes.append("Set kubernetes.image to the image that your jobs run, so that its NCCL is the one tested.")
    return draft


def _node(node: Object, offer: Offer) -> _Node:
    allocatable = node.get("status", {}).get("allocatable", {})
    # A shared device plugin advertises a thousand as `1k`.
    counts = {name: whole_number(count.replace("k", "000")) for name, count in allocatable.items() if "/" in name}
    offer = replace(offer, gpus=[]) if counts.get("nvidia.com/gpu") else offer
    counts["nvidia.com/gpu"] = counts.get("nvidia.com/gpu") or len(offer.gpus)
    return _Node(
        labels=node["metadata"].get("labels", {}),
        devices={name: count for name, count in sorted(counts.items()) if count},
        offer=offer,
        taints=frozenset((t["key"], t.get("value", ""), t["effect"]) for t in node["spec"].get("taints", [])),
    )


def _launcher(draft: Draft, api: Api) -> None:
    served = [launcher for launcher in _OPERATORS if api.serves(LAUNCHERS[launcher].kinds[0])]
    draft.set("launcher", to=next(iter(served), "job"))
    if served:
        draft.notes.append(f"The cluster has the CRDs of {', '.join(served)}. `launcher: job` needs no operator.")


def _fabric(draft: Draft, api: Api, pool: list[_Node], labels: dict[str, str]) -> None:
    # What any node offers, so that the one whose NICs are gone is found out and does not set the standard.
    devices = dict.fromkeys(name for node in pool for name in node.devices)
    rdma = [name for name in devices if RDMA_RESOURCE.search(name)]
    machine = machine_row(labels.get(_INSTANCE_TYPE))
    usual = machine.fabrics[0] if machine else None
    networks = _attachments(draft, api, rdma[0]) if rdma else []
    marked = [name for name, row in FABRICS.items() if row.resource in devices or row.node_label in set(labels.items())]
    if fabric := next(iter(marked), usual if usual and FABRICS[usual].libraries else None):
        draft.notes += filter(None, [FABRICS[fabric].setup_note])
    elif rdma:
        fabric = "roce" if usual == "roce" or "roce" in " ".join(rdma + networks).lower() else "infiniband"
        draft.notes.append(f"Node objects do not tell InfiniBand from RoCE; check `fabric: {fabric}`.")
    elif nic_class := next(filter(None, (node.offer.nic_class for node in pool)), None):
        fabric = usual or "auto"
        draft.set("kubernetes", "dra", "nic_class", to=nic_class)
    else:
        # Such a machine is meant to have its fabric, and a sweep over TCP would pass without it.
        fabric = usual or "auto"
        draft.notes.append("No node advertises an RDMA or EFA resource. If they have such NICs, check the plugin.")
    draft.set("fabric", to=fabric)
    draft.set("nodes", to="all")
    draft.set("machine", to=machine.name if machine else None)
    if rdma and fabric_named(fabric).verbs and not fabric_named(fabric).libraries:
        draft.set("kubernetes", "rdma", "resource", to=rdma[0])
        draft.set("kubernetes", "rdma", "networks", to=networks)
    if rdma[1:]:
        draft.notes.append(f"The nodes also offer {listed(rdma[1:])}; request those under kubernetes.resources.")


def _attachments(draft: Draft, api: Api, resource: str) -> list[str]:
    return [
        item["metadata"]["name"]
        for item in _listed(draft, api, _ATTACHMENT)
        if item["metadata"].get("annotations", {}).get("k8s.v1.cni.cncf.io/resourceName") == resource
    ]


def _listed(draft: Draft, api: Api, kind: Kind) -> list[Object]:
    try:
        return list(api.items(kind))
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        if error.status == 403 and api.serves(kind):
            draft.notes.append(f"You may not list {kind.plural} in {api.namespace}, so none is named here.")
        return []


def _placement(draft: Draft, pool: list[_Node], labels: dict[str, str], others: list[list[_Node]]) -> None:
    gpu_resource = pool[0].gpu_resource
    draft.set("kubernetes", "gpu_resource", to=gpu_resource if gpu_resource != "nvidia.com/gpu" else None)
    for key in [key for key in _TYPE_LABELS if key in labels]:
        if key == _INSTANCE_TYPE or any(other[0].labels.get(key) != labels[key] for other in others):
            draft.set("kubernetes", "node_selector", key, to=labels[key])
    if others:
        names = [f"{len(o)} of {next(filter(None, map(o[0].labels.get, _TYPE_LABELS)), 'no type')}" for o in others]
        draft.notes.append(f"This is the commonest type of GPU node. There are also {listed(names)}.")
    tolerations = [
        {"key": key, **({"value": value} if value else {"operator": "Exists"}), "effect": effect}
        for key, value, effect in sorted(frozenset.intersection(*(node.taints for node in pool)))
        if key != gpu_resource and not key.startswith(_PASSING_TAINTS)
    ]
    draft.set("kubernetes", "tolerations", to=tolerations)


def _queue(draft: Draft, api: Api) -> None:
    queues = next(filter(None, (_listed(draft, api, kind) for kind in _QUEUES)), [])
    names = [queue["metadata"]["name"] for queue in queues]
    if len(names) == 1:
        draft.set("kubernetes", "queue", to=names[0])
    elif names:
        draft.notes.append(f"To wait in a Kueue queue, set kubernetes.queue to one of {listed(names)}.")
