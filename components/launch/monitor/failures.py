"""What Kubernetes knows about a pod that went wrong, as a finding.

None of these fails a run: they say why it is incomplete, and blame no hardware.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from ...core.types.findings import Finding
from ...kube.kinds import Object, true_condition

_AGAIN = "Run it again. This says nothing against the hardware."
_KINDS = {
    "preempted": (
        "The pod was preempted",
        "Run it again when the cluster is quieter, or set kubernetes.priority_class.",
    ),
    "pod-evicted": ("The pod was evicted", _AGAIN),
    "pod-deleted": ("The pod was deleted from outside the run", _AGAIN),
    "node-lost": ("The node was lost", "See its conditions with `kubectl describe node`, and run it again."),
    "pod-out-of-memory": (
        "The container ran out of memory (OOMKilled)",
        "Raise the memory in kubernetes.resources, or lower sweep.max_bytes. /dev/shm counts towards it.",
    ),
    "image-pull": ("The image cannot be pulled", "Check kubernetes.image and kubernetes.image_pull_secrets."),
    "image-incomplete": (
        "The image lacks a program that the run needs",
        "Use an image with Python 3.10 or later, or give its path in kubernetes.python. "
        "An MPIJob also needs bash and mpirun, and v2beta1 needs sshd.",
    ),
    "pod-not-started": ("The pod could not start", "Mend that, and run it again."),
    "pod-failed": ("The pod failed", "Its last lines are in the record's evidence."),
    "run-timeout": ("The run reached its time limit", "Raise timeouts.run_s, or sweep less."),
    "workload-failed": ("Kubernetes ended the workload", "Its events are in the record's evidence."),
    "no-capacity": (
        "There are too few free nodes",
        "Run it again later, or lower nodes.min. This says nothing against the hardware.",
    ),
    "queue-refused": (
        "Kueue will not admit the pods",
        "Check kubernetes.queue against `kubectl get localqueues`, and that queue's flavors and quota.",
    ),
    "queue-evicted": ("Kueue evicted the workload", _AGAIN),
    "quota-exceeded": ("A quota is in the way", "Raise the quota, ask for fewer nodes, or use another namespace."),
    "pod-security": (
        "Pod Security refuses the pods",
        "Give the workers a namespace of their own, labelled pod-security.kubernetes.io/enforce=privileged, "
        "and name it in kubernetes.namespace.",
    ),
    "permission-missing": ("A permission is missing", "Apply the rbac.yaml that `nccl-sweep compile` writes."),
    "api-error": ("Kubernetes did not do what was asked", "Mend that, and run it again."),
    "results-lost": ("Part of the results did not come through node 0's log", "Run it again."),
    "cleanup-failed": ("The run's objects could not be removed", "Run `nccl-sweep cleanup`, or wait for the deadline."),
}
# These also befall pods when another one has gone wrong, so they are a cause only if they come first.
FALLOUT = ("pod-deleted", "pod-failed", "workload-failed", "results-lost")

# The reasons of the condition DisruptionTarget.
_DISRUPTIONS = {
    "PreemptionByScheduler": "preempted",
    "DeletionByTaintManager": "pod-evicted",
    "EvictionByEvictionAPI": "pod-evicted",
    "TerminationByKubelet": "pod-evicted",
    "DeletionByPodGC": "node-lost",
}
_POD_REASONS = {
    "Evicted": "pod-evicted",
    "Terminated": "pod-evicted",  # the node is shutting down
    "Preempting": "preempted",
    "NodeLost": "node-lost",
    "DeadlineExceeded": "run-timeout",
}
_WAITING_REASONS = {
    "ErrImagePull": "image-pull",
    "ImagePullBackOff": "image-pull",
    "InvalidImageName": "image-pull",
    "ErrImageNeverPull": "image-pull",
    "CreateContainerConfigError": "pod-not-started",
    "CreateContainerError": "pod-not-started",
    "RunContainerError": "pod-not-started",
}
_REFUSALS = {
    "exceeded quota|failed quota": "quota-exceeded",
    "violates PodSecurity": "pod-security",
    r"cannot \w+ resource": "permission-missing",
}
# A registry that many nodes call at once, and a kubelet that is busy, get over these by themselves.
PASSING = re.compile(
    r"QPS exceeded|too ?many ?requests|failed to sync \w+ cache|deadline exceeded|Back-off pulling image \"[^\"]*\"$",
    re.IGNORECASE,
)
_NO_PROGRAM = re.compile(
    r'exec: "([^"]+)": (?:executable file not found|stat )|([^\s:]+): (?:(?:command )?not found|No such file)'
)


def trouble(code: str, detail: str = "", node: str | None = None) -> Finding:
    summary, fix = _KINDS[code]
    detail = " ".join(detail.split()).rstrip(".")[:1500]
    return Finding(
        code=code, status="warn", node=node, message=f"{summary}: {detail}." if detail else f"{summary}.", fix=fix
    )


def is_trouble(finding: Finding) -> bool:
    return finding.code in _KINDS


def refusal(message: str) -> Finding:
    """From the API server's words, whether it gave them to us or to a controller."""
    code = next((code for pattern, code in _REFUSALS.items() if re.search(pattern, message)), "api-error")
    return trouble(code, re.sub(r'^(Error creating: )?pods "[^"]*" is forbidden: ', "", message))


