"""A StatefulSet. It restarts whatever exits, so its agents linger until it is deleted."""

from ....kube.kinds import SERVICE, STATEFUL_SET, Object
from ..fragments import in_container
from ..spec import Launch
from ..template import agent_command, worker_template
from .base import Launcher, headless_service, workers, workload_metadata

_ORDINAL_LABEL = "apps.kubernetes.io/pod-index"


def _objects(launch: Launch) -> list[Object]:
    command = agent_command(launch, f"{launch.name}-0.{launch.name}", "--node-rank-from", "NODE_RANK", "--linger")
    rank = {"name": "NODE_RANK", "valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['{_ORDINAL_LABEL}']"}}}
    spec = {
        "serviceName": launch.name,
        "replicas": launch.size,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": workers(launch)},
        "template": worker_template(launch, command, in_container({"env": [rank]}, restartPolicy="Always")),
    }
    return [headless_service(launch), STATEFUL_SET.make(workload_metadata(launch), spec=spec)]


LAUNCHER = Launcher(kinds=(STATEFUL_SET, SERVICE), objects=_objects, reporter=(_ORDINAL_LABEL, "0"))
