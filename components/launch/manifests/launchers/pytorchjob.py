"""A PyTorchJob of Kubeflow's training operator."""

from ....kube.kinds import Kind, Object
from ..patching import in_container, patched
from ..queues import held_for_kueue, operator_group
from ..spec import Launch
from ..template import AGENT_PORT, agent_command, image, worker_template
from .base import TTL, LauncherSpec, workload_metadata

_PYTORCH_JOB = Kind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
_MASTER_POD = ("training.kubeflow.org/replica-type", "master")
_AWAIT_NAME = 'until getent hosts "$0" >/dev/null; do sleep 1; done'


def _objects(launch: Launch) -> list[Object]:
    master = f"{launch.name}-master-0"
    # The operator's RANK counts pods, not GPUs. The agent starts the ranks.
    command = agent_command(launch, master, "--node-rank-from", "RANK")
    port = in_container({"ports": [{"name": "pytorchjob-port", "containerPort": AGENT_PORT}]})
    template = worker_template(launch, command, port)
    template["spec"]["containers"][0]["name"] = "pytorch"  # the operator requires this name
    replicas = {"Master": {"replicas": 1, "restartPolicy": "Never", "template": template}}
    if launch.needs_new_nodes:
        # The operator's init container fails the job unless the master runs within 200 s, too soon for a new node.
        wait = {"name": "await-master", "image": image(launch), "command": ["sh", "-c", _AWAIT_NAME, master]}
        template = patched(template, {"spec": {"initContainers": [wait]}})
    if launch.size > 1:
        replicas["Worker"] = {"replicas": launch.size - 1, "restartPolicy": "Never", "template": template}
    limits = {"cleanPodPolicy": "Running", "activeDeadlineSeconds": launch.deadline_s}
    policy = held_for_kueue(launch) | limits | TTL | operator_group(launch)
    return [_PYTORCH_JOB.make(workload_metadata(launch), spec={"runPolicy": policy, "pytorchReplicaSpecs": replicas})]


LAUNCHERS = {"pytorchjob": LauncherSpec(_objects, (_PYTORCH_JOB,), _MASTER_POD, "the training operator 1.7 to 1.9")}
