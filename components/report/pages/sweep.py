"""Report sections on the main sweep: each collective against size, what NCCL ran, and the cells without a result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from ...analysis.tuning.advice import min_gain_of
from ...core.sweep.series import Series
from ...core.tuning.ranking import Ranking, family_of, fell_back, rankings
from ...core.types.cells import Measurement
from ...core.types.formatting import bandwidth, counted, duration, format_size, listed, number, shorten, size_range
from ...model.record import Record
from ..curves import PLACEMENTS, Curve, by_collective, choice_name, collective_name, curve_labels, curves, main_curves
from ..document import Block, Chart, Charts, Details, Line, Note, Row, Rule, Section, Table
from ..findings import group_by
from ..headline import unreached_cells
from .results import assessed
from .winners import what_ran, winners_table

_MAX_LINES_PER_CHART = 6
_MAX_CHARTS_PER_COLLECTIVE = 4
_MAX_OPEN_ROWS = 4
_MAX_MEASUREMENT_ROWS = 600
_FAILURES = ("wrong values", "timeout", "error")


def sweep_sections(group: Record) -> Iterator[Section]:
    ranked = rankings(group.measurements, group.repeat_measurements, min_gain_of(group))
    for name, own in by_collective(group.measurements).items():
        yield Section(name, _collective_blocks(group, own, ranked), folded=True)
    blocks: list[Block] = [unmeasured_table(group.measurements)]
    if unreached := unreached_cells(group):
        blocks.append(Note(f"Never reached: {counted(unreached, 'planned cell')}.", "incomplete"))
    yield Section("Cells without a result", blocks)


def headline_charts(group: Record, curve: Curve) -> Charts:
    """With the other algorithms of its kind."""
    alike = [c for c in curves(group.measurements) if family_of(c.first) == family_of(curve.first)]
    charts = _charts(group, [c for c in alike if c.first.protocol == curve.first.protocol][:_MAX_LINES_PER_CHART])
    return Charts(replace(charts.charts[0], title=f"{curve.name}: {curve.measure}"))


def small_multiples(group: Record) -> Charts:
    shown = main_curves(group.measurements)
    charts = (Chart(c.name, "bandwidth", [Line("", c.bandwidth_points())], levels=_levels(group, [c])) for c in shown)
    return Charts(*charts, caption="The sections below have each collective in full.") if shown[1:] else Charts()


def _collective_blocks(group: Record, own: list[Curve], ranked: dict[Series, Ranking]) -> Iterator[Block]:
    families = group_by(own, lambda curve: family_of(curve.first))
    timings_differ = len({family.timing for family in families}) > 1
    together = len(own) <= _MAX_LINES_PER_CHART or len(families) == len(own)
    if together:
        yield _charts(group, own)
    for index, (family, candidates) in enumerate(families.items()):
        timing = family.timing if timings_differ else None
        properties = family.variant, family.dtype, PLACEMENTS[family.in_place], timing, family.timing_options
        name = ", ".join(filter(None, properties))
        blocks: list[Block] = [winners_table(ranked[family], f"Fastest at each size ({name})")]
        if not together and index < _MAX_CHARTS_PER_COLLECTIVE:
            blocks.insert(0, _charts(group, candidates, f" ({name})"))
        yield from [Details(f"The same for {name}", blocks)] if index else blocks
    if any(_logged(m) for curve in own for m in curve.cells):
        yield _what_ran_block(own)
    rows = [_measurement_row(label, m) for c, label in zip(own, curve_labels(own), strict=True) for m in c.cells]
    caption = "The rest are in measurements.csv." if len(rows) > _MAX_MEASUREMENT_ROWS else ""
    yield Details("All measurements", [Table(rows[:_MAX_MEASUREMENT_ROWS], caption)])


def _charts(group: Record, shown: list[Curve], suffix: str = "") -> Charts:
    labelled = list(zip(shown, curve_labels(shown), _styles(shown), strict=True))
    speeds = [Line(label, curve.bandwidth_points(), *style) for curve, label, style in labelled]
    times = [Line(label, curve.time_points(), *style) for curve, label, style in labelled]
    remarks = []
    if any(m.time_min_us for curve in shown for m in curve.cells):
        remarks.append("Shaded: from the fastest sample to the slowest, clipped at the axis.")
    if any(m.unconfirmed for curve in shown for m in curve.cells):
        remarks.append("Hollow markers are unconfirmed: NCCL's log does not show that it ran what was requested.")
    title = f"{shown[0].measure.capitalize()}{suffix}, higher is better"
    return Charts(
        Chart(title, "bandwidth", speeds, levels=_levels(group, shown)),
        Chart(f"Latency{suffix}, lower is better", "time", times),
        caption=" ".join(remarks),
    )


def _styles(shown: list[Curve]) -> list[tuple[int, int | None]]:
    """If both vary, the algorithm sets the colour and marker, and the protocol sets the dashes."""
    algorithms = list(dict.fromkeys(curve.first.algorithm for curve in shown))
    protocols = list(dict.fromkeys(curve.first.protocol for curve in shown))
    if len(algorithms) > 1 and len(protocols) > 1 and len({curve.choice for curve in shown}) == len(shown):
        return [(algorithms.index(c.first.algorithm), protocols.index(c.first.protocol)) for c in shown]
    return [(index, None) for index in range(len(shown))]


def _levels(group: Record, shown: list[Curve]) -> list[Rule]:
    rated = [found for curve in shown if (found := assessed(group, curve))]
    yardsticks = sorted((c.ceiling.yardstick[:2] for c in rated if c.ceiling), key=lambda yardstick: yardstick[1])
    levels = {
        **dict(yardsticks[:1]),
        "published": next((c.published.busbw_gb_per_s for c in rated if c.published), None),
        "required minimum": next((c.floor_busbw_gb_per_s for c in rated if c.floor_busbw_gb_per_s), None),
    }
    return [Rule(f"{name} {bandwidth(level)}", level) for name, level in levels.items() if level]


def _what_ran_block(own: list[Curve]) -> Block:
    rows: dict[tuple[str, str], Row] = {}
    for curve, label in zip(own, curve_labels(own), strict=True):
        spans = groupby(curve.cells, _logged)
        text = "; ".join(f"{ran or 'not logged'}: {size_range([m.size_bytes for m in cells])}" for ran, cells in spans)
        name = label if any(choice == curve.choice for choice, _ in rows) else curve.choice
        logged = Note(text, "warn" if "unconfirmed" in text else "plain")
        rows.setdefault((curve.choice, text), {"Requested": name, "NCCL's log shows": logged})
    if len(rows) > _MAX_OPEN_ROWS:
        return Details("What NCCL ran", [Table(rows.values())], in_markdown=True)
    return Table(rows.values(), title="What NCCL ran")


def _logged(m: Measurement) -> str | None:
    return "unconfirmed" if m.unconfirmed else what_ran(m) if m.observed_algorithm else None


def _measurement_row(label: str, m: Measurement) -> Row:
    slowest_node = f" on {m.slowest_node}" if m.slowest_node else ""
    return {
        "Curve": label,
        "Size": format_size(m.size_bytes),
        "Time": duration(m.time_us),
        "Spread": None if m.time_stdev_us is None or not m.time_us else f"±{m.time_stdev_us / m.time_us:.1%}",
        "algbw, GB/s": number(m.algbw_gb_per_s),
        "busbw, GB/s": number(m.busbw_gb_per_s),
        "NCCL ran": _logged(m),
        "Slowest rank": None if m.slowest_rank is None else f"{m.slowest_rank}{slowest_node}",
        "Slowest rank's time": duration(m.slowest_time_us),
        "Values": "not checked" if m.wrong is None else "correct",
    }


def unmeasured_table(measurements: Sequence[Measurement]) -> Table:
    """The cells that have no result, failures first, with the reason."""

    def describe(m: Measurement) -> tuple[str, str, str]:
        outcome = "wrong values" if m.wrong else "fell back" if m.status == "ok" else m.status
        return outcome, collective_name(m.collective), m.variant or choice_name(m.algorithm, m.protocol)

    unmeasured = [m for m in measurements if m.wrong or m.status != "ok" or fell_back(m)]
    unmeasured.sort(key=lambda m: describe(m)[0] not in _FAILURES)
    return Table(
        {
            "Outcome": Note(outcome, "fail" if outcome in _FAILURES else "unknown"),
            "Collective": collective,
            "Requested": choice,
            "Sizes": size_range([m.size_bytes for m in cells]),
            "Cells": f"{len(cells):,}",
            "Reason": _reason(cells),
        }
        for (outcome, collective, choice), cells in group_by(unmeasured, describe).items()
    )


def _reason(cells: list[Measurement]) -> str:
    if wrong := sum(m.wrong or 0 for m in cells):
        return f"{counted(wrong, 'element')} differed from the expected result."
    reasons = dict.fromkeys(
        m.reason or f"NCCL ran {choice_name(m.observed_algorithm, m.observed_protocol)} instead."
        for m in cells
        if m.reason or fell_back(m)
    )
    return listed((shorten(reason, 400) for reason in reasons), 1) or "No reason was given."
