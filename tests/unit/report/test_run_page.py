import re
from dataclasses import replace

import pytest

from nccl_sweep.components.analysis.analyze import analyze
from nccl_sweep.components.core.types.findings import Evidence, Finding
from nccl_sweep.components.core.types.registry import new_finding
from nccl_sweep.components.core.types.workloads import CommandResult, TrainingResult
from nccl_sweep.components.model.record import Record, Site
from nccl_sweep.components.report.document import Charts, HeatMap
from nccl_sweep.components.report.files import write_report
from nccl_sweep.components.report.pages.run import run_page
from tests.support import runs
from tests.support.pages import report_html, summary_markdown
from tests.support.reading import Parsed, blocks_of, viewed
from tests.support.report_records import cell, forced, large_record, pair_cells, record, sweep
from tests.support.runs import on_infiniband


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report(analyze(large_record(200)), folder)
    return folder


@pytest.fixture(scope="module")
def html(folder):
    return (folder / "report.html").read_text()


def only(kind, run, title):
    page = run_page(run)
    (block,) = [block for block in blocks_of(page, title) if isinstance(block, kind)] or [page.figure]
    return block


def summary(run):
    return viewed(summary_markdown(run)).text


def test_the_first_screen_has_what_to_do_and_the_plot_that_shows_it(html):
    header = html[html.index("<header") : html.index("</header>")]
    assert "Reseat or replace its cable." in header and "Bandwidth by node and rail" in header
    assert set(re.findall(r'<a href="#(s\d+)"', html)) == set(re.findall(r'<section id="(s\d+)"', html)) != set()


def test_a_result_above_the_wire_rate_has_one_share():
    run = analyze(on_infiniband(runs.sweep(480, nodes=2)))
    text = summary_markdown(run)
    assert set(re.findall(r"\d+%", text)) == {"120%"}
    assert "1 check passed<" in report_html(record([cell()], [new_finding("below-published", "m", status="pass")]))


def test_the_files(folder):
    names = {path.name for path in folder.iterdir()}
    assert names == {"report.html", "summary.md", "measurements.csv", "metrics.prom", "tickets.md", "tickets.json"}


def test_the_page_needs_nothing_that_argo_blocks(html):
    page = Parsed(html)
    assert sum(pair == ("class", "plot") for pair in page.attributes) == 4  # the slowest nodes, all nodes, two curves
    assert not {"script", "img", "image", "link", "iframe", "object"} & set(page.tags)
    assert not re.search(r"data:|https?:|@import|url\((?!#)", html)


def test_ids_are_unique_and_every_reference_finds_one(html):
    ids = [value for name, value in Parsed(html).attributes if name == "id"]
    references = set(re.findall(r'(?:href="|url\()#([^")]+)', html))
    assert len(ids) == len(set(ids))
    assert references and references <= set(ids)


def test_the_verdict_findings_and_culprit_come_before_the_curves(html):
    text = Parsed(html).text
    places = [text.index(words) for words in ("FAIL", "Reseat or replace", "The slowest nodes", "Fastest at each size")]
    assert places == sorted(places)


def test_plots_have_units_human_sizes_and_the_ceiling(html):
    plot = Parsed(re.findall(r'<svg class="plot".*?</svg>', html, re.S)[2]).text
    assert all(words in plot for words in ("GB/s", "1 KiB", "1 MiB", "1 GiB", "ceiling 400 GB/s"))


def test_a_shared_fault_is_one_line(folder):
    (line,) = [line for line in (folder / "summary.md").read_text().splitlines() if "pcie-acs" in line]
    assert "180 nodes" in line


def test_the_heat_map_clears_a_slow_nodes_partners_and_sorts_names_as_people_do():
    heat = only(HeatMap, large_record(12), "Nodes and rails")
    assert heat.nodes == [f"gpu-{index}" for index in range(12)]
    dark = {
        (node, rail)
        for node, shares in zip(heat.nodes, heat.shares, strict=True)
        for rail, share in zip(heat.rails, shares, strict=True)
        if share < 0.9
    }
    assert dark == {("gpu-1", "rail 4"), *(("gpu-9", f"rail {rail}") for rail in range(8))}


def test_the_heat_map_tells_a_hang_from_no_measurement():
    hung = cell(256 << 20, ranks=2, status="timeout", nodes=["a", "e"], rail=0)
    heat = only(HeatMap, record(pair_measurements=[*pair_cells(list("abcd"), {}), hung]), "Nodes and rails")
    assert heat.shares[0][0] > 0.9
    assert heat.shares[-1] == [0, *[None] * 7]


