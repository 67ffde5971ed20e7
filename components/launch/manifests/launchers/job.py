"""An Indexed Job, which needs no operator."""

from ....kube.kinds import JOB, SERVICE, Object
from ..queues import held_for_kueue
from ..spec import Launch
from ..template import agent_command, worker_template
from .base import TTL, LauncherSpec, headless_service, workload_metadata

FIRST_POD = ("batch.kubernetes.io/job-completion-index", "0")


def indexed_job_spec(launch: Launch, master: str, *patches: Object) -> Object:
    command = agent_command(launch, master, "--node-rank-from", "JOB_COMPLETION_INDEX")
    return {
        "completionMode": "Indexed",
        "completions": launch.size,
        "parallelism": launch.size,
        # No retries. Under `backoffLimit: 0` one failure would also delete node 0, before it had reported.
        "backoffLimitPerIndex": 0,
        "activeDeadlineSeconds": launch.deadline_s,
        "template": worker_template(launch, command, *patches),
    }


def _objects(launch: Launch) -> list[Object]:
    metadata, held = workload_metadata(launch), held_for_kueue(launch)
    if held and launch.minimum < launch.size:  # Kueue may then admit it with fewer pods
        metadata["annotations"] = metadata.get("annotations", {}) | {
            "kueue.x-k8s.io/job-min-parallelism": str(launch.minimum),
            "kueue.x-k8s.io/job-completions-equal-parallelism": "true",
        }
    spec = indexed_job_spec(launch, f"{launch.name}-0.{launch.name}", {"spec": {"subdomain": launch.name}})
    return [headless_service(launch), JOB.make(metadata, spec=held | TTL | spec)]


LAUNCHERS = {"job": LauncherSpec(_objects, (JOB, SERVICE), FIRST_POD)}
