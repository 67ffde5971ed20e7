"""Preflight on a cluster: a small pod on every node at once, which prints that node's facts."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ..core.hardware.facts import NodeFacts
from ..core.protocol.frames import FrameReader
from ..core.protocol.job_spec import JobSpec
from ..core.protocol.updates import Progress, Update
from ..core.types.findings import Evidence, Finding
from ..core.types.registry import new_finding
from ..kube.api import CONCURRENCY, Api, ApiError
from ..kube.kinds import POD, Object
from ..kube.nodes import select_nodes
from ..kube.watching import Streams
from ..model.config.credentials import split_secrets
from .manifests.patching import patched
from .manifests.placement import named
from .manifests.queues import is_held, kueue_labels
from .manifests.render import code_map, launch_secret
from .manifests.spec import Launch
from .manifests.template import preflight_template
from .monitor.evidence import pod_evidence
from .monitor.failures import failure, refusal
from .monitor.lifetime import Lifetime, lifetime
from .monitor.pod_state import Pod, PodState

_QUOTA_TIMEOUT_S = 10  # for a quota to notice that pods have finished
_NO_HOST_MOUNTS = new_finding(
    "host-mounts",
    "Preflight ran without the nodes' /sys, /proc and /dev. It could not see the kernel's log, the host's network "
    "interfaces, or RDMA devices that belong to the host's network.",
)


@dataclass
class Probed:
    facts: dict[str, NodeFacts] = field(default_factory=dict)
    failures: dict[str, Finding] = field(default_factory=dict)  # by node, for those without facts
    findings: list[Finding] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)


def preflight_pod(launch: Launch, template: Object, index: int, *patches: Object) -> Object:
    waits = launch.settings.waits
    own = patched(template, {"spec": {"activeDeadlineSeconds": int(waits.start_s + waits.preflight_s) + 1}}, *patches)
    return POD.make(launch.metadata(f"-check-{index}") | own["metadata"], spec=own["spec"])


def on_node(launch: Launch, name: str, labels: Mapping[str, str], gated: bool) -> Object:
    """Bound to its node from the start, a pod waits for no scheduler and no queue. But a gated pod may not be.

    Kueue adds the labels of the flavor that it picks to the pod's selector, so the pod tells it all of the node's.
    """
    if not gated:
        return {"spec": {"nodeName": name}}
    spec = {"affinity": named([name]), "nodeSelector": dict(labels)}
    return {"metadata": {"labels": kueue_labels(launch.settings)}, "spec": spec}


def is_gated(api: Api, launch: Launch, template: Object) -> bool:
    """Kueue gates every pod in a namespace that has a LocalQueue named `default`."""
    try:
        return is_held(api.create(preflight_pod(launch, template, 0), dry_run=True))
    except ApiError as error:
        if error.transient:
            raise
    return False


def host_access(api: Api, launch: Launch) -> tuple[bool, bool]:
    """Whether preflight gets the host's mounts, and privilege with them: what is configured, or else admitted."""
    mounts, privileged = launch.settings.host_mounts, launch.settings.preflight_privileged
    if mounts is False:
        return False, False
    if privileged or (privileged is None and _admits(api, launch, privileged=True)):
        return True, True
    return mounts or _admits(api, launch, privileged=False), False


def _admits(api: Api, launch: Launch, privileged: bool) -> bool:
    """Asks the server, since Pod Security is only one of the things that can refuse."""
    try:
        api.create(preflight_pod(launch, preflight_template(launch, True, privileged), 0), dry_run=True)
    except ApiError as error:
        if error.transient:
            raise
        return "quota" in str(error)  # that is the last of the admission checks
    return True


def probe(api: Api, launch: Launch, job_spec: JobSpec, nodes: Sequence[str], tell: Callable[[Update], None]) -> Probed:
    (host_mounts, privileged), waits = host_access(api, launch), launch.settings.waits
    probed = Probed(findings=[] if host_mounts else [_NO_HOST_MOUNTS])
    template = preflight_template(launch, host_mounts, privileged)
    gated = is_gated(api, launch, template)
    labels = {node.name: node.labels for node in select_nodes(api, launch.config)} if gated else {}
    pods = {
        node: preflight_pod(launch, template, index, on_node(launch, node, labels.get(node, {}), gated))
        for index, node in enumerate(nodes)
    }
    limit_s = waits.start_s + 2 * waits.preflight_s + (waits.queue_s if gated else 0)
    with lifetime(api, launch, limit_s, probed.findings.append) as life:
        life.create(code_map(launch, job_spec, {}))
        if any(key.startswith("kubernetes.") for key in split_secrets(launch.config)[1]):
            life.create(launch_secret(launch))
        _Visit(api, launch, life, probed).run(pods, tell)
    return probed


