"""A PyTorchJob of Kubeflow's training operator."""

from ....kube.kinds import PYTORCH_JOB, Object
from ..fragments import in_container
from ..patching import patched
from ..queues import operator_group
from ..spec import Launch
from ..template import AGENT_PORT, agent_command, image, renamed, worker_template
from .base import TTL_S, Launcher, held_for_kueue, workload_metadata

_AWAIT_NAME = 'until getent hosts "$0" >/dev/null; do sleep 1; done'


def _worker(launch: Launch, template: Object, master: str) -> Object:
    """The operator's init container fails the job unless the master runs in 200 s, too soon for a node that is new."""
    if not launch.needs_new_nodes:
        return template
    waiting = {"name": "await-master", "image": image(launch), "command": ["sh", "-c", _AWAIT_NAME, master]}
    return patched(template, {"spec": {"initContainers": [waiting]}})


def _objects(launch: Launch) -> list[Object]:
    # The operator's RANK counts pods, not GPUs. The agent starts the ranks.
    master = f"{launch.name}-master-0"
    command = agent_command(launch, master, "--node-rank-from", "RANK")
    port = in_container({"ports": [{"name": "pytorchjob-port", "containerPort": AGENT_PORT}]})
    template = renamed(worker_template(launch, command, port), "pytorch")
    roles = (("Master", 1, template), ("Worker", launch.size - 1, _worker(launch, template, master)))
    replicas = {
        role: {"replicas": count, "restartPolicy": "Never", "template": pod} for role, count, pod in roles if count
    }
    policy = held_for_kueue(launch) | {
        "cleanPodPolicy": "Running",
        "activeDeadlineSeconds": launch.deadline_s,
        "ttlSecondsAfterFinished": TTL_S,
        **operator_group(launch.settings, launch.minimum),
    }
    return [PYTORCH_JOB.make(workload_metadata(launch), spec={"runPolicy": policy, "pytorchReplicaSpecs": replicas})]


LAUNCHER = Launcher(
    kinds=(PYTORCH_JOB,),
    objects=_objects,
    reporter=("training.kubeflow.org/replica-type", "master"),
    operator="the training operator 1.7 to 1.9",
)
