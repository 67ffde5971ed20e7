"""A PyTorchJob of Kubeflow's training operator."""

from ..fragments import in_container
from ..kinds import PYTORCH_JOB, Object
from ..spec import Launch
from ..template import AGENT_PORT, agent_command, renamed, worker_template
from .base import TTL_S, Launcher, held_for_kueue, workload_metadata


def _objects(launch: Launch) -> list[Object]:
    # The operator's RANK counts pods, not GPUs. The agent starts the ranks.
    command = agent_command(launch, f"{launch.name}-master-0", "--node-rank-from", "RANK")
    port = in_container({"ports": [{"name": "pytorchjob-port", "containerPort": AGENT_PORT}]})
    replicas = {
        role: {
            "replicas": count,
            "restartPolicy": "Never",
            "template": renamed(worker_template(launch, command, port), "pytorch"),
        }
        for role, count in (("Master", 1), ("Worker", launch.size - 1))
        if count
    }
    policy = held_for_kueue(launch) | {
        "cleanPodPolicy": "Running",
        "activeDeadlineSeconds": launch.deadline_s,
        "ttlSecondsAfterFinished": TTL_S,
    }
    return [PYTORCH_JOB.make(workload_metadata(launch), spec={"runPolicy": policy, "pytorchReplicaSpecs": replicas})]


LAUNCHER = Launcher(kinds=(PYTORCH_JOB,), objects=_objects, reporter=("training.kubeflow.org/replica-type", "master"))
