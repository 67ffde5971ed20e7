"""What to set for one job, from its replay."""

import math
from statistics import median, variance

from ...core.tuning.ranking import Forced
from ...core.types.formatting import duration, listed
from ...core.types.workloads import StepTime
from ...model.advice import TuningAdvice
from ...model.record import Record
from .syntax import by_collective, for_all, names_collectives

_PASSES = 3
_ERRORS = 4.6  # standard errors that chance exceeds once in 200 times, with three passes on each side


def advise_replay(group: Record, min_gain: float) -> TuningAdvice:
    def gain(trial: StepTime) -> float:
        """0 unless it was faster in every pass than the default was in any, and by more than the passes scatter."""
        own, default = trial.times_us, trial.alternated_us
        if min(len(own), len(default)) < _PASSES or not 0 < min(own) <= max(own) < min(default):
            return 0.0
        error = math.sqrt(sum(variance(map(math.log, times_us)) / len(times_us) for times_us in (own, default)))
        ratio = median(own) / median(default)
        return 1 - ratio if -math.log(ratio) >= _ERRORS * error else 0.0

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
