"""An earlier run, cut down to what later runs are judged by, so that a long history fits in memory."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from ...core.locate.blame import CODES as BLAME_CODES
from ...core.locate.intermittent import INTERMITTENT, slow_at_times
from ...core.sweep.series import Points, Series, by_series
from ...core.thresholds.noise import ENOUGH_RUNS, CellBaseline
from ...core.thresholds.reference import Setting, span_of
from ...core.thresholds.slowdowns import fixed_tests_of
from ...core.types.cells import Measurement
from ...model.assessment import Assessment, Change, Regression
from ...model.record import Record, Verdict
from .changes import Makeup, changes_between, makeup, node_changes

LONG_AGO = datetime.min.replace(tzinfo=UTC)
# A run that failed measured a fault, and not the cluster's normal. So did one that was only warned of these.
_SLOWING = {
    "below-floor", "below-ceiling", "below-published", "socket-fallback", "gdr-disabled", "gpu-slowdown",
    "rdma-counters", "efa-counters", "gpu-counters", INTERMITTENT, *BLAME_CODES,
}  # fmt: skip
# A site may have these fail a run, but they say nothing about its speed.
_NOT_OF_SPEED = {"stale-nodes", "history-unavailable", "history-unreadable", "baseline-lost", "too-noisy"}


@dataclass(frozen=True, kw_only=True)
class Past:
    """One group of one run."""

    run_id: str
    started_at: datetime | None
    cluster: str | None
    verdict: Verdict
    setting: Setting
    backend: str | None
    engine: str | None
    transport: str | None  # between its nodes
    nodes: list[str]
    selected_nodes: list[str]
    curves: dict[Series, Points]
    shapes: list[Measurement]
    makeup: Makeup
    regressions: list[Regression]  # those that a second measurement did not clear
    unclear: list[Regression]  # slowdowns that noise may explain; while the noise is being learned, they teach it
    cleared: list[Regression]
    slow_at_times: set[tuple[str, ...]]
    usual: dict[Series, list[CellBaseline]]  # what it was judged against, if it had a regression
    faults: list[str]  # the codes for which it is no baseline

    @classmethod
    def of(cls, group: Record) -> Self:
        assessment = group.assessment or Assessment()
        standing = [regression for regression in assessment.regressions if regression.confirmed is not False]
        return cls(
            run_id=group.run_id,
            started_at=group.started_at,
            cluster=group.cluster,
            verdict=group.verdict,
            setting=Setting(
                machine_type=group.site.machine_type,
                span=span_of(group.site.topology),
                shared_gpu=group.site.shared_gpu,
            ),
            backend=group.backend,
            engine=group.engine,
            transport=group.software.transport if len(group.nodes) > 1 else None,
            nodes=group.nodes,
            selected_nodes=group.selected_nodes,
            curves=by_series(group.backend, group.engine, group.measurements),
            shapes=fixed_tests_of(group.node_measurements) + fixed_tests_of(group.pair_measurements),
            makeup=makeup(group),
            regressions=standing,
            unclear=assessment.unclear if assessment.baseline_runs >= ENOUGH_RUNS else [],
            cleared=[regression for regression in assessment.regressions if regression.confirmed is False],
            slow_at_times=slow_at_times(group.findings),
            usual=_usual(assessment) if standing else {},
            faults=_faults(group),
        )

    @property
    def moment(self) -> datetime:
        return self.started_at or LONG_AGO

    @property
    def troubled(self) -> bool:
        return bool(self.faults or self.regressions or self.unclear)

    def changes_since(self, earlier: "Past") -> list[Change]:
        return changes_between(earlier.makeup, self.makeup) + node_changes(earlier.nodes, self.nodes)


def _faults(group: Record) -> list[str]:
    """A node that was left out of the sweep did not slow it."""
    left_out = set(group.selected_nodes) - set(group.nodes)
    return sorted(
        {
            finding.code
            for finding in group.findings
            if finding.node not in left_out and finding.code not in _NOT_OF_SPEED
            if finding.status == "fail" or (finding.status == "warn" and finding.code in _SLOWING)
        }
    )


def _usual(assessment: Assessment) -> dict[Series, list[CellBaseline]]:
    return {
        curve.series: [
            CellBaseline(
                size_bytes=usual.size_bytes, time_us=usual.time_us, noise=usual.noise, runs=curve.baseline_runs
            )
            for usual in curve.usual
            if usual.time_us > 0 and usual.noise > 0 and curve.baseline_runs > 0
        ]
        for curve in assessment.curves
        if curve.main
    }


def pasts_of(record: Record) -> list[Past]:
    return [Past.of(group) for group in record.groups()]
