"""What Kubernetes knows about a pod that went wrong, as a finding.

None of these fails a run: they say why it is incomplete, and blame no hardware.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from ...core.types.findings import Finding
from ...core.types.registry import new_finding, table
from ...kube.kinds import Object, true_condition

# These also befall pods when another one has gone wrong, so they are a cause only if they come first.
SECONDARY = ("pod-deleted", "pod-failed", "workload-failed", "results-lost")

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


def failure(code: str, detail: str = "", node: str | None = None) -> Finding:
    cause = table("kubernetes")[code].cause
    detail = " ".join(detail.split()).rstrip(".")[:1500]
    return new_finding(code, f"{cause.rstrip('.')}: {detail}." if detail else cause, node=node)


def is_failure(finding: Finding) -> bool:
    return finding.code in table("kubernetes")


def refusal(message: str) -> Finding:
    """From the API server's words, whether it gave them to us or to a controller."""
    code = next((code for pattern, code in _REFUSALS.items() if re.search(pattern, message)), "api-error")
    return failure(code, re.sub(r'^(Error creating: )?pods "[^"]*" is forbidden: ', "", message))


def queue_eviction(reason: str, message: str, node: str | None = None) -> Finding:
    """From Kueue's reason, which on a pod has the prefix WorkloadEvictedDueTo."""
    if reason.endswith("Preempted"):
        return failure("preempted", f"Kueue says: {message}", node)
    if reason.endswith("PodsReadyTimeout"):
        found = failure("queue-evicted", "not all of its pods were ready within Kueue's waitForPodsReady timeout", node)
        return replace(found, fix="Pull the image onto the nodes beforehand, or have that timeout raised.")
    return failure("queue-evicted", f"{reason}: {message}", node)


def pod_failure(pod: Object, gone: bool = False) -> Finding | None:
    status, node = pod.get("status", {}), pod["spec"].get("nodeName")
    found = [failure(code, detail, node) for code, detail in _container_failures(pod)]
    if out_of_memory := next((finding for finding in found if finding.code == "pod-out-of-memory"), None):
        return out_of_memory
    if stopped := true_condition(pod, "TerminationTarget"):  # by Kueue
        return queue_eviction(stopped["reason"], stopped.get("message", ""), node)
    if disruption := true_condition(pod, "DisruptionTarget"):
        return failure(_DISRUPTIONS.get(disruption["reason"], "pod-evicted"), disruption.get("message", ""), node)
    if status.get("phase") == "Failed" and status.get("reason"):
        code = _POD_REASONS.get(status["reason"], "pod-not-started")
        return failure(code, status.get("message") or status["reason"], node)
    if gone or pod["metadata"].get("deletionTimestamp"):
        return failure("pod-deleted", node=node)
    return next(iter(found), None)


def termination(container: Object) -> Object:
    """How it ended, even if it has been restarted since. Empty if it never has."""
    return container.get("state", {}).get("terminated") or container.get("lastState", {}).get("terminated") or {}


def _container_failures(pod: Object) -> Iterator[tuple[str, str]]:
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
