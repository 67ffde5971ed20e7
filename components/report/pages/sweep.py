"""The main sweep: each collective against size, what NCCL ran, and the cells that gave no figure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from ...analysis.tuning.advice import min_gain_of
from ...core.sweep.series import Series
from ...core.tuning.ranking import Ranking, family_of, fell_back, rankings
from ...core.types.cells import Measurement
from ...core.types.formatting import (
    MISSING,
    bandwidth,
    counted,
    duration,
    format_size,
    listed,
    number,
    shorten,
    size_range,
)
from ...model.record import Record
from ..curves import Curve, by_collective, curve_labels, curves
from ..document import Block, Chart, Charts, Details, Entry, Heading, Line, Note, Rule, Section, Table, Tone
from ..words import choice_name, collective_name, placement_name
from .overview import assessed
from .winners import what_ran, winners_table

_MOST_LINES_IN_A_CHART = 6
_MOST_CHARTS_FOR_A_COLLECTIVE = 4
_MOST_OPEN_ROWS = 4
_MOST_ROWS_OF_FIGURES = 600


def sweep_sections(group: Record) -> Iterator[Section]:
    ranked = rankings(group.measurements, group.repeat_measurements, min_gain_of(group))
    for collective, of_one in by_collective(curves(group.measurements)).items():
        yield Section(collective_name(collective), list(_collective_blocks(group, of_one, ranked)))
    yield Section("Cells without a figure", list(_gap_blocks(group)))


def _collective_blocks(group: Record, of_one: list[Curve], ranked: dict[Series, Ranking]) -> Iterator[Block]:
    rivalries: dict[Series, list[Curve]] = defaultdict(list)
    for curve in of_one:
        rivalries[family_of(curve.first)].append(curve)
    timings_differ = len({family.timing for family in rivalries}) > 1
    together = len(of_one) <= _MOST_LINES_IN_A_CHART or len(rivalries) == len(of_one)
    if together:
        yield _charts(group, of_one)
    for index, (family, rivals) in enumerate(rivalries.items()):
        timing = family.timing if timings_differ else None
        traits = family.variant, family.dtype, placement_name(family.in_place), timing, family.timing_options
        name = ", ".join(filter(None, traits))
        blocks: list[Block] = (
            [] if together or index >= _MOST_CHARTS_FOR_A_COLLECTIVE else [_charts(group, rivals, name)]
        )
        if (winners := winners_table(ranked[family])).rows:
            blocks += [Heading(f"Fastest at each size ({name})"), winners]
        if index and blocks:
            blocks = [Details(f"The same for {name}", blocks)]
        yield from blocks
    if ran := _what_ran_rows(of_one):
        table = Table(["Asked for", "NCCL's log shows"], ran)
        if len(ran) > _MOST_OPEN_ROWS:
            yield Details("What NCCL ran", [table], in_markdown=True)
        else:
            yield Heading("What NCCL ran")
            yield table
    yield Details("Every figure", [_figures_table(of_one)])


def _charts(group: Record, shown: list[Curve], subtitle: str = "") -> Charts:
    labelled = list(zip(shown, curve_labels(shown), _looks(shown), strict=True))
    cells = [m for curve in shown for m in curve.cells]
    suffix = f" ({subtitle})" if subtitle else ""
    remarks = {
        "Shaded: from the fastest sample to the slowest.": any(m.time_min_us for m in cells),
        "Hollow markers are unconfirmed: NCCL's log does not show that it ran what was asked for.": any(
            m.unconfirmed for m in cells
        ),
    }
    return Charts(
        [
            Chart(
                title=f"{shown[0].measure.capitalize()}{suffix}, higher is better",
                y_label="GB/s",
                lines=[Line(label, curve.bandwidth_points(), *look) for curve, label, look in labelled],
                levels=_levels(group, shown),
            ),
            Chart(
                title=f"Latency{suffix}, lower is better",
                y_label="Time of one operation",
                y_axis="time",
                lines=[Line(label, curve.time_points(), *look) for curve, label, look in labelled],
            ),
        ],
        " ".join(remark for remark, applies in remarks.items() if applies),
    )


def _looks(shown: list[Curve]) -> list[tuple[int, int | None]]:
    """Where both vary, the colour and marker are the algorithm's and the dashes are the protocol's."""
    algorithms = list(dict.fromkeys(curve.first.algorithm for curve in shown))
    protocols = list(dict.fromkeys(curve.first.protocol for curve in shown))
    if len(algorithms) > 1 and len(protocols) > 1 and len({curve.choice for curve in shown}) == len(shown):
        return [(algorithms.index(c.first.algorithm), protocols.index(c.first.protocol)) for c in shown]
    return [(index, None) for index in range(len(shown))]


def _levels(group: Record, shown: list[Curve]) -> list[Rule]:
    judged = [found for curve in shown if (found := assessed(group, curve))]
    # The lowest ceiling is the wire's. An algorithm that can pass it has a note in the assessment.
    named = {
        "ceiling": min((c.ceiling.busbw_gb_per_s for c in judged if c.ceiling), default=None),
        "published": next((c.published.busbw_gb_per_s for c in judged if c.published), None),
        "site's floor": next((c.floor_busbw_gb_per_s for c in judged if c.floor_busbw_gb_per_s), None),
    }
    return [Rule(f"{name} {bandwidth(level)}", level) for name, level in named.items() if level]


def _what_ran_rows(of_one: list[Curve]) -> list[list[Entry]]:
    if not any(m.observed_algorithm or m.unconfirmed for curve in of_one for m in curve.cells):
        return []
    rows: dict[tuple[str, str], list[Entry]] = {}
    for curve, label in zip(of_one, curve_labels(of_one), strict=True):
        spans = groupby(curve.cells, _logged)
        text = "; ".join(f"{ran}: {size_range([m.size_bytes for m in cells])}" for ran, cells in spans)
        name = label if any(choice == curve.choice for choice, _ in rows) else curve.choice
        rows.setdefault((curve.choice, text), [name, Note(text, "warn") if "unconfirmed" in text else text])
    return list(rows.values())


def _logged(m: Measurement) -> str:
    return "unconfirmed" if m.unconfirmed else what_ran(m) if m.observed_algorithm else "not logged"


def _figures_table(of_one: list[Curve]) -> Table:
    rows = [
        [
            label,
            format_size(m.size_bytes),
            duration(m.time_us),
            MISSING if m.time_stdev_us is None or not m.time_us else f"±{m.time_stdev_us / m.time_us:.1%}",
            number(m.algbw_gb_per_s),
            number(m.busbw_gb_per_s),
            _logged(m) if m.observed_algorithm or m.unconfirmed else MISSING,
            MISSING
            if m.slowest_rank is None
            else f"{m.slowest_rank}{f' on {m.slowest_node}' if m.slowest_node else ''}",
            duration(m.slowest_time_us),
            "not checked" if m.wrong is None else "right",
        ]
        for curve, label in zip(of_one, curve_labels(of_one), strict=True)
        for m in curve.cells
    ]
    columns = [
        "Curve",
        "Size",
        "Time",
        "Spread",
        "algbw, GB/s",
        "busbw, GB/s",
        "Ran",
        "Slowest rank",
        "Its time",
        "Values",
    ]
    caption = "The rest are in measurements.csv." if len(rows) > _MOST_ROWS_OF_FIGURES else ""
    return Table(columns, rows[:_MOST_ROWS_OF_FIGURES], caption).trimmed()


def _gap_blocks(group: Record) -> Iterator[Block]:
    if (table := gaps_table(group.measurements)).rows:
        yield table
    unreached = (group.planned_cells or 0) - len(group.measurements)
    if unreached > 0 and not group.complete:
        yield Note(f"Never reached: {counted(unreached, 'planned cell')}.", "incomplete")


def gaps_table(measurements: Sequence[Measurement]) -> Table:
    gaps: dict[tuple[str, Tone, str, str], list[Measurement]] = defaultdict(list)
    for m in measurements:
        if gap := _gap(m):
            gaps[
                gap[0], gap[1], m.variant or choice_name(m.algorithm, m.protocol), collective_name(m.collective)
            ].append(m)
    rows: list[list[Entry]] = [
        [
            Note(outcome, tone),
            collective,
            choice,
            size_range([m.size_bytes for m in cells]),
            f"{len(cells):,}",
            _why(cells),
        ]
        for (outcome, tone, choice, collective), cells in sorted(gaps.items(), key=lambda item: item[0][1] != "fail")
    ]
    return Table(["Outcome", "Collective", "Asked for", "Sizes", "Cells", "Why"], rows)


def _gap(m: Measurement) -> tuple[str, Tone] | None:
    if m.wrong:
        return "wrong values", "fail"
    if m.status != "ok":
        return m.status, "fail" if m.status in ("timeout", "error") else "unknown"
    return ("fell back", "unknown") if fell_back(m) else None


def _why(cells: list[Measurement]) -> str:
    if wrong := sum(m.wrong or 0 for m in cells):
        return f"{counted(wrong, 'element')} differed from the known result."
    reasons = dict.fromkeys(
        m.reason or f"NCCL ran {choice_name(m.observed_algorithm, m.observed_protocol)} instead."
        for m in cells
        if m.reason or fell_back(m)
    )
    return listed((shorten(reason, 400) for reason in reasons), 1) or "No reason was given."
