"""A configuration from a manifest that works: its placement, devices and settings, without its mistakes."""

import contextlib
import json
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from ..core.hardware.fabrics import AUTO, EFA_RESOURCE, FABRICS
from ..lint.jobs import OTHER, Job, find_jobs
from ..lint.lint import problems_of
from ..lint.problem import Problem
from ..lint.roles import SEARCH_PATHS, Role, is_public
from ..lint.starters import nccl_tests_options
from ..lint.validity import PLACEHOLDER
from ..preflight.variables import HARMS
from ..readers.manifest import Field
from .draft import Draft

# Kinds that are linted and not launched.
_NEAREST_LAUNCHER = {"mpijob-v1": "mpijob", "volcano": "job", "owned-pods": "job", OTHER: "job"}
# The sweep or the fabric sets these.
_OURS = re.compile(r"NCCL_(DEBUG\w*|COMM_ID|HOSTID|LIB_DIR)|OMPI_MCA_\w+|TORCH_NCCL_\w+|MASTER_(ADDR|PORT)")
_GKE_LIBRARIES = ("/usr/local/nvidia", "/usr/local/gib")
_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"


def draft_from_manifest(objects: list[Field]) -> Draft:
    job, *others = find_jobs(objects)
    role, problems = job.workers[0], problems_of(job)
    draft = Draft(f"{job.source.get('kind').text}/{job.name} in {job.source.origin.file}")
    if others:
        draft.notes.append(f"The file holds {len(others) + 1} jobs; this is the first.")
    _outline(draft, job)
    variables = _settings(draft, job, role, problems)
    _benchmark(draft, job)
    _image(draft, job, role)
    _placement(draft, job, role)
    _resources(draft, job, role)
    _FABRICS.get(job.fabric, _rdma)(draft, role)
    _volumes(draft, job, role, variables)
    if faults := sorted({problem.code for problem in problems if problem.status == "fail"}):
        draft.notes.append(f"Failures that are not carried over: {', '.join(faults)}. `nccl-sweep lint` says more.")
    return draft


def _outline(draft: Draft, job: Job) -> None:
    launcher = _NEAREST_LAUNCHER.get(job.launcher, job.launcher)
    draft.set("cluster", to=job.name.rstrip("-") or "cluster")
    draft.set("launcher", to=launcher)
    draft.set("fabric", to=AUTO if job.fabric == "tcp" and not _chose_tcp(job) else job.fabric)
    draft.set("nodes", to=job.pods or "all")
    draft.notes.append("`cluster` names the reports and the history: change it to the cluster's name.")
    if launcher != job.launcher:
        draft.notes.append(f"The sweep is not launched as this kind; {launcher} is the nearest.")
    if launcher == "mpijob-v1alpha2":
        draft.notes.append("MPIJob v1alpha2 is retired. With a current operator, write `launcher: mpijob`.")
    if job.fabric == "infiniband":
        draft.notes.append("A manifest does not tell InfiniBand from RoCE. On Ethernet, write `fabric: roce`.")


def _chose_tcp(job: Job) -> bool:
    """A manifest that merely asks for no device may be falling back to sockets, which `fabric: tcp` would excuse."""
    role = job.workers[0]
    values = {name: setting.value for name, setting in job.rank_settings(role).items() if setting.value}
    keeps_off = (harm.applies(values[harm.name]) for harm in HARMS if harm.status == "fail" and harm.name in values)
    return bool(role.daemon) or any(keeps_off)


def _settings(draft: Draft, job: Job, role: Role, problems: list[Problem]) -> list[str]:
    """Only what is on the allow-list is copied, so no secret is. Gives the values that were kept."""
    mistakes = {problem.variable: problem for problem in reversed(problems) if problem.variable}
    kept, left = [], []
    for name, setting in job.rank_settings(role).items():
        value = setting.value
        section = ("kubernetes", "env") if name in SEARCH_PATHS else ("env",)
        if name in mistakes:
            draft.notes.append(f"Dropped {name}, a mistake ({mistakes[name].code}).")
        if name == "LD_LIBRARY_PATH" and value and "$" in value:
            value = ":".join(folder for folder in value.split(":") if "$" not in folder)
            draft.notes.append("Of LD_LIBRARY_PATH, the folders that are written out are kept.")
        elif name in mistakes:
            continue
        if _OURS.fullmatch(name) or (FABRICS[job.fabric].libraries and name == "LD_LIBRARY_PATH"):
            continue
        if name in SEARCH_PATHS and value and _why_dropped(role.image.text):
            mounted = (
                folder for folder in value.split(":") if any(map(PurePosixPath(folder).is_relative_to, role.mounts))
            )
            draft.notes.append(f"Dropped the folders of {name} that belong to the image.")
            if name == "PATH" or not (value := ":".join(mounted)):
                continue
        if not is_public(name):
            left.append(name)
        elif value is None:
            draft.notes.append(f"Dropped {name}, whose value is only known at run time.")
        else:
            draft.set(*section, name, to=value)
            kept.append(value)
    if left:
        draft.notes.append(f"Not copied, since the sweep needs none and some may be secret: {', '.join(left)}.")
    sources = role.container.get("envFrom").each()
    outside = [s for s in sources if (name := s.get("configMapRef", "name").text) and name not in role.referenced]
    draft.set("kubernetes", "env_from", to=[source.value for source in outside])
    return kept


