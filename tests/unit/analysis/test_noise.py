"""Nothing is claimed that the noise does not support, and noise that hides a slowdown is no pass."""

import itertools
import json
from dataclasses import replace

import pytest

from nccl_sweep.components.analysis.analyze import analyze
from nccl_sweep.components.analysis.compare.sides import compare
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.record import read_record
from tests.conftest import ROOT
from tests.support.runs import SIZES, cell, found, run, sweep


@pytest.fixture
def real_nights():
    """Four unchanged runs of `make run` on a loaded machine. Three of them were once called regressions."""
    return [read_record(path) for path in sorted(ROOT.glob("tests/data/format-1/history/local/*.json"))]


def unsteady(busbw, scatter, fastest=1.0, timing="graph"):
    def cell(m):
        spread = {"time_stdev_us": scatter * m.time_us, "time_min_us": fastest * m.time_us, "samples": 6}
        return replace(m, timing=timing, **spread)

    return list(map(cell, sweep(busbw, sizes=SIZES[-6:])))


def test_unchanged_real_runs_are_too_noisy_to_judge_and_wake_nobody(real_nights):
    for count, record in enumerate(real_nights[1:], 1):
        analyze(record, real_nights[:count])
        assert [finding.code for finding in record.findings if finding.status in ("warn", "fail")] == ["too-noisy"]
        assert "too noisy to judge" in record.assessment.baseline_summary
        assert record.verdict not in ("pass", *Config().notify.verdicts)


def test_unchanged_real_runs_have_no_winner(real_nights):
    for first, second in itertools.combinations(real_nights, 2):
        for panel in compare({"a": [first], "b": [second]}).panels:
            assert panel.conclusion.endswith("within the noise between runs."), panel.conclusion


def test_real_repeats_of_nccl_tests_have_no_winner(shared, invoke):
    for protocol in ("default", "ll", "simple"):
        for pair in itertools.combinations(sorted(shared.glob(f"samples/nccl-tests/proto-{protocol}-*")), 2):
            assert json.loads(invoke("compare", *pair, "--json").stdout)["conclusion"].endswith("between runs.")


@pytest.mark.parametrize(
    ("tonight", "code"),
    [
        ({"busbw": 320, "scatter": 0.02}, "regression"),
        ({"busbw": 250, "scatter": 0.3, "fastest": 0.66}, "too-noisy"),
        ({"busbw": 100, "scatter": 0.6, "fastest": 0.5}, "regression"),
        ({"busbw": 100, "scatter": 0.6, "fastest": 0.5, "timing": "host"}, "too-noisy"),
        ({"busbw": 380, "scatter": 0.3, "fastest": 0.66}, None),
    ],
)
def test_a_slowdown_must_stand_out_from_the_runs_own_samples(tonight, code):
    earlier = [run(night, unsteady(380, 0.01, timing=tonight.get("timing", "graph"))) for night in range(8)]
    record = analyze(run(9, unsteady(**tonight)), earlier)
    assert [finding.code for finding in record.findings if finding.status != "pass"] == [code] * bool(code)
    assert analyze(run(10, earlier[0].measurements), [*earlier, record]).assessment.baseline_runs == 8 + (not code)


def test_an_unclear_sweep_is_not_called_free_of_regressions_beside_a_slow_pair():
    def night(number, busbw, scatter):
        pair = cell(SIZES[-1], busbw, nodes=2, names=["n0", "n1"], purpose="shapes")
        return run(number, unsteady(busbw, scatter, timing="host"), pair_measurements=[pair])

    record = analyze(night(9, 300, 0.2), [night(number, 380, 0.01) for number in range(8)])
    assert found(record, "regression")
    assert record.assessment.baseline_summary.startswith("The sweep is too noisy to judge")


