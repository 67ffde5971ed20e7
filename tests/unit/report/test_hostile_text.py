"""A name or a line from a user or a log stays text, wherever in a record it stands."""

import csv
import io
from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from nccl_sweep.components.core.hardware.facts import Gpu, NodeFacts
from nccl_sweep.components.core.types.findings import Evidence, Finding
from nccl_sweep.components.core.types.software import Software
from nccl_sweep.components.core.types.workloads import CommandResult
from nccl_sweep.components.model.advice import NodeAcceptance, TuningAdvice
from nccl_sweep.components.model.assessment import Assessment, Change
from nccl_sweep.components.model.record import Site
from nccl_sweep.components.report.document import Chart, Line, Point, Rule
from nccl_sweep.components.report.export.metrics import metrics_text
from nccl_sweep.components.report.export.spreadsheet import acceptance_csv, measurements_csv
from nccl_sweep.components.report.headline import headline_text
from nccl_sweep.components.report.render.plots import figure_svg
from nccl_sweep.components.report.render.terminal import print_summary
from tests.support.pages import report_html, summary_markdown
from tests.support.reading import Parsed, printed, viewed
from tests.support.report_records import cell, pair_cells, record

HTML = '"><script>alert(1)</script><img src=x onerror=y>'
MARKDOWN = "![a](http://x/y) [b](c) **d** _e_ `f` | ~~g~~ &amp; \\"
LINES = "a\n\n# b\n```\n<b>c</b>\r<i>d</i>"
HOSTILE = [
    HTML,
    MARKDOWN,
    LINES,
    "# 1. - x",
    "[bold red]a[/nope] :smile:",
    "{{ 7*7 }} $\\frac{$ 节点",
    "\x1b[2J\x00\u202e",
]


def everywhere(text):
    return record(
        [cell(), cell(status="skipped", reason=text), replace(cell(), dtype=text, algorithm=text)],
        [Finding(code=text, status="warn", node=text, device=text, message=text, fix=text, evidence=[text])],
        run_id=text,
        cluster=text,
        nodes=[text, "b"],
        site=Site(machine_type=text, topology={text: [text]}),
        software=Software(nccl=text, settings={text: text}),
        config={text: text},
        facts=[NodeFacts(node=text, gpus=[Gpu(index=0, name=text)])],
        pair_measurements=pair_cells([text, "b"], {}),
        assessment=Assessment(summary=text, changes=[Change(what=text, after=text)]),
        tuning=TuningAdvice(summary=text, variables={text: text}, warnings=[text]),
        acceptance=[NodeAcceptance(node=text, reasons=[text], gpu_serials=[text])],
        commands=[CommandResult(node=text, exit_status=1, duration_s=1, output=text)],
        evidence=[Evidence(name=text, node=text, text=text)],
    )


def test_html_keeps_its_structure_and_shows_the_text():
    html = report_html(everywhere(" ".join(HOSTILE)))
    page, harmless = Parsed(html), Parsed(report_html(everywhere("harmless")))
    assert set(page.tags) == set(harmless.tags)
    assert {name for name, _ in page.attributes} == {name for name, _ in harmless.attributes}
    assert HTML in page.text and "{{ 7*7 }}" in page.text
    assert not set("\x1b\x00\u202e") & set(html)


def test_backticks_give_code_and_nothing_more():
    html = report_html(record([], [Finding(code="c", status="warn", message="Run `a <b>`.")]))
    assert "Run <code>a &lt;b&gt;</code>." in html


@pytest.mark.parametrize("text", ["$\\frac{$ 节点", "$x^2$", '<a id="b" href="#c">', "url(#a) 1.23456"])
def test_a_plot_draws_text_as_it_is(text):
    chart = Chart(title=text, y_axis="bandwidth", lines=[Line("", [Point(8, 1)])], levels=[Rule(text, 2)])
    drawn = Parsed(figure_svg(chart, "f"))
    assert text in drawn.text
    assert ("aria-label", text) in drawn.attributes


@pytest.mark.parametrize("text", HOSTILE)
def test_markdown_keeps_its_structure(text):
    assert viewed(summary_markdown(everywhere(text))).tags == viewed(summary_markdown(everywhere("zzz"))).tags


@pytest.mark.parametrize("text", [HTML, MARKDOWN])
def test_markdown_shows_the_text(text):
    assert viewed(summary_markdown(everywhere(text))).text.startswith(f"WARN: {text}")


@pytest.mark.parametrize("text", ["=cmd|' /C calc'!A0", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", ' =1,"2"\n=3'])
@pytest.mark.parametrize("export", [measurements_csv, acceptance_csv])
def test_a_spreadsheet_finds_no_formula(export, text):
    header, *rows = csv.reader(io.StringIO(export(everywhere(text))))
    assert all(len(row) == len(header) for row in rows)
    assert not any(field.lstrip().startswith(tuple("=+-@")) for row in rows for field in row)
    assert rows[0][header.index("cluster")] == "'" + " ".join(text.split())


def test_prometheus_reads_the_label_back():
    text = 'a"} 1\\ nccl_sweep_verdict{verdict="pass'
    families = list(text_string_to_metric_families(metrics_text(everywhere(text + "\nb"))))
    assert {sample.labels["cluster"] for family in families for sample in family.samples} == {text + " b"}


def test_the_terminal_obeys_no_markup_and_no_escape():
    run = everywhere("[bold red]a[/nope] :smile: \x1b[2J")
    for text in (printed(print_summary, run), headline_text(run)):
        assert "[bold red]a[/nope] :smile:" in text
        assert "\x1b" not in text
