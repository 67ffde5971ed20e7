"""NCCL's default against each forced choice, size by size. Node 0 and analysis both ask here, so they agree."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ..sweep.series import Points, Series, by_series
from ..types.cells import Cell, Measurement
from ..types.collectives import COLLECTIVES, nccl_has
from .ranking import DEFAULT, TUNING, Forced, Margin, Ranking, asked, fell_back, ran, rankings


@dataclass(frozen=True, kw_only=True)
class SizeComparison(Margin):
    """The margin of a forced choice over the default."""

    default: Measurement
    rival: Measurement

    @property
    def size_bytes(self) -> int:
        return self.default.size_bytes


@dataclass(frozen=True, kw_only=True)
class ChoiceComparison:
    """One collective, in the first type and placement that was swept with more than the default."""

    series: Series  # the default's
    sizes_bytes: list[int]
    duels: dict[Forced, list[SizeComparison]]  # smallest size first
    partial: set[Forced]  # those that NCCL refused for some size or type
    ranking: Ranking

    @property
    def collective(self) -> str:
        return self.series.collective or ""

    def cell(self, size_bytes: int, forced: Forced) -> Cell:
        return Cell(**{**vars(self.series.cell(size_bytes)), **forced._asdict()})

    def winners(self) -> list[SizeComparison]:
        """For each size where the default lost, the fastest rival, or the last size's if that is as good."""
        won: dict[int, list[SizeComparison]] = defaultdict(list)
        for duels in self.duels.values():
            for duel in duels:
                if duel.swept_outcome > 0:
                    won[duel.size_bytes].append(duel)
        winners: list[SizeComparison] = []
        for size in sorted(won):
            best = max(won[size], key=lambda duel: duel.lead)
            holders = (d for d in won[size] if winners and asked(d.rival) == asked(winners[-1].rival))
            level = (d for d in holders if self.ranking.margin(size, ran(best.rival), ran(d.rival)).swept_outcome < 1)
            winners.append(next(level, best))
        return winners


def contests(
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
        rivals = {forced: points for forced, points in _rivals(series, curves).items() if forced not in barred}
        duels = {
            forced: [_duel(ranked[series], default[size], m) for size, m in points.items() if size in default]
            for forced, points in rivals.items()
        }
        if duels := {forced: shared for forced, shared in duels.items() if shared}:
            refused = {
                asked(m) for m in measurements if m.collective == series.collective and m.status == "unsupported"
            }
            found[series.collective] = ChoiceComparison(
                series=series, sizes_bytes=list(default), duels=duels, partial=refused, ranking=ranked[series]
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


def _rivals(default: Series, curves: dict[Series, Points]) -> dict[Forced, Points]:
    return {
        Forced(series.algorithm, series.protocol): points
        for series, points in curves.items()
        if series != default
        and {**vars(series), **DEFAULT._asdict()} == vars(default)
        and series.protocol in ("default", "ll", "ll128", "simple")
        and nccl_has(series.collective or "", series.algorithm, series.protocol)
    }


def _duel(ranking: Ranking, default: Measurement, rival: Measurement) -> SizeComparison:
    return SizeComparison(
        default=default, rival=rival, **vars(ranking.margin(default.size_bytes, ran(rival), ran(default)))
    )


def standing(duels: Sequence[SizeComparison], outcome: int) -> list[SizeComparison]:
    """The wins (1) or losses (-1) that can be believed: alternated, or shared with a neighbouring size."""

    def backed(index: int) -> bool:
        near = [*duels[max(0, index - 1) : index], *duels[index + 1 : index + 2]]
        # The largest size stands for all that training sends above it, so a loss there needs no company.
        at_the_top = outcome < 0 and index == len(duels) - 1
        return duels[index].alternated or at_the_top or any(duel.outcome == outcome for duel in near)

    return [duel for index, duel in enumerate(duels) if duel.outcome == outcome and backed(index)]


def harmless(contest: ChoiceComparison) -> list[Forced]:
    """The choices that could be set for every size: they win somewhere and lose nowhere. The best comes first."""
    fit = [
        forced
        for forced, duels in contest.duels.items()
        if forced not in contest.partial and any(duel.outcome > 0 for duel in duels) and not standing(duels, -1)
    ]
    return sorted(fit, key=lambda forced: -fmean(duel.lead for duel in contest.duels[forced]))


def worth_alternating(contest: ChoiceComparison) -> list[SizeComparison]:
    """Every win that may be recommended, and whatever might speak against the best single choice."""
    duels = contest.winners()
    for forced in harmless(contest)[:1]:
        *smaller, largest = contest.duels[forced]
        duels += [duel for duel in smaller if duel.swept_outcome] + [largest]
    return duels
