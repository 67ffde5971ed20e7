"""A JobSet of one Indexed Job."""

from ....kube.kinds import JOB_SET, Object
from ..spec import Launch
from ..template import agent_command, renamed, worker_template
from .base import INDEX_LABEL, TTL_S, Launcher, held_for_kueue, indexed_job_spec, workload_metadata


def jobset_spec(launch: Launch, job_labels: dict[str, str]) -> Object:
    """The job and its container are both called `node`, as a TrainJob's runtime needs."""
    command = agent_command(launch, f"{launch.name}-node-0-0.{launch.name}", "--node-rank-from", "JOB_COMPLETION_INDEX")
    job = {
        "metadata": {"labels": launch.own_labels | job_labels},
        "spec": indexed_job_spec(launch, renamed(worker_template(launch, command), "node")),
    }
    return {
        "network": {"enableDNSHostnames": True, "publishNotReadyAddresses": True},
        "replicatedJobs": [{"name": "node", "replicas": 1, "template": job}],
    }


def _objects(launch: Launch) -> list[Object]:
    spec = held_for_kueue(launch) | {"ttlSecondsAfterFinished": TTL_S} | jobset_spec(launch, {})
    return [JOB_SET.make(workload_metadata(launch), spec=spec)]


LAUNCHER = Launcher(kinds=(JOB_SET,), objects=_objects, reporter=(INDEX_LABEL, "0"), operator="JobSet 0.6.0 or later")
