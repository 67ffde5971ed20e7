"""One cluster over time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ...core.sweep.series import Series, series_of
from ...core.thresholds.noise import BASELINE_RUNS, ENOUGH_RUNS
from ...core.thresholds.reference import Setting
from ...core.types.formatting import bandwidth, counted, duration, format_size, listed
from ...model.trend import NodeResult, NodeTrend, Shift, Trend, TrendLine, TrendPoint, TrendRun
from ..jobs.replay import REPLAY
from ..labels import label, prominence, scale
from .archive import Archive
from .baselines import Selection
from .coverage import last_swept, stale_nodes
from .nodes import add_results
from .summary import RunSummary, as_replays

_LATENCY_BYTES = 64 << 10  # up to here a time says more than a bandwidth
_MOST_LINES = 24
_SIGMAS = 4.5
_LEAST_CHANGE = 0.04
_SHORTEST = 2  # runs; one alone is a bad night
_LEAST_RUNS = ENOUGH_RUNS + _SHORTEST
_STEP_TO_STDEV = 1.4826 / 2**0.5  # from the median step between neighbours, which a change of level hardly moves


def trend_of(archive: Archive) -> Trend:
    earlier = archive.earlier_runs(everything=True)
    runs = earlier.runs[::-1]
    lines = sorted([*_lines(as_replays(runs)), *_lines(runs)], key=lambda line: not line.shifts)
    rows = list(_runs(runs, earlier.choice))
    lost = [f"The pinned run {run_id} is gone from the history." for run_id in sorted(earlier.lost_pins)]
    return Trend(
        cluster=archive.cluster,
        summary=" ".join([_summary(rows, lines), *lost]),
        runs=rows,
        lines=lines[:_MOST_LINES],
        nodes=_with_results(_nodes(earlier.runs), archive.node_results(earlier.runs, None)),
        unreadable=list(dict.fromkeys(archive.unreadable)),
    )


def _runs(runs: Sequence[RunSummary], choice: Selection) -> Iterator[TrendRun]:
    for _, same_run in groupby(runs, lambda run: (run.run_id, run.moment)):
        groups = list(same_run)
        first = groups[-1]  # oldest first has turned the groups round too, and the first holds the run's verdict
        accepted = choice.accepted is not None and first.moment == choice.accepted[0]
        pinned, excluded = first.run_id in choice.pinned, first.run_id in choice.excluded
        yield TrendRun(
            run_id=first.run_id,
            started_at=first.started_at,
            verdict=first.verdict,
            node_count=sum(len(group.nodes) for group in groups) or None,
            regression=any(group.regressions for group in groups),
            mark="excluded" if excluded else "pinned" if pinned else "accepted" if accepted else None,
        )


def _lines(runs: Sequence[RunSummary]) -> Iterator[TrendLine]:
    """For each series: its largest size, its smallest, and the size at which it most often regressed."""
    alike: dict[tuple[Series, Setting], list[RunSummary]] = {}
    for run in runs:
        for series in run.curves:
            alike.setdefault((series, run.setting), []).append(run)
    every_series, settings = [series for series, _ in alike], {setting for _, setting in alike}
    for series, setting in sorted(alike, key=lambda key: (prominence(key[0])[:5], -len(alike[key]))):
        own = alike[series, setting]
        counts = Counter(size for run in own for size in run.curves[series])
        usual = [size for size, count in counts.items() if 2 * count > max(counts.values())]
        lost = Counter(
            size for run in own for r in run.regressions if r.series == series and not r.nodes for size in r.sizes_bytes
        )
        sizes = [max(usual), *([min(usual)] if min(usual) <= _LATENCY_BYTES and not series.forced else [])]
        if lost and lost.keys().isdisjoint(sizes):
            sizes.append(max(lost, key=lambda size: (lost[size], size)))
        words = [
            label(series, [s for s in every_series if scale(s) == scale(series)]),
            scale(series),
            *_setting_words(series, setting, settings),
        ]
        for size in dict.fromkeys(sizes):
            at = None if series.collective == REPLAY else f"at {format_size(size)}"
            name = ", ".join(filter(None, dict.fromkeys([*words, at])))
            yield _line(name, [run for run in own if size in run.curves[series]], series, size)


def _setting_words(series: Series, setting: Setting, among: set[Setting]) -> Iterator[str | None]:
    if series.backend == "gloo" or series.engine == "nccl-tests":
        yield "gloo on CPUs" if series.backend == "gloo" else "by nccl-tests"
    if len({other.machine_type for other in among}) > 1:
        yield setting.machine_type
    if len({other.span for other in among}) > 1 and setting.span:
        yield f"across {' and '.join(setting.span)}"
    if setting.shared_gpu:
        yield "sharing a GPU"


def _line(name: str, runs: Sequence[RunSummary], series: Series, size_bytes: int) -> TrendLine:
    cells = [run.curves[series][size_bytes] for run in runs]
    by_time = size_bytes <= _LATENCY_BYTES or not all(m.busbw_gb_per_s for m in cells)
    metric: Literal["busbw_gb_per_s", "time_us"] = "time_us" if by_time else "busbw_gb_per_s"
    values: list[float] = [getattr(m, metric) for m in cells]
    starts = level_starts(values)
    levels = [median(values[start:end]) for start, end in pairwise([0, *starts, len(values)])]
    return TrendLine(
        label=name,
        metric=metric,
        points=[
            TrendPoint(
                run_id=run.run_id,
                started_at=run.started_at,
                value=value,
                regression=any(
                    r.series == series and size_bytes in r.sizes_bytes and not r.nodes for r in run.regressions
                ),
            )
            for run, value in zip(runs, values, strict=True)
        ],
        shifts=[
            Shift(
                run_id=runs[start].run_id,
                started_at=runs[start].started_at,
                before=before,
                after=after,
                worse=(after > before) == by_time,
                changes=runs[start].changes_since(runs[start - 1]),
            )
            for start, (before, after) in zip(starts, pairwise(levels), strict=True)
        ],
    )


def _with_results(trends: Iterable[NodeTrend], results: Sequence[NodeResult]) -> list[NodeTrend]:
    by_node, known = defaultdict(list), {trend.node: trend for trend in trends}
    for result in results:
        by_node[result.node].append(result)
    return [add_results(known.get(node) or NodeTrend(node=node), by_node[node]) for node in sorted({*known, *by_node})]


def _nodes(newest_first: Sequence[RunSummary]) -> Iterator[NodeTrend]:
    if not newest_first:
        return
    latest = newest_first[0]
    selected = [node for run in newest_first if run.run_id == latest.run_id for node in run.selected_nodes]
    swept, stale = last_swept(newest_first), stale_nodes(selected, newest_first, latest.moment)
    cells: dict[tuple[str, int], tuple[Series, int]] = {}
    figures: dict[tuple[str, int], list[float]] = {}
    for run in newest_first:
        for m in run.fixed_tests:
            cell = series_of(run.backend, run.engine, m), m.size_bytes
            for key in ((node, len(m.nodes)) for node in m.nodes):
                if cells.setdefault(key, cell) == cell and m.busbw_gb_per_s:
                    figures.setdefault(key, []).append(m.busbw_gb_per_s)
    for node in sorted({*swept, *selected}):
        alone, pair = (figures.get((node, count), [])[: BASELINE_RUNS + 1] for count in (1, 2))
        yield NodeTrend(
            node=node,
            last_swept=swept.get(node),
            stale=node in stale,
            alone_busbw_gb_per_s=alone[0] if alone else None,
            usual_alone_busbw_gb_per_s=median(alone[1:]) if alone[1:] else None,
            pair_busbw_gb_per_s=pair[0] if pair else None,
            usual_pair_busbw_gb_per_s=median(pair[1:]) if pair[1:] else None,
        )


def _summary(runs: Sequence[TrendRun], lines: Sequence[TrendLine]) -> str:
    if not lines:
        return "There is no sweep yet." if not runs else f"None of the {counted(len(runs), 'run')} measured anything."
    regressed = " The latest run shows a regression." if runs[-1].regression else ""
    order = {run.run_id: place for place, run in enumerate(runs)}
    shifts = [(line, shift) for line in lines for shift in line.shifts]
    if not shifts:
        few = max(len(line.points) for line in lines) < _LEAST_RUNS
        opening = "Too few alike to show a trend" if few else "No lasting change"
        return f"{regressed} {opening} in {counted(len(runs), 'run')}.".lstrip()
    line, shift = max(shifts, key=lambda pair: order[pair[1].run_id])
    before, after = (
        f"{duration(v)}" if line.metric == "time_us" else bandwidth(v) for v in (shift.before, shift.after)
    )
    when = f"on {shift.started_at:%Y-%m-%d}" if shift.started_at else f"with run {shift.run_id}"
    changed = f" Changed then: {listed(map(str, shift.changes), 4)}." if shift.changes else ""
    return (
        f"{line.label} got {'slower' if shift.worse else 'faster'} {when}, from {before} to {after} "
        f"({shift.after / shift.before - 1:+.0%}).{changed}{regressed}"
    )


def level_starts(values: Sequence[float]) -> list[int]:
    """The index at which each level after the first begins, by binary segmentation on a log scale."""
    if len(values) < _LEAST_RUNS:
        return []
    logs = np.log(values)
    noise = max(_STEP_TO_STDEV * float(np.median(np.abs(np.diff(logs)))), _LEAST_CHANGE / 10)
    noise *= 1 + (10 / len(logs)) ** 2  # few runs can agree by luck
    padded = np.pad(logs, 1, mode="reflect")
    calm = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
    starts = sorted(_splits(calm, 0, noise))
    while starts:
        levels = [np.median(logs[start:end]) for start, end in pairwise([0, *starts, len(logs)])]
        steps = np.abs(np.diff(levels))
        if steps.min() >= _LEAST_CHANGE:
            break
        del starts[int(steps.argmin())]
    return starts


def _splits(logs: NDArray[np.float64], offset: int, noise: float) -> list[int]:
    left = np.arange(_SHORTEST, len(logs) - _SHORTEST + 1)
    if not len(left):
        return []
    right, sums = len(logs) - left, np.cumsum(logs)
    gaps = np.abs(sums[left - 1] / left - (sums[-1] - sums[left - 1]) / right) / np.sqrt(1 / left + 1 / right)
    if gaps.max() < _SIGMAS * noise:
        return []
    at = int(left[gaps.argmax()])
    return [*_splits(logs[:at], offset, noise), offset + at, *_splits(logs[at:], offset + at, noise)]