def test_spread_and_unconfirmed_cells_reach_the_chart():
    cells = [forced("ring", 100, time_min_us=80, time_max_us=200), forced("tree", 100, observed_algorithm=None)]
    charts = only(Charts, record(cells), "all_reduce")
    (ring,), (tree,) = (line.points for line in charts.charts[0].lines)
    assert ring.spread == pytest.approx((ring.y / 2, ring.y * 1.25))
    assert (ring.mark, tree.mark) == (None, "unconfirmed")
    assert "unconfirmed" in charts.caption


def test_cells_without_a_figure_are_listed_with_the_reason():
    missing = [cell(size, algorithm="nvls", status="unsupported", reason="No NVSwitch.") for size in (8, 16, 1024)]
    text = summary(record([cell(), *missing, forced("pat", 9, observed_algorithm="ring"), cell(64, wrong=3)]))
    assert "unsupported all_reduce NVLS 8 B to 1 KiB 3 No NVSwitch." in text
    assert "NCCL ran Ring instead." in text
    assert "3 elements differed" in text


def test_gloo_is_given_no_algorithms():
    text = summary(record([cell(8), cell(64), cell(64, in_place=False)], backend="gloo"))
    assert not re.search("Fastest|NCCL ran|default|Ring", text)


def test_a_record_that_knows_almost_nothing_reads_well():
    cells = [replace(cell(size), collective=None, ranks=None, dtype=None, in_place=None) for size in (0, 1024)]
    text = Parsed(report_html(Record(run_id="x", source="logs/paste.txt", measurements=cells))).text
    assert all(words in text for words in ("paste.txt", "unnamed collective", "rank count unknown", "date unknown"))
    assert "None" not in text


def test_scaling_is_measured_against_the_fewest_nodes_that_use_the_fabric():
    shapes = ((1, 1.3), (2, 1.0), (4, 0.8))
    smaller = [m for nodes, speed in shapes for m in sweep(8 * nodes, speed=speed, node_count=nodes, purpose="scaling")]
    run = record(sweep(64, speed=0.5), nodes=list("abcdefgh"), ranks=64, scaling_measurements=smaller)
    by_count = only(Charts, run, "Scaling").charts[0]
    assert [point.x for point in by_count.lines[0].points] == [1, 2, 4, 8]
    assert re.search(r"Relative to 2 nodes .* 8 nodes \d+ GB/s (49|50|51)%", summary(run))


def test_the_gain_without_the_blamed_nodes():
    without = cell(time_us=50, node_count=3, purpose="without-blamed")
    assert "39.3 GB/s +100%" in summary(record([cell()], scaling_measurements=[without]))


def test_a_regression_is_ringed_on_the_baseline_chart():
    earlier = [record(sweep(16, seed=seed), run_id=f"earlier-{seed}") for seed in range(1, 7)]
    run = analyze(record(sweep(16, speed=0.7)), earlier)
    first, *_ = (
        block for block in blocks_of(run_page(run), "Comparison with the baseline") if isinstance(block, Charts)
    )
    now = first.charts[1].lines[1].points
    assert (now[0].mark, now[-1].mark) == (None, "alarm")
    assert now[-1].y == pytest.approx(0.7, abs=0.03)


def test_the_sites_command_and_the_training_check():
    commands = [
        CommandResult(node="a", exit_status=0, duration_s=2, output="fine"),
        CommandResult(node="b", exit_status=3, duration_s=1, output="out of disk"),
    ]
    figures = {"samples_per_s": 1800, "one_node_samples_per_s": 1000, "scaling_efficiency": 0.9}
    training = TrainingResult(node_count=2, ranks=16, batch_size=32, steps=10, **figures)
    text = summary(record(commands=commands, training=training))
    assert all(words in text for words in ("exit status 3 b", "out of disk", "1,800 1,000 90%"))


def test_each_group_has_its_own_figures():
    other = record([cell(time_us=50)], nodes=["c", "d"], site=Site(machine_type="p4d"))
    text = summary(record([cell()], other_groups=[other]))
    assert text.index("19.7 GB/s") < text.index("Group 2, p4d") < text.index("39.3 GB/s")


def test_long_texts_stay_within_the_viewers_limits():
    findings = [Finding(code=f"c{n}", status="warn", message="*" * 3000, fix="*" * 3000) for n in range(120)]
    evidence = [Evidence(name="log", node=f"n{n}", text='"' * 100_000) for n in range(200)]
    run = record([], findings, evidence=evidence)
    markdown = summary_markdown(run)
    assert len(markdown) < 400_000
    assert "c0" in markdown and markdown.endswith("The rest is in the HTML report.\n")
    assert len(report_html(run)) < 5_000_000
