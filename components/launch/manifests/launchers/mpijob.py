"""An MPIJob, in either version. mpirun starts one agent on each worker, and carries node 0's output back."""

from functools import partial

from ....kube.kinds import SERVICE, Kind, Object
from ..patching import CONTAINER, in_container
from ..queues import held_for_kueue, kueue_pod_group, operator_group
from ..spec import ROLE_LABEL, Launch
from ..template import CODE_FOLDER, agent_command, helper_template, worker_template
from .base import TTL, LauncherSpec, headless_service, workload_metadata

_V2BETA1 = Kind("kubeflow.org/v2beta1", "MPIJob", "mpijobs")
_V1ALPHA2 = Kind("kubeflow.org/v1alpha2", "MPIJob", "mpijobs")
_SSH_PORT = 2222  # on the host network, 22 is the node's own
_SAVED = "/dev/shm/nccl-sweep.env"

# A login through ssh has none of the container's variables: not the image's PATH, the fabric's, or the site's
# secrets. So each worker saves them, and the agent starts with those alone. MPI's own would mislead a second mpirun.
_SAVE = f"umask 077; export -p >{_SAVED}.new && mv {_SAVED}.new {_SAVED}"
_SSHD = (
    f"{_SAVE}; umask 022; mkdir -p /run/sshd; ls /etc/ssh/ssh_host_*_key &>/dev/null || ssh-keygen -A; "
    f"exec /usr/sbin/sshd -De -p {_SSH_PORT} -o StrictModes=no -o PidFile=none"
)
_IDLE = f"{_SAVE}; trap 'exit 0' TERM; sleep infinity & wait"
_SCRIPTS = {
    # Called by its full path, mpirun finds its daemon in the same place on the workers.
    "mpirun.sh": 'mpirun=$(command -v mpirun) || { echo "mpirun: not found" >&2; exit 127; }\nexec "$mpirun" "$@"\n',
    "restore.sh": (
        f"until [ -e {_SAVED} ]; do sleep 1; done\n"
        f'exec env -i NODE_RANK="$OMPI_COMM_WORLD_RANK" bash -c \'. {_SAVED}; cd "$PWD"; exec "$@"\' nccl-sweep "$@"\n'
    ),
}
# The workers' names reach DNS a moment after they are ready, and ssh does not retry a name that is unknown.
_AWAIT_WORKERS = (
    'while read -r host _; do until getent hosts "$host" >/dev/null; do sleep 1; done; done </etc/mpi/hostfile; '
    'exec "$@"'
)


def _launcher_template(launch: Launch, master: str, prefix: list[str], options: list[str]) -> Object:
    mpirun = [
        "bash", f"{CODE_FOLDER}/mpirun.sh", "--allow-run-as-root",
        "--hostfile", "/etc/mpi/hostfile",  # Open MPI 5 ignores the operator's variable
        "-np", str(launch.size), "--map-by", "ppr:1:node", "--bind-to", "none",
        "--mca", "plm_rsh_no_tree_spawn", "1", *options,
    ]  # fmt: skip
    agent = ["bash", f"{CODE_FOLDER}/restore.sh", *agent_command(launch, master, "--node-rank-from", "NODE_RANK")]
    resources = {"resources": {"requests": {"cpu": "100m", "memory": "256Mi"}}}
    # On the selected nodes, which have the image already. Never on the host network: Open MPI would take the worker
    # that shares its node's address for its own host, and start that agent here.
    pod = in_container(resources, nodeSelector=launch.settings.node_selector, priorityClassName=launch.priority_class)
    return helper_template(launch, "launcher", [*prefix, *mpirun, *agent], pod)


def _replicas(launch: Launch, launcher: Object, worker: Object) -> Object:
    return {
        "slotsPerWorker": max(launch.hardware.gpus, 1),
        "mpiReplicaSpecs": {
            "Launcher": {"replicas": 1, "restartPolicy": "Never", "template": launcher},
            "Worker": {"replicas": launch.size, "restartPolicy": "Never", "template": worker},
        },
    }


def _limits(launch: Launch) -> Object:
    """Under any other cleanPodPolicy, idle workers would hold their GPUs after the end."""
    return {"cleanPodPolicy": "Running", "backoffLimit": 0, "activeDeadlineSeconds": launch.deadline_s}


def _v2beta1(launch: Launch) -> list[Object]:
    ssh = f"-p {_SSH_PORT} -o ConnectionAttempts=10 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    prefix, options = (
        ["bash", "-c", _AWAIT_WORKERS, "nccl-sweep"],
        ["--mca", "plm_rsh_args", f"{ssh} -o LogLevel=ERROR"],
    )
    launcher = _launcher_template(launch, f"{launch.name}-worker-0.{launch.name}", prefix, options)
    probe = {"readinessProbe": {"tcpSocket": {"port": _SSH_PORT}, "periodSeconds": 2}}
    # The operator's deadline applies to the launcher, and there is no launcher while a worker is Pending.
    worker = worker_template(
        launch, ["bash", "-c", _SSHD], in_container(probe, activeDeadlineSeconds=launch.deadline_s)
    )
    # A pod group that counted the launcher would never fill, because the launcher is created after the workers run.
    policy = held_for_kueue(launch) | _limits(launch) | operator_group(launch) | TTL
    spec = {"launcherCreationPolicy": "WaitForWorkersReady", "runPolicy": policy} | _replicas(launch, launcher, worker)
    return [_V2BETA1.make(workload_metadata(launch), spec=spec)]


def _v1alpha2(launch: Launch) -> list[Object]:
    """Its workers are a StatefulSet, whose Service the operator names but does not create."""
    launcher = _launcher_template(launch, f"{launch.name}-worker-0.{launch.name}-worker", [], [])
    launcher["spec"]["automountServiceAccountToken"] = True  # it reaches the workers through `kubectl exec`
    worker = worker_template(launch, ["bash", "-c", _IDLE], kueue_pod_group(launch))
    spec: Object = _limits(launch) | {"mainContainer": CONTAINER} | _replicas(launch, launcher, worker)
    del spec["mpiReplicaSpecs"]["Worker"]["restartPolicy"]
    job = _V1ALPHA2.make(workload_metadata(launch, known_to_kueue=False), spec=spec)
    return [headless_service(launch, "-worker"), job]


_mpi_launcher = partial(LauncherSpec, reporter=(ROLE_LABEL, "launcher"), needs_every_pod=True, scripts=_SCRIPTS)
LAUNCHERS = {
    "mpijob": _mpi_launcher(_v2beta1, (_V2BETA1,), operator="mpi-operator 0.5.0 or later"),
    "mpijob-v1alpha2": _mpi_launcher(_v1alpha2, (_V1ALPHA2, SERVICE), operator="mpi-operator 0.2 or 0.3"),
}
