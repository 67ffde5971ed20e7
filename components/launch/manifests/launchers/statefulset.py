"""A StatefulSet. It restarts whatever exits, so its agents keep running until it is deleted."""

from ....kube.kinds import SERVICE, Kind, Object
from ..patching import in_container
from ..spec import Launch
from ..template import agent_command, worker_template
from .base import LauncherSpec, headless_service, worker_labels, workload_metadata

_STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")
_ORDINAL_LABEL = "apps.kubernetes.io/pod-index"


def _objects(launch: Launch) -> list[Object]:
    command = agent_command(launch, f"{launch.name}-0.{launch.name}", "--node-rank-from", "NODE_RANK", "--linger")
    rank = {"name": "NODE_RANK", "valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['{_ORDINAL_LABEL}']"}}}
    spec = {
        "serviceName": launch.name,
        "replicas": launch.size,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": worker_labels(launch)},
        "template": worker_template(launch, command, in_container({"env": [rank]}, restartPolicy="Always")),
    }
    return [headless_service(launch), _STATEFUL_SET.make(workload_metadata(launch), spec=spec)]


LAUNCHERS = {"statefulset": LauncherSpec(_objects, (_STATEFUL_SET, SERVICE), (_ORDINAL_LABEL, "0"))}
