"""NCCL's default against each forced choice, size by size. Node 0 and analysis both ask here, so they agree."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from ..sweep.series import Points, Series, by_series, judgeable
from ..types.cells import Cell, Measurement
from ..types.collectives import COLLECTIVES, nccl_has
from .ranking import (
    ASSUMED_NOISE,
    DEFAULT,
    TUNING,
    Forced,
    Margin,
    Ranking,
    asked,
    fell_back,
    ran,
    rankings,
    sampling_noise,
)

VARIANT = "variant"  # the `purpose` of a variant's measurements, and of the control's


@dataclass(frozen=True, kw_only=True)
class SizeComparison(Margin):
    """The margin of a forced choice over the default."""

    default: Measurement
    candidate: Measurement

    @property
    def size_bytes(self) -> int:
        return self.default.size_bytes


@dataclass(frozen=True, kw_only=True)
class ChoiceComparison:
    """One collective, in the first type and placement that was swept with more than the default."""

    series: Series  # the default's
    sizes_bytes: list[int]
    margins: dict[Forced, list[SizeComparison]]  # smallest size first
    partial: set[Forced]  # those that NCCL refused for some size or type
    ranking: Ranking

    @property
    def collective(self) -> str:
        return self.series.collective or ""

    def cell(self, size_bytes: int, forced: Forced) -> Cell:
        return Cell(**{**vars(self.series.cell(size_bytes)), **forced._asdict()})

    def winners(self) -> list[SizeComparison]:
        """For each size where the default lost, the fastest candidate, or the last size's if that is as good."""
        won: dict[int, list[SizeComparison]] = defaultdict(list)
        for margins in self.margins.values():
            for margin in margins:
                if margin.swept_outcome > 0:
                    won[margin.size_bytes].append(margin)
        winners: list[SizeComparison] = []
        for size in sorted(won):
            best = max(won[size], key=lambda margin: margin.lead)
            holders = (d for d in won[size] if winners and asked(d.candidate) == asked(winners[-1].candidate))
            level = (
                d for d in holders if self.ranking.margin(size, ran(best.candidate), ran(d.candidate)).swept_outcome < 1
            )
            winners.append(next(level, best))
        return winners


def choice_comparisons(
    measurements: Sequence[Measurement], repeats: Sequence[Measurement], min_gain: float
) -> list[ChoiceComparison]:
    """`measurements` are of one sweep, and `repeats` may hold its alternated ones."""
    curves = by_series(None, None, (m for m in measurements if m.collective in COLLECTIVES and not fell_back(m)))
    ranked = rankings(measurements, repeats, min_gain)
    barred = unsafe(measurements, repeats)
    found: dict[str | None, ChoiceComparison] = {}
    for series, default in curves.items():
        if series.forced or series.collective in found or series.ranks == 1:
            continue
        candidates = {forced: points for forced, points in _candidates(series, curves).items() if forced not in barred}
        margins = {
            forced: [_compare_two(ranked[series], default[size], m) for size, m in points.items() if size in default]
            for forced, points in candidates.items()
        }
        if margins := {forced: shared for forced, shared in margins.items() if shared}:
            refused = {
                asked(m) for m in measurements if m.collective == series.collective and m.status == "unsupported"
            }
            found[series.collective] = ChoiceComparison(
                series=series, sizes_bytes=list(default), margins=margins, partial=refused, ranking=ranked[series]
            )
    return list(found.values())


def unsafe(measurements: Sequence[Measurement], repeats: Sequence[Measurement] = ()) -> dict[Forced, str]:
    """The choices that must not be recommended however fast they were, and why."""
    # Naming LL128 skips NCCL's check that the path keeps 128 bytes whole; one clean sweep does not stand in for that.
    trusted = any(m.protocol == "default" and m.observed_protocol == "ll128" for m in measurements)
    reasons = {}
    for m in [*measurements, *(m for m in repeats if m.purpose == TUNING)]:
        if m.wrong:
            reasons[asked(m)] = "it gave wrong values"
        elif m.status in ("timeout", "error"):
            reasons.setdefault(asked(m), "it hung or failed")
        elif m.protocol == "ll128" and m.status == "ok" and not trusted:
            reasons.setdefault(asked(m), "NCCL was not seen to choose LL128 here, and forcing it can corrupt data")
    reasons.pop(DEFAULT, None)
    return reasons


