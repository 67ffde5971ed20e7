"""What to set, from a record."""

import math
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import fmean

from ...core.hardware.fabrics import fabric_named
from ...core.locate.blame import CODES
from ...core.tuning.comparisons import ChoiceComparison, SizeComparison, choice_comparisons, harmless, standing, unsafe
from ...core.tuning.ranking import DEFAULT, TUNING, Forced, asked, ran
from ...core.types.cells import UNKNOWN
from ...core.types.collectives import COLLECTIVES
from ...core.types.formatting import format_size
from ...model.advice import Gain, TuningAdvice
from ...model.config.locating import Tuning
from ...model.record import Record
from ..rating.assumptions import assumption_warnings
from .replay import advise_replay
from .syntax import by_collective, for_all, names_collectives, tuner_row, tuner_table
from .variants import describe_leads, variant_results

# These stacks load a tuner of their own, whether or not the log was seen to name it.
_TRAINING_BYTES = 256 << 20  # training sends messages of this size, and more


def advise(record: Record) -> None:
    """Set `tuning` in each group that has something to compare."""
    for group in record.groups():
        group.tuning = _advice(group)


def why_no_advice(group: Record) -> str:
    choices = {asked(m) for m in group.measurements if m.usable}
    if not choices:
        return "the run measured nothing"
    if group.backend == "gloo":
        return "the run used gloo, which has no algorithms or protocols to choose from"
    if group.ranks == 1:
        return "on one rank NCCL only copies, and has nothing to choose"
    if DEFAULT not in choices and any(UNKNOWN in forced for forced in choices):
        return "the record does not say which algorithm and protocol NCCL was asked for"
    if DEFAULT not in choices:
        return (
            "NCCL's default was not measured; add `default` to the sweep, or give a RUN without NCCL_ALGO as well. "
            f"The fastest of what was measured: {'; '.join(_fastest(group))}"
        )
    if barred := unsafe(group.measurements):
        return "; ".join(f"{forced.name} is ruled out: {reason}" for forced, reason in barred.items())
    return "nothing was measured beside NCCL's default at the same sizes; sweep more algorithms or protocols"


def _fastest(group: Record) -> Iterator[str]:
    cells = sorted((m for m in group.measurements if m.usable), key=lambda m: -(m.time_us or 0))
    best = {(m.collective or "the collective", m.size_bytes): asked(m) for m in cells}
    for (collective, forced), alike in groupby(sorted(best), lambda key: (key[0], best[key])):
        sizes = [format_size(size) for _, size in alike]
        yield f"{forced.name} for {collective} of {' to '.join(dict.fromkeys((sizes[0], sizes[-1])))}"


def min_gain_of(group: Record) -> float:
    return float((group.config.get("tuning") or {}).get("min_gain_percent", Tuning().min_gain_percent)) / 100


def _advice(group: Record) -> TuningAdvice | None:
    min_gain = min_gain_of(group)
    if group.step_times:  # the job's own mix says more than any sweep
        return advise_replay(group, min_gain)
    found = choice_comparisons(group.measurements, group.repeat_measurements, min_gain)
    variants = variant_results(group, min_gain)
    if not found and not variants:
        return None
    # Where the launch could alternate, only what it confirmed counts.
    strict = any(m.purpose == TUNING for m in group.repeat_measurements)
    stretches = [(comparison, margins) for comparison in found for margins in _stretches(comparison)]
    believed = [(c, d) for c, d in stretches if d[0] in _wins(c, asked(d[0].candidate), strict)]
    rows = [tuner_row(comparison, margins, group.site.shared_gpu) for comparison, margins in believed]
    choices, variables = _single_setting(group, found, strict)
    advice = TuningAdvice(
        summary="",
        variables=variables,
        tuner_table=tuner_table(list(filter(None, rows))) if any(rows) else None,
        gains=[_gain(comparison, margins) for comparison, margins in stretches],
        variants=variants,
    )
    advice.summary = " ".join(_summary(group, advice, found, choices, believed, strict))
    advice.warnings = list(_warnings(group, advice, choices, strict, unwritten=not all(rows)))
    return advice


