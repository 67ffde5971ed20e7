"""Comparing replays of one job."""

from collections.abc import Mapping, Sequence
from statistics import median

from ...core.sweep.series import by_series
from ...core.types.formatting import duration, listed
from ...model.comparison import ReplayRow
from ...model.record import Record
from ..jobs.replay import call_name, step_passes
from .margins import margin_of, usual_times


def _calls(record: Record) -> list[tuple[str, int]]:
    return [(call_name(call), call.calls) for call in record.workload]


def unlike_replays(named: Mapping[str, Sequence[Record]]) -> str:
    """Why the sides' replays cannot be compared; empty if they can."""
    calls = _calls(next(iter(named.values()))[0])
    other = next((name for name, own in named.items() if any(_calls(record) != calls for record in own)), None)
    return f"{other}: replays another job, or at another scale; replay one workload.yaml on every side" if other else ""


def compare_replays(named: Mapping[str, Sequence[Record]]) -> tuple[str, list[ReplayRow]]:
    """The conclusion; and the time in one step on each side, for the whole step and then for each call."""
    reference = next(iter(named.values()))[0]
    passes = {name: [us for record in own for us in record.step_times[0].times_us] for name, own in named.items()}
    rows = [ReplayRow(what="One step", times_us=[median(own) for own in passes.values()])]
    for index, (name, count) in enumerate(_calls(reference)):
        times_us = [count * median(record.workload[index].time_us or 0 for record in own) for own in named.values()]
        rows.append(ReplayRow(what=f"{count} × {name}", times_us=times_us))
    first, second, *_ = ranked = sorted(passes, key=lambda name: median(passes[name]))
    figures = listed(f"{duration(median(passes[name]))} on {name}" for name in ranked)
    lead = median(passes[second]) / median(passes[first])
    usual = [
        usual_times(
            [points for record in named[name] for points in by_series(None, None, step_passes(record)).values()]
        )
        for name in (first, second)
    ]
    if not all(usual) or lead < margin_of([own[0] for own in usual]) or max(passes[first]) >= min(passes[second]):
        return f"{first} and {second} cannot be told apart for this job: a step's communication takes {figures}.", rows
    return f"This job communicates {lead:.2f} times as fast on {first} as on {second}: a step takes {figures}.", rows
