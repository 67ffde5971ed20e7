"""NCCL's default against each forced choice, size by size. Node 0 and analysis both ask here, so they agree."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from .cells import Cell, Measurement
from .collectives import COLLECTIVES, NCCL_NAMES, nccl_has
from .series import Points, Series, by_series, judgeable

TUNING = "tuning"  # the `purpose` of the alternated measurements
LEAST_ALTERNATIONS = 3
# Where nothing shows the noise: one nccl-tests command, run twice, has differed by about this much.
ASSUMED_NOISE = 0.10
_MEDIAN_TO_TWO_STDEVS = 2 * 1.4826
_CLEAR_SHARE = 0.9  # of all pairings of alternated times, those that one side must take


class Forced(NamedTuple):
    algorithm: str
    protocol: str

    @property
    def name(self) -> str:
        return "/".join(NCCL_NAMES.get(word, word) for word in self if word != "default")


DEFAULT = Forced("default", "default")


def asked(m: Measurement) -> Forced:
    return Forced(m.algorithm, m.protocol)


def ran(m: Measurement) -> Forced:
    return Forced(m.observed_algorithm or m.algorithm, m.observed_protocol or m.protocol)


@dataclass(frozen=True, kw_only=True)
class Duel:
    """One size. Leads are logarithms of the default's time over the rival's."""

    default: Measurement
    rival: Measurement
    lead: float
    noise: float  # what the lead must exceed, either way
    alternated_lead: float | None = None
    alternated_outcome: int = 0

    @property
    def size_bytes(self) -> int:
        return self.default.size_bytes

    @property
    def swept_outcome(self) -> int:
        """1 if the rival won, -1 if it lost, and 0 inside the noise or where NCCL ran the same for both."""
        same = ran(self.default) == ran(self.rival)
        return 0 if same else (self.lead > self.noise) - (self.lead < -self.noise)

    @property
    def alternated(self) -> bool:
        return self.alternated_lead is not None

    @property
    def outcome(self) -> int:
        return self.alternated_outcome if self.alternated else self.swept_outcome

    @property
    def best_known_lead(self) -> float:
        return self.lead if self.alternated_lead is None else self.alternated_lead


@dataclass(frozen=True, kw_only=True)
class Contest:
    """One collective, in the first type and placement that was swept with more than the default."""

    series: Series  # the default's
    sizes_bytes: list[int]
    duels: dict[Forced, list[Duel]]  # smallest size first
    partial: set[Forced]  # those that NCCL refused for some size or type

    @property
    def collective(self) -> str:
        return self.series.collective or ""

    def cell(self, size_bytes: int, forced: Forced) -> Cell:
        return Cell(**{**vars(self.series.cell(size_bytes)), **forced._asdict()})

    def winners(self) -> list[Duel]:
        """For each size where the default lost, the fastest rival, or the last size's if that is as good."""
        won: dict[int, list[Duel]] = defaultdict(list)
        for duels in self.duels.values():
            for duel in duels:
                if duel.swept_outcome > 0:
                    won[duel.size_bytes].append(duel)
        winners: list[Duel] = []
        for size in sorted(won):
            best = max(won[size], key=lambda duel: duel.lead)
            holders = (d for d in won[size] if winners and asked(d.rival) == asked(winners[-1].rival))
            winners.append(next((d for d in holders if best.lead - d.lead < d.noise), best))
        return winners


def contests(measurements: Sequence[Measurement], repeats: Sequence[Measurement], min_gain: float) -> list[Contest]:
    """`measurements` are of one sweep, and `repeats` may hold its alternated ones."""
    curves = by_series(None, None, (m for m in measurements if m.collective in COLLECTIVES))
    again: dict[tuple[object, ...], list[float]] = defaultdict(list)
    for m in repeats:
        if m.purpose == TUNING and judgeable(m):
            again[m.collective, m.size_bytes, asked(m)].append(m.time_us or 0)
    barred = unsafe(measurements, repeats)
    found: dict[str | None, Contest] = {}
    for series, default in curves.items():
        if series.forced or series.collective in found or series.ranks == 1:
            continue
        rivals = {forced: points for forced, points in _rivals(series, curves).items() if forced not in barred}
        noise = noise_between_cells([default, *rivals.values()])
        duels = {
            forced: [_duel(default[size], m, noise, min_gain, again) for size, m in points.items() if size in default]
            for forced, points in rivals.items()
        }
        if duels := {forced: shared for forced, shared in duels.items() if shared}:
            refused = {
                asked(m) for m in measurements if m.collective == series.collective and m.status == "unsupported"
            }
            found[series.collective] = Contest(series=series, sizes_bytes=list(default), duels=duels, partial=refused)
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


