"""From earlier runs to what is usual: which runs count, and the baselines that they make."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from statistics import median

from ...core.sweep.series import Points, Series, series_of
from ...core.thresholds.noise import (
    BASELINE_RUNS,
    ENOUGH_RUNS,
    CellBaseline,
    cell_baseline_of,
    cell_baselines,
    correlation_of,
    drifts,
    earliest_of,
    evenly,
    logs_of,
)
from ...core.thresholds.reference import Baseline, NodeBaseline, Reference, Setting
from ...core.types.cells import Measurement
from ...model.assessment import Regression
from ...model.config import Config
from ..rating.standards import to_limits
from .summary import LONG_AGO, RunSummary

_ByNode = dict[str, list[Measurement]]
# The reference travels in a ConfigMap, at about 105 bytes for each cell. A curve that is left out is still judged
# afterwards, but cannot be measured again, and so only warns.
_MOST_SWEEP_CELLS = 3000
_MOST_NODE_CELLS = 3000


@dataclass(frozen=True, kw_only=True)
class Selection:
    """What the site has said with `baseline`."""

    pinned: frozenset[str] = frozenset()  # run ids
    excluded: frozenset[str] = frozenset()
    # Runs before the first of these are forgotten; those up to the second are usual whatever was found in them.
    accepted: tuple[datetime, datetime] | None = None


@dataclass(frozen=True, kw_only=True)
class EarlierRuns:
    """The runs that one run may be judged against."""

    runs: list[RunSummary] = field(default_factory=list)  # newest first
    older: list[RunSummary] = field(default_factory=list)  # a sample of those that were not read, to show a slow drift
    choice: Selection = Selection()
    lost_pins: frozenset[str] = frozenset()
    stored: bool = False  # they are a history, and not runs that the user named

    def within(self, setting: Setting) -> "EarlierRuns":
        runs, older = ([run for run in runs if setting.admits(run.setting)] for runs in (self.runs, self.older))
        # Beside runs over the fabric, earlier ones over sockets would look like noise, and hide every slowdown.
        on_fabric = (run.moment for run in runs if run.transport not in (None, "socket") and self.counts(run))
        since = max(on_fabric, default=LONG_AGO)
        runs, older = (
            [run for run in own if run.transport != "socket" or run.moment >= since or run.run_id in self.choice.pinned]
            for own in (runs, older)
        )
        return dataclasses.replace(self, runs=runs, older=older)

    def runs_of(self, series: Series) -> list[RunSummary]:
        """Those that set the usual times of a series."""
        having = [run for run in self.runs if series in run.curves]
        pinned = [run for run in having if run.run_id in self.choice.pinned]
        return pinned or [run for run in having if self.counts(run)][:BASELINE_RUNS]

    def baseline(self, series: Series, setting: Setting) -> Baseline | None:
        recent = self._healthy_points(self.runs, series)
        by_size = cell_baselines(recent, recent + self._healthy_points(self.older, series))
        correlation = correlation_of(recent[:BASELINE_RUNS], by_size)
        at_size = {usual.size_bytes: usual for usual in by_size}
        if pinned := [run.curves[series] for run in self.runs_of(series) if run.run_id in self.choice.pinned]:
            by_size = [_pin(usual, at_size.get(usual.size_bytes)) for usual in cell_baselines(pinned)]
        else:
            by_size = sorted([*by_size, *self.remembered(series)], key=lambda usual: usual.size_bytes)
        return Baseline(series=series, setting=setting, by_size=by_size, correlation=correlation) if by_size else None

    def remembered(self, series: Series) -> list[CellBaseline]:
        """Where a slowdown has outlived every healthy run in the store: what its latest run was judged against."""
        having = [run for run in self.runs if series in run.curves]
        if not self.stored or not having or not having[0].usual or self._accepted(having[0]):
            return []
        if any(run.run_id in self.choice.excluded | self.choice.pinned for run in having):
            return []
        known = {size for points in self._healthy_points(having, series) for size in points}
        return [usual for usual in having[0].usual.get(series, []) if usual.size_bytes not in known]

    def node_baselines(self, setting: Setting) -> list[NodeBaseline]:
        setting = setting.anywhere()
        alike = self.within(setting)
        recent, older = (
            _cells_by_node(
                (run, {n for slowdown in self._slow(run) for n in slowdown.nodes}) for run in filter(self.counts, runs)
            )
            for runs in (alike.runs, alike.older)
        )
        pinned = _cells_by_node((run, set()) for run in alike.runs if run.run_id in self.choice.pinned)
        baselines = []
        for cell in {**recent, **pinned}:
            by_node = dict(_baselines_by_node(recent.get(cell, {}), older.get(cell, {})))
            for node, usual in _baselines_by_node(pinned.get(cell, {}), None):
                by_node[node] = _pin(usual, by_node.get(node))
            baselines.append(NodeBaseline(series=cell[0], setting=setting, size_bytes=cell[1], by_node=by_node))
        return baselines

    def counts(self, run: RunSummary) -> bool:
        return self.current(run) and (self._accepted(run) or not run.faults)

    def current(self, run: RunSummary) -> bool:
        """Whether the site has neither excluded it nor begun the baseline afresh after it."""
        since = self.choice.accepted[0] if self.choice.accepted else LONG_AGO
        return run.moment >= since and run.run_id not in self.choice.excluded

    def _accepted(self, run: RunSummary) -> bool:
        return self.choice.accepted is not None and run.moment <= self.choice.accepted[1]

    def _slow(self, run: RunSummary) -> list[Regression]:
        """Left out, so that a slowdown that only warns, or that comes and goes, does not become usual either."""
        return run.cleared if self._accepted(run) else [*run.regressions, *run.unclear, *run.cleared]

    def _healthy_points(self, runs: Iterable[RunSummary], series: Series) -> list[Points]:
        def healthy(run: RunSummary) -> Points:
            slow = {
                s
                for slowdown in self._slow(run)
                if slowdown.series == series and not slowdown.nodes
                for s in slowdown.sizes_bytes
            }
            return (
                {size: m for size, m in run.curves[series].items() if size not in slow} if slow else run.curves[series]
            )

        return [healthy(run) for run in runs if series in run.curves and self.counts(run)]


def _pin(pinned: CellBaseline, recent: CellBaseline | None) -> CellBaseline:
    """The pinned runs give the level. The history usually knows the noise better."""
    noise = recent.noise if recent and recent.runs >= ENOUGH_RUNS > pinned.runs else pinned.noise
    return dataclasses.replace(pinned, noise=noise, pinned=True)


def _cells_by_node(runs: Iterable[tuple[RunSummary, set[str]]]) -> dict[tuple[Series, int], _ByNode]:
    """Each run comes with the nodes to leave out."""
    cells: dict[tuple[Series, int], _ByNode] = {}
    for run, lost in runs:
        seen: set[tuple[int, str]] = set()  # of an odd number of nodes, one is in two pairs
        for m in run.fixed_tests:
            if lost.isdisjoint(m.nodes):
                by_node = cells.setdefault((series_of(run.backend, run.engine, m), m.size_bytes), {})
                for node in m.nodes:
                    if (len(m.nodes), node) not in seen:
                        seen.add((len(m.nodes), node))
                        by_node.setdefault(node, []).append(m)
    return cells


def _baselines_by_node(recent: _ByNode, older: _ByNode | None) -> Iterator[tuple[str, CellBaseline]]:
    """A node that looks steadier than most was lucky, and takes their noise. Without `older`, no drift is sought."""
    by_node = {}
    for node, cells in recent.items():
        sample = [] if older is None else evenly(cells + older.get(node, []), BASELINE_RUNS)
        by_node[node] = cell_baseline_of(cells[:BASELINE_RUNS], earliest_of(sample) if drifts(logs_of(sample)) else ())
    alike = [usual.noise for usual in by_node.values() if usual.established] or [n.noise for n in by_node.values()]
    common = median(alike) if alike else 0.0
    return ((node, usual.at_least(common)) for node, usual in by_node.items())


def make_reference(config: Config, earlier: EarlierRuns) -> Reference:
    """Which nodes the run will get is not known yet, so it holds each size of job that was seen, the latest first."""
    seen = dict.fromkeys((run.setting, series) for run in earlier.runs for series in run.curves)
    fixed_tests = [(setting, series) for setting, series in seen if _may_run(series, config)]
    baselines: list[Baseline] = []
    room = _MOST_SWEEP_CELLS
    for setting, series in fixed_tests:
        if room > 0 and (baseline := earlier.within(setting).baseline(series, setting)):
            baselines.append(baseline)
            room -= len(baseline.by_size)
    node_baselines = []
    room = _MOST_NODE_CELLS
    for setting in dict.fromkeys(run.setting.anywhere() for run in earlier.runs if run.fixed_tests):
        for by_node in earlier.node_baselines(setting):
            if room > 0:
                node_baselines.append(by_node)
                room -= len(by_node.by_node)
    return Reference(
        floors=to_limits(config.floors),
        baselines=baselines,
        node_baselines=node_baselines,
        min_slowdown=config.history.min_loss_percent / 100,
    )


def _may_run(series: Series, config: Config) -> bool:
    sweep = config.sweep
    chosen = (series.algorithm, series.protocol) in [("default", "default"), *sweep.grid().choices()]
    engines = ("nccl", "torch") if sweep.engine == "auto" else (sweep.engine,)
    return chosen and series.engine in engines and series.collective in sweep.collectives
