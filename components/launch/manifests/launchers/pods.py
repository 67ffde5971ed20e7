"""Plain Pods, named by a headless Service."""

from ....kube.kinds import POD, SERVICE, Object
from ....model.config.kubernetes import OWN_LABEL_PREFIX
from ..queues import kueue_pod_group
from ..spec import Launch
from ..template import agent_command, worker_template
from .base import LauncherSpec, headless_service

_RANK_LABEL = f"{OWN_LABEL_PREFIX}node-rank"


def _pod(launch: Launch, rank: int) -> Object:
    command = agent_command(launch, f"{launch.name}-0.{launch.name}", "--node-rank", str(rank))
    spec = {"hostname": f"{launch.name}-{rank}", "subdomain": launch.name, "activeDeadlineSeconds": launch.deadline_s}
    place = {"metadata": {"labels": {_RANK_LABEL: str(rank)}}, "spec": spec}
    return launch.pod(f"-{rank}", worker_template(launch, command, place, kueue_pod_group(launch)))


def _objects(launch: Launch) -> list[Object]:
    return [headless_service(launch), *(_pod(launch, rank) for rank in range(launch.size))]


LAUNCHERS = {"pods": LauncherSpec(_objects, (POD, SERVICE), (_RANK_LABEL, "0"))}
