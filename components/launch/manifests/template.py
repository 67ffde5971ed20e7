"""The pod templates: a worker's, and that of a pod which takes no GPU."""

import dataclasses
from collections.abc import Mapping, Sequence

from ...core.protocol.membership import SECRET_VARIABLE
from ...core.types.credentials import carrier
from ...kube.kinds import Object
from ...model.config.credentials import references, split_secrets
from ...model.plan import AGENT_SECTIONS
from .fabrics import fabric_of
from .fragments import CONTAINER, env_entries, host_path, in_container, literal, requesting
from .naming import ROLE_LABEL
from .patching import patched
from .queues import scheduler_patch
from .secret_values import bind_references, from_secret
from .spec import Launch

CODE_FOLDER = "/opt/nccl-sweep"
AGENT_PORT = 29500
HOSTNAME_LABEL = "kubernetes.io/hostname"
# Karpenter and the cluster autoscaler would otherwise evict a pod in order to remove its node.
DO_NOT_EVICT = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
# A mesh's proxy would carry the traffic under test, and keep finished pods alive.
_NO_MESH = {
    "labels": {"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none"},
    "annotations": {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"},
}


def image(launch: Launch) -> str:
    return launch.settings.image or fabric_of(launch).image


def node_command(launch: Launch, verb: str, *arguments: str) -> list[str]:
    return [
        launch.settings.python,
        f"{CODE_FOLDER}/node.zip",
        verb,
        "--job-spec",
        f"{CODE_FOLDER}/job-spec",
        *arguments,
    ]


def agent_command(launch: Launch, master: str, *arguments: str) -> list[str]:
    """`arguments` say at least which node this is."""
    place = ["--nnodes", str(launch.size), "--master-addr", master, "--master-port", str(AGENT_PORT)]
    return node_command(launch, "agent", *place, *arguments)


def worker_template(launch: Launch, command: Sequence[str], *patches: Object) -> Object:
    """`patches` are the launcher's. The site's own settings come after those, and its patch last."""
    launch = _without_secrets(launch)
    carriers = env_entries({carrier(match[0]): match[0] for match in references(launch.config, AGENT_SECTIONS)})
    settings, fabric = launch.settings, fabric_of(launch)
    gpus = {settings.gpu_resource: launch.hardware.gpus} if launch.hardware.gpus else {}
    memory = {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": settings.shm_size}}
    one_on_each_node = {  # of any run, in any namespace
        "labelSelector": {"matchLabels": {ROLE_LABEL: "worker"}},
        "namespaceSelector": {},
        "topologyKey": HOSTNAME_LABEL,
    }
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [one_on_each_node]}}
    placed = {"nodeSelector": settings.node_selector, "affinity": launch.affinity | apart}
    return _finished(
        launch,
        "worker",
        _base(launch, [*fabric.command_prefix, *command]),
        {"spec": placed | {"priorityClassName": launch.priority_class}},
        in_container({"volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}]}, volumes=[memory]),
        requesting(gpus),
        in_container({"securityContext": {"privileged": True}}) if settings.privileged else {},
        host_network(launch),
        *fabric.patches(launch),
        scheduler_patch(settings, launch.name),
        *patches,
        requesting(settings.resources),
        _site_environment(launch, launch.config.env),
        in_container({"env": [*carriers, from_secret(SECRET_VARIABLE, launch.name, SECRET_VARIABLE)]}),
        in_container({"volumeMounts": settings.volume_mounts}, volumes=settings.volumes),
        settings.pod_patch,
    )


def helper_template(launch: Launch, role: str, command: Sequence[str], *patches: Object) -> Object:
    launch = _without_secrets(launch)
    own = (_base(launch, command), *patches, _site_environment(launch, {}))
    return _finished(launch, role, *own, launch.settings.preflight_pod_patch)


def preflight_template(launch: Launch, host_mounts: bool, privileged: bool = False) -> Object:
    """It takes privilege to open /dev/kmsg, and to read enough of PCI configuration space to see ACS."""
    mounts = [host_path(f"host-{name}", f"/{name}", f"/host/{name}", read_only=True) for name in ("sys", "proc", "dev")]
    # Where NVIDIA's runtime is the default, these two give the pod NVML without taking a GPU from anybody.
    nvml = {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "utility"}
    # A request of nothing still fits on a full node, and satisfies a quota that wants one stated.
    resources = {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": "1", "memory": "512Mi"}}
    return helper_template(
        launch,
        "preflight",
        node_command(launch, "probe", "--root", "/host" if host_mounts else "/"),
        in_container({"env": env_entries(nvml), "resources": resources}, terminationGracePeriodSeconds=1),
        in_container({"securityContext": {"privileged": True}}) if privileged else {},
        *(mounts if host_mounts else []),
    )


def host_network(launch: Launch) -> Object:
    """Under the default policy such a pod would use the node's resolver, which knows no Service."""
    spec = {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
    return {"spec": spec} if launch.settings.host_network else {}


def renamed(template: Object, container: str) -> Object:
    """For an operator that insists on a name for the container."""
    template = patched(template)
    template["spec"]["containers"][0]["name"] = container
    return template


def _base(launch: Launch, command: Sequence[str]) -> Object:
    settings = launch.settings
    container = {
        "name": CONTAINER,
        "image": image(launch),
        "imagePullPolicy": settings.image_pull_policy,
        "command": [literal(word) for word in command],
        "env": [{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "volumeMounts": [{"name": "nccl-sweep", "mountPath": CODE_FOLDER, "readOnly": True}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    spec = {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 10,
        "enableServiceLinks": False,  # a busy namespace's would overflow the environment
        "serviceAccountName": settings.service_account,
        "imagePullSecrets": [{"name": name} for name in settings.image_pull_secrets],
        "tolerations": launch.tolerations,
        "containers": [container],
        "volumes": [{"name": "nccl-sweep", "configMap": {"name": launch.name}}],
    }
    return {"metadata": {"labels": launch.metadata()["labels"]}, "spec": spec}


def _site_environment(launch: Launch, more: Mapping[str, str]) -> Object:
    settings = launch.settings
    container = {"env": env_entries({**settings.env, **more}), "envFrom": settings.env_from}
    return in_container(container) | {"metadata": {"annotations": settings.annotations}}


def _without_secrets(launch: Launch) -> Launch:
    return dataclasses.replace(launch, config=split_secrets(launch.config)[0])


def _finished(launch: Launch, role: str, *patches: Object) -> Object:
    """No patch can take away the labels that cleanup goes by."""
    labels = {"metadata": {"labels": launch.own_labels | {ROLE_LABEL: role}}}
    template = patched({"metadata": _NO_MESH}, {"metadata": {"annotations": DO_NOT_EVICT}}, *patches, labels)
    for container in (*template["spec"]["containers"], *template["spec"].get("initContainers", [])):
        bind_references(container, launch.name)
    for part in (template["spec"], template["spec"]["containers"][0]):
        for key in [key for key, value in part.items() if value in ([], {})]:
            del part[key]
    return template
