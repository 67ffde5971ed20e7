"""What came of each named variant."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from ...core.tuning.comparisons import Difference, differences
from ...core.types.cells import Measurement
from ...core.types.formatting import format_size
from ...model.advice import VariantResult
from ...model.record import Record

_OUTCOMES: dict[tuple[bool, bool], Any] = {
    (True, False): "better", (False, True): "worse", (True, True): "mixed", (False, False): "same",
}  # fmt: skip


def variant_results(group: Record, min_gain: float) -> list[VariantResult]:
    cells: dict[str | None, list[Measurement]] = {}
    for m in group.variant_measurements:
        cells.setdefault(m.variant, []).append(m)
    control = cells.pop(None, None) or group.measurements
    variables = (group.config.get("tuning") or {}).get("variants", {})
    return [_result(name or "", variables.get(name, {}), control, own, min_gain) for name, own in cells.items()]


def _result(
    name: str, variables: dict[str, str | None], control: list[Measurement], cells: list[Measurement], min_gain: float
) -> VariantResult:
    found = differences(control, cells, min_gain)
    broken = next((m for m in cells if m.wrong or m.status in ("timeout", "error")), None)
    if broken or not found:
        m = broken or cells[0]
        reason = "wrong values" if m.wrong else m.reason or "the unchanged settings have no such cell to compare with"
        summary = f"At {format_size(m.size_bytes)}: {reason}."
        return VariantResult(name=name, variables=variables, outcome="failed", summary=summary)
    gains, slowdowns = [d for d in found if d.outcome > 0], [d for d in found if d.outcome < 0]
    sentences = [*_sentences("gains", gains), *_sentences("loses", slowdowns)]
    if gains and not all(d.repeated for d in gains):
        sentences.append("It was measured only once.")
    summary = " ".join(sentences) or "It is within the noise of the unchanged settings."
    return VariantResult(
        name=name, variables=variables, outcome=_OUTCOMES[bool(gains), bool(slowdowns)], summary=summary
    )


def _sentences(verb: str, found: list[Difference]) -> Iterator[str]:
    for collective in dict.fromkeys(d.collective for d in found):
        leads = {d.size_bytes: d.lead for d in found if d.collective == collective}
        yield f"In {collective} it {verb} {describe_leads(leads)}."


def describe_leads(leads: Mapping[int, float]) -> str:
    """From logarithms by size: `8% to 21% at 3 sizes from 1 MiB to 4 MiB`, in bandwidth."""
    shares = sorted(abs(math.expm1(lead)) for lead in leads.values())
    amount = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (shares[0], shares[-1])))
    smallest, largest = format_size(min(leads)), format_size(max(leads))
    return f"{amount} at {smallest if len(leads) == 1 else f'{len(leads)} sizes from {smallest} to {largest}'}"
