"""Judging the step of a replay against earlier replays of the same workload."""

import dataclasses
import math

from ...core.thresholds.noise import ENOUGH_RUNS, scatter
from ...core.thresholds.slowdowns import LARGE_SLOWDOWN, NINE_IN_TEN, SizeResult, Slowdown, threshold
from ...core.types.cells import Measurement
from ...core.types.findings import Finding
from ...core.types.formatting import counted, duration, listed
from ...core.types.registry import new_finding
from ...model.assessment import Assessment, Curve, Regression
from ...model.record import Record
from ..jobs.replay import REPLAY, step_passes
from .baselines import EarlierRuns
from .regressions import lost_findings, usual_points
from .sensitivity import TOO_NOISY
from .summary import RunSummary, as_replays

_SUSPECT = threshold(1, runs=1)  # standard deviations, if the noise were known exactly
_FIX = (
    "Undo or explain what changed; a sweep with `locate: always` searches for a slow node or link. "
    "If the slowdown is permanent, run `nccl-sweep baseline accept`."
)


def judge_replay(group: Record, assessment: Assessment, earlier: EarlierRuns, min_slowdown: float) -> list[Finding]:
    """Adds to the assessment too."""
    run = RunSummary.of(group)
    if not run.replay:
        return []
    (run,), alike = as_replays([run]), earlier.within(run.setting)
    # A lost pin is reported with the sweep.
    alike = dataclasses.replace(
        alike, runs=as_replays(alike.runs), older=as_replays(alike.older), lost_pins=frozenset()
    )
    return [*_judge_step(run, step_passes(group), assessment, alike, min_slowdown), *lost_findings(run, alike)]


def _judge_step(
    run: RunSummary, passes: list[Measurement], assessment: Assessment, alike: EarlierRuns, min_slowdown: float
) -> list[Finding]:
    ((series, points),) = run.curves.items()
    if not (baseline := alike.baseline(series, run.setting)):
        assessment.replay_summary = "The replay has no baseline: no healthy earlier run had this workload and scale."
        return []
    (usual,), (cell,) = baseline.by_size, points.values()
    assessment.replay = Curve(
        series=series, label=REPLAY, baseline_runs=usual.runs, usual=usual_points(baseline, points)
    )
    # A step has no neighbouring sizes to show its noise, and a wild run may have been left out of that.
    step, proof = SizeResult(usual, cell, scatter(cell)), threshold(1, usual.runs, freedom=usual.runs - 2)
    slowdown = Slowdown(series=series, sizes=[step], beyond_noise=usual.score(step.time_us) >= proof)
    against = "the pinned baseline" if usual.pinned else counted(usual.runs, "earlier run")
    times = f"{duration(step.time_us)}, against {duration(usual.time_us)} in {against}"
    if slowdown.fraction < min_slowdown or usual.score(step.time_us) < _SUSPECT:
        seen = max(min_slowdown, 1 - math.exp(-(proof + NINE_IN_TEN) * usual.error))
        noticed = f"A step of {duration(usual.time_us / max(1 - seen, 0.01))} or more would have been noticed."
        assessment.replay_summary = f"The replay's step took {times}. {noticed}"
        hidden = seen > max(LARGE_SLOWDOWN, min_slowdown)
        return [new_finding(TOO_NOISY, "Too noisy to judge: the replay's step varies widely between runs.")] * hidden
    confirmed = slowdown.persists(passes, min_slowdown)
    found = Regression(series=series, sizes_bytes=slowdown.sizes_bytes, loss=slowdown.fraction, confirmed=confirmed)
    if not confirmed:
        assessment.regressions.append(found)
        assessment.replay_summary = f"The replay's step took {times}, but not every pass was slow."
        return [new_finding("transient-loss", assessment.replay_summary)]
    if not slowdown.clear(passes):
        assessment.unclear += [found] * usual.established
        return [new_finding(TOO_NOISY, f"Too noisy to judge: the replay's step took {times}, which noise may explain.")]
    assessment.regressions.append(found)
    changes = next((run.changes_since(other) for other in alike.runs_of(series) if not other.unhealthy), [])
    sentences = [
        f"The replay's step took {times}. Every pass was slow.",
        "" if usual.established else f"With fewer than {ENOUGH_RUNS} earlier runs and none pinned, this only warns.",
        f"Changed since: {listed(map(str, changes), 12)}." if changes else "",
    ]
    return [
        new_finding(
            "regression", " ".join(filter(None, sentences)), status="fail" if usual.established else "warn", fix=_FIX
        )
    ]
