"""The `kubernetes` section of the configuration."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from .section import Environment, Section

LABEL_VALUE = r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?"
OWN_LABEL_PREFIX = "nccl-sweep/"
_DNS_NAME = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"


def _matching(pattern: str, remedy: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(remedy)
        return text

    return AfterValidator(check)


def _spelled(value: Any) -> Any:
    """Labels such as `nvidia.com/gpu.present: true` are text to Kubernetes, and a boolean to YAML."""
    return str(value).lower() if isinstance(value, bool) else value


def _split(value: Any) -> Any:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _named(item: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if not isinstance(item.get("name"), str):
        raise ValueError("an entry has no `name`; add one")
    return item


def _whole_seconds(toleration: dict[str, str]) -> dict[str, str]:
    if not toleration.get("tolerationSeconds", "0").isdecimal():
        raise ValueError("a toleration's tolerationSeconds is not a whole number; write one such as 300")
    return toleration


def as_in_a_pod(tolerations: Sequence[Mapping[Any, str]]) -> list[dict[str, Any]]:
    return [{key: int(text) if key == "tolerationSeconds" else text for key, text in t.items()} for t in tolerations]


def _pod_patch(patch: dict[str, Any]) -> dict[str, Any]:
    if patch.keys() - {"metadata", "spec"} or not all(isinstance(part, dict) for part in patch.values()):
        raise ValueError("is not a patch of a pod template; give only the sections `metadata` and `spec`")
    for key in ("labels", "annotations"):
        if not isinstance(patch.get("metadata", {}).get(key, {}), dict):
            raise ValueError(f"metadata.{key} is not a mapping; write `name: value` under it")
    spec = patch.get("spec", {})
    for holder, key in [(spec, "containers"), (spec, "initContainers"), (spec, "volumes")]:
        _require_named_list(holder, key)
    for container in spec.get("containers", []):
        _require_named_list(container, "env")
        _require_named_list(container, "volumeMounts")
        if container["name"] != "sweep" and "image" not in container:
            raise ValueError(f"the new container {container['name']} has no image; our container's name is `sweep`")
        if container["name"] == "sweep" and container.keys() & {"command", "args"}:
            raise ValueError("the container `sweep` runs the agent; put your own program under `command` instead")
    return patch


def _require_named_list(holder: dict[str, Any], key: str) -> None:
    items = holder.get(key, [])
    if not isinstance(items, list) or not all(isinstance(i, dict) and isinstance(i.get("name"), str) for i in items):
        raise ValueError(f"{key} is not a list of entries with a `name`; our container's name is `sweep`")


Name = Annotated[str, _matching(_DNS_NAME, "is not a Kubernetes name; use lower-case letters, digits, `-` and `.`")]
Names = Annotated[list[Name], BeforeValidator(_split)]
Namespace = Annotated[
    str,
    _matching(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", "is not a namespace; use up to 63 of a to z, 0 to 9 and `-`"),
]
Key = Annotated[
    str,
    _matching(
        rf"({_DNS_NAME}/)?[A-Za-z0-9]([-\w.]{{0,61}}[A-Za-z0-9])?",
        "is not a Kubernetes key; write one such as `example.com/pool`",
    ),
]
LabelValue = Annotated[
    str,
    _matching(LABEL_VALUE, "is not a label's value; use up to 63 letters, digits, `-`, `_` and `.`"),
    BeforeValidator(_spelled),
]
Image = Annotated[
    str, _matching(r"\w[-\w./:@]*", "is not an image; write it out in full, as registry/name:tag, with no variable")
]
Quantity = Annotated[
    str, _matching(r"\d+(\.\d+)?([mkMGTP]|[KMGTP]i)?", "is not a Kubernetes quantity; write one such as 8 or 64Gi")
]
Network = Annotated[
    str, _matching(rf"({_DNS_NAME}/)?{_DNS_NAME}", "is not a network attachment; write NAME or NAMESPACE/NAME")
]
Toleration = Annotated[
    dict[Literal["key", "operator", "value", "effect", "tolerationSeconds"], Annotated[str, BeforeValidator(_spelled)]],
    AfterValidator(_whole_seconds),
]
Named = Annotated[dict[str, JsonValue], AfterValidator(_named)]
PodPatch = Annotated[dict[str, JsonValue], AfterValidator(_pod_patch)]
Seconds = Annotated[float, Field(gt=0, le=30 * 86400)]


class Rdma(Section):
    resource: Key | None = None
    """The device plugin's resource. By default `nvidia.com/hostdev` or an `rdma/` one, whichever the nodes have."""
    count: Annotated[int, Field(ge=1, le=256)] | None = None
    """How many of it. By default 1 of a shared `rdma/` resource, and otherwise all that a node has."""
    networks: list[Network] = []
    """Multus attachments, one for each NIC. A single name is repeated for each device requested."""
    host_devices: bool = False
    """Mount the host's /dev/infiniband, where there is no device plugin. Opening it takes `privileged`."""


