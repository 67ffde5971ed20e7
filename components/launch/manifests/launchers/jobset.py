"""A JobSet of one Indexed Job."""

from ....kube.kinds import Kind, Object
from ..queues import held_for_kueue
from ..spec import Launch
from .base import TTL, LauncherSpec, workload_metadata
from .job import FIRST_POD, indexed_job_spec

_JOB_SET = Kind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")


def jobset_spec(launch: Launch, job_labels: dict[str, str]) -> Object:
    """The job and its container are both called `node`, as a TrainJob's runtime needs."""
    spec = indexed_job_spec(launch, f"{launch.name}-node-0-0.{launch.name}")
    spec["template"]["spec"]["containers"][0]["name"] = "node"
    job = {"metadata": {"labels": launch.own_labels | job_labels}, "spec": spec}
    return {
        "network": {"enableDNSHostnames": True, "publishNotReadyAddresses": True},
        "replicatedJobs": [{"name": "node", "replicas": 1, "template": job}],
    }


def _objects(launch: Launch) -> list[Object]:
    return [_JOB_SET.make(workload_metadata(launch), spec=held_for_kueue(launch) | TTL | jobset_spec(launch, {}))]


LAUNCHERS = {"jobset": LauncherSpec(_objects, (_JOB_SET,), FIRST_POD, "JobSet 0.6.0 or later")}
