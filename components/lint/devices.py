"""Mistakes in the devices and memory that a job's pods are given."""

import re
from collections.abc import Callable, Iterator

from ..core.hardware.fabrics import FABRICS
from .jobs import Job
from .problem import Problem, Severity
from .ranks import size_or_none
from .roles import NETWORKS_ANNOTATION, Role
from .validity import with_tag

_LEAST_SHM_BYTES = 256 << 20
_SYSTEM_PATHS = ("/dev", "/sys", "/proc", "/home/kubernetes", "/tmp", "/var", "/run", "/usr", "/etc", "/lib", "/opt")


def _described(job: Job) -> list[Role]:
    """A TrainJob's pods are in its runtime, which may be in another file."""
    return [role for role in job.workers if role.spec]


def rdma(job: Job) -> Iterator[Problem]:
    for role in _described(job):
        for name, count in role.rdma_resources.items():
            # The shared device plugin's count is of sharers, not of NICs.
            if re.search("hostdev|sriov", name) and 0 < len(role.networks) < (count.number or 0):
                message = (
                    f"The pod requests {count.text} of {name} and lists {len(role.networks)} in its networks "
                    "annotation. Each entry attaches one device, and under RoCE or exclusive RDMA mode the rest are "
                    "unusable."
                )
                status: Severity = "fail" if job.fabric == "roce" else "warn"
                yield Problem("networks-fewer-than-devices", status, role.annotations[NETWORKS_ANNOTATION], message)
        if FABRICS[job.fabric].verbs and not role.privileged and "IPC_LOCK" not in role.capabilities:
            message = "The container lacks IPC_LOCK, so registering memory fails where the memlock limit is low."
            yield Problem("ipc-lock-missing", "note", role.container.get("securityContext"), message)
        if role.privileged and role.rdma_resources and (volume := role.mounts.get("/dev/infiniband")):
            message = "Privileged mode with the host's /dev/infiniband shows NCCL NICs that the pod was not allocated."
            yield Problem("host-devices-exposed", "note", volume, message)


def fabric_requested(job: Job) -> Iterator[Problem]:
    for role in _described(job):
        others = [name for name in role.resources if "/" in name and not name.endswith("/gpu")]
        claimed = role.spec.get("resourceClaims") or "networking.gke.io/interfaces" in role.annotations
        reaches = role.privileged and (role.host_network or "/dev/infiniband" in role.mounts)
        if FABRICS[job.fabric].port_kind and job.several_pods and not (others or claimed or reaches or role.networks):
            wanted = FABRICS[job.fabric].resource or "RDMA resource"
            message = (
                f"The pod requests no {wanted}, so it may land where it has no device, and NCCL then uses sockets."
            )
            status: Severity = "note" if role.privileged or role.host_network else "warn"
            yield Problem("fabric-not-requested", status, role.container.get("resources"), message)


def shared_memory(job: Job) -> Iterator[Problem]:
    for role in _described(job):
        volume = role.mounts.get("/dev/shm")
        if role.gpus < 2 or role.spec.get("hostIPC") or "/dev" in role.mounts:
            continue
        if not volume:
            message = "Nothing is mounted at /dev/shm, and the runtime's 64 MiB can be too little for several ranks."
            yield Problem("shm-too-small", "note", role.container.get("volumeMounts"), message)
        elif "emptyDir" in volume.entries() and volume.get("emptyDir", "medium").text != "Memory":
            yield Problem("shm-too-small", "note", volume, "/dev/shm is on the node's disk, not in memory.")
        elif (
            size_or_none((limit := volume.get("emptyDir", "sizeLimit")).text.rstrip("i")) or 1 << 40
        ) < _LEAST_SHM_BYTES:
            yield Problem(
                "shm-too-small", "warn", limit, f"/dev/shm is {limit.text}, too little for {role.gpus} ranks."
            )


def host_paths(job: Job) -> Iterator[Problem]:
    for role in job.roles:
        for volume in role.spec.get("volumes").each():
            path, kind = volume.get("hostPath", "path"), volume.get("hostPath", "type").text
            if kind in ("Directory", "File") and not path.text.startswith(_SYSTEM_PATHS):
                message = f"A pod never starts on a node that lacks {path.text}."
                yield Problem("host-path-required", "note", path, message)


def tcpxo(job: Job) -> Iterator[Problem]:
    for role in _described(job) if job.fabric == "tcpxo" else ():
        if not (daemon := role.tcpxo_daemon):
            message = "The pod has TCPXO settings and no tcpxo-daemon, without which the plugin cannot receive."
            yield Problem("tcpxo-setup", "note", role.spec, message, fix="Add the daemon, unless a webhook injects it.")
            continue
        if flags := re.findall(r"--(?:num_nics|uid|alsologtostderr)", str(daemon.value)):
            message = f"Current images of the daemon no longer take {', '.join(flags)}."
            fix = "Use the daemon that is paired with the nodes' installer, with --num_hops=2 alone."
            yield Problem("tcpxo-setup", "note", daemon, message, holding=flags[0], fix=fix)
        if not daemon.get("startupProbe"):
            message = "The daemon takes about 30 s to start, and nothing makes the ranks wait for it."
            fix = "Set HEALTH_CHECK_LOG_FILE, and give the daemon a startupProbe for that file."
            yield Problem("tcpxo-setup", "note", daemon, message, fix=fix)
        if not role.host_network and "networking.gke.io/interfaces" not in role.annotations:
            message = "The pod is neither on the host's network nor given the eight GPU networks."
            fix = "List eth0 to eth8 in the annotation networking.gke.io/interfaces."
            yield Problem("tcpxo-setup", "fail", role.template.get("metadata"), message, fix=fix)
        if not any(role.spec.get(key) for key in ("nodeSelector", "affinity", "nodeName")):
            message = "Nothing keeps the pod to A3 Mega nodes."
            fix = "Select cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb."
            yield Problem("tcpxo-setup", "note", role.spec, message, fix=fix)


_ALIKE: dict[str, Callable[[Role], set[str]]] = {
    "image": lambda role: {with_tag(role.image.text)},
    "devices": lambda role: {f"{name}: {count.text}" for name, count in role.resources.items() if "/" in name},
    "mounts": lambda role: set(role.mounts),
}


def alike(job: Job) -> Iterator[Problem]:
    first, *others = job.workers
    for role in others:
        for what, describe in _ALIKE.items():
            if difference := describe(first) ^ describe(role):
                message = f"{role.name} and {first.name} differ in {what}: {', '.join(sorted(difference))}."
                yield Problem("pods-differ", "note", role.container, message)


CHECKS = (rdma, fabric_requested, shared_memory, host_paths, tcpxo, alike)
