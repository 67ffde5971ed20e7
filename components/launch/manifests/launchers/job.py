"""An Indexed Job, which needs no operator."""

from ....kube.kinds import JOB, SERVICE, Object
from ..spec import Launch
from ..template import agent_command, worker_template
from .base import INDEX_LABEL, TTL_S, Launcher, headless_service, held_for_kueue, indexed_job_spec, workload_metadata


def _objects(launch: Launch) -> list[Object]:
    command = agent_command(launch, f"{launch.name}-0.{launch.name}", "--node-rank-from", "JOB_COMPLETION_INDEX")
    template = worker_template(launch, command, {"spec": {"subdomain": launch.name}})
    metadata, held = workload_metadata(launch), held_for_kueue(launch)
    if held and launch.minimum < launch.size:  # Kueue may then admit it with fewer pods
        metadata["annotations"] = metadata.get("annotations", {}) | {
            "kueue.x-k8s.io/job-min-parallelism": str(launch.minimum),
            "kueue.x-k8s.io/job-completions-equal-parallelism": "true",
        }
    spec = held | {"ttlSecondsAfterFinished": TTL_S} | indexed_job_spec(launch, template)
    return [headless_service(launch), JOB.make(metadata, spec=spec)]


LAUNCHER = Launcher(kinds=(JOB, SERVICE), objects=_objects, reporter=(INDEX_LABEL, "0"))
