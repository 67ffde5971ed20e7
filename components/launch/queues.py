"""Kueue and the gang schedulers: what each wants on a workload and its pods."""

from dataclasses import dataclass

from ..model.kubernetes import Kubernetes
from .kinds import PLUGINS_GROUP, VOLCANO_GROUP, Kind, Object

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
# An operator with gang scheduling turned on makes a group named as the workload, and will not share that name.
GROUP_SUFFIX = "-gang"


@dataclass(frozen=True)
class _GangScheduler:
    kind: Kind
    usual_name: str
    section: str  # of a pod's metadata, where `key` names its group
    key: str
    has_queues: bool = False


_GANG_SCHEDULERS: dict[str | None, _GangScheduler] = {
    "volcano": _GangScheduler(VOLCANO_GROUP, "volcano", "annotations", "scheduling.k8s.io/group-name", True),
    "scheduler-plugins": _GangScheduler(
        PLUGINS_GROUP, "scheduler-plugins-scheduler", "labels", "scheduling.x-k8s.io/pod-group"
    ),
}


def group_kind(settings: Kubernetes) -> Kind | None:
    scheduler = _GANG_SCHEDULERS.get(settings.gang_scheduler)
    return scheduler.kind if scheduler else None


def kueue_labels(settings: Kubernetes) -> dict[str, str]:
    """Empty unless the run goes through Kueue."""
    scheduler = _GANG_SCHEDULERS.get(settings.gang_scheduler)
    return {QUEUE_LABEL: settings.queue} if settings.queue and not (scheduler and scheduler.has_queues) else {}


def kueue_pod_group(settings: Kubernetes, name: str, size: int) -> Object:
    """A patch for pods whose owner Kueue does not know."""
    if not (labels := kueue_labels(settings)):
        return {}
    annotations = {"kueue.x-k8s.io/pod-group-total-count": str(size), "kueue.x-k8s.io/retriable-in-group": "false"}
    return {"metadata": {"labels": labels | {"kueue.x-k8s.io/pod-group-name": name}, "annotations": annotations}}


def scheduler_patch(settings: Kubernetes, name: str) -> Object:
    """Hands a pod to the site's scheduler, as a member of the group of the launch `name`."""
    if scheduler := _GANG_SCHEDULERS.get(settings.gang_scheduler):
        spec = {"schedulerName": settings.scheduler_name or scheduler.usual_name}
        return {"metadata": {scheduler.section: {scheduler.key: name + GROUP_SUFFIX}}, "spec": spec}
    return {"spec": {"schedulerName": settings.scheduler_name}}


def operator_group(settings: Kubernetes, minimum: int) -> Object:
    """For a `runPolicy`. Such an operator's own group would otherwise wait for every pod, in the default queue."""
    queue = {"queue": settings.queue} if settings.queue and not kueue_labels(settings) else {}
    return {"schedulingPolicy": {"minAvailable": minimum} | queue}


def pod_groups(settings: Kubernetes, metadata: Object, minimum: int, priority_class: str | None) -> list[Object]:
    if not (scheduler := _GANG_SCHEDULERS.get(settings.gang_scheduler)):
        return []
    # Volcano preempts by the group's priority, not by the pods'.
    extras = {"queue": settings.queue, "priorityClassName": priority_class} if scheduler.has_queues else {}
    return [scheduler.kind.make(metadata, spec={"minMember": minimum} | {k: v for k, v in extras.items() if v})]
