"""Which algorithm and protocol is fastest at each size. Nothing is crowned inside the noise."""

import math
from dataclasses import dataclass
from itertools import groupby

from ...core.tuning.ranking import DEFAULT, Ranking, asked, ran
from ...core.types.cells import UNKNOWN, Measurement
from ...core.types.formatting import MISSING, percent, size_range
from ..document import Entry, Note, Table
from ..words import choice_name


@dataclass(frozen=True)
class ChoiceComparison:
    size_bytes: int
    fastest: list[str]  # several when the noise cannot tell them apart
    lead: float | None  # of a single winner, in bandwidth over the next
    default_ran: str | None
    gain: float | None  # of the fastest, in bandwidth over NCCL's default, where that is beyond the noise


def contests(ranking: Ranking) -> list[ChoiceComparison]:
    """A size at which only one thing ran has no contest."""
    return [contest for size in ranking.by_size if (contest := _contest(ranking, size))]


def what_ran(m: Measurement) -> str:
    name = choice_name(m.observed_algorithm or m.algorithm, m.observed_protocol or m.protocol)
    return f"{name} (unconfirmed)" if m.unconfirmed else name


def _contest(ranking: Ranking, size: int) -> ChoiceComparison | None:
    cells = {choice: same for choice, same in ranking.by_size[size].items() if UNKNOWN not in choice}
    named = [choice for choice in cells if choice != DEFAULT]
    field = named if len(named) > 1 else list(cells)
    if len(field) < 2:
        return None
    unbeaten = [one for one in field if all(ranking.margin(size, other, one).outcome < 1 for other in field)] or field
    lead = min(ranking.margin(size, unbeaten[0], other).best_known_lead for other in field if other != unbeaten[0])
    default = next((ran(m) for same in cells.values() for m in same if asked(m) == DEFAULT), None)
    over_default = [ranking.margin(size, one, default) for one in field] if default else []
    gain = max((margin.best_known_lead for margin in over_default if margin.outcome > 0), default=None)
    return ChoiceComparison(
        size_bytes=size,
        fastest=sorted(what_ran(cells[one][0]) for one in unbeaten),
        lead=math.expm1(lead) if len(unbeaten) == 1 else None,
        default_ran=what_ran(cells[default][0]) if default and default != DEFAULT else None,
        gain=gain and math.expm1(gain),
    )


def winners_table(ranking: Ranking) -> Table:
    rows: list[list[Entry]] = []
    for _, neighbours in groupby(contests(ranking), lambda c: (c.fastest, c.default_ran, c.gain is None)):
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
    caption = "A winner must lead by more than the noise. Cells in which NCCL ran the same thing count as one."
    return Table(
        ["Sizes", "Fastest", "Lead over the next", "The default ran", "Gain over the default"], rows, caption
    ).trimmed()


def _span(shares: list[float]) -> str:
    return " to ".join(dict.fromkeys(map(percent, (min(shares), max(shares))))) if shares else MISSING
