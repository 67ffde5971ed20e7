import csv

from nccl_sweep.components.model.advice import Gain, NodeAcceptance, TuningAdvice, VariantResult
from nccl_sweep.components.report.document import Charts
from nccl_sweep.components.report.files import write_report
from nccl_sweep.components.report.pages.run import run_page
from tests.support.pages import summary_markdown
from tests.support.reading import blocks_of, viewed
from tests.support.report_records import cell, record


def test_advice_gives_the_variables_and_whether_each_gain_held():
    gain = Gain(collective="all_reduce", min_bytes=1024, max_bytes=4096, algorithm="tree", gain_percent=31,
                noise_percent=4, status="confirmed", alternated_gain_percent=28)  # fmt: skip
    advice = TuningAdvice(
        summary="Use Tree.", variables={"NCCL_ALGO": "Tree"}, gains=[gain], warnings=["Mind the tuner."]
    )
    text = viewed(summary_markdown(record([cell()], tuning=advice))).text
    assert "Use Tree. NCCL_ALGO=Tree Mind the tuner." in text
    assert "1 KiB to 4 KiB Tree +31% ±4% +28% confirmed" in text


def test_variants_are_drawn_against_the_default_and_a_broken_one_says_why():
    result = VariantResult(name="wide", variables={"NCCL_MIN_NCHANNELS": "16"}, outcome="better", summary="Twice.")
    varied = [cell(time_us=50, variant="wide"), cell(variant="odd", status="error", reason="Invalid argument.")]
    run = record([cell()], variant_measurements=varied, tuning=TuningAdvice(summary="Keep it.", variants=[result]))
    (charts,) = [block for block in blocks_of(run_page(run), "Variants") if isinstance(block, Charts)]
    assert [line.label for line in charts.charts[0].lines] == ["default", "wide"]
    text = viewed(summary_markdown(run)).text
    assert "wide NCCL_MIN_NCHANNELS=16 better" in text
    assert "Invalid argument." in text


def test_acceptance_puts_failures_first_and_has_a_row_for_every_node(tmp_path):
    passed = [NodeAcceptance(node=f"n{i}", result="pass", gpu_serials=["s1", "s2"]) for i in range(40)]
    other = record(acceptance=[NodeAcceptance(node="late"), NodeAcceptance(node="bad", result="fail", reasons=["xid"])])
    write_report(record(acceptance=passed, other_groups=[other]), tmp_path)
    text = viewed((tmp_path / "summary.md").read_text()).text
    assert "40 passed, 1 failed and 1 went untested" in text
    assert "bad fail xid late untested – n0 pass" in text
    rows = list(csv.DictReader((tmp_path / "acceptance.csv").read_text().splitlines()))
    assert (len(rows), rows[0]["gpu_serials"], rows[-1]["result"]) == (42, "s1 s2", "fail")


def test_a_long_soak_keeps_its_one_slow_moment():
    soak = [cell(time_us=400 if index == 777 else 100, purpose="soak") for index in range(2000)]
    _, charts = blocks_of(run_page(record(repeat_measurements=soak)), "Soak")
    speeds = [point.y for point in charts.charts[0].lines[0].points]
    assert len(speeds) <= 500
    assert min(speeds) == max(speeds) / 4
