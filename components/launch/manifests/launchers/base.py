"""What a Kubernetes launcher defines, and the parts that several of them share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ....kube.kinds import SERVICE, Kind, Object
from ..queues import kueue_labels
from ..spec import LAUNCH_LABEL, ROLE_LABEL, Launch

TTL = {"ttlSecondsAfterFinished": 300}  # time to read the last of the logs


@dataclass(frozen=True)
class LauncherSpec:
    objects: Callable[[Launch], list[Object]]  # in the order in which to create them
    kinds: tuple[Kind, ...]  # of those objects, the workload's first; the permissions and cleanup follow from these
    reporter: tuple[str, str]  # the label of the pod whose log carries node 0's results
    operator: str = ""  # if it needs one, with the first version that has every field of those objects
    needs_every_pod: bool = False  # nothing starts while one pod is Pending
    scripts: Mapping[str, str] = field(default_factory=dict)  # mounted beside the node code, by file name


def worker_labels(launch: Launch) -> dict[str, str]:
    return {LAUNCH_LABEL: launch.name, ROLE_LABEL: "worker"}


def headless_service(launch: Launch, suffix: str = "") -> Object:
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": worker_labels(launch)}
    return SERVICE.make(launch.metadata(suffix), spec=spec)


def workload_metadata(launch: Launch, known_to_kueue: bool = True) -> Object:
    metadata = launch.metadata()
    if known_to_kueue:
        metadata["labels"] |= kueue_labels(launch.settings)
    return metadata | ({"annotations": dict(launch.settings.annotations)} if launch.settings.annotations else {})