def queue_eviction(reason: str, message: str, node: str | None = None) -> Finding:
    """From Kueue's reason, which on a pod has the prefix WorkloadEvictedDueTo."""
    if reason.endswith("Preempted"):
        return trouble("preempted", f"Kueue says: {message}", node)
    if reason.endswith("PodsReadyTimeout"):
        found = trouble("queue-evicted", "not all of its pods were ready within Kueue's waitForPodsReady timeout", node)
        return replace(found, fix="Pull the image onto the nodes beforehand, or have that timeout raised.")
    return trouble("queue-evicted", f"{reason}: {message}", node)


def pod_trouble(pod: Object, gone: bool = False) -> Finding | None:
    status, node = pod.get("status", {}), pod["spec"].get("nodeName")
    found = [trouble(code, detail, node) for code, detail in _container_troubles(pod)]
    if out_of_memory := next((finding for finding in found if finding.code == "pod-out-of-memory"), None):
        return out_of_memory
    if stopped := true_condition(pod, "TerminationTarget"):  # by Kueue
        return queue_eviction(stopped["reason"], stopped.get("message", ""), node)
    if disruption := true_condition(pod, "DisruptionTarget"):
        return trouble(_DISRUPTIONS.get(disruption["reason"], "pod-evicted"), disruption.get("message", ""), node)
    if status.get("phase") == "Failed" and status.get("reason"):
        code = _POD_REASONS.get(status["reason"], "pod-not-started")
        return trouble(code, status.get("message") or status["reason"], node)
    if gone or pod["metadata"].get("deletionTimestamp"):
        return trouble("pod-deleted", node=node)
    return next(iter(found), None)


def termination(container: Object) -> Object:
    """How it ended, even if it has been restarted since. Empty if it never has."""
    return container.get("state", {}).get("terminated") or container.get("lastState", {}).get("terminated") or {}


def _container_troubles(pod: Object) -> Iterator[tuple[str, str]]:
    status = pod.get("status", {})
    # A sidecar is killed when the pod's work is done, which is no failure.
    mains = status.get("containerStatuses", [])
    done = mains and all("terminated" in container.get("state", {}) for container in mains)
    for container in mains if done else [*mains, *status.get("initContainerStatuses", [])]:
        if ended := termination(container):
            yield from _ending(container, ended)
        waiting = container.get("state", {}).get("waiting", {})
        if (code := _WAITING_REASONS.get(waiting.get("reason"))) and not PASSING.search(waiting.get("message", "")):
            words = waiting.get("message") or waiting["reason"]
            yield _missing_program(container, words) or (code, words)


def _ending(container: Object, ended: Object) -> Iterator[tuple[str, str]]:
    message = ended.get("message", "").strip()
    if ended.get("reason") == "OOMKilled":
        yield "pod-out-of-memory", ""
    elif ended.get("reason") in ("StartError", "ContainerCannotRun"):
        yield _missing_program(container, message) or ("pod-not-started", message)
    elif ended["exitCode"] == 127 and (lacking := _missing_program(container, message)):
        yield lacking
    elif ended["exitCode"]:
        yield "pod-failed", f"its container {container['name']} ended with status {ended['exitCode']}"


def _missing_program(container: Object, message: str) -> tuple[str, str] | None:
    if match := _NO_PROGRAM.search(message):
        return "image-incomplete", f"{container.get('image', 'it')} has no {match[1] or match[2]}"
    return None
