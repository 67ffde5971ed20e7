"""Following one job from its creation to node 0's last frame, or to whatever stops it."""

import threading
import time
from collections.abc import Callable

from ...core.protocol.frames import MARK, FrameReader
from ...core.protocol.updates import Progress, Update
from ...core.types.findings import Finding
from ...kube.api import Api
from ...kube.kinds import POD, Object, true_condition
from ...kube.watching import Streams
from ..manifests.launchers import LAUNCHERS
from ..manifests.queues import run_policy
from ..manifests.spec import Launch
from .evidence import pod_evidence
from .failures import SECONDARY, failure
from .pod_state import Pod, PodState
from .scheduling import Admission, Smaller

_FINAL_LOG_S = 15  # for the log of a node 0 that is going down
_CAUSE_S = 2  # watches are not in step, so a cause can arrive after its effect
_KUBELET_S = 10  # for a kubelet to report how a container ended
_NOT_READY_S = 75  # Kubernetes takes up to 50 s to call a silent node NotReady, far longer than node 0 does
# What node 0 says when an agent falls silent, a rank dies as it starts, or it is being ended itself.
_GUESSES = ("node-lost", "cannot-start", "interrupted")
_DELETED = failure("workload-failed", "it was deleted")


class Follower:
    def __init__(self, api: Api, launch: Launch, tell: Callable[[Update], None]) -> None:
        self._api, self._launch, self._tell = api, launch, tell
        self._launcher = LAUNCHERS[launch.config.launcher]
        self.state = PodState(launch)
        self.admission = Admission(self.state)
        self._streams, self._reader = Streams(api), FrameReader()
        self._reporter: Pod | None = None
        self._reporter_over = threading.Event()
        self._log_open = False
        self._suspended = False
        self._workload_failure: Finding | None = None
        self._progress: Progress | None = None
        self._deadline_set = False
        self._begun_at: float | None = None  # when the agents had met
        self._complete = False
        self._starved: set[str | None] = set()  # nodes that node 0 has said ran out of memory
        self._guesses: list[Finding] = []

    def run(self, end_within: Callable[[float], None]) -> Smaller | None:
        """`end_within` is called once, when the waiting is over, with the seconds that the job has left."""
        self.state.watch(self._api, self._streams)
        if (kind := self._launcher.kinds[0]) != POD:
            self._streams.watch(kind, self._launch.selector, self._see_workload)
        try:
            stop = None
            while not (self._reader.ended or stop):
                self._step()
                stop = self._reason_to_stop(end_within)
            if isinstance(stop, Smaller):
                return stop
            self._drain_logs()
            self._conclude(stop)
        finally:
            self._streams.stop()
        return None

    def _step(self) -> None:
        self._streams.deliver(0.2)
        self.state.review()
        key, value = self._launcher.reporter
        if not self._reporter or (self._reporter.gone and not self._reporter.node):
            self._reporter = next(
                (p for p in self.state.pods.values() if p.labels.get(key) == value and not p.gone), None
            )
        if (pod := self._reporter) and pod.started_at and not self._reporter_over.is_set():
            follow = not self._log_open
            if pod.exited or pod.gone:
                self._reporter_over.set()
            if follow:
                self._log_open = True
                self._streams.follow_log(pod.name, pod.container, self._see_line, self._log_ended, self._reporter_over)

    def _wait(self, until: Callable[[], object], limit_s: float) -> None:
        deadline = time.monotonic() + limit_s
        while not until() and time.monotonic() < deadline:
            self._step()

    def _see_line(self, line: str) -> None:
        if self._reporter and MARK not in line:  # its log goes with it, if it is deleted
            self._reporter.last_lines.append(line)
        for update in self._reader.feed(line):
            self._take(update)

    def _take(self, update: Update) -> None:
        if update.facts or update.participants or update.measurements:
            self._begun_at = self._begun_at or time.monotonic()
        self._complete = bool(update.complete)
        self.state.deletions_expected = update.complete is not None
        self._starved |= {finding.node for finding in update.findings if finding.code == "rank-out-of-memory"}
        self._guesses += [finding for finding in update.findings if finding.code in _GUESSES]
        self._tell(update)

    def _log_ended(self) -> None:
        self._log_open = False

    def _see_workload(self, obj: Object, gone: bool) -> None:
        if obj["metadata"]["name"] != self._launch.name:
            return
        found = None
        was_suspended, self._suspended = self._suspended, bool(run_policy(obj).get("suspend"))
        if gone or obj["metadata"].get("deletionTimestamp"):
            found = _DELETED
        elif failed := true_condition(obj, "Failed", "FailureTarget"):
            words = failed.get("message") or failed.get("reason", "")
            found = failure("run-timeout" if "deadline" in words else "workload-failed", words)
        elif self._suspended and not was_suspended and any(pod.node for pod in self.state.pods.values()):
            found = failure("preempted", "its queue suspended the workload")
        self._workload_failure = self._workload_failure or found

    def _reason_to_stop(self, end_within: Callable[[float], None]) -> Finding | Smaller | None:
        reporter = self._reporter
        if stop := self.state.workloads.eviction:
            return stop
        if stop := self._workload_failure or (reporter and reporter.failure) or self._too_many_failures():
            return stop
        if reporter and self._reporter_over.is_set() and not self._log_open:
            return failure("results-lost", "it ended without its last frame")
        if self._begun_at:
            return self._overdue(end_within, self._begun_at)
        # Node 0 has its own limit on waiting for the others, and the workload's deadline stands behind that.
        if self.admission.settled:
            return None
        stop_waiting = self.admission.review(reporter, self._suspended)
        if self.admission.progress != self._progress:
            self._progress = self.admission.progress
            self._tell(Update(progress=self._progress))
        return stop_waiting

    def _overdue(self, end_within: Callable[[float], None], begun_at: float) -> Finding | None:
        if not self._deadline_set:
            self._deadline_set = True
            end_within(self._launch.run_s)
        if time.monotonic() - begun_at > self._launch.run_s:
            return failure("run-timeout", f"node 0 did not end after {self._launch.config.timeouts.run_s:g} s")
        return None

    def _failed(self) -> list[Pod]:
        return sorted((pod for pod in self.state.pods.values() if pod.failure), key=lambda pod: pod.failed_at)

    def _too_many_failures(self) -> Finding | None:
        """Once the agents have met, it is for node 0 to notice a loss, and to report before it ends."""
        spare = 0 if self._launcher.needs_every_pod else self._launch.size - self._launch.minimum
        failed = self._failed()
        return failed[0].failure if not self._begun_at and len(failed) > spare else None

    def _drain_logs(self) -> None:
        """Wait for what is still to come: the rest of the log, and Kubernetes' account of a loss."""
        if self._begun_at or self._reporter_over.is_set():
            self._wait(lambda: self._reader.ended or not self._log_open, _FINAL_LOG_S)
        if self._complete or self._starved:
            return
        lost = {finding.node for finding in self._guesses}
        pods = [pod for pod in self.state.pods.values() if pod.is_worker and pod.started_at]
        self._wait(lambda: all(pod.exited or pod.failure for pod in pods if pod.node in lost), _NOT_READY_S)
        if self._begun_at and (self._launcher.needs_every_pod or not self._reader.ended):
            self._wait(lambda: any(pod.failure for pod in pods), _KUBELET_S)
        self._wait(lambda: False, _CAUSE_S)

    def _conclude(self, stop: Finding | None) -> None:
        gap = self._reader.gap
        for update in self._reader.salvage():
            self._take(update)
        findings = [finding for finding in self._causes(stop) if finding.node not in self._starved]
        if gap:
            findings = [finding for finding in findings if finding.code != "results-lost"]
            findings.append(failure("results-lost", "a frame is missing, so the record lacks what it held"))
        evicted = self.state.workloads.eviction in findings  # which explains the loss of every pod
        explained = {finding.node for finding in (*findings, *(self._guesses if evicted else ()))}
        withdrawn = [guess for guess in self._guesses if findings and guess.node in (None, *explained)]
        complete = self._complete and not gap
        pods = self._failed() or ([self._reporter] if self._reporter and not complete else [])
        evidence = pod_evidence(self._api, self.state, pods) if findings or not complete else []
        self._tell(Update(findings=findings, withdrawn=withdrawn, evidence=evidence, complete=complete))

    def _causes(self, stop: Finding | None) -> list[Finding]:
        pods = self._failed()
        if self._reader.ended and all(guess.code == "cannot-start" for guess in self._guesses):
            # Node 0 ended by its own choice, so whatever befell the others because of that is no news.
            early = [pod for pod in pods if pod.failed_at < (self._begun_at or 0)]
            return [p.failure for p in pods if p.failure and (p in early or p.failure.code == "pod-out-of-memory")]
        found = [finding for finding in (*(pod.failure for pod in pods), self._workload_failure, stop) if finding]
        causes = [finding for finding in found if finding.code not in SECONDARY]
        if eviction := self.state.workloads.eviction:
            return [eviction, *(finding for finding in causes if finding.code not in ("preempted", "queue-evicted"))]
        return causes or ([_DELETED] if _DELETED in found else found[:1])
