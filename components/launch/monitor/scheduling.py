"""Waiting for the scheduler, or for a queue: when to wait on, to go with fewer pods, or to give up."""

import time
from dataclasses import dataclass, replace

from ...core.protocol.updates import Progress
from ...core.types.findings import Finding
from ..manifests.launchers import LAUNCHERS
from ..manifests.queues import kueue_labels
from .failures import failure, refusal
from .pod_state import Pod, PodState

_CONTROLLER_TIMEOUT_S = 90  # for a controller to make pods, and a scheduler to look at them
_WORKLOAD_TIMEOUT_S = 30  # for Kueue to make a Workload
_REFUSAL_TIMEOUT_S = 5  # a quota takes a moment to notice that the preflight pods have gone


@dataclass(frozen=True)
class Smaller:
    """There are nodes or quota for enough pods, but they cannot start without the rest. Ask for just this many."""

    size: int


class Admission:
    def __init__(self, state: PodState) -> None:
        self._state, self._launch = state, state.launch
        self._launcher = LAUNCHERS[state.launch.config.launcher]
        self._began = self._moved_at = time.monotonic()
        self._counts = (0, 0)
        self._queued_at: float | None = None
        self.progress = Progress(phase="scheduling", total=state.launch.size)
        self.settled = False  # the pods that the job needs have their nodes

    def review(self, reporter: Pod | None, suspended: bool) -> Finding | Smaller | None:
        launch, now = self._launch, time.monotonic()
        pods = [pod for pod in self._state.pods.values() if not pod.gone]
        placed = sum(pod.is_worker and bool(pod.node) and not pod.failure for pod in pods)
        needed = launch.size if self._launcher.needs_every_pod else launch.minimum
        self.settled = placed >= needed and bool(reporter and reporter.node)
        waiting_for = None if self.settled else self._waiting_for(pods, placed, suspended)
        self.progress = Progress(
            phase=f"waiting for {waiting_for}" if waiting_for else "starting pods", done=placed, total=launch.size
        )
        if waiting_for or self._counts != (len(pods), placed):
            self._counts, self._moved_at = (len(pods), placed), now
        if waiting_for and (answer := self._queue_answer(suspended or sum(pod.gated for pod in pods) >= launch.size)):
            return answer
        if waiting_for and now - self._began > (limit_s := launch.settings.waits.queue_s):
            return failure("no-capacity", f"the job waited {limit_s:g} s for {waiting_for}. {self.reason()}")
        if self.settled or waiting_for:
            return None
        return self._stalled(pods, placed, now - self._moved_at, has_reporter=reporter is not None)

    def reason(self) -> str:
        """Why pods are without a node, in the words of the scheduler, Kueue or the API server."""
        for pod in self._state.pods.values():
            if pod.unschedulable and not pod.node:
                return pod.scheduler_says
        pending = self._state.workloads.first_pending()
        return pending.words if pending else self._state.refusal or ""

    def _queue_answer(self, all_queued: bool) -> Finding | Smaller | None:
        """None as long as Kueue may yet admit the workload as it is."""
        launch, workloads = self._launch, self._state.workloads
        if (pending := workloads.first_pending()) and pending.is_final:
            fitting = pending.pods_that_fit(launch.size)
            return Smaller(fitting) if fitting >= launch.minimum else failure("queue-refused", pending.message)
        if all_queued and kueue_labels(launch.settings) and workloads.readable and not workloads.pending:
            self._queued_at = self._queued_at or time.monotonic()
            if time.monotonic() - self._queued_at > _WORKLOAD_TIMEOUT_S:
                kind = self._launcher.kinds[0].name
                detail = f"it made no Workload for the {kind} in {_WORKLOAD_TIMEOUT_S} s"
                fix = f"See whether Kueue is running, and manages a {kind} in this namespace."
                return replace(failure("queue-refused", detail), fix=fix)
        return None

    def _waiting_for(self, pods: list[Pod], placed: int, suspended: bool) -> str | None:
        settings = self._launch.settings
        if suspended or any(pod.gated for pod in pods):
            return f"the queue {settings.queue}" if settings.queue else "a queue"
        if settings.gang_scheduler and placed < self._launch.minimum and not self._state.refusal:
            return settings.gang_scheduler
        if any(pod.making_room for pod in pods):
            return "preempted pods to leave"
        if self._state.scaling_up and any(not pod.node for pod in pods):
            return "new nodes"
        return None

    def _stalled(self, pods: list[Pod], placed: int, still_s: float, has_reporter: bool) -> Finding | Smaller | None:
        launch, refused = self._launch, self._state.refusal
        unplaced = [pod for pod in pods if not pod.node]
        if unplaced and all(pod.unschedulable for pod in unplaced):
            limit_s = launch.settings.waits.schedule_s
        elif refused and not unplaced:
            limit_s = _REFUSAL_TIMEOUT_S
        elif placed == launch.size and not has_reporter:  # an MPIJob's launcher comes when its workers are ready
            limit_s = launch.settings.waits.start_s + _CONTROLLER_TIMEOUT_S
        else:
            limit_s = _CONTROLLER_TIMEOUT_S
        if still_s < limit_s:
            return None
        if launch.minimum <= placed < launch.size:
            return Smaller(placed)
        if refused and not unplaced:
            return refusal(refused)
        if not self.reason():
            actor = "no scheduler has looked at its pods" if unplaced else "its controller has not made its pods"
            return failure("pod-not-started", f"after {limit_s:g} s {actor}; see whether that is running")
        counts = (
            f"{placed} of the {launch.minimum} needed could be placed"
            if placed < launch.size
            else "mpirun's pod has none"
        )
        return failure("no-capacity", f"{counts}. {self.reason()}")