def _benchmark(draft: Draft, job: Job) -> None:
    runs = [(c, found) for role in job.roles for c in role.commands if (found := nccl_tests_options(c.words))]
    if not runs:
        return
    command, (_, options) = runs[0]
    folder = PurePosixPath(next(word for word in command.words if word.endswith(("_perf", "_perf_mpi")))).parent
    draft.set("sweep", "engine", to="nccl-tests")
    draft.set("sweep", "collectives", to=list(dict.fromkeys(found[0] for _, found in runs)))
    draft.set("sweep", "max_bytes", to=options.get("e") or options.get("maxbytes"))
    draft.set("sweep", "min_bytes", to=options.get("b") or options.get("minbytes"))
    if folder.is_absolute() and "$" not in str(folder):
        draft.set("nccl_tests", "folder", to=str(folder))
    mpirun = job.mpi_launcher and job.mpi_launcher.mpirun
    if mpirun and re.fullmatch(r"/[^$]+", mpirun.command.words[0]):
        draft.set("nccl_tests", "mpirun", to=mpirun.command.words[0])


def _why_dropped(image: str) -> str | None:
    if PLACEHOLDER.search(image):
        return f"Dropped the image {image}, which is not written out. Set kubernetes.image."
    if "nccl-plugin-gpudirecttcpx" in image:
        return "Dropped the image, which is the plugin's installer. The default one has Python and torch."
    return None


def _image(draft: Draft, job: Job, role: Role) -> None:
    image = role.image.text
    if reason := _why_dropped(image):
        draft.notes.append(reason)
    elif image:
        draft.set("kubernetes", "image", to=image)
        draft.notes.append("The image must have Python 3.10 or later, and NCCL.")
    secrets = [secret.get("name").text for secret in role.spec.get("imagePullSecrets").each()]
    draft.set("kubernetes", "image_pull_secrets", to=secrets)


def _placement(draft: Draft, job: Job, role: Role) -> None:
    selectors = [_selector(worker) for worker in job.workers]
    shared = {key: value for key, value in selectors[0].items() if all(s.get(key) == value for s in selectors)}
    if role.spec.get("affinity", "nodeAffinity"):
        draft.notes.append("Of the node affinity, only labels with one required value became the node_selector.")
    # A live pod has a node's name because it was scheduled, not because it was pinned.
    pinned = [] if job.source.get("status") else [worker.spec.get("nodeName").text for worker in job.workers]
    scheduler = role.spec.get("schedulerName").text
    values = {
        "namespace": job.source.get("metadata", "namespace").text,
        "node_names": pinned if all(pinned) else None,
        "tolerations": [
            toleration.value
            for toleration in role.spec.get("tolerations").each()
            if not toleration.get("key").text.startswith("node.kubernetes.io/")  # Kubernetes adds these
        ],
        "priority_class": role.spec.get("priorityClassName").text,
        "service_account": role.spec.get("serviceAccountName").text,
        "queue": job.source.get("metadata", "labels", _QUEUE_LABEL).text or job.spec.get("queue").text,
        "gang_scheduler": "volcano" if "volcano" in (scheduler, job.launcher) else None,
        "scheduler_name": None if scheduler in ("volcano", "default-scheduler") else scheduler,
        "privileged": role.privileged,
        "host_network": role.host_network,
    }
    for key, value in values.items():
        draft.set("kubernetes", key, to=value)
    for label, wanted in shared.items():
        draft.set("kubernetes", "node_selector", label, to=wanted)
    for key in ("runtimeClassName", "resourceClaims"):
        draft.set("kubernetes", "pod_patch", "spec", key, to=role.spec.get(key).value)
    if claims := role.container.get("resources", "claims").value:
        draft.set(
            "kubernetes", "pod_patch", "spec", "containers", to=[{"name": "sweep", "resources": {"claims": claims}}]
        )


