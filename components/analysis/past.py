"""An earlier run, cut down to what later runs are judged by, so that a long history fits in memory."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from ..core.blame import CODES as BLAME_CODES
from ..core.cells import Measurement
from ..core.losses import fixed_shapes
from ..core.reference import Setting, span_of
from ..core.series import Points, Series, by_series
from ..model.assessment import Change, Regression
from ..model.record import Record, Verdict
from .changes import Makeup, changes_between, makeup, node_changes

LONG_AGO = datetime.min.replace(tzinfo=UTC)
# A run that failed for one of these measured a fault, not the cluster's normal.
_SPOILING = {"regression", "below-floor", "wrong-values", *BLAME_CODES}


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
    nodes: list[str]
    selected_nodes: list[str]
    curves: dict[Series, Points]
    shapes: list[Measurement]
    makeup: Makeup
    regressions: list[Regression]  # those that a second measurement did not clear
    spoiled: bool

    @classmethod
    def of(cls, group: Record) -> Self:
        regressions = group.assessment.regressions if group.assessment else []
        failed = {finding.code for finding in group.findings if finding.status == "fail"}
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
            nodes=group.nodes,
            selected_nodes=group.selected_nodes,
            curves=by_series(group.backend, group.engine, group.measurements),
            shapes=fixed_shapes(group.node_measurements) + fixed_shapes(group.pair_measurements),
            makeup=makeup(group),
            regressions=[regression for regression in regressions if regression.confirmed is not False],
            spoiled=bool(failed & _SPOILING),
        )

    @property
    def moment(self) -> datetime:
        return self.started_at or LONG_AGO

    @property
    def troubled(self) -> bool:
        return self.spoiled or bool(self.regressions)

    def changes_since(self, earlier: "Past") -> list[Change]:
        return changes_between(earlier.makeup, self.makeup) + node_changes(earlier.nodes, self.nodes)


def pasts_of(record: Record) -> list[Past]:
    return [Past.of(group) for group in record.groups()]