def _stretches(comparison: ChoiceComparison) -> Iterator[list[SizeComparison]]:
    """Neighbouring sizes with the same winner and the same fate."""

    def kind(entry: tuple[int, SizeComparison]) -> tuple[object, ...]:
        place, margin = entry
        gap = comparison.sizes_bytes.index(margin.size_bytes) - place
        return gap, asked(margin.candidate), ran(margin.candidate), margin.alternated, margin.outcome > 0

    return ([margin for _, margin in alike] for _, alike in groupby(enumerate(comparison.winners()), kind))


def _wins(comparison: ChoiceComparison, forced: Forced, strict: bool) -> list[SizeComparison]:
    return [margin for margin in standing(comparison.margins[forced], 1) if margin.alternated or not strict]


def _gain(comparison: ChoiceComparison, margins: list[SizeComparison]) -> Gain:
    def percent(leads: Sequence[float]) -> float:
        return round(100 * math.expm1(fmean(leads)), 1)

    first = margins[0]
    return Gain(
        collective=comparison.collective,
        min_bytes=first.size_bytes,
        max_bytes=margins[-1].size_bytes,
        default_ran=", ".join(dict.fromkeys(ran(margin.default).name for margin in margins)) or None,
        algorithm=first.candidate.algorithm,
        protocol=first.candidate.protocol,
        gain_percent=percent([margin.lead for margin in margins]),
        noise_percent=percent([margin.noise for margin in margins]),
        status=("confirmed" if first.outcome > 0 else "refuted") if first.alternated else "unconfirmed",
        alternated_gain_percent=percent([margin.best_known_lead for margin in margins]) if first.alternated else None,
    )


def _single_setting(
    group: Record, found: list[ChoiceComparison], strict: bool
) -> tuple[dict[str, Forced], dict[str, str]]:
    """The choice for each collective that gains by one, and the variables that make it."""
    fit = {c.collective: [f for f in harmless(c) if _wins(c, f, strict) and not _risk(group, f)] for c in found}
    if names_collectives(group.software.nccl):
        choices = {name: best[0] for name, best in fit.items() if best}
        return choices, by_collective(choices, group.software.settings)
    for forced in (forced for best in fit.values() for forced in best):
        if not any(_suffers(comparison, forced) for comparison in found):
            return {name: forced for name, best in fit.items() if forced in best}, for_all(forced)
    return {}, {}


def _risk(group: Record, forced: Forced) -> str | None:
    """What a variable could do to a job. The table cannot: its plugin only picks among what NCCL allows."""
    if forced.algorithm not in ("default", "ring", "tree") and names_collectives(group.software.nccl):
        return "would stop a job that has a type or a communicator for which NCCL lacks it"
    # Sites, and Amazon's plugin on some instances, switch LL off where the network may reorder its writes.
    limited = "NCCL_PROTO" in group.software.settings or "efa" in (group.software.transport, group.site.fabric)
    chosen = {m.observed_protocol for m in group.measurements if m.protocol == "default"}
    if forced.protocol == "ll" and limited and "ll" not in chosen:
        return "may have been switched off here to keep data safe"
    return None


def _suffers(comparison: ChoiceComparison, forced: Forced) -> bool:
    """Under a setting for all collectives. One that lacks the algorithm runs Ring."""
    if forced.algorithm not in ("default", *COLLECTIVES[comparison.collective].algorithms):
        forced = Forced("ring", forced.protocol)
    return forced in comparison.partial or bool(standing(comparison.margins.get(forced, []), -1))


