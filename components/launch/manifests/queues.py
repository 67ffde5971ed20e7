"""Kueue and the gang schedulers: what each needs on a workload and its pods."""

from dataclasses import dataclass

from ...kube.kinds import Kind, Object
from ...model.config.kubernetes import Kubernetes
from .patching import patched
from .spec import Launch

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_HELD_BY = "kueue.x-k8s.io/pod-suspending-parent"
WORKLOADS = tuple(Kind(f"kueue.x-k8s.io/{version}", "Workload", "workloads") for version in ("v1beta2", "v1beta1"))
# An operator with gang scheduling turned on makes a group named like the workload, so ours needs another name.
_GROUP_SUFFIX = "-gang"


@dataclass(frozen=True)
class GangScheduler:
    kind: Kind  # of its pod groups
    default_name: str
    section: str  # of a pod's metadata, where `key` names its group
    key: str
    has_queues: bool = False


_VOLCANO_GROUP = Kind("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups")
_PLUGINS_GROUP = Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups")
GANG_SCHEDULERS: dict[str | None, GangScheduler] = {
    "volcano": GangScheduler(_VOLCANO_GROUP, "volcano", "annotations", "scheduling.k8s.io/group-name", True),
    "scheduler-plugins": GangScheduler(
        _PLUGINS_GROUP, "scheduler-plugins-scheduler", "labels", "scheduling.x-k8s.io/pod-group"
    ),
}


def kueue_labels(settings: Kubernetes) -> dict[str, str]:
    """Empty unless the run goes through Kueue."""
    scheduler = GANG_SCHEDULERS.get(settings.gang_scheduler)
    return {QUEUE_LABEL: settings.queue} if settings.queue and not (scheduler and scheduler.has_queues) else {}


def held_for_kueue(launch: Launch) -> Object:
    """Kueue's webhook suspends a workload too, but one of a kind that it does not watch would skip the queue."""
    return {"suspend": True} if kueue_labels(launch.settings) else {}


def kueue_pod_group(launch: Launch) -> Object:
    """A patch for pods whose owner Kueue does not know."""
    if not (labels := kueue_labels(launch.settings)):
        return {}
    labels["kueue.x-k8s.io/pod-group-name"] = launch.name
    notes = {"kueue.x-k8s.io/pod-group-total-count": str(launch.size), "kueue.x-k8s.io/retriable-in-group": "false"}
    return {"metadata": {"labels": labels, "annotations": notes}}


def run_policy(workload: Object) -> Object:
    """The part of a workload's spec that holds `suspend`."""
    spec: Object = workload.get("spec", {})
    return spec.get("runPolicy") or spec


def is_held(obj: Object) -> bool:
    """Whether a pod or a workload waits for a queue. Kueue holds a StatefulSet through marks on its pod template."""
    marks = obj["spec"]["template"]["metadata"] if obj["kind"] == "StatefulSet" else {}
    marked = any(key in (QUEUE_LABEL, _HELD_BY) for part in ("labels", "annotations") for key in marks.get(part, {}))
    return bool(marked or obj["spec"].get("schedulingGates") or run_policy(obj).get("suspend"))


def outside_its_group(settings: Kubernetes, pod: Object) -> Object:
    """For a dry run, which makes no PodGroup. Volcano up to 1.11 refuses a pod that names one which does not exist."""
    scheduler = GANG_SCHEDULERS.get(settings.gang_scheduler)
    return patched(pod, {"metadata": {scheduler.section: {scheduler.key: None}}}) if scheduler else pod


def scheduler_patch(launch: Launch) -> Object:
    """A patch that hands a pod to the site's scheduler, as a member of the launch's pod group."""
    if scheduler := GANG_SCHEDULERS.get(launch.settings.gang_scheduler):
        spec = {"schedulerName": launch.settings.scheduler_name or scheduler.default_name}
        return {"metadata": {scheduler.section: {scheduler.key: launch.name + _GROUP_SUFFIX}}, "spec": spec}
    return {"spec": {"schedulerName": launch.settings.scheduler_name}}


def operator_group(launch: Launch) -> Object:
    """For a `runPolicy`. The operator's own pod group would otherwise wait for every pod, in the default queue."""
    queue = {"queue": launch.settings.queue} if launch.settings.queue and not kueue_labels(launch.settings) else {}
    return {"schedulingPolicy": {"minAvailable": launch.minimum} | queue}


def pod_groups(launch: Launch) -> list[Object]:
    if not (scheduler := GANG_SCHEDULERS.get(launch.settings.gang_scheduler)):
        return []
    # Volcano preempts by the group's priority, not by the pods'.
    volcano = {"queue": launch.settings.queue, "priorityClassName": launch.priority_class}
    spec = patched({"minMember": launch.minimum}, volcano if scheduler.has_queues else {})
    return [scheduler.kind.make(launch.metadata(_GROUP_SUFFIX), spec=spec)]
