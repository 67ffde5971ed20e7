"""From earlier runs to what is normal: which runs count, and the baselines that they make."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from statistics import median

from ..core.noise import ENOUGH_RUNS, Normal, correlation_of, normal_of, normals_of, spread
from ..core.reference import Baseline, NodeBaseline, Setting
from ..core.series import Series, series_of, times_us
from .past import LONG_AGO, Past

BASELINE_RUNS = 30


@dataclass(frozen=True, kw_only=True)
class Choice:
    """What the site has said with `baseline`."""

    pinned: frozenset[str] = frozenset()  # run ids
    # Runs before the first of these are forgotten; those up to the second are normal whatever was found in them.
    accepted: tuple[datetime, datetime] | None = None


@dataclass(frozen=True, kw_only=True)
class Precedent:
    """The runs that one run may be judged against."""

    runs: list[Past] = field(default_factory=list)  # newest first
    choice: Choice = Choice()

    def within(self, setting: Setting) -> "Precedent":
        return dataclasses.replace(self, runs=[run for run in self.runs if setting.admits(run.setting)])

    def runs_of(self, series: Series) -> list[Past]:
        """Those that set the usual times of a series."""
        having = [run for run in self.runs if series in run.curves]
        pinned = [run for run in having if run.run_id in self.choice.pinned]
        return pinned or [run for run in having if self._counts(run)][:BASELINE_RUNS]

    def baseline(self, series: Series, setting: Setting) -> Baseline | None:
        having = [run for run in self.runs if series in run.curves]
        recent = [self._normal_times(run, series) for run in having if self._counts(run)]
        normals = normals_of(recent, BASELINE_RUNS)
        correlation = correlation_of(recent[:BASELINE_RUNS], normals)
        if pinned := [times_us(run.curves[series]) for run in having if run.run_id in self.choice.pinned]:
            by_size = {normal.size_bytes: normal for normal in normals}
            normals = [_pin(normal, by_size.get(normal.size_bytes)) for normal in normals_of(pinned, len(pinned))]
        return Baseline(series=series, setting=setting, normals=normals, correlation=correlation) if normals else None

    def node_baselines(self, setting: Setting) -> list[NodeBaseline]:
        setting = setting.anywhere()
        runs = self.within(setting).runs
        recent = _times_by_node([(run, self._lost_nodes(run)) for run in runs if self._counts(run)])
        pinned = _times_by_node([(run, set()) for run in runs if run.run_id in self.choice.pinned])
        baselines = []
        for series, size in {**recent, **pinned}:
            normals = dict(_node_normals(size, recent.get((series, size), {})))
            for node, normal in _node_normals(size, pinned.get((series, size), {})):
                normals[node] = _pin(normal, normals.get(node))
            baselines.append(NodeBaseline(series=series, setting=setting, size_bytes=size, normals=normals))
        return baselines

    def _accepted(self, run: Past) -> bool:
        return self.choice.accepted is not None and run.moment <= self.choice.accepted[1]

    def _counts(self, run: Past) -> bool:
        since = self.choice.accepted[0] if self.choice.accepted else LONG_AGO
        return run.moment >= since and (self._accepted(run) or not run.spoiled)

    def _normal_times(self, run: Past, series: Series) -> dict[int, float]:
        """Without the sizes at which it regressed, so that a loss that only warns does not become normal either."""
        regressions = [] if self._accepted(run) else run.regressions
        lost = {size for loss in regressions if loss.series == series and not loss.nodes for size in loss.sizes_bytes}
        return {size: time_us for size, time_us in times_us(run.curves[series]).items() if size not in lost}

    def _lost_nodes(self, run: Past) -> set[str]:
        return set() if self._accepted(run) else {node for loss in run.regressions for node in loss.nodes}


def _pin(pinned: Normal, recent: Normal | None) -> Normal:
    """The pinned runs give the level. The history usually knows the noise better."""
    noise = recent.noise if recent and recent.runs >= ENOUGH_RUNS > pinned.runs else pinned.noise
    return dataclasses.replace(pinned, noise=noise, pinned=True)


def _times_by_node(runs: list[tuple[Past, set[str]]]) -> dict[tuple[Series, int], dict[str, list[float]]]:
    """Each run comes with the nodes to leave out."""
    cells: dict[tuple[Series, int], dict[str, list[float]]] = {}
    for run, lost in runs:
        seen: set[tuple[int, str]] = set()  # of an odd number of nodes, one is in two pairs
        for m in run.shapes:
            if m.time_us and lost.isdisjoint(m.nodes):
                by_node = cells.setdefault((series_of(run.backend, run.engine, m), m.size_bytes), {})
                for node in m.nodes:
                    if (len(m.nodes), node) not in seen and len(by_node.setdefault(node, [])) < BASELINE_RUNS:
                        seen.add((len(m.nodes), node))
                        by_node[node].append(m.time_us)
    return cells


def _node_normals(size_bytes: int, times: dict[str, list[float]]) -> Iterator[tuple[str, Normal]]:
    """A node that looks steadier than most was lucky, and takes their noise."""
    own = {node: spread(times_us) for node, times_us in times.items()}
    common = median(own.values()) if own else 0.0
    return ((node, normal_of(size_bytes, times[node], max(own[node], common))) for node in times)
