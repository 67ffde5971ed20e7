"""The page that shows one cluster over time."""

from collections.abc import Callable, Iterator

from ...core.types.formatting import bandwidth, counted, duration, listed, relative_change, timestamp
from ...model.trend import NodeTrend, Trend, TrendLine, TrendRun
from ..document import Block, Chart, Charts, Entry, Line, Note, Page, Point, Row, Rule, Section, Table, Tile, long_table
from ..headline import sentences

_MAX_CHARTS = 8
_MAX_ROWS = 15
_NOTABLE_RATIO = 0.9  # of a node's latest bandwidth to its baseline

_MARKS = {"pinned": "pinned as baseline", "accepted": "accepted as baseline", "excluded": "excluded from the baseline"}
_FORMATS: dict[str, Callable[[float], str]] = {"busbw_gb_per_s": bandwidth, "time_us": duration}


def history_page(trend: Trend) -> Page:
    runs, unreadable = trend.runs, trend.unreadable
    lead, *remarks = sentences(trend.summary)
    lines = [line for line in trend.lines if line.points]
    context = [counted(len(runs), "run")]
    if any(run.started_at for run in runs):
        context.append(f"{timestamp(runs[0].started_at)} to {timestamp(runs[-1].started_at)}")
    return Page(
        title=trend.cluster or "unnamed cluster",
        badge=Note("History"),
        lead=lead,
        remarks=remarks,
        context=context,
        notices=[Note(f"{counted(len(unreadable), 'record')} could not be read.", "warn")] if unreadable else [],
        tiles=[
            *(Tile("Latest run", run.verdict.upper(), timestamp(run.started_at), run.verdict) for run in runs[-1:]),
            *(Tile(line.label, _FORMATS[line.metric](line.points[-1].value), "latest") for line in lines[:3]),
        ],
        sections=[
            Section("Changes in performance", [Table(row for line in lines for row in _shift_rows(line))]),
            Section("Trend", _trend_blocks(lines, runs)),
            Section("Nodes", long_table([_node_row(node) for node in sorted(trend.nodes, key=_urgency)], _MAX_ROWS)),
            Section("Rails", _rails(trend.nodes)),
            Section("Runs, latest first", long_table([_run_row(run) for run in reversed(runs)], _MAX_ROWS)),
            Section("Unreadable records", long_table([{"Error": message} for message in unreadable], _MAX_ROWS)),
        ],
    )


def _shift_rows(line: TrendLine) -> Iterator[Row]:
    for shift in line.shifts:
        change = relative_change(shift.before, shift.after)
        yield {
            "Since": timestamp(shift.started_at) if shift.started_at else shift.run_id,
            "Measurement": line.label,
            "Before": _FORMATS[line.metric](shift.before),
            "After": _FORMATS[line.metric](shift.after),
            "Change": Note(f"{change}, worse", "fail") if shift.worse else Note(f"{change}, better", "pass"),
            "Changed at the same time": listed(map(str, shift.changes)) or "nothing that the runs record",
        }


def _trend_blocks(lines: list[TrendLine], runs: list[TrendRun]) -> Iterator[Block]:
    yield from (_chart(line, runs) for line in lines[:_MAX_CHARTS])
    yield Table(
        {
            "Measurement": line.label,
            "Runs": f"{len(line.points):,}",
            "First": _FORMATS[line.metric](line.points[0].value),
            "Latest": _FORMATS[line.metric](line.points[-1].value),
        }
        for line in lines
    )


