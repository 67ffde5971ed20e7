"""The NCCL jobs among a manifest's objects, whatever their kind, as roles of pods."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from ..core.hardware.fabrics import FABRICS
from ..model.errors import InputError
from ..readers.manifest import Field
from .roles import Role, Setting, expand_setting

KUBEFLOW = ("pytorchjob", "mpijob", "mpijob-v1", "mpijob-v1alpha2")
OTHER = "other"  # a kind of which only the pod templates are understood
RUNTIMES = ("TrainingRuntime", "ClusterTrainingRuntime")


@dataclass(frozen=True, eq=False)
class Job:
    launcher: str  # the configuration's word for it where there is one
    source: Field
    roles: list[Role]
    objects: list[Field]  # all of the file's
    runtime: Field | None = None  # a TrainJob's, if it is in the file

    @property
    def spec(self) -> Field:
        return self.source.get("spec")

    @property
    def name(self) -> str:
        return name_of(self.source)

    @property
    def policy(self) -> Field:
        """Where deadline, retries and clean-up are set. MPIJob v1alpha2 has them right under `spec`."""
        return self.spec if self.launcher == "mpijob-v1alpha2" else self.spec.get("runPolicy")

    @cached_property
    def mpi_launcher(self) -> Role | None:
        launchers = [role for role in self.roles if role.name.lower() == "launcher" and self.launcher.startswith("mpi")]
        return next(iter(launchers or [role for role in self.roles if role.mpirun]), None)

    @cached_property
    def workers(self) -> list[Role]:
        """The roles in which ranks run."""
        others = [role for role in self.roles if role is not self.mpi_launcher]
        trainers = [role for role in self.roles if self.launcher == "trainjob" and role.name == "node"]
        with_gpus = [role for role in self.roles if role.has_gpus]
        return trainers or with_gpus or others or self.roles

    @cached_property
    def pods(self) -> int | None:
        counts = [role.replicas for role in self.workers]
        return None if None in counts else sum(filter(None, counts))

    @property
    def several_pods(self) -> bool:
        return self.pods != 1

    @property
    def ranks_inherit_env(self) -> bool:
        """Ranks that start through ssh see nothing of their container's environment; through kubectl exec they do."""
        return not self.mpi_launcher or self.launcher in ("mpijob-v1", "mpijob-v1alpha2") or not self.several_pods

    def rank_settings(self, role: Role) -> dict[str, Setting]:
        """What the ranks in `role` are given, as far as the manifest shows."""
        launcher = self.mpi_launcher
        if not launcher:
            return role.settings
        if not launcher.mpirun or launcher.runs_the_sweep:
            return role.settings | launcher.settings
        found = dict(role.settings) if self.ranks_inherit_env else {}
        found |= launcher.settings if self.forwards_everything else {}
        for name, value in launcher.mpirun.forwarded().items():
            if value is not None:
                found[name] = Setting(
                    name, expand_setting(name, value, launcher.settings), launcher.mpirun.command.field
                )
            elif name in launcher.settings:
                found[name] = launcher.settings[name]
        return found

    @property
    def forwards_everything(self) -> bool:
        """Intel MPI and MPICH do, and a script that builds its own list of `-x` may."""
        mpirun = self.mpi_launcher and self.mpi_launcher.mpirun
        computed = bool(mpirun and "".join(mpirun.program[:1]).startswith("$"))
        hydra = bool(mpirun and mpirun.has("genv", "genvall", "ppn"))
        return computed or hydra or self.spec.get("mpiImplementation").text in ("Intel", "MPICH")

    @cached_property
    def fabric(self) -> str:
        role = self.workers[0]
        settings = self.rank_settings(role)
        names = " ".join([*settings, *role.resources, *(name for name, _ in role.networks)])
        provider = settings["FI_PROVIDER"].value if "FI_PROVIDER" in settings else None
        for name, fabric in reversed(FABRICS.items()):
            by_variable = (fabric.variable_prefix and fabric.variable_prefix in names) or (
                fabric.plugin and provider == name
            )
            installed = fabric.verbs and fabric.libraries and fabric.libraries.rpartition("/")[0] in role.mounts
            by_daemon = fabric.profile and not fabric.verbs and role.tcpxo_daemon
            if installed or by_variable or by_daemon or fabric.resource in role.resources:
                return name
        devices = any(path.startswith("/dev/infiniband") for path in role.mounts)
        set_up = settings.keys() & {"NCCL_IB_HCA", "NCCL_IB_GID_INDEX"} and not _asks_for_tcp(settings)
        if role.rdma_resources or devices or set_up:
            return "roce" if re.search(r"(?i)(?<!p)roce|NCCL_IB_(GID_INDEX|TC)\b", names) else "infiniband"
        return "tcp"


