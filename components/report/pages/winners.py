"""The table of the fastest algorithm and protocol at each size. A lead within the noise names no winner."""

import math
from dataclasses import dataclass
from itertools import groupby

from ...core.tuning.ranking import DEFAULT, Ranking, asked, ran
from ...core.types.cells import UNKNOWN, Measurement
from ...core.types.formatting import percent, size_range
from ..curves import choice_name
from ..document import Note, Row, Table


@dataclass(frozen=True)
class ChoiceComparison:
    size_bytes: int
    fastest: list[str]  # several when the noise cannot tell them apart
    lead: float | None  # of a single winner, in bandwidth over the next
    default_ran: str | None
    gain: float | None  # of the fastest, in bandwidth over NCCL's default, where that is beyond the noise


def what_ran(m: Measurement) -> str:
    name = choice_name(m.observed_algorithm or m.algorithm, m.observed_protocol or m.protocol)
    return f"{name} (unconfirmed)" if m.unconfirmed else name


def compare_choices(ranking: Ranking, size: int) -> ChoiceComparison | None:
    """None at a size where only one choice ran."""
    cells = {choice: same for choice, same in ranking.by_size[size].items() if UNKNOWN not in choice}
    named = [choice for choice in cells if choice != DEFAULT]
    candidates = named if len(named) > 1 else list(cells)
    if len(candidates) < 2:
        return None
    unbeaten = [c for c in candidates if all(ranking.margin(size, other, c).outcome < 1 for other in candidates)]
    fastest = unbeaten or candidates
    lead = min(ranking.margin(size, fastest[0], other).best_known_lead for other in candidates if other != fastest[0])
    default = next((ran(m) for same in cells.values() for m in same if asked(m) == DEFAULT), None)
    over_default = [ranking.margin(size, one, default) for one in candidates] if default else []
    gain = max((margin.best_known_lead for margin in over_default if margin.outcome > 0), default=None)
    return ChoiceComparison(
        size_bytes=size,
        fastest=sorted(what_ran(cells[one][0]) for one in fastest),
        lead=math.expm1(lead) if len(fastest) == 1 else None,
        default_ran=what_ran(cells[default][0]) if default and default != DEFAULT else None,
        gain=gain and math.expm1(gain),
    )


def winners_table(ranking: Ranking, title: str = "") -> Table:
    comparisons = filter(None, (compare_choices(ranking, size) for size in ranking.by_size))
    ranges = groupby(comparisons, lambda c: (c.fastest, c.default_ran, c.gain is None))
    caption = "A winner must lead by more than the noise. Cells in which NCCL ran the same thing count as one."
    return Table((_row(list(neighbours)) for _, neighbours in ranges), caption, title)


def _row(same: list[ChoiceComparison]) -> Row:
    fastest, gains = same[0].fastest, [c.gain for c in same if c.gain]
    return {
        "Sizes": size_range([c.size_bytes for c in same]),
        "Fastest": Note(fastest[0]) if len(fastest) == 1 else f"within noise: {', '.join(fastest)}",
        "Lead over the next": _span([c.lead for c in same if c.lead]),
        "NCCL's default": same[0].default_ran,
        "Gain over the default": Note(_span(gains), "warn") if gains else None,
    }


def _span(shares: list[float]) -> str:
    return " to ".join(dict.fromkeys(map(percent, (min(shares), max(shares))))) if shares else ""
