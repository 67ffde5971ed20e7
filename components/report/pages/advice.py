"""What to set, and which nodes to accept."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ...core.types.formatting import MISSING, bandwidth, counted, format_size, listed, size_range
from ...model.advice import Gain, NodeAcceptance, TuningAdvice
from ...model.record import Record
from ..curves import by_collective, curves
from ..document import Block, Chart, Charts, Details, Entry, Line, Note, Point, Section, Table, Tone, Verbatim
from ..words import choice_name, collective_name
from .sweep import gaps_table

_MOST_CHARTS = 4
_MOST_OPEN_ROWS = 32
_MOST_SOAK_POINTS = 500

_TONES: dict[str, Tone] = {
    "confirmed": "pass", "better": "pass", "pass": "pass", "fail": "fail", "failed": "fail", "untested": "warn",
}  # fmt: skip


def _marked(outcome: str) -> Entry:
    return Note(outcome, _TONES[outcome]) if outcome in _TONES else outcome


def tuning_section(group: Record) -> Section:
    return Section("What to set", list(_tuning_blocks(group.tuning)) if group.tuning else [])


def _tuning_blocks(advice: TuningAdvice) -> Iterator[Block]:
    yield Note(advice.summary)
    if advice.variables:
        yield Verbatim("\n".join(f"{name}={value}" for name, value in advice.variables.items()))
    yield from (Note(warning, "warn") for warning in advice.warnings)
    if advice.gains:
        columns = [
            "Collective",
            "Sizes",
            "The default ran",
            "Faster",
            "Gain",
            "Noise",
            "Gain when alternated",
            "Status",
        ]
        caption = "A gain is confirmed by alternating the default and the faster choice in the same launch."
        yield Table(columns, list(map(_gain_row, advice.gains)), caption).trimmed()
    if advice.tuner_table:
        yield Details("The table for NCCL's example tuner plugin", [Verbatim(advice.tuner_table)])


def _gain_row(gain: Gain) -> list[Entry]:
    return [
        gain.collective,
        size_range([gain.min_bytes, gain.max_bytes]),
        gain.default_ran or MISSING,
        choice_name(gain.algorithm, gain.protocol),
        f"{gain.gain_percent:+.0f}%",
        f"±{gain.noise_percent:.0f}%",
        MISSING if gain.alternated_gain_percent is None else f"{gain.alternated_gain_percent:+.0f}%",
        _marked(gain.status),
    ]


def variants_section(group: Record) -> Section:
    return Section("Variants", list(_variant_blocks(group)))


def _variant_blocks(group: Record) -> Iterator[Block]:
    if group.tuning and group.tuning.variants:
        rows: list[list[Entry]] = [
            [
                variant.name,
                " ".join(f"{name}={'(not recorded)' if v is None else v}" for name, v in variant.variables.items()),
                _marked(variant.outcome),
                variant.summary,
            ]
            for variant in group.tuning.variants
        ]
        yield Table(["Variant", "Variables", "Outcome", "Against the default"], rows)
    main = curves(group.measurements)
    for collective, varied in list(by_collective(curves(group.variant_measurements)).items())[:_MOST_CHARTS]:
        alike = [curve for curve in varied if curve.kind == varied[0].kind]
        if all(curve.first.variant for curve in alike):  # no control of their own, so the main sweep is theirs
            alike = [curve for curve in main if curve.kind == varied[0].kind][:1] + alike
        named = list(enumerate((curve.first.variant or "default", curve) for curve in alike))
        title = collective_name(collective)
        speeds = [Line(name, curve.bandwidth_points(), style) for style, (name, curve) in named]
        times = [Line(name, curve.time_points(), style) for style, (name, curve) in named]
        yield Charts(
            [
                Chart(title=f"{title}: {alike[0].measure}", y_label="GB/s", lines=speeds),
                Chart(title=f"{title}: latency", y_label="Time of one operation", y_axis="time", lines=times),
            ]
        )
    if (gaps := gaps_table(group.variant_measurements)).rows:
        yield gaps


def acceptance_section(record: Record) -> Section:
    """Of every group, since a delivery is accepted as a whole."""
    rows = [row for group in record.groups() for row in group.acceptance]
    if not rows:
        return Section("Acceptance", [])
    rows.sort(key=lambda row: ("fail", "untested", "pass").index(row.result))
    results = Counter(row.result for row in rows)
    sentence = (
        f"Of {counted(len(rows), 'node')}, {results['pass']:,} passed, {results['fail']:,} failed and "
        f"{results['untested']:,} went untested."
    )
    shown = max(_MOST_OPEN_ROWS, len(rows) - results["pass"])
    blocks: list[Block] = [
        Note(sentence, "pass" if results["pass"] == len(rows) else "fail"),
        _acceptance_table(rows[:shown]),
    ]
    if rows[shown:]:
        blocks.append(Details(f"{len(rows) - shown:,} more that passed", [_acceptance_table(rows[shown:])]))
    identities = [[row.node, " ".join(row.gpu_serials), " ".join(row.nic_guids)] for row in rows]
    if len((table := Table(["Node", "GPU serials", "NIC GUIDs"], identities).trimmed()).columns) > 1:
        blocks.append(Details("GPU serials and NIC GUIDs, which are in acceptance.csv too", [table]))
    return Section("Acceptance", blocks)


def _acceptance_table(nodes: list[NodeAcceptance]) -> Table:
    rows: list[list[Entry]] = [
        [
            node.node,
            _marked(node.result),
            listed(node.reasons),
            listed(node.warnings),
            bandwidth(node.node_busbw_gb_per_s),
            bandwidth(node.rail_busbw_gb_per_s),
        ]
        for node in nodes
    ]
    return Table(["Node", "Result", "Why", "Warnings", "Alone", "Slowest rail"], rows).trimmed()


def soak_section(group: Record) -> Section:
    by_cell = defaultdict(list)
    for m in group.repeat_measurements:
        if m.purpose == "soak" and m.usable:
            by_cell[m.collective, m.size_bytes, m.ranks].append(m.busbw_gb_per_s or m.algbw_gb_per_s or 0.0)
    blocks: list[Block] = []
    for (collective, size_bytes, _), speeds in list(by_cell.items())[:_MOST_CHARTS]:
        # A long soak is thinned to the slowest of each stretch, which is what it is there to find.
        step = -(-len(speeds) // _MOST_SOAK_POINTS)
        points = [Point(start, min(speeds[start : start + step])) for start in range(0, len(speeds), step)]
        title = f"{collective_name(collective)} at {format_size(size_bytes)}"
        labels = [f"{index:,}" for index in range(1, len(speeds) + 1)]
        blocks += [
            Note(
                f"{title}, {counted(len(speeds), 'time')}: from {bandwidth(min(speeds))} to {bandwidth(max(speeds))}."
            ),
            Charts([Chart(title=title, lines=[Line("", points)], x_axis="runs", x_labels=labels, y_label="GB/s")]),
        ]
    return Section("Soak", blocks)