@pytest.mark.parametrize(("cpu_wait", "code", "winner"), [(0.8, "too-noisy", False), (0.05, "regression", True)])
def test_a_steady_slowdown_that_a_busy_cpu_explains_is_no_regression(cpu_wait, code, winner):
    earlier = [run(night, unsteady(380, 0.01, timing="host")) for night in range(8)]
    record = analyze(run(9, [replace(m, cpu_wait=cpu_wait) for m in unsteady(100, 0.01, timing="host")]), earlier)
    assert [finding.code for finding in record.findings if finding.status != "pass"] == [code]
    assert ("times as fast" in compare({"a": earlier[:1], "b": [record]}).conclusion) == winner


@pytest.mark.parametrize(("sizes", "said"), [(2, False), (3, True)])
def test_a_lead_at_smaller_sizes_needs_three_neighbours(sizes, said):
    dip = run(1, sweep(loss=dict.fromkeys(SIZES[20 : 20 + sizes], 0.3)))
    assert ("is ahead" in compare({"a": [run()], "b": [dip]}).conclusion) == said


@pytest.mark.parametrize("healthy_runs", [2, 3])
def test_one_slow_run_among_few_does_not_blind_the_baseline(healthy_runs):
    earlier = [run(0, sweep(60)), *(run(night) for night in range(1, 1 + healthy_runs))]
    assert found(analyze(run(9, sweep(300)), earlier), "regression")


@pytest.mark.parametrize(("options", "status"), [([], "warn"), (["--pinned"], "fail")])
def test_the_polaris_slowdown_is_seen_past_a_slow_baseline_run(shared, invoke, options, status):
    first, second, *others = sorted(shared.glob("samples/nccl-tests/polaris-*"))
    baselines = [word for path in (first, *others) for word in ("--baseline", path)]
    record = json.loads(invoke("analyze", second, *baselines, *options, "--json").stdout)
    assert [finding["status"] for finding in record["findings"] if finding["code"] == "regression"] == [status]


def test_noise_that_hides_a_large_slowdown_is_no_pass():
    record = analyze(run(9, sweep(60)), [run(0, sweep(60)), run(1)])
    assert (record.verdict, found(record, "too-noisy")[0].message[:19]) == ("warn", "Too noisy to judge:")


@pytest.mark.parametrize("count", [1, 4, 14])
def test_the_slowdown_that_a_verdict_says_it_could_see_is_seen(count):
    earlier = [run(night, unsteady(380, 0.02)) for night in range(count)]
    assessment = analyze(run(20, unsteady(380, 0.02)), earlier).assessment
    limit = assessment.detectable_loss
    assert f"it could have seen is {limit:.0%} at the largest sizes" in assessment.baseline_summary
    for share, seen in ((1.02, True), (0.5, False)):
        assert bool(found(analyze(run(20, unsteady(380 * (1 - share * limit), 0.01)), earlier), "regression")) == seen


def test_noisy_small_sizes_do_not_hide_a_slowdown_at_the_steady_large_ones():
    jumpy = dict(zip(SIZES[-10:-3], itertools.cycle((0.2, -0.2)), strict=False))
    record = analyze(run(9, sweep(210, loss=jumpy)), [run(0)])
    assert record.assessment.regressions[0].sizes_bytes[-1] == SIZES[-1]


def test_an_absurd_scatter_decides_nothing():
    sides = {"a": [run(0, unsteady(380, 1e9))], "b": [run(1, unsteady(100, 0.01))]}
    assert "cannot be told apart" in compare(sides).conclusion


def test_a_new_way_of_timing_starts_the_baseline_afresh_and_says_why():
    record = analyze(run(9, [replace(m, timing="eager") for m in sweep(100)], engine="nccl"), [run(0), run(1)])
    assert not found(record, "regression")
    assert record.assessment.baseline_summary.startswith(
        "The baseline starts afresh: earlier runs were timed by the torch engine (graph), and this one by the nccl "
    )


def test_without_a_baseline_the_verdict_says_that_nothing_could_be_seen():
    assert "No slowdown could have been seen." in analyze(run()).assessment.baseline_summary
