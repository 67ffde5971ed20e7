"""What a launcher is, and the parts that several of them share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ....kube.kinds import SERVICE, Kind, Object
from ..naming import LAUNCH_LABEL, ROLE_LABEL
from ..queues import kueue_labels
from ..spec import Launch

INDEX_LABEL = "batch.kubernetes.io/job-completion-index"
TTL_S = 300  # time to read the last of the logs


@dataclass(frozen=True, kw_only=True)
class Launcher:
    kinds: tuple[Kind, ...]  # of the objects that it makes, the workload's first
    objects: Callable[[Launch], list[Object]]  # in the order in which to create them
    reporter: tuple[str, str]  # the label of the pod whose log carries node 0's frames
    operator: str = ""  # with the first version that has every field of those objects
    needs_every_pod: bool = False  # nothing starts while one pod is Pending
    scripts: Mapping[str, str] = field(default_factory=dict)  # to lie beside the node code, by file name


def workers(launch: Launch) -> dict[str, str]:
    return {LAUNCH_LABEL: launch.name, ROLE_LABEL: "worker"}


def headless_service(launch: Launch, suffix: str = "") -> Object:
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": workers(launch)}
    return SERVICE.make(launch.metadata(suffix), spec=spec)


def workload_metadata(launch: Launch, known_to_kueue: bool = True) -> Object:
    metadata = launch.metadata()
    if known_to_kueue:
        metadata["labels"] |= kueue_labels(launch.settings)
    return metadata | ({"annotations": dict(launch.settings.annotations)} if launch.settings.annotations else {})


def held_for_kueue(launch: Launch) -> Object:
    """Kueue's webhook would do this too; but where it does not watch the kind, the gang would jump the queue."""
    return {"suspend": True} if kueue_labels(launch.settings) else {}


def indexed_job_spec(launch: Launch, template: Object) -> Object:
    return {
        "completionMode": "Indexed",
        "completions": launch.size,
        "parallelism": launch.size,
        # No retries. Under `backoffLimit: 0` one failure would also delete node 0, before it had reported.
        "backoffLimitPerIndex": 0,
        "activeDeadlineSeconds": launch.deadline_s,
        "template": template,
    }
