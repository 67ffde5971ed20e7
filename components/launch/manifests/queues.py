"""Kueue and the gang schedulers: what each wants on a workload and its pods."""

from dataclasses import dataclass

from ...kube.kinds import PLUGINS_GROUP, STATEFUL_SET, VOLCANO_GROUP, Kind, Object
from ...model.config.kubernetes import Kubernetes
from .patching import patched

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_HELD_BY = "kueue.x-k8s.io/pod-suspending-parent"
WORKLOADS = tuple(Kind(f"kueue.x-k8s.io/{version}", "Workload", "workloads") for version in ("v1beta2", "v1beta1"))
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


def unsuspended(workload: Object) -> Object:
    running: Object = {"suspend": None}
    return patched(workload, {"spec": {"runPolicy": running} if "runPolicy" in workload["spec"] else running})


def is_held(obj: Object) -> bool:
    """Whether a pod or a workload waits for a queue. Kueue holds a StatefulSet through marks on its pod template."""
    spec = obj["spec"]
    marks = spec["template"]["metadata"] if obj["kind"] == STATEFUL_SET.name else {}
    marked = any(key in (QUEUE_LABEL, _HELD_BY) for part in ("labels", "annotations") for key in marks.get(part, {}))
    return bool(marked or spec.get("schedulingGates") or spec.get("runPolicy", spec).get("suspend"))


def outside_its_group(settings: Kubernetes, pod: Object) -> Object:
    """For a dry run, which makes no PodGroup. Volcano up to 1.11 refuses a pod that names one which does not exist."""
    scheduler = _GANG_SCHEDULERS.get(settings.gang_scheduler)
    return patched(pod, {"metadata": {scheduler.section: {scheduler.key: None}}}) if scheduler else pod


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