def _selector(role: Role) -> dict[str, str]:
    labels = {key: _label(value) for key, value in role.spec.get("nodeSelector").entries().items()}
    required = role.spec.get("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    terms = required.get("nodeSelectorTerms").each()
    for rule in terms[0].get("matchExpressions").each() if len(terms) == 1 else ():
        if rule.get("operator").text == "In" and len(values := rule.get("values").each()) == 1:
            labels[rule.get("key").text] = _label(values[0])
    return labels


def _label(value: Field) -> str:
    return value.text.lower() if isinstance(value.value, bool) else value.text


def _resources(draft: Draft, job: Job, role: Role) -> None:
    by_fabric = {EFA_RESOURCE, "hugepages-2Mi"} if job.fabric == "efa" else set(list(role.rdma_resources)[:1])
    for name, count in role.resources.items():
        if name.endswith("/gpu"):
            draft.set("kubernetes", "gpu_resource", to=name if name != "nvidia.com/gpu" else None)
            draft.set("kubernetes", "gpus_per_node", to=count.number)
        elif name not in by_fabric and count.path[-2] == "limits":  # a request alone must not become a limit
            draft.set("kubernetes", "resources", name, to=count.text)


def _rdma(draft: Draft, role: Role) -> None:
    for name, count in list(role.rdma_resources.items())[:1]:
        draft.set("kubernetes", "rdma", "resource", to=name)
        draft.set("kubernetes", "rdma", "count", to=count.number)
        if len(role.networks) == 1 and (count.number or 0) > 1:
            draft.notes.append(f"The one network is now attached {count.text} times, once for each device.")
    draft.set("kubernetes", "rdma", "networks", to=[name for name, _ in role.networks])
    if not role.rdma_resources and (role.privileged or "/dev/infiniband" in role.mounts):
        draft.set("kubernetes", "rdma", "host_devices", to=True)


def _efa(draft: Draft, role: Role) -> None:
    if devices := role.resources.get(EFA_RESOURCE):
        draft.set("kubernetes", "efa", "devices", to=devices.number)
    else:
        draft.notes.append(f"The manifest requests no {EFA_RESOURCE}. The sweep does, which needs the device plugin.")
    if pages := role.resources.get("hugepages-2Mi"):
        draft.set("kubernetes", "efa", "huge_pages", to=pages.text)


def _tcpxo(draft: Draft, role: Role) -> None:
    if daemon := role.tcpxo_daemon:
        draft.set("kubernetes", "tcpxo", "daemon_image", to=daemon.get("image").text)
        draft.notes.append(
            "The daemon's image must be the release that is paired with the plugin on the nodes, and the sweep waits "
            "for its HEALTH_CHECK_LOG_FILE. Remove daemon_image to get a current one."
        )
    _gke_networks(draft, role, "tcpxo")


def _gke_networks(draft: Draft, role: Role, fabric: str = "gib") -> None:
    if interfaces := role.annotations.get("networking.gke.io/interfaces"):
        with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
            networks = [
                item["network"]
                for item in json.loads(interfaces.text)
                if not re.match("default$|gvnic", item["network"])
            ]
            draft.set("kubernetes", fabric, "networks", to=networks)


def _tcp(draft: Draft, role: Role) -> None:
    if role.daemon:
        draft.notes.append("GPUDirect-TCPX is not one of the fabrics. To test it, add its daemon with pod_patch.")
    for name, networks in role.annotations.items():
        if name.endswith("/networks"):
            draft.set("kubernetes", "pod_patch", "metadata", "annotations", name, to=networks.text)


_FABRICS: dict[str, Callable[[Draft, Role], None]] = {"tcp": _tcp, "efa": _efa, "tcpxo": _tcpxo, "gib": _gke_networks}


def _volumes(draft: Draft, job: Job, role: Role, values: list[str]) -> None:
    """A volume is kept if a setting points into it, as NCCL_TOPO_FILE does, or if it holds the benchmark."""
    paths = [PurePosixPath(part) for value in values for part in value.split(":")]
    paths += map(PurePosixPath, draft.data.get("nccl_tests", {}).values())
    volumes, mounts, dropped = {}, [], []
    for mount in role.container.get("volumeMounts").each():
        path = mount.get("mountPath").text.rstrip("/")
        volume = role.mounts.get(path)
        if not volume or path.startswith(("/dev/", "/var/run/secrets")):
            continue
        if FABRICS[job.fabric].libraries and path.startswith(_GKE_LIBRARIES):
            continue
        kinds = volume.entries().keys() & {"hostPath", "configMap", "persistentVolumeClaim", "nfs"}
        if kinds and any(wanted.is_relative_to(path) for wanted in paths):
            volumes[volume.get("name").text] = volume.value
            mounts.append(mount.value)
        else:
            dropped.append(path)
    draft.set("kubernetes", "volumes", to=list(volumes.values()))
    draft.set("kubernetes", "volume_mounts", to=mounts)
    if dropped:
        draft.notes.append(f"Not mounted, since the sweep brings its own program and data: {', '.join(dropped)}.")