def _summary(
    group: Record,
    advice: TuningAdvice,
    found: list[ChoiceComparison],
    choices: dict[str, Forced],
    believed: list[tuple[ChoiceComparison, list[SizeComparison]]],
    strict: bool,
) -> Iterator[str]:
    better = [variant.name for variant in advice.variants if variant.outcome == "better"]
    if advice.variables:
        setting = " and ".join(f"{name}={shlex.quote(value)}" for name, value in advice.variables.items())
        yield f"Set {setting}." if strict else f"Unconfirmed, from one sweep alone: try {setting}."
        for comparison in found:
            if forced := choices.get(comparison.collective):
                gains = _leads(_wins(comparison, forced, strict))
                yield f"In {comparison.collective}, {forced.name} gains {gains}, and is slower at no size."
    elif believed:
        yield "Keep the default NCCL_ALGO and NCCL_PROTO: no single setting gains without losing elsewhere."
        yield _trade_off(
            group, *max(believed, key=lambda pair: sum(margin.best_known_lead for margin in pair[1])), strict
        )
    elif advice.gains:
        yield "Keep the default NCCL_ALGO and NCCL_PROTO: no gain in the sweep was borne out by a second measurement."
    elif found:
        candidates = ", ".join(dict.fromkeys(forced.name for comparison in found for forced in comparison.margins))
        yield f"Keep the default NCCL_ALGO and NCCL_PROTO: at no size does {candidates} beat it by more than the noise."
    if advice.tuner_table:
        yield "The table by size, for a tuner plugin, takes each gain where it is."
    if better:
        yield f"Variants that are faster at some sizes and slower at none: {', '.join(better)}."
    elif advice.variants:
        yield "Keep the default settings: no variant gains without losing elsewhere."


def _trade_off(group: Record, comparison: ChoiceComparison, stretch: list[SizeComparison], strict: bool) -> str:
    forced = asked(stretch[0].candidate)
    slowdowns = standing(comparison.margins[forced], -1)
    harm = _risk(group, forced) or "cannot be set without harm to another size, type or collective"
    cost = f"loses {_leads(slowdowns)}" if slowdowns else harm
    return f"In {comparison.collective}, {forced.name} gains {_leads(_wins(comparison, forced, strict))}, but {cost}."


def _leads(margins: Sequence[SizeComparison]) -> str:
    return describe_leads({margin.size_bytes: margin.best_known_lead for margin in margins})


def _warnings(
    group: Record, advice: TuningAdvice, choices: dict[str, Forced], strict: bool, unwritten: bool
) -> Iterator[str]:
    yield from assumption_warnings([group])
    for forced, reason in unsafe(group.measurements, group.repeat_measurements).items():
        yield f"{forced.name} is ruled out: {reason}."
    if unwritten:
        yield "Some gains have no row in the table, which needs both an algorithm and a protocol: force both."
    if advice.variables or advice.tuner_table:
        yield from _cautions(group, strict)
    if advice.variables:
        yield from _cautions_on_variables(group, choices)


def _cautions(group: Record, strict: bool) -> Iterator[str]:
    if not strict:
        yield "These gains were not confirmed by alternating with the default; measure again before relying on them."
    software = group.software
    loaded = software.tuner or software.settings.get("NCCL_TUNER_PLUGIN")
    cloud = fabric_named(software.transport).tuner or fabric_named(group.site.fabric).tuner
    if tuner := (f"the tuner {loaded}" if loaded and loaded != "none" else cloud):
        yield (
            f"The default here is chosen by {tuner}. The table's plugin would displace it, and NCCL_ALGO or NCCL_PROTO "
            "can switch it off, also for the collectives, sizes and node counts that were not swept."
        )
    if group.site.shared_gpu:
        yield "The ranks shared one GPU, so this says nothing about a fabric."
    if any(finding.code in CODES and finding.status in ("warn", "fail") for finding in group.findings):
        yield "The sweep included slow or dead hardware, which favours other choices; repair it and tune again."


def _cautions_on_variables(group: Record, choices: dict[str, Forced]) -> Iterator[str]:
    if not (nccl := group.software.nccl):
        yield "The NCCL release is not known. This syntax needs 2.24 or later; earlier releases misread it."
    if not names_collectives(nccl):
        yield f"In NCCL {nccl} the variables hold for every collective, also those that were not swept."
    for collective, forced in choices.items():
        largest = max(
            m.size_bytes for m in group.measurements if m.usable and (m.collective, asked(m)) == (collective, forced)
        )
        if largest < _TRAINING_BYTES:
            yield (
                f"{forced.name} was swept in {collective} up to {format_size(largest)} only. The variables hold for "
                "larger messages too, where it may be far slower; the table does not."
            )
    if any(forced.protocol == "ll128" for forced in choices.values()):
        yield (
            "Naming LL128 skips NCCL's check that a path is safe for it, also in a job's other communicators and on "
            "other machines, where it can corrupt data. The table keeps the check."
        )
