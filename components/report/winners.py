"""Which algorithm and protocol is fastest at each size. Nothing is crowned inside the noise."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

from ..core.cells import UNKNOWN, Measurement
from ..core.duels import ASSUMED_NOISE, noise_between_cells, ran, sampling_noise
from .curves import Curve
from .document import Entry, Note, Table
from .words import MISSING, choice_name, percent, size_range

LEAST_LEAD = 0.05


@dataclass(frozen=True)
class Contest:
    size_bytes: int
    fastest: list[str]  # several when the noise cannot tell them apart
    lead: float | None  # of a single winner, in bandwidth over the next
    default_ran: str | None
    gain: float | None  # of the fastest, in bandwidth over NCCL's default, where that is beyond the noise


@dataclass(frozen=True)
class _Entrant:
    """The cells in which NCCL ran one thing. The default is one of the forced choices over again."""

    name: str
    cells: list[Measurement]

    @property
    def times_us(self) -> list[float]:
        return [m.time_us for m in self.cells if m.time_us]

    @property
    def time_us(self) -> float:
        return fmean(self.times_us)

    def beats(self, other: "_Entrant", between_cells: float | None) -> bool:
        """By the noise that tuning advice goes by, so that the two do not contradict each other."""
        known = [noise for noise in (between_cells, sampling_noise(self.cells[0], other.cells[0])) if noise is not None]
        noise = max(math.log1p(LEAST_LEAD), *(known or [math.log1p(ASSUMED_NOISE)]))
        return max(self.times_us) < min(other.times_us) and math.log(other.time_us / self.time_us) > noise


def contests(rivals: Sequence[Curve]) -> list[Contest]:
    """`rivals` differ in algorithm and protocol alone. A size at which only one thing ran has no contest."""
    by_size = defaultdict(list)
    for curve in rivals:
        for m in curve.cells:
            if UNKNOWN not in ran(m):
                by_size[m.size_bytes].append(m)
    between_cells = noise_between_cells({m.size_bytes: m for m in curve.cells} for curve in rivals)
    return [contest for size in sorted(by_size) if (contest := _contest(by_size[size], between_cells))]


def what_ran(m: Measurement) -> str:
    name = choice_name(m.observed_algorithm or m.algorithm, m.observed_protocol or m.protocol)
    return f"{name} (unconfirmed)" if m.unconfirmed else name


def _contest(cells: list[Measurement], between_cells: float | None) -> Contest | None:
    by_name = defaultdict(list)
    for m in cells:
        by_name[what_ran(m)].append(m)
    entrants = sorted((_Entrant(name, same) for name, same in by_name.items()), key=lambda entrant: entrant.time_us)
    named = [entrant for entrant in entrants if entrant.name != "default"]
    field = named if len(named) > 1 else entrants
    if len(field) < 2:
        return None
    best = field[0]
    tied = sorted(entrant.name for entrant in field if not best.beats(entrant, between_cells))
    default_name = next((what_ran(m) for m in cells if m.algorithm == m.protocol == "default"), None)
    default = next((entrant for entrant in entrants if entrant.name == default_name), None)
    return Contest(
        size_bytes=cells[0].size_bytes,
        fastest=tied,
        lead=field[1].time_us / best.time_us - 1 if len(tied) == 1 else None,
        default_ran=None if default_name == "default" else default_name,
        gain=default.time_us / best.time_us - 1 if default and best.beats(default, between_cells) else None,
    )


def winners_table(rivals: Sequence[Curve]) -> Table:
    rows: list[list[Entry]] = []
    for _, neighbours in groupby(contests(rivals), lambda c: (c.fastest, c.default_ran, c.gain is None)):
        alike = list(neighbours)
        fastest = alike[0].fastest
        gains = [contest.gain for contest in alike if contest.gain]
        rows.append(
            [
                size_range([contest.size_bytes for contest in alike]),
                Note(fastest[0]) if len(fastest) == 1 else f"too close to call: {', '.join(fastest)}",
                _span([contest.lead for contest in alike if contest.lead]),
                alike[0].default_ran or MISSING,
                Note(_span(gains), "warn") if gains else MISSING,
            ]
        )
    caption = (
        "A winner must lead by more than the noise, and by at least 5%. "
        "Cells in which NCCL ran the same thing are averaged here; advice on settings compares single cells."
    )
    return Table(
        ["Sizes", "Fastest", "Lead over the next", "The default ran", "Gain over the default"], rows, caption
    ).trimmed()


def _span(shares: list[float]) -> str:
    return " to ".join(dict.fromkeys(map(percent, (min(shares), max(shares))))) if shares else MISSING