def _asks_for_tcp(settings: dict[str, Setting]) -> bool:
    values = " ".join(f"{name}={setting.value}" for name, setting in settings.items())
    return bool(
        re.search(r"NCCL_IB_DISABLE=1|NCCL_NET_PLUGIN=none|NCCL_NET=(?i:socket)|NCCL_IB_HCA=(eth|en[ops]|none)", values)
    )


def name_of(source: Field) -> str:
    return (source.get("metadata", "name") or source.get("metadata", "generateName")).text


def find_jobs(objects: list[Field]) -> list[Job]:
    maps = {name_of(one): one for one in objects if one.get("kind").text == "ConfigMap"}
    maps |= {f"claim/{name_of(one)}": one for one in objects if one.get("kind").text.startswith("ResourceClaim")}
    # `kubectl get all` lists a job and its pods, and a TrainJob stands for its runtime.
    present = {(one.get("kind").text, name_of(one)) for one in objects}
    used = {one.get("spec", "runtimeRef", "name").text for one in objects}
    jobs = []
    for one in objects:
        kind, owners = one.get("kind").text, one.get("metadata", "ownerReferences").each()
        owned = any((owner.get("kind").text, owner.get("name").text) in present for owner in owners)
        if not owned and not (kind in RUNTIMES and name_of(one) in used):
            job = _KINDS.get(kind, _other)(one, objects, maps)
            ordinary = kind in _ORDINARY or job.launcher == OTHER
            if job.roles and (not ordinary or any(map(_uses_nccl, job.roles))):
                jobs.append(job)
    if not jobs:
        raise InputError(
            f"{objects[0].origin.file}: holds no NCCL job, that is, no pod template that asks for GPUs, sets "
            f"NCCL_ variables or runs mpirun or torchrun; give the object that has the job's pods"
        )
    return list(_with_pods_joined(jobs))


def _uses_nccl(role: Role) -> bool:
    named = any(name.startswith(("NCCL_", "FI_", "MASTER_ADDR")) for name in role.settings)
    said = re.search(r"nccl|torch", f"{role.name} {role.image.text} {role.text}")
    return bool(role.gpus or role.rdma_resources or role.mpirun or named or said)


def _with_pods_joined(jobs: list[Job]) -> Iterator[Job]:
    """Pods of one owner, or of none, in one namespace are one job."""
    groups: dict[tuple[str, ...], list[Job]] = {}
    for job in jobs:
        if job.source.get("kind").text != "Pod":
            yield job
            continue
        metadata = job.source.get("metadata")
        owners = [owner.get("name").text for owner in metadata.get("ownerReferences").each()]
        groups.setdefault((metadata.get("namespace").text, *owners), []).append(job)
    for group in groups.values():
        yield replace(group[0], roles=[job.roles[0] for job in group])


Maps = dict[str, Field]


def _count(field: Field) -> int | None:
    return 1 if field.value is None else field.number


def _kubeflow(source: Field, objects: list[Field], maps: Maps) -> Job:
    if source.get("kind").text == "PyTorchJob":
        launcher, specs = "pytorchjob", source.get("spec", "pytorchReplicaSpecs")
    else:
        version = source.get("apiVersion").text.rpartition("/")[2]
        old = "mpijob-v1alpha2" if version.startswith("v1alpha") else "mpijob"
        launcher, specs = "mpijob-v1" if version == "v1" else old, source.get("spec", "mpiReplicaSpecs")
    roles = [
        Role(name, _count(spec.get("replicas")), spec.get("template"), spec, maps)
        for name, spec in specs.entries().items()
    ]
    return Job(launcher, source, roles, objects)


