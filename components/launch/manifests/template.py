"""The pod templates: one for workers, and one for the pods that take no GPU."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ...core.protocol.membership import SECRET_VARIABLE
from ...core.types.credentials import REFERENCE, carrier
from ...kube.kinds import Object
from ...kube.nodes import HOSTNAME_LABEL
from ...model.config.credentials import references, split_secrets
from ...model.plan import AGENT_SECTIONS
from .claims import claimed_devices, claims_patch
from .fabrics import fabric_command, fabric_image, fabric_patches
from .patching import CONTAINER, env_entries, host_path, in_container, literal, patched, requesting
from .queues import scheduler_patch
from .spec import ROLE_LABEL, Launch

CODE_FOLDER = "/opt/nccl-sweep"
AGENT_PORT = 29500
# Karpenter and the cluster autoscaler would otherwise evict a pod in order to remove its node.
DO_NOT_EVICT = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
# A service mesh's proxy would carry the traffic under test, and keep finished pods alive.
_NO_MESH = {
    "labels": {"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none"},
    "annotations": {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"},
}
_PRIVILEGED = in_container({"securityContext": {"privileged": True}})
USER_ID = 65532  # as in containers/steps.Containerfile
NOT_ROOT = {
    "runAsNonRoot": True,
    "runAsUser": USER_ID,
    "runAsGroup": USER_ID,
    "fsGroup": USER_ID,
    "seccompProfile": {"type": "RuntimeDefault"},
}
NO_CAPABILITIES = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
# The image has no such user, and torch asks for its name and its home.
_RESTRICTED = in_container(
    {"securityContext": NO_CAPABILITIES, "env": env_entries({"HOME": "/tmp", "USER": "nccl-sweep"})},
    securityContext=NOT_ROOT,
)
# Under the default DNS policy such a pod would use the node's resolver, which knows no Service.
_HOST_NETWORK = {"spec": {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}}
_ONE_WORKER_PER_NODE = {  # of any run, in any namespace
    "labelSelector": {"matchLabels": {ROLE_LABEL: "worker"}},
    "namespaceSelector": {},
    "topologyKey": HOSTNAME_LABEL,
}


def image(launch: Launch) -> str:
    return launch.settings.image or fabric_image(launch)


def agent_command(launch: Launch, master: str, *arguments: str) -> list[str]:
    """`master` is node 0's host name. `arguments` must tell the agent its node rank."""
    place = ["--nnodes", str(launch.size), "--master-addr", master, "--master-port", str(AGENT_PORT)]
    return _node_command(launch, "agent", *place, *arguments)


def _node_command(launch: Launch, role: str, *arguments: str) -> list[str]:
    program = [launch.settings.python, f"{CODE_FOLDER}/node.zip"]
    return [*program, role, "--job-spec", f"{CODE_FOLDER}/job-spec", *arguments]