class Efa(Section):
    devices: Annotated[int, Field(ge=0, le=256)] | None = None
    """By default all that the nodes advertise, or what the instance type has. 0 requests none, for a DRA driver."""
    huge_pages: Quantity | None = None
    """Of 2 MiB pages. By default 5120Mi, or less if the nodes have less."""


class Tcpxo(Section):
    daemon_image: Image = "us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.21"
    """It must be the release that is paired with the plugin installed on the nodes."""
    networks: Annotated[list[Name], Field(min_length=8, max_length=8)] = [f"vpc{n}" for n in range(1, 9)]
    """The GKE networks of eth1 to eth8. Not used with `host_network`."""


class Gib(Section):
    networks: list[Name] = []
    """The GKE networks of eth2 and up. By default rdma-0 and up, one for each GPU."""


class Dra(Section):
    gpu_class: Name | None = None
    """Claim GPUs of this DeviceClass. By default `gpu.nvidia.com`, on nodes that have no device plugin."""
    nic_class: Name | None = None
    """Claim NICs of this DeviceClass. By default DraNet's, on nodes that have no RDMA or EFA resource."""
    nics: Annotated[int, Field(ge=1, le=32)] | None = None
    """How many. By default the same share of a node's NICs as of its GPUs."""
    compute_domain: bool | None = None
    """Whether to make a ComputeDomain. By default where nodes share an NVLink domain and have NVIDIA's DRA driver."""


class Waits(Section):
    schedule_s: Seconds = 20
    """How long the scheduler may fail to place any more pods before the job goes with those it has, or gives up."""
    queue_s: Seconds = 3600
    """The limit for time in a queue, with a gang scheduler, or waiting for a pool to grow."""
    start_s: Seconds = 1200
    """The limit for a placed pod to pull its image and start."""
    preflight_s: Seconds = 120
    """The limit for a preflight pod, once it has started."""


