"""The page that shows one cluster over time."""

from collections.abc import Callable, Iterator

from ...core.types.formatting import MISSING, bandwidth, counted, duration, listed, timestamp
from ...model.trend import NodeTrend, Shift, Trend, TrendLine, TrendRun
from ..document import Block, Chart, Charts, Details, Entry, Line, Note, Page, Point, Rule, Section, Table, Tile
from ..words import first_sentence

_MOST_CHARTS = 8
_MOST_ROWS = 15
_NOTABLE_LOSS = 0.1

_MARKS = {"pinned": "pinned as baseline", "accepted": "accepted as baseline", "excluded": "excluded from the baseline"}
_FIGURES: dict[str, Callable[[float], str]] = {"busbw_gb_per_s": bandwidth, "time_us": duration}


def history_page(trend: Trend) -> Page:
    runs = trend.runs
    dated = any(run.started_at for run in runs)
    lead, rest = first_sentence(trend.summary)
    lines = [line for line in trend.lines if line.points]
    sections = [
        Section("Where it changed", [_shifts_table(lines)] if any(line.shifts for line in lines) else []),
        Section("Trend", list(_trend_blocks(lines, runs))),
        Section("Nodes", list(_long_table("nodes", _nodes_table(trend.nodes)))),
        Section("Runs, latest first", list(_long_table("runs", _runs_table(runs)))),
        Section(
            "Passed over", list(_long_table("records", Table(["Could not be read"], [[m] for m in trend.unreadable])))
        ),
    ]
    return Page(
        title=trend.cluster or "unnamed cluster",
        badge=Note("History"),
        lead=lead,
        remarks=[rest] if rest else [],
        context=[
            counted(len(runs), "run"),
            *([f"{timestamp(runs[0].started_at)} to {timestamp(runs[-1].started_at)}"] if dated else []),
        ],
        notices=[Note(f"{counted(len(trend.unreadable), 'record')} could not be read.", "warn")]
        * bool(trend.unreadable),
        tiles=[
            *(Tile("Latest run", run.verdict.upper(), timestamp(run.started_at), run.verdict) for run in runs[-1:]),
            *(Tile(line.label, _FIGURES[line.metric](line.points[-1].value), "latest") for line in lines[:3]),
        ],
        sections=[section for section in sections if section.blocks],
    )


def _change(shift: Shift) -> str:
    return f"{shift.after / shift.before - 1:+.0%}" if shift.before else MISSING


def _shifts_table(lines: list[TrendLine]) -> Table:
    rows: list[list[Entry]] = [
        [
            timestamp(shift.started_at) if shift.started_at else shift.run_id,
            line.label,
            _FIGURES[line.metric](shift.before),
            _FIGURES[line.metric](shift.after),
            Note(f"{_change(shift)}, {'worse' if shift.worse else 'better'}", "fail" if shift.worse else "pass"),
            listed(map(str, shift.changes)) or "nothing that the runs record",
        ]
        for line in lines
        for shift in line.shifts
    ]
    return Table(["From", "What", "Before", "After", "Change", "What changed with it"], rows)


def _trend_blocks(lines: list[TrendLine], runs: list[TrendRun]) -> Iterator[Block]:
    for line in lines[:_MOST_CHARTS]:
        chart = _chart(line, runs)
        marked = any(point.mark for point in chart.lines[0].points)
        yield Charts([chart], "A red circle marks a run with a regression, in this curve or another." * marked)
    if lines:
        rows = [
            [line.label, f"{len(line.points):,}", *(_FIGURES[line.metric](line.points[i].value) for i in (0, -1))]
            for line in lines
        ]
        yield Table(["What", "Runs", "First", "Latest"], rows)


def _chart(line: TrendLine, runs: list[TrendRun]) -> Chart:
    """Runs are spaced evenly, since imported ones may have no date."""
    places = {run.run_id: place for place, run in enumerate(runs)}
    points = [
        Point(places[p.run_id], p.value, mark="alarm" if runs[places[p.run_id]].regression else None)
        for p in line.points
    ]
    dates = [run.started_at for run in runs if run.started_at]
    pattern = "%m-%d %H:%M" if dates and (max(dates) - min(dates)).days < 5 else "%Y-%m-%d"
    timed = line.metric == "time_us"
    return Chart(
        title=f"{line.label}: {'time, lower' if timed else 'bus bandwidth, higher'} is better",
        lines=[Line("", points)],
        x_axis="runs",
        x_labels=[f"{run.started_at:{pattern}}" if run.started_at else f"run {n}" for n, run in enumerate(runs, 1)],
        y_label="µs" if timed else "GB/s",
        moments=[
            Rule(": ".join(filter(None, (_change(s), listed(map(str, s.changes), 1)))), places[s.run_id] - 0.5)
            for s in line.shifts
        ],
    )


def _long_table(noun: str, table: Table) -> Iterator[Block]:
    if table.rows:
        yield Table(table.columns, table.rows[:_MOST_ROWS])
    if rest := table.rows[_MOST_ROWS:]:
        yield Details(f"More {noun}: {len(rest):,}", [Table(table.columns, rest)])


def _runs_table(runs: list[TrendRun]) -> Table:
    rows: list[list[Entry]] = [
        [
            timestamp(run.started_at),
            run.run_id,
            Note(run.verdict, run.verdict),
            str(run.node_count or MISSING),
            ", ".join(filter(None, ["regression" * run.regression, run.mark and _MARKS[run.mark]])),
        ]
        for run in reversed(runs)
    ]
    return Table(["Started", "Run", "Verdict", "Nodes", "Remark"], rows).trimmed()


def _against_usual(node: NodeTrend) -> list[tuple[float | None, float | None]]:
    """Alone, then in a pair: the latest bandwidth, and its change."""
    figures = (
        (node.alone_busbw_gb_per_s, node.usual_alone_busbw_gb_per_s),
        (node.pair_busbw_gb_per_s, node.usual_pair_busbw_gb_per_s),
    )
    return [(latest, latest / usual - 1 if latest and usual else None) for latest, usual in figures]


def _nodes_table(nodes: list[NodeTrend]) -> Table:
    def concern(node: NodeTrend) -> tuple[bool, bool, float]:
        worst = min(change or 0.0 for _, change in _against_usual(node))
        return worst > -_NOTABLE_LOSS, not node.stale, worst

    rows = []
    for node in sorted(nodes, key=concern):
        swept = timestamp(node.last_swept) if node.last_swept else "never"
        row: list[Entry] = [node.node, Note(f"{swept}, stale", "warn") if node.stale else swept]
        for latest, change in _against_usual(node):
            text = MISSING if change is None else f"{change:+.0%}"
            row += [bandwidth(latest), Note(text, "fail") if (change or 0) <= -_NOTABLE_LOSS else text]
        rows.append(row)
    return Table(["Node", "Last swept", "Alone", "Against its usual", "In a pair", "Against its usual"], rows).trimmed()
