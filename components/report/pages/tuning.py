"""Report sections on tuning: which settings to use, and how each variant did."""

from collections.abc import Iterator

from ...core.types.formatting import size_range
from ...model.advice import Gain
from ...model.record import Record
from ..curves import by_collective, choice_name, curves
from ..document import Block, Chart, Charts, Details, Line, Note, Row, Table, Tone, Verbatim
from .sweep import unmeasured_table

_MAX_CHARTS = 4
_TONES: dict[str, Tone] = {"confirmed": "pass", "better": "pass", "failed": "fail"}


def advice(group: Record) -> Iterator[Block]:
    if not (tuning := group.tuning):
        return
    yield Note(tuning.summary)
    if tuning.variables:
        yield Verbatim("\n".join(f"{name}={value}" for name, value in tuning.variables.items()))
    yield from (Note(warning, "warn") for warning in tuning.warnings)
    caption = "A gain is confirmed by alternating the default and the faster choice in the same launch."
    yield Table(map(_gain_row, tuning.gains), caption)
    if tuning.tuner_table:
        yield Details("Table for NCCL's example tuner plugin", [Verbatim(tuning.tuner_table)])


def _gain_row(gain: Gain) -> Row:
    alternated = gain.alternated_gain_percent
    return {
        "Collective": gain.collective,
        "Sizes": size_range([gain.min_bytes, gain.max_bytes]),
        "NCCL's default": gain.default_ran,
        "Faster choice": choice_name(gain.algorithm, gain.protocol),
        "Gain": f"{gain.gain_percent:+.0f}%",
        "Noise": f"±{gain.noise_percent:.0f}%",
        "Gain when alternated": None if alternated is None else f"{alternated:+.0f}%",
        "Status": Note(gain.status, _TONES.get(gain.status, "plain")),
    }


def variants(group: Record) -> Iterator[Block]:
    yield Table(
        {
            "Variant": variant.name,
            "Variables": " ".join(f"{k}={'(not recorded)' if v is None else v}" for k, v in variant.variables.items()),
            "Outcome": Note(variant.outcome, _TONES.get(variant.outcome, "plain")),
            "Compared with the default": variant.summary,
        }
        for variant in (group.tuning.variants if group.tuning else [])
    )
    for name, own in list(by_collective(group.variant_measurements).items())[:_MAX_CHARTS]:
        shown = [curve for curve in own if curve.kind == own[0].kind]
        if all(curve.first.variant for curve in shown):  # no control was measured, so the main sweep is the control
            shown = [curve for curve in curves(group.measurements) if curve.kind == own[0].kind][:1] + shown
        speeds = [Line(c.first.variant or "default", c.bandwidth_points(), style) for style, c in enumerate(shown)]
        times = [Line(c.first.variant or "default", c.time_points(), style) for style, c in enumerate(shown)]
        yield Charts(Chart(f"{name}: {own[0].measure}", "bandwidth", speeds), Chart(f"{name}: latency", "time", times))
    yield unmeasured_table(group.variant_measurements)