def worker_template(launch: Launch, command: Sequence[str], *patches: Object) -> Object:
    """`patches` are the launcher's. The site's settings are applied after them, and its `pod_patch` last."""
    launch = replace(launch, config=split_secrets(launch.config)[0])
    settings = launch.settings
    gpus = 0 if settings.gpu_resource in claimed_devices(launch) else launch.hardware.gpus
    carriers = env_entries({carrier(match[0]): match[0] for match in references(launch.config, AGENT_SECTIONS)})
    shm = {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": settings.shm_size}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_ONE_WORKER_PER_NODE]}}
    placement = {"nodeSelector": settings.node_selector, "affinity": launch.affinity | apart}
    return _template(
        launch,
        "worker",
        fabric_command(launch, list(command)),
        {"spec": placement | {"priorityClassName": launch.priority_class}},
        in_container({"volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}]}, volumes=[shm]),
        requesting({settings.gpu_resource: gpus} if gpus else {}),
        claims_patch(launch),
        _PRIVILEGED if settings.privileged else {},
        _HOST_NETWORK if settings.host_network else {},
        *fabric_patches(launch),
        scheduler_patch(launch),
        *patches,
        requesting(settings.resources),
        _site_environment(launch),
        in_container({"env": env_entries(launch.config.env)}),
        in_container({"env": [*carriers, _from_secret(SECRET_VARIABLE, launch.name, SECRET_VARIABLE)]}),
        in_container({"volumeMounts": settings.volume_mounts}, volumes=settings.volumes),
        settings.pod_patch,
    )


def helper_template(launch: Launch, role: str, command: Sequence[str], *patches: Object) -> Object:
    """For a pod that takes no GPU."""
    launch = replace(launch, config=split_secrets(launch.config)[0])
    return _template(launch, role, command, *patches, _site_environment(launch), launch.settings.preflight_pod_patch)


def preflight_template(launch: Launch, host_mounts: bool, privileged: bool = False) -> Object:
    """Privilege is needed to open /dev/kmsg, and to read enough of PCI configuration space to see ACS."""
    mounts = [host_path(f"host-{name}", f"/{name}", f"/host/{name}", read_only=True) for name in ("sys", "proc", "dev")]
    # Where NVIDIA's runtime is the default, these two give the pod NVML without taking a GPU from anybody.
    nvml = {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "utility"}
    # A request of zero still fits on a full node, and satisfies a quota that requires a request.
    resources = {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": "1", "memory": "512Mi"}}
    deadline_s = int(launch.settings.waits.start_s + launch.settings.waits.preflight_s) + 1
    template = helper_template(
        launch,
        "preflight",
        _node_command(launch, "probe", "--root", "/host" if host_mounts else "/"),
        in_container({"env": env_entries(nvml), "resources": resources}, terminationGracePeriodSeconds=1),
        _PRIVILEGED if privileged else {},
        *(mounts if host_mounts else []),
    )
    return patched(template, {"spec": {"activeDeadlineSeconds": deadline_s}})


def _site_environment(launch: Launch) -> Object:
    container = {"env": env_entries(launch.settings.env), "envFrom": launch.settings.env_from}
    return in_container(container) | {"metadata": {"annotations": launch.settings.annotations}}


def _template(launch: Launch, role: str, command: Sequence[str], *patches: Object) -> Object:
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
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,  # in a busy namespace they would overflow the environment
        "serviceAccountName": settings.service_account,
        "imagePullSecrets": [{"name": name} for name in settings.image_pull_secrets],
        "tolerations": launch.tolerations,
        "containers": [container],
        "volumes": [{"name": "nccl-sweep", "configMap": {"name": launch.name}}],
    }
    base = {"metadata": {"labels": launch.metadata()["labels"], "annotations": DO_NOT_EVICT}, "spec": spec}
    # Applied last, so that no patch can remove the labels that cleanup needs.
    own_labels = {"metadata": {"labels": launch.own_labels | {ROLE_LABEL: role}}}
    template = patched({"metadata": _NO_MESH}, base, _RESTRICTED if settings.restricted else {}, *patches, own_labels)
    for container in (*template["spec"]["containers"], *template["spec"].get("initContainers", [])):
        _bind_secrets(container, launch.name)
    for part in (template["spec"], template["spec"]["containers"][0]):
        for key in [key for key, value in part.items() if value in ([], {})]:
            del part[key]
    return template


def _from_secret(variable: str, secret: str, key: str) -> Object:
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}


def _bind_secrets(container: Object, own_secret: str) -> None:
    """Have Kubernetes fill in the secret references in variables and arguments, so that no pod holds a credential."""
    variables = container.get("env", [])
    for index, entry in enumerate(variables):
        if match := REFERENCE.fullmatch(str(entry.get("value"))):
            variables[index] = _from_secret(entry["name"], match[1] or own_secret, match[2])

    def expansion(match: re.Match[str]) -> str:
        entry = _from_secret(carrier(match[0]), match[1] or own_secret, match[2])
        if entry not in container.setdefault("env", []):
            container["env"].append(entry)
        return f"$({entry['name']})"

    for key in ("command", "args"):
        if isinstance(words := container.get(key), list):
            container[key] = [REFERENCE.sub(expansion, word) if isinstance(word, str) else word for word in words]
