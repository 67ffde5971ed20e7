"""What is known of a launch at this moment: its pods, their nodes, and what Kubernetes has said about them."""

import re
import time
from collections import deque
from dataclasses import dataclass, field

from ...core.types.findings import Finding
from ...kube.api import Api
from ...kube.kinds import EVENT, NODE, POD, Object
from ...kube.nodes import Node, label_selector, parse_node
from ...kube.watching import Streams
from ..manifests.spec import ROLE_LABEL, Launch
from .failures import PASSING, SECONDARY, failure, pod_failure, termination
from .kueue import Workloads

TAIL_LINES = 40
_MAX_EVENTS = 200
_SETUP_FAILURES = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
_SETUP_TIMEOUT_S = 30  # a new node's network and storage plugins come up after it is ready
_HOPELESS = re.compile(r'(secret|configmap|k8s\.cni\.cncf\.io) "[^"]*" not found|hostPath type check failed')
_SCALING_UP = ("TriggeredScaleUp", "Nominated")  # the cluster autoscaler's word, and Karpenter's


@dataclass(eq=False, kw_only=True)
class Pod:
    name: str
    labels: dict[str, str]
    container: str
    node: str | None = None
    gated: bool = False
    unschedulable: str | None = None  # the scheduler's reason
    making_room: bool = False  # the scheduler is preempting for it
    placed_at: float | None = None
    started_at: float | None = None
    exited: bool = False
    gone: bool = False
    failed_container: str | None = None
    last_lines: deque[str] = field(default_factory=lambda: deque(maxlen=TAIL_LINES))
    failure: Finding | None = None
    failed_at: float = 0

    @property
    def scheduler_says(self) -> str:
        return "The scheduler says: " + re.sub(r"\.? (no new claims|preemption:).*", "", self.unschedulable or "")

    @property
    def is_worker(self) -> bool:
        return self.labels.get(ROLE_LABEL) == "worker"

    def fail(self, finding: Finding | None) -> None:
        """The first failure stands, unless a later one says more."""
        if finding and not self.failure:
            self.failure, self.failed_at = finding, time.monotonic()
        elif finding and self.failure and self.failure.code in SECONDARY and finding.code not in SECONDARY:
            self.failure = finding


@dataclass
class PodState:
    launch: Launch
    pods: dict[str, Pod] = field(default_factory=dict)  # by uid: a pod that is made again keeps its name
    nodes: dict[str, Node] = field(default_factory=dict)
    events: dict[str, None] = field(default_factory=dict)  # warnings, each once
    refusal: str | None = None  # why a controller could not create a pod
    scaling_up: bool = False
    deletions_expected: bool = False  # operators delete the other pods as soon as node 0 is done
    _vanished: set[str] = field(default_factory=set)
    _setup_failures: dict[str, tuple[float, str]] = field(default_factory=dict)  # by pod: since when, and what

    def __post_init__(self) -> None:
        self.workloads = Workloads(self.launch.name)

    def watch(self, api: Api, streams: Streams) -> None:
        self.workloads.watch(api, streams)
        streams.watch(POD, self.launch.selector, self.see_pod)
        streams.watch(EVENT, "", self.see_event)
        streams.watch(NODE, label_selector(self.launch.config), self.see_node)

    def see_pod(self, obj: Object, gone: bool) -> None:
        metadata = obj["metadata"]
        if "spec" in obj and metadata["uid"] not in self.pods:
            container = obj["spec"]["containers"][0]["name"]
            self.pods[metadata["uid"]] = Pod(name=metadata["name"], labels=metadata["labels"], container=container)
        pod = self.pods[metadata["uid"]]
        if "spec" in obj:
            _update(pod, obj)
        found = pod_failure(obj, gone) if "spec" in obj else failure("pod-deleted", node=pod.node)
        if pod.node and found and not (self.deletions_expected and found.code == "pod-deleted"):
            pod.fail(found)
        pod.gone = gone

    def see_node(self, obj: Object, gone: bool) -> None:
        name = obj["metadata"]["name"]
        if gone:
            self._vanished.add(name)
        else:
            self._vanished.discard(name)
            self.nodes[name] = parse_node(obj)

    def see_event(self, event: Object, gone: bool) -> None:
        subject = event.get("involvedObject", {})
        name, reason, message = subject.get("name", ""), event.get("reason", ""), event.get("message", "")
        if gone or not name.startswith(self.launch.name):
            return
        if event.get("type") == "Warning" and len(self.events) < _MAX_EVENTS:
            self.events[f"{subject.get('kind')}/{name}: {reason}: {message}"] = None
        self.scaling_up |= reason in _SCALING_UP
        if subject.get("kind") != "Pod":
            if event.get("type") == "Warning" and re.search("is forbidden|is invalid|denied the request", message):
                self.refusal = message
        elif reason in _SETUP_FAILURES and not PASSING.search(message):
            self._setup_failures[name] = self._setup_failures.get(name, (time.monotonic(),))[0], message
        elif reason in ("Pulling", "Pulled"):
            self._setup_failures.pop(name, None)

    def review(self) -> None:
        """Find the failures that show in no pod's status."""
        for pod in self.pods.values():
            if pod.node and (not pod.exited or pod.failure):
                pod.fail(self._node_failure(pod.node) or self._start_failure(pod))

    def _node_failure(self, name: str) -> Finding | None:
        if name in self._vanished:
            return failure("node-lost", "it was removed from the cluster, or from the selection", name)
        if name in self.nodes and not self.nodes[name].ready:
            return failure("node-lost", "Kubernetes reports it as NotReady", name)
        return None

    def _start_failure(self, pod: Pod) -> Finding | None:
        if pod.started_at or not pod.placed_at:
            return None
        now, limit_s = time.monotonic(), self.launch.settings.waits.start_s
        since, message = self._setup_failures.get(pod.name, (now, ""))
        if _HOPELESS.search(message) or now - since > _SETUP_TIMEOUT_S:
            return failure("pod-not-started", message, pod.node)
        if now - pod.placed_at > limit_s:
            return failure("pod-not-started", f"it had not after kubernetes.waits.start_s, {limit_s:g} s", pod.node)
        return None


def _update(pod: Pod, obj: Object) -> None:
    spec, status, now = obj["spec"], obj.get("status", {}), time.monotonic()
    scheduled: Object = next((c for c in status.get("conditions", []) if c["type"] == "PodScheduled"), {})
    main: Object = next((c for c in status.get("containerStatuses", []) if c["name"] == pod.container), {})
    ended = termination(main)
    pod.node = spec.get("nodeName")
    pod.gated = bool(spec.get("schedulingGates"))
    pod.unschedulable = scheduled.get("message") if scheduled.get("reason") == "Unschedulable" else None
    pod.making_room = not pod.node and bool(status.get("nominatedNodeName"))
    pod.placed_at = pod.placed_at or (now if pod.node else None)
    pod.started_at = pod.started_at or (now if ended or "running" in main.get("state", {}) else None)
    pod.exited = bool(ended) or status.get("phase") in ("Succeeded", "Failed")
    for container in (main, *status.get("initContainerStatuses", [])):
        if not pod.failed_container and (ended := termination(container)).get("exitCode"):
            pod.failed_container = container["name"]
            if not pod.last_lines:  # the kubelet's excerpt of the log, which outlasts the log itself
                pod.last_lines.extend(ended.get("message", "").splitlines())