class _Visit:
    def __init__(self, api: Api, launch: Launch, life: Lifetime, probed: Probed) -> None:
        self._api, self._launch, self._life, self._probed = api, launch, life, probed
        self._state, self._streams = PodState(launch), Streams(api)
        self._creators, self._readers = ThreadPoolExecutor(CONCURRENCY), ThreadPoolExecutor(CONCURRENCY)
        self._settled: set[str] = set()  # nodes whose pod needs no more watching
        self._busy_at = time.monotonic()  # when a pod of ours last counted against a quota
        self._over = threading.Event()
        self._began = time.monotonic()
        self._targets: dict[str, str] = {}  # nodes, by the name of their pod
        self._unschedulable_at: dict[str, float] = {}

    def run(self, pods: Mapping[str, Object], tell: Callable[[Update], None]) -> None:
        """`pods` are by node."""
        probed, told = self._probed, None
        self._targets = {pod["metadata"]["name"]: node for node, pod in pods.items()}
        try:
            self._state.watch(self._api, self._streams)
            for node, pod in pods.items():
                self._creators.submit(self._create, pod, node)
            while (done := len(probed.facts.keys() | probed.failures.keys())) < len(pods):
                if done != told:
                    tell(Update(progress=Progress(phase="preflight", done=done, total=len(pods))))
                    told = done
                self._streams.deliver(0.25)
                self._review()
        finally:
            self._over.set()
            self._streams.stop()
            self._readers.shutdown(wait=False, cancel_futures=True)
            self._creators.shutdown(cancel_futures=True)  # a pod that came after the cleanup would stay
        if failed := [seen for seen in self._state.pods.values() if seen.node in probed.failures]:
            probed.evidence = pod_evidence(self._api, self._state, failed)

    def _create(self, pod: Object, node: str) -> None:
        """Under a quota of pods the nodes take turns, as finished pods stop counting."""
        while not self._over.is_set():
            try:
                self._life.create(pod)
                return
            except ApiError as error:
                if "exceeded quota" not in str(error) or time.monotonic() - self._busy_at > _QUOTA_TIMEOUT_S:
                    self._streams.post(self._fail, node, refusal(str(error)))
                    return
            self._over.wait(1)

    def _review(self) -> None:
        self._state.review()
        now, limit_s = time.monotonic(), self._launch.settings.waits.preflight_s
        for pod in self._state.pods.values():
            if (node := self._targets[pod.name]) in self._settled:
                continue
            self._busy_at = now
            if not pod.node:
                pod.fail(self._why_not_placed(pod, node, now))
            if pod.started_at and not pod.exited and now - pod.started_at > limit_s:
                pod.fail(failure("pod-failed", f"it had not finished after {limit_s:g} s", node))
            if pod.failure:
                self._fail(node, pod.failure)
            elif pod.exited:
                self._settled.add(node)
                self._readers.submit(self._read, pod, node)

    def _why_not_placed(self, pod: Pod, node: str, now: float) -> Finding | None:
        """For a pod that went through a queue. None while it may still reach its node."""
        waits, pending = self._launch.settings.waits, self._state.workloads.pending.get(pod.name)
        if pod.gone:
            return failure("pod-deleted", node=node)
        if pending and pending.is_final:
            return failure("queue-refused", pending.message, node)
        if pod.unschedulable and now - self._unschedulable_at.setdefault(node, now) > waits.schedule_s:
            return failure("pod-not-started", pod.scheduler_says, node)
        if now - self._began > waits.queue_s:
            words = pending.words if pending else ""
            return failure("no-capacity", f"preflight waited {waits.queue_s:g} s for a queue. {words}", node)
        return None

    def _read(self, pod: Pod, node: str) -> None:
        for pause_s in (1, 2, 0):
            reader, problem = FrameReader(), "its log holds no facts"
            try:
                updates = [update for line in self._api.log(pod.name, pod.container) for update in reader.feed(line)]
                if facts := [facts for update in updates for facts in update.facts]:
                    self._streams.post(self._probed.facts.__setitem__, node, facts[0])
                    return
            except Exception as error:  # nobody waits on this thread, so whatever happens must be handed over
                problem = f"its log could not be read: {error}"
                if isinstance(error, ApiError) and error.status == 403:
                    self._streams.post(self._fail, node, refusal(problem.replace(f'"{pod.name}" ', "")))
                    return
            self._over.wait(pause_s)
        self._streams.post(self._fail, node, failure("pod-failed", problem, node))

    def _fail(self, node: str, finding: Finding) -> None:
        self._settled.add(node)
        self._probed.failures[node] = finding
