"""An earlier run, cut down to what later runs are judged by, so that a long history fits in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self

from ...core.locate.blame import CODES as BLAME_CODES
from ...core.locate.intermittent import INTERMITTENT, slow_at_times
from ...core.sweep.series import Points, Series, by_series
from ...core.thresholds.noise import ENOUGH_RUNS, CellBaseline
from ...core.thresholds.reference import Setting, span_of
from ...core.thresholds.slowdowns import fixed_tests_of
from ...core.types.cells import Measurement
from ...core.types.formatting import listed
from ...model.assessment import Assessment, Change, Regression
from ...model.record import Record, Verdict
from ...model.trend import NodeResult
from ..jobs.replay import REPLAY, step_passes
from .nodes import node_results

LONG_AGO = datetime.min.replace(tzinfo=UTC)
# A run that failed measured a fault, and not the cluster's usual. So did one that was only warned of these.
_SLOWING = {
    "below-floor", "below-ceiling", "below-published", "socket-fallback", "gdr-disabled", "nvlink-unused",
    "gpu-slowdown",
    "rdma-counters", "efa-counters", "gpu-counters", INTERMITTENT, *BLAME_CODES,
}  # fmt: skip
# A site may have these fail a run, but they say nothing about its speed.
_NOT_OF_SPEED = {"stale-nodes", "history-unavailable", "history-unreadable", "baseline-lost", "too-noisy"}
_SOFTWARE = {
    "NCCL": "nccl", "network plugin": "net_plugin", "tuner": "tuner", "transport": "transport", "CUDA": "cuda",
    "image": "image", "torch": "torch", "nccl-tests": "nccl_tests",
}  # fmt: skip
# These differ in every launch, and change nothing.
_INCIDENTAL = ("NCCL_DEBUG", "NCCL_HOSTID", "NCCL_COMM_ID", "OMPI_MCA_")

# A version that is not known is None. A setting that is not set is absent.
Environment = dict[str, str | None]


@dataclass(frozen=True, kw_only=True)
class RunSummary:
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
    replay: dict[Series, Points]  # a whole step, as one cell
    fixed_tests: list[Measurement]
    environment: Environment
    regressions: list[Regression]  # those that a second measurement did not clear
    unclear: list[Regression]  # slowdowns that noise may explain; while the noise is being learned, they teach it
    cleared: list[Regression]
    slow_at_times: set[tuple[str, ...]]
    usual: dict[Series, list[CellBaseline]]  # what it was judged against, if it had a regression
    faults: list[str]  # the codes for which it is no baseline
    node_results: list[NodeResult]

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
            replay=by_series(group.backend, group.engine, step_passes(group)),
            fixed_tests=fixed_tests_of(group.node_measurements) + fixed_tests_of(group.pair_measurements),
            environment=environment(group),
            regressions=standing,
            unclear=[
                r
                for r in assessment.unclear
                if assessment.baseline_runs >= ENOUGH_RUNS or r.series.collective == REPLAY
            ],
            cleared=[regression for regression in assessment.regressions if regression.confirmed is False],
            slow_at_times=slow_at_times(group.findings),
            usual=_usual(assessment) if standing else {},
            faults=_faults(group),
            node_results=list(node_results(group)),
        )

    @property
    def moment(self) -> datetime:
        return self.started_at or LONG_AGO

    @property
    def unhealthy(self) -> bool:
        return bool(self.faults or self.regressions or self.unclear)

    def changes_since(self, earlier: "RunSummary") -> list[Change]:
        return changes_between(earlier.environment, self.environment) + node_changes(earlier.nodes, self.nodes)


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
        for curve in (*assessment.curves, assessment.replay)
        if curve and curve.main
    }


def summarize(record: Record) -> list[RunSummary]:
    return [RunSummary.of(group) for group in record.groups()]


def as_replays(runs: Iterable[RunSummary]) -> list[RunSummary]:
    """Those that have a replay, with that in place of their sweep."""
    return [replace(run, curves=run.replay) for run in runs if run.replay]


def environment(record: Record) -> Environment:
    software, swept = record.software, set(record.nodes)
    facts = [node for node in record.facts if node.node in swept]
    return {
        "GPU": software.gpu or _distinct(gpu.name for node in facts for gpu in node.gpus or []),
        "driver": _distinct(node.driver for node in facts) or software.driver,
        "NIC firmware": _distinct(port.firmware for node in facts for port in node.ports or []),
        **{name: getattr(software, field) for name, field in _SOFTWARE.items()},
        "GPUDirect": None if software.gpudirect is None else "on" if software.gpudirect else "off",
        "zone": record.site.zone,
        **{name: value for name, value in software.settings.items() if not name.startswith(_INCIDENTAL)},
    }


def _distinct(values: Iterable[str | None]) -> str | None:
    return listed(sorted({value for value in values if value})) or None


def changes_between(before: Mapping[str, str | None], after: Mapping[str, str | None]) -> list[Change]:
    return [
        Change(what=name, before=before.get(name), after=after.get(name))
        for name in {**before, **after}
        if None not in (before.get(name, ""), after.get(name, "")) and before.get(name) != after.get(name)
    ]


def node_changes(before: Iterable[str], after: Iterable[str]) -> list[Change]:
    """Only the nodes that left and those that came."""
    old, new = set(before), set(after)
    if not old or not new or old == new:
        return []
    return [Change(what="nodes", before=listed(sorted(old - new)) or "none", after=listed(sorted(new - old)) or "none")]
