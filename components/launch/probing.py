"""Preflight on a cluster: a small pod on every node at once, which prints that node's facts."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ..core.facts import NodeFacts
from ..core.findings import Evidence, Finding
from ..core.frames import FrameReader
from ..core.orders import Orders
from ..core.updates import Progress, Update
from .api import CONCURRENCY, Api, ApiError
from .evidence import scene_evidence
from .kinds import POD, Object
from .lifetime import Lifetime, lifetime
from .render import code_map
from .scene import Pod, Scene
from .spec import Launch
from .template import preflight_template
from .troubles import refusal, trouble
from .watching import Streams

_QUOTA_PATIENCE_S = 10  # for a quota to notice that pods have finished
_NO_HOST_MOUNTS = Finding(
    code="host-mounts",
    status="unknown",
    message=(
        "Preflight ran without the nodes' /sys, /proc and /dev. It could not see the kernel's log, the host's network "
        "interfaces, or RDMA devices that belong to the host's network."
    ),
    fix="Run the workers in a namespace that allows hostPath, and leave kubernetes.host_mounts unset.",
)


@dataclass
class Probed:
    facts: dict[str, NodeFacts] = field(default_factory=dict)
    troubles: dict[str, Finding] = field(default_factory=dict)  # by node, for those without facts
    findings: list[Finding] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)


def preflight_pod(launch: Launch, template: Object, index: int, node: str | None) -> Object:
    """Bound to its node from the start, so it waits for no scheduler and no queue."""
    waits = launch.settings.waits
    own = {"activeDeadlineSeconds": int(waits.start_s + waits.preflight_s) + 1} | ({"nodeName": node} if node else {})
    return POD.make(launch.metadata(f"-check-{index}") | template["metadata"], spec=template["spec"] | own)


def may_mount_host(api: Api, launch: Launch) -> bool:
    """Asks the server, since Pod Security is only one of the things that can refuse."""
    if launch.settings.host_mounts is not None:
        return launch.settings.host_mounts
    try:
        api.create(preflight_pod(launch, preflight_template(launch, host_mounts=True), 0, None), dry_run=True)
    except ApiError as error:
        if error.passing:
            raise
        return "quota" in str(error)  # that is the last of the admission checks
    return True


def probe(api: Api, launch: Launch, orders: Orders, nodes: Sequence[str], tell: Callable[[Update], None]) -> Probed:
    host_mounts, waits = may_mount_host(api, launch), launch.settings.waits
    probed = Probed(findings=[] if host_mounts else [_NO_HOST_MOUNTS])
    with lifetime(api, launch, waits.start_s + 2 * waits.preflight_s, probed.findings.append) as life:
        life.create(code_map(launch, orders, {}))
        _Visit(api, launch, life, probed).run(nodes, preflight_template(launch, host_mounts), tell)
    return probed


class _Visit:
    def __init__(self, api: Api, launch: Launch, life: Lifetime, probed: Probed) -> None:
        self._api, self._launch, self._life, self._probed = api, launch, life, probed
        self._scene, self._streams = Scene(launch), Streams(api)
        self._creators, self._readers = ThreadPoolExecutor(CONCURRENCY), ThreadPoolExecutor(CONCURRENCY)
        self._settled: set[str] = set()  # nodes whose pod needs no more watching
        self._busy_at = time.monotonic()  # when a pod of ours last counted against a quota
        self._over = threading.Event()

    def run(self, nodes: Sequence[str], template: Object, tell: Callable[[Update], None]) -> None:
        probed, told = self._probed, None
        try:
            self._scene.watch(self._streams)
            for index, node in enumerate(nodes):
                self._creators.submit(self._create, preflight_pod(self._launch, template, index, node), node)
            while (done := len(probed.facts.keys() | probed.troubles.keys())) < len(nodes):
                if done != told:
                    tell(Update(progress=Progress(phase="preflight", done=done, total=len(nodes))))
                    told = done
                self._streams.deliver(0.25)
                self._review()
        finally:
            self._over.set()
            self._streams.stop()
            self._readers.shutdown(wait=False, cancel_futures=True)
            self._creators.shutdown(cancel_futures=True)  # a pod that came after the cleanup would stay
        if failed := [pod for pod in self._scene.pods.values() if pod.node in probed.troubles]:
            probed.evidence = scene_evidence(self._api, self._scene, failed)

    def _create(self, pod: Object, node: str) -> None:
        """Under a quota of pods the nodes take turns, as finished pods stop counting."""
        while not self._over.is_set():
            try:
                self._life.create(pod)
                return
            except ApiError as error:
                if "exceeded quota" not in str(error) or time.monotonic() - self._busy_at > _QUOTA_PATIENCE_S:
                    self._streams.post(self._fail, node, refusal(str(error)))
                    return
            self._over.wait(1)

    def _review(self) -> None:
        self._scene.review()
        now, limit_s = time.monotonic(), self._launch.settings.waits.preflight_s
        for pod in self._scene.pods.values():
            if not pod.node or pod.node in self._settled:
                continue
            self._busy_at = now
            if pod.started_at and not pod.exited and now - pod.started_at > limit_s:
                pod.suffer(trouble("pod-failed", f"it had not finished after {limit_s:g} s", pod.node))
            if pod.trouble:
                self._fail(pod.node, pod.trouble)
            elif pod.exited:
                self._settled.add(pod.node)
                self._readers.submit(self._read, pod, pod.node)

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
        self._streams.post(self._fail, node, trouble("pod-failed", problem, node))

    def _fail(self, node: str, finding: Finding) -> None:
        self._settled.add(node)
        self._probed.troubles[node] = finding
