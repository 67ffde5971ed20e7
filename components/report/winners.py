"""Which algorithm and protocol is fastest at each size. Nothing is crowned inside the noise."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from ..core.cells import Measurement
from .curves import Curve
from .document import Entry, Note, Table
from .words import MISSING, choice_name, percent, size_range

# How far a time is trusted, either way. Samples of one cell agree better than two cells do, hence the least margin.
LEAST_MARGIN = 0.025
MARGIN_WITHOUT_SPREAD = 0.05


@dataclass(frozen=True)
class Contest:
    size_bytes: int
    fastest: list[str]  # several when the noise cannot tell them apart
    lead: float | None  # of a single winner, in bandwidth over the next
    default_ran: str | None
    default_loss: float | None  # in bandwidth, where NCCL's default is slower than the noise explains


@dataclass(frozen=True)
class _Entrant:
    name: str
    time_us: float
    low_us: float
    high_us: float


def contests(rivals: Sequence[Curve]) -> list[Contest]:
    """`rivals` differ in algorithm and protocol alone. A size at which only one thing ran has no contest."""
    by_size = defaultdict(list)
    for curve in rivals:
        for m in curve.cells:
            by_size[m.size_bytes].append(m)
    return [contest for size in sorted(by_size) if (contest := _contest(by_size[size]))]


def what_ran(m: Measurement) -> str:
    name = choice_name(m.observed_algorithm or m.algorithm, m.observed_protocol or m.protocol)
    return f"{name} (unconfirmed)" if m.unconfirmed else name


def _contest(cells: list[Measurement]) -> Contest | None:
    # The default is one of the forced choices over again, so the two are one entrant, and their gap is noise.
    by_name = defaultdict(list)
    for m in cells:
        by_name[what_ran(m)].append(m)
    entrants = sorted((_entrant(name, same) for name, same in by_name.items()), key=lambda entrant: entrant.time_us)
    named = [entrant for entrant in entrants if entrant.name != "default"]
    field = named if len(named) > 1 else entrants
    if len(field) < 2:
        return None
    best = field[0]
    tied = sorted(entrant.name for entrant in field if entrant.low_us <= best.high_us)
    default_name = next((what_ran(m) for m in cells if m.algorithm == m.protocol == "default"), None)
    default = next((entrant for entrant in entrants if entrant.name == default_name), None)
    return Contest(
        size_bytes=cells[0].size_bytes,
        fastest=tied,
        lead=field[1].time_us / best.time_us - 1 if len(tied) == 1 else None,
        default_ran=None if default_name == "default" else default_name,
        default_loss=1 - best.time_us / default.time_us if default and default.low_us > best.high_us else None,
    )


def _entrant(name: str, cells: list[Measurement]) -> _Entrant:
    times = [(m.time_us, _margin_us(m, m.time_us)) for m in cells if m.time_us]
    return _Entrant(
        name,
        time_us=sum(time for time, _ in times) / len(times),
        low_us=min(time - margin for time, margin in times),
        high_us=max(time + margin for time, margin in times),
    )


def _margin_us(m: Measurement, time_us: float) -> float:
    return MARGIN_WITHOUT_SPREAD * time_us if m.time_stdev_us is None else max(m.time_stdev_us, LEAST_MARGIN * time_us)


def winners_table(rivals: Sequence[Curve]) -> Table:
    rows: list[list[Entry]] = []
    for _, neighbours in groupby(contests(rivals), lambda c: (c.fastest, c.default_ran, c.default_loss is None)):
        alike = list(neighbours)
        fastest = alike[0].fastest
        losses = [contest.default_loss for contest in alike if contest.default_loss]
        rows.append(
            [
                size_range([contest.size_bytes for contest in alike]),
                Note(fastest[0]) if len(fastest) == 1 else f"too close to call: {', '.join(fastest)}",
                _span([contest.lead for contest in alike if contest.lead]),
                alike[0].default_ran or MISSING,
                Note(_span(losses), "warn") if losses else MISSING,
            ]
        )
    caption = "A winner must lead by more than the spread of both measurements."
    return Table(
        ["Sizes", "Fastest", "Lead over the next", "The default ran", "The default loses"], rows, caption
    ).trimmed()


def _span(shares: list[float]) -> str:
    return " to ".join(dict.fromkeys(map(percent, (min(shares), max(shares))))) if shares else MISSING