def _candidates(default: Series, curves: dict[Series, Points]) -> dict[Forced, Points]:
    return {
        Forced(series.algorithm, series.protocol): points
        for series, points in curves.items()
        if series != default
        and {**vars(series), **DEFAULT._asdict()} == vars(default)
        and series.protocol in ("default", "ll", "ll128", "simple")
        and nccl_has(series.collective or "", series.algorithm, series.protocol)
    }


def _compare_two(ranking: Ranking, default: Measurement, candidate: Measurement) -> SizeComparison:
    return SizeComparison(
        default=default, candidate=candidate, **vars(ranking.margin(default.size_bytes, ran(candidate), ran(default)))
    )


def standing(margins: Sequence[SizeComparison], outcome: int) -> list[SizeComparison]:
    """The wins (1) or slowdowns (-1) that can be believed: alternated, or shared with a neighbouring size."""

    def backed(index: int) -> bool:
        near = [*margins[max(0, index - 1) : index], *margins[index + 1 : index + 2]]
        # The largest size stands for all that training sends above it, so a slowdown there needs no company.
        at_the_top = outcome < 0 and index == len(margins) - 1
        return margins[index].alternated or at_the_top or any(margin.outcome == outcome for margin in near)

    return [margin for index, margin in enumerate(margins) if margin.outcome == outcome and backed(index)]


def harmless(comparison: ChoiceComparison) -> list[Forced]:
    """The choices that could be set for every size: they win somewhere and lose nowhere. The best comes first."""
    fit = [
        forced
        for forced, margins in comparison.margins.items()
        if forced not in comparison.partial
        and any(margin.outcome > 0 for margin in margins)
        and not standing(margins, -1)
    ]
    return sorted(fit, key=lambda forced: -fmean(margin.lead for margin in comparison.margins[forced]))


def worth_alternating(comparison: ChoiceComparison) -> list[SizeComparison]:
    """Every win that may be recommended, and whatever might speak against the best single choice."""
    margins = comparison.winners()
    for forced in harmless(comparison)[:1]:
        *smaller, largest = comparison.margins[forced]
        margins += [margin for margin in smaller if margin.swept_outcome] + [largest]
    return margins


@dataclass(frozen=True, kw_only=True)
class Difference:
    collective: str
    size_bytes: int
    lead: float  # the logarithm of the control's time over the variant's
    outcome: int  # 1 if the variant is faster beyond the noise, -1 if it is slower, else 0
    repeated: bool


def differences(control: Iterable[Measurement], variant: Iterable[Measurement], min_gain: float) -> list[Difference]:
    """Every run of one side must beat every run of the other, and a size counts only if its neighbour agrees."""
    ours, theirs = _by_cell(control), _by_cell(variant)
    found = []
    for series, sizes in theirs.items():
        shared = sorted(sizes.keys() & ours[series].keys())
        outcomes = [_outcome(ours[series][size], sizes[size], min_gain) for size in shared]
        for index, size in enumerate(shared):
            near = outcomes[max(0, index - 1) : index] + outcomes[index + 1 : index + 2]
            found.append(
                Difference(
                    collective=sizes[size][0].collective or "the collective",
                    size_bytes=size,
                    lead=math.log(median(_times(ours[series][size])) / median(_times(sizes[size]))),
                    outcome=outcomes[index] if outcomes[index] in near or not near else 0,
                    repeated=len(sizes[size]) > 1,
                )
            )
    return found


def _by_cell(measurements: Iterable[Measurement]) -> dict[tuple[object, ...], dict[int, list[Measurement]]]:
    cells: dict[tuple[object, ...], dict[int, list[Measurement]]] = defaultdict(lambda: defaultdict(list))
    for m in filter(judgeable, measurements):
        key = m.collective, m.dtype, m.in_place, m.algorithm, m.protocol, m.timing, m.timing_options, m.ranks
        cells[key][m.size_bytes].append(m)
    return cells


def _times(cells: list[Measurement]) -> list[float]:
    return [m.time_us or 0 for m in cells]


def _outcome(control: list[Measurement], variant: list[Measurement], min_gain: float) -> int:
    sampled = sampling_noise(control[0], variant[0])
    noise = max(math.log1p(min_gain), math.log1p(ASSUMED_NOISE) if sampled is None else sampled)
    ours, theirs = _times(control), _times(variant)
    return (math.log(min(ours) / max(theirs)) > noise) - (math.log(min(theirs) / max(ours)) > noise)