def _chart(line: TrendLine, runs: list[TrendRun]) -> Charts:
    """Runs are spaced evenly, because imported ones may have no date."""
    xs = {run.run_id: x for x, run in enumerate(runs)}
    failed = {run.run_id for run in runs if run.verdict == "fail"}
    points = [
        Point(xs[p.run_id], p.value, mark="alarm" if p.regression else "failed" if p.run_id in failed else None)
        for p in line.points
    ]
    dates = [run.started_at for run in runs if run.started_at]
    pattern = "%m-%d %H:%M" if dates and (max(dates) - min(dates)).days < 5 else "%Y-%m-%d"
    labels = [f"{run.started_at:{pattern}}" if run.started_at else f"run {n}" for n, run in enumerate(runs, 1)]
    events = []
    for shift in line.shifts:
        cause = f": {listed(map(str, shift.changes), 1)}" if shift.changes else ""
        events.append(Rule(relative_change(shift.before, shift.after) + cause, xs[shift.run_id] - 0.5))
    timed = line.metric == "time_us"
    title = f"{line.label}: {'time, lower' if timed else 'bus bandwidth, higher'} is better"
    chart = Chart(title, "microseconds" if timed else "bandwidth", [Line("", points)], "runs", (), events, labels)
    caption = "A red circle marks a regression of this measurement, and a cross a run that failed for another reason."
    return Charts(chart, caption=caption if any(point.mark for point in points) else "")


def _run_row(run: TrendRun) -> Row:
    return {
        "Started": timestamp(run.started_at),
        "Run": run.run_id,
        "Verdict": Note(run.verdict, run.verdict),
        "Nodes": str(run.node_count or ""),
        "Note": ", ".join(filter(None, ["regression" if run.regression else None, run.mark and _MARKS[run.mark]])),
    }


def _tests(node: NodeTrend) -> dict[str, tuple[float | None, float | None]]:
    """The baseline and the latest bandwidth of each fixed test."""
    return {
        "Alone": (node.usual_alone_busbw_gb_per_s, node.alone_busbw_gb_per_s),
        "In a pair": (node.usual_pair_busbw_gb_per_s, node.pair_busbw_gb_per_s),
    }


def _urgency(node: NodeTrend) -> tuple[bool, int, bool, bool, float]:
    """Failing nodes come first, then repeat offenders, slowed nodes and stale ones."""
    worst = min(latest / baseline if latest and baseline else 1 for baseline, latest in _tests(node).values())
    return not node.failing, -node.failures, worst > _NOTABLE_RATIO, not node.stale, worst


def _node_row(node: NodeTrend) -> Row:
    swept = timestamp(node.last_swept) if node.last_swept else "never"
    row: dict[str, Entry] = {"Node": node.node, "Last swept": Note(f"{swept}, stale", "warn") if node.stale else swept}
    passed = timestamp(node.last_passed) if node.last_passed else "never"
    failures = f"{counted(node.failures, 'time')}: {listed(node.failure_codes, 2)}" if node.failures else ""
    row["Last passed"] = Note(f"{passed}, failing now", "fail") if node.failing else passed
    row["Failed"] = Note(failures, "warn") if node.failures > 1 else failures
    for test, (baseline, latest) in _tests(node).items():
        slow, change = latest and baseline and latest / baseline <= _NOTABLE_RATIO, relative_change(baseline, latest)
        row |= {test: bandwidth(latest), f"{test}, change from baseline": Note(change, "fail") if slow else change}
    return row


def _rails(nodes: list[NodeTrend]) -> Iterator[Block]:
    """Of the nodes that need it most. A run tests rails one by one when it searches or qualifies."""
    tested = [node for node in sorted(nodes, key=_urgency) if any(result.rails for result in node.results)]
    charts = list(map(_rail_chart, tested[:_MAX_CHARTS]))
    yield Charts(*charts)
    if len(tested) > len(charts):
        yield Note(f"And {counted(len(tested) - len(charts), 'more node')}: choose among them with --node.")


def _rail_chart(node: NodeTrend) -> Chart:
    results = [result for result in node.results if result.rails]
    results = [result for result in results if result.cell == results[-1].cell]
    lines = [
        Line(f"rail {rail}", [Point(x, r.rails[rail]) for x, r in enumerate(results) if rail in r.rails], rail)
        for rail in sorted(results[-1].rails)
    ]
    labels = [f"{r.started_at:%m-%d %H:%M}" if r.started_at else r.run_id for r in results]
    return Chart(node.node, "bandwidth", lines, "runs", x_labels=labels)