def noise_between_cells(curves: Iterable[Points]) -> float | None:
    """Two cells in which NCCL ran the same thing differ by noise alone, and by more than one cell's samples do."""
    twins = defaultdict(list)
    for points in curves:
        for size, m in points.items():
            if m.observed_algorithm:
                twins[size, ran(m)].append(math.log(m.time_us or 0))
    gaps = [abs(first - second) for times in twins.values() for first, second in pairwise(times)]
    return _MEDIAN_TO_TWO_STDEVS * median(gaps) if len(gaps) >= 3 else None


def sampling_noise(*cells: Measurement) -> float | None:
    """Two standard errors of the ratio of their times. None if a cell does not give its spread."""
    if any(m.time_stdev_us is None for m in cells):
        return None
    return 2 * math.hypot(*((m.time_stdev_us or 0) / (m.time_us or 1) / math.sqrt(m.samples or 1) for m in cells))


def _duel(
    default: Measurement,
    rival: Measurement,
    between_cells: float | None,
    min_gain: float,
    again: dict[tuple[object, ...], list[float]],
) -> Duel:
    known = [noise for noise in (between_cells, sampling_noise(default, rival)) if noise is not None]
    least = math.log1p(min_gain)
    noise = max(least, *(known or [math.log1p(ASSUMED_NOISE)]))
    lead = math.log((default.time_us or 0) / (rival.time_us or 1))
    ours, theirs = (again.get((m.collective, m.size_bytes, asked(m)), []) for m in (default, rival))
    if min(len(ours), len(theirs)) < LEAST_ALTERNATIONS:
        return Duel(default=default, rival=rival, lead=lead, noise=noise)
    later = math.log(median(ours) / median(theirs))
    taken = fmean(their < our for their in theirs for our in ours)
    # A gain must be clear to be believed; a loss only needs to be likely.
    outcome = (later > least and taken >= _CLEAR_SHARE) - (later < -least and taken <= 0.25)
    return Duel(default=default, rival=rival, lead=lead, noise=noise, alternated_lead=later, alternated_outcome=outcome)


def standing(duels: Sequence[Duel], outcome: int) -> list[Duel]:
    """The wins (1) or losses (-1) that can be believed: alternated, or shared with a neighbouring size."""

    def backed(index: int) -> bool:
        near = [*duels[max(0, index - 1) : index], *duels[index + 1 : index + 2]]
        # The largest size stands for all that training sends above it, so a loss there needs no company.
        at_the_top = outcome < 0 and index == len(duels) - 1
        return duels[index].alternated or at_the_top or any(duel.outcome == outcome for duel in near)

    return [duel for index, duel in enumerate(duels) if duel.outcome == outcome and backed(index)]


def harmless(contest: Contest) -> list[Forced]:
    """The choices that could be set for every size: they win somewhere and lose nowhere. The best comes first."""
    fit = [
        forced
        for forced, duels in contest.duels.items()
        if forced not in contest.partial and any(duel.outcome > 0 for duel in duels) and not standing(duels, -1)
    ]
    return sorted(fit, key=lambda forced: -fmean(duel.lead for duel in contest.duels[forced]))


def worth_alternating(contest: Contest) -> list[Duel]:
    """Every win that may be recommended, and whatever might speak against the best single choice."""
    duels = contest.winners()
    for forced in harmless(contest)[:1]:
        *smaller, largest = contest.duels[forced]
        duels += [duel for duel in smaller if duel.swept_outcome] + [largest]
    return duels