class Kubernetes(Section):
    namespace: Namespace | None = None
    """Where the workers run. By default the context's namespace, or in a pod its own."""
    kubeconfig: str | None = None
    """By default as kubectl finds it: KUBECONFIG, ~/.kube/config, then the pod's service account."""
    context: str | None = None
    """By default the kubeconfig's current one."""
    image: Image | None = None
    """The image under test, with Python 3.10 or later and NCCL. By default a vendor's image for the fabric."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    """By default Kubernetes chooses, by the tag."""
    image_pull_secrets: list[Name] = []
    """Names of Secrets in the namespace."""
    python: Annotated[str, Field(pattern=r"^[^\x00\s]+$")] = "python3"
    """The image's interpreter."""
    node_selector: dict[Key, LabelValue] = {}
    """The labels of the nodes to test. With neither this nor `node_names`, every node that has GPUs."""
    node_names: Names = []
    """Only these nodes."""
    group_by: list[Key] = []
    """Node labels that a job must not span, such as a fabric's. It never spans machine types or zones."""
    tolerations: list[Toleration] = []
    """As in a pod. The taint named after `gpu_resource` is always tolerated."""
    priority_class: Name | None = None
    """By default one that lets the job preempt nobody."""
    service_account: Name | None = None
    """For the workers. They need no permission."""
    labels: dict[Key, LabelValue] = {}
    """For every object."""
    annotations: dict[Key, Annotated[str, BeforeValidator(_spelled)]] = {}
    """For the workload and its pods."""
    queue: Annotated[LabelValue, Field(min_length=1)] | None = None
    """A Kueue LocalQueue; or with `gang_scheduler: volcano`, a Volcano queue."""
    gang_scheduler: Literal["volcano", "scheduler-plugins"] | None = None
    """Adds a PodGroup of that scheduler."""
    scheduler_name: Name | None = None
    """By default the name under which `gang_scheduler` is usually installed."""
    gpu_resource: Key = "nvidia.com/gpu"
    """The device plugin's name for a GPU."""
    gpus_per_node: Annotated[int, Field(ge=0, le=128)] | None = None
    """By default all that the nodes have, and 8 where there is no node to ask. 0 runs on CPUs."""
    resources: dict[Key, Quantity] = {}
    """More for each worker, as both request and limit, such as `memory: 64Gi`."""
    shm_size: Quantity | None = None
    """The limit of the memory-backed /dev/shm. By default it has none of its own."""
    env: Environment = {}
    """Variables for the whole container, for what must be set before Python starts, such as PATH."""
    env_from: list[dict[Literal["secretRef", "configMapRef", "prefix"], JsonValue]] = []
    """As a container's `envFrom`: the way to pass secrets."""
    volumes: list[Named] = []
    """As in a pod."""
    volume_mounts: list[Named] = []
    """As in a container."""
    privileged: bool = False
    """Run privileged workers."""
    preflight_privileged: bool | None = None
    """Privileged preflight pods can read Xids and ACS. By default wherever that is allowed, unless the pipeline
    parameter `worker_image` names the image."""
    restricted: bool | None = None
    """Run all pods as user 65532 without capabilities. By default where the namespace enforces `restricted`."""
    network_policy: bool = False
    """Add a NetworkPolicy that lets the workers reach only each other and DNS. It does not affect RDMA."""
    host_network: bool = False
    """Run the workers in the node's network."""
    host_mounts: bool | None = None
    """Whether preflight mounts the node's /sys, /proc and /dev, read-only. By default wherever that is allowed."""
    pod_patch: PodPatch = {}
    """Merged last into the workers' pod template. Lists of named entries merge by name; our container is `sweep`."""
    preflight_pod_patch: PodPatch = {}
    """The same for preflight pods, and for an MPIJob's launcher: the pods that take no GPU."""
    waits: Waits = Waits()
    """Limits on waiting for Kubernetes."""
    rdma: Rdma = Rdma()
    """For the fabrics `infiniband` and `roce`."""
    efa: Efa = Efa()
    """For the fabric `efa`."""
    tcpxo: Tcpxo = Tcpxo()
    """For the fabric `tcpxo`."""
    gib: Gib = Gib()
    """For the fabric `gib`."""
    dra: Dra = Dra()
    """Devices that are claimed through dynamic resource allocation."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for key in self.labels:
            if key.startswith(OWN_LABEL_PREFIX):
                raise ValueError(f"the label {key} is one by which a run finds its own objects; remove it")
        if "kueue.x-k8s.io/queue-name" in self.labels:
            raise ValueError("the label kueue.x-k8s.io/queue-name would queue preflight too; set `queue` instead")
        for mount in self.volume_mounts:
            if not isinstance(mount.get("mountPath"), str):
                raise ValueError(f"the volume mount {mount['name']} has no mountPath; add one")
            if mount["name"] not in [volume["name"] for volume in self.volumes]:
                raise ValueError(f"the volume mount {mount['name']} names no volume; add it to `volumes`")
        for name, value in self.env.items():
            if re.search(rf"\$[{{(]?{name}\b", value):
                raise ValueError(f"env.{name} refers to itself, and Kubernetes cannot read the image's; write it out")
        return self
