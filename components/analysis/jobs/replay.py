"""What a replay comes to: each call's ceiling, the settings to use, and how replays compare."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median

from ...core.hardware.ceiling import BEYOND_SHARE, Wire, ceiling_gb_per_s
from ...core.sweep.series import Series
from ...core.tuning.ranking import Forced
from ...core.types.formatting import duration, format_size, listed
from ...core.types.workloads import Replayed, StepTime
from ...model.advice import TuningAdvice
from ...model.comparison import ReplayRow
from ...model.errors import InputError
from ...model.record import Record
from ..tuning.syntax import by_collective, for_all, names_collectives

_PASSES = 3
_LEAST_LEAD = 1.05  # passes of one launch differ less than launches do


def step_us(record: Record) -> float | None:
    return median(record.step_times[0].times_us) if record.step_times else None


def call_name(call: Replayed) -> str:
    groups = f"{call.side_by_side} groups of {call.ranks}" if call.side_by_side > 1 else f"{call.ranks} ranks"
    return f"{'uneven ' * call.uneven}{call.collective} of {format_size(call.size_bytes)} on {groups}"


def with_ceiling(call: Replayed, wire: Wire | None) -> Replayed:
    series = Series(collective=call.collective, node_count=call.node_count, ranks=call.ranks)
    ceiling = wire and ceiling_gb_per_s(wire, series, call.algorithm or "default")
    # Above it, the call took another way, such as NVLink between nodes.
    return replace(
        call, ceiling_gb_per_s=ceiling if ceiling and (call.busbw_gb_per_s or 0) <= BEYOND_SHARE * ceiling else None
    )


def advise_replay(group: Record, min_gain: float) -> TuningAdvice:
    def gain(trial: StepTime) -> float:
        """0 unless it was faster in every pass than the default was in any."""
        steady = len(trial.alternated_us) >= _PASSES and 0 < min(trial.times_us) <= max(trial.times_us) < min(
            trial.alternated_us
        )
        return 1 - median(trial.times_us) / median(trial.alternated_us) if steady else 0.0

    best = max(group.step_times, key=gain)
    if gain(best) < min_gain:
        tried = group.backend == "nccl" or group.step_times[1:]
        why = (
            f"nothing that was tried made a step {min_gain:.0%} faster"
            if tried
            else "gloo has no choices, and no variant was tried"
        )
        return TuningAdvice(summary=f"Keep the default for this job: {why}.")
    choices = {collective: Forced(*choice) for collective, choice in best.forced.items()}
    variables = group.config.get("tuning", {}).get("variants", {}).get(best.name, {}) if not choices else {}
    warnings = [
        f"Also set {name} as in the variant; its value is not recorded." for name, v in variables.items() if v is None
    ]
    if choices and names_collectives(group.software.nccl):
        variables = by_collective(choices, group.software.settings)
    elif choices and choices.keys() == {call.collective for call in group.workload} and len({*choices.values()}) == 1:
        variables = for_all(*{*choices.values()})
    elif choices:
        warnings = ["Only NCCL 2.24 and later can set this for each collective by itself."]
    what = listed(f"{forced.name} for {name}" for name, forced in choices.items()) or f"The variant {best.name}"
    summary = (
        f"{what} cuts a step's communication by {gain(best):.0%}, from {duration(median(best.alternated_us))} to "
        f"{duration(median(best.times_us))}, confirmed in {len(best.times_us)} reruns in turn with the default."
    )
    return TuningAdvice(
        summary=summary, variables={k: v for k, v in variables.items() if v is not None}, warnings=warnings
    )


def compare_replays(named: Mapping[str, Sequence[Record]]) -> tuple[str, list[ReplayRow]]:
    """The conclusion; and the time in one step on each side, for the whole step and then for each call."""

    def calls(record: Record) -> list[tuple[str, int]]:
        return [(call_name(call), call.calls) for call in record.workload]

    reference = next(iter(named.values()))[0]
    if other := next((name for name, own in named.items() if any(calls(r) != calls(reference) for r in own)), None):
        raise InputError(f"{other}: replays another job, or at another scale; replay one workload.yaml on every side")
    passes = {name: [us for record in own for us in record.step_times[0].times_us] for name, own in named.items()}
    rows = [ReplayRow(what="One step", times_us=[median(own) for own in passes.values()])]
    for index, (name, count) in enumerate(calls(reference)):
        times_us = [count * median(record.workload[index].time_us or 0 for record in own) for own in named.values()]
        rows.append(ReplayRow(what=f"{count} × {name}", times_us=times_us))
    first, second, *_ = ranked = sorted(passes, key=lambda name: median(passes[name]))
    figures = listed(f"{duration(median(passes[name]))} on {name}" for name in ranked)
    lead = median(passes[second]) / median(passes[first])
    if lead < _LEAST_LEAD or max(passes[first]) >= min(passes[second]):
        return f"{first} and {second} cannot be told apart for this job: a step's communication takes {figures}.", rows
    return f"This job communicates {lead:.2f} times as fast on {first} as on {second}: a step takes {figures}.", rows