def _job(source: Field, objects: list[Field], maps: Maps) -> Job:
    spec = source.get("spec", "jobTemplate", "spec") or source.get("spec")
    if spec.get("tasks"):  # Volcano's kind of the same name
        tasks = spec.get("tasks").each()
        roles = [Role(t.get("name").text, _count(t.get("replicas")), t.get("template"), t, maps) for t in tasks]
        return Job("volcano", source, roles, objects)
    role = Role(name_of(source), _count(spec.get("parallelism")), spec.get("template"), spec, maps)
    return Job("job", source, [role], objects)


def _replicated(spec: Field, maps: Maps) -> list[Role]:
    roles = []
    for replicated in spec.get("replicatedJobs").each():
        inner = replicated.get("template", "spec")
        jobs, pods = _count(replicated.get("replicas")), _count(inner.get("parallelism"))
        count = None if jobs is None or pods is None else jobs * pods
        roles.append(Role(replicated.get("name").text, count, inner.get("template"), inner, maps))
    return roles


def _jobset(source: Field, objects: list[Field], maps: Maps) -> Job:
    return Job("jobset", source, _replicated(source.get("spec"), maps), objects)


def _trainjob(source: Field, objects: list[Field], maps: Maps) -> Job:
    wanted = source.get("spec", "runtimeRef", "name").text or name_of(source)
    runtime = next((one for one in objects if one.get("kind").text in RUNTIMES and name_of(one) == wanted), None)
    trainer = source.get("spec", "trainer")
    nodes = trainer.get("numNodes") or (runtime or source).get("spec", "mlPolicy", "numNodes")
    roles = _replicated(runtime.get("spec", "template", "spec"), maps) if runtime else []
    roles = roles or [Role("node", None, trainer.get("template"), trainer, maps)]
    count = _count(nodes) if runtime else nodes.number
    # Under MPI the trainer's command is the launcher's.
    commanded = "launcher" if any(role.name == "launcher" for role in roles) else "node"
    roles = [replace(role, replicas=count) if role.name == "node" else role for role in roles]
    roles = [replace(role, trainer=trainer or None) if role.name == commanded else role for role in roles]
    return Job("trainjob", source, roles, objects, runtime)


def _statefulset(source: Field, objects: list[Field], maps: Maps) -> Job:
    spec = source.get("spec")
    role = Role(name_of(source), _count(spec.get("replicas")), spec.get("template"), spec, maps)
    return Job("statefulset", source, [role], objects)


def _pod(source: Field, objects: list[Field], maps: Maps) -> Job:
    launcher = "owned-pods" if source.get("metadata", "ownerReferences") else "pods"
    return Job(launcher, source, [Role(name_of(source), 1, source, source.get("spec"), maps)], objects)


def _other(source: Field, objects: list[Field], maps: Maps) -> Job:
    # Each replica of these is a job by itself.
    alone = source.get("kind").text in ("Deployment", "ReplicaSet", "DaemonSet", "ReplicationController")
    roles = []
    for holder, template in _pod_templates(source.get("spec"), source):
        name = (holder.get("groupName") or holder.get("name")).text or str(template.path[-1])
        roles.append(Role(name, 1 if alone else None, template, holder, maps))
    return Job(OTHER, source, roles, objects)


def _pod_templates(field: Field, holder: Field) -> Iterator[tuple[Field, Field]]:
    if field.get("spec", "containers").each():
        yield holder, field
    else:
        for inner in (*field.entries().values(), *field.each()):
            yield from _pod_templates(inner, field)


_KINDS: dict[str, Callable[[Field, list[Field], Maps], Job]] = {
    "PyTorchJob": _kubeflow,
    "MPIJob": _kubeflow,
    "JobSet": _jobset,
    "TrainJob": _trainjob,
    **dict.fromkeys(RUNTIMES, _trainjob),
    "Job": _job,
    "CronJob": _job,
    "StatefulSet": _statefulset,
    "Pod": _pod,
}
# Kinds that run all sorts of things.
_ORDINARY = ("Job", "CronJob", "StatefulSet", "Pod")
