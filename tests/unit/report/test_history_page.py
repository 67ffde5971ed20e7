from datetime import timedelta

from nccl_sweep.components.model.assessment import Change
from nccl_sweep.components.model.trend import NodeTrend, Shift, Trend, TrendLine, TrendPoint, TrendRun
from nccl_sweep.components.report.pages.history import history_page
from nccl_sweep.components.report.render.html import page_html
from nccl_sweep.components.report.render.markdown import page_markdown
from nccl_sweep.components.report.render.terminal import print_page
from tests.support.reading import Parsed, blocks_of, printed, viewed
from tests.support.report_records import STARTED


def trend(dated=True, after="2.28.9", **fields):
    runs = [
        TrendRun(
            run_id=f"r{day}",
            started_at=STARTED + timedelta(days=day) if dated else None,
            verdict="fail" if day in (2, 6) else "pass",
            regression=day in (4, 6),
        )
        for day in range(10)
    ]
    points = [
        TrendPoint(run_id=r.run_id, started_at=r.started_at, value=400 if i < 6 else 300, regression=i == 6)
        for i, r in enumerate(runs)
    ]
    changes = [Change(what="NCCL", before="2.27.3", after=after)]
    shift = Shift(run_id="r6", started_at=runs[6].started_at, before=400, after=300, worse=True, changes=changes)
    line = TrendLine(label="all_reduce at 8 GiB", metric="busbw_gb_per_s", points=points, shifts=[shift])
    return Trend(cluster="synthetic", summary="It fell.", runs=runs, lines=[line], **fields)


def test_the_chart_marks_where_it_changed_and_why():
    (chart,) = blocks_of(history_page(trend()), "Trend")[0].charts
    assert [(rule.at, "2.28.9" in rule.label) for rule in chart.events] == [(5.5, True)]
    assert [(p.x, p.mark) for p in chart.lines[0].points if p.mark] == [(2, "failed"), (6, "alarm")]


def test_every_form_gives_the_change_as_text():
    page = history_page(trend(after="<b>$x$", unreadable=["a.json: cut short"]))
    for text in (Parsed(page_html(page)).text, viewed(page_markdown(page)).text, printed(print_page, page)):
        assert all(words in text for words in ("2025-03-07", "-25%, worse", "<b>$x$", "a.json: cut short"))


def test_runs_without_a_date_are_numbered():
    assert "run 1" in Parsed(page_html(history_page(trend(dated=False)))).text


def test_a_slowed_node_then_a_stale_one_come_first():
    usual = {"pair_busbw_gb_per_s": 100, "usual_pair_busbw_gb_per_s": 100}
    nodes = [NodeTrend(node=f"n{index}", **usual) for index in range(50)]
    nodes += [NodeTrend(node="stale", stale=True), NodeTrend(node="slowed", **usual | {"pair_busbw_gb_per_s": 60})]
    table = blocks_of(history_page(trend(nodes=nodes)), "Nodes")[0]
    assert [row[0] for row in table.rows[:3]] == ["slowed", "stale", "n0"]


def test_an_empty_history_is_a_page_too():
    assert "No runs yet." in page_html(history_page(Trend(cluster=None, summary="No runs yet.", runs=[])))
