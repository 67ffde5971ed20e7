"""The statistics of a regression, against values worked out by other means."""

import math
import random
from dataclasses import replace

import pytest

from nccl_sweep.components.core.sweep.series import series_of
from nccl_sweep.components.core.thresholds.floors import applies
from nccl_sweep.components.core.thresholds.noise import CellBaseline, cell_baseline_of, correlation_of, drifts, spread
from nccl_sweep.components.core.thresholds.reference import Baseline, Limit, NodeBaseline, Setting
from nccl_sweep.components.core.thresholds.slowdowns import (
    CurveTest,
    SizeResult,
    Slowdown,
    detectable_in_fixed_tests,
    fixed_test_slowdowns,
)
from tests.support.runs import cell

SERIES = series_of("nccl", "torch", cell(8))


def timed(time_us, size=8, nodes=(), scatter=0.0):
    return replace(cell(size, names=nodes), time_us=time_us, time_stdev_us=scatter * time_us, samples=5)


def usual(time_us=100, size=8, noise=0.02, runs=30):
    return CellBaseline(size_bytes=size, time_us=time_us, noise=noise, runs=runs)


def by_node(**nodes):
    return [NodeBaseline(series=SERIES, setting=Setting(), size_bytes=8, by_node=nodes)]


@pytest.mark.parametrize(("runs", "quantile"), [(5, 2.845), (7, 2.750), (25, 2.617)])
def test_few_runs_raise_the_bar_as_in_students_table(runs, quantile):
    """One-sided 0.5%, at 20, 30 and 120 degrees of freedom."""
    node = usual(runs=runs)
    (fraction,) = detectable_in_fixed_tests(by_node(a=node), [timed(100, nodes="a")], 0)
    assert -math.log(1 - fraction) / node.error - 1.2816 == pytest.approx(quantile, rel=0.01)


def test_the_slowdown_said_to_be_detectable_is_found_nine_times_in_ten():
    rng, sizes = random.Random(1), [usual(size=size) for size in (8, 16, 32)]
    baseline = Baseline(series=SERIES, setting=Setting(), by_size=sizes, correlation=0)

    def night(loss):
        times_us = {n.size_bytes: 100 / (1 - loss) * math.exp(rng.gauss(0, n.error)) for n in sizes}
        return CurveTest(baseline, {size: timed(time_us, size) for size, time_us in times_us.items()}, 30)

    (loss,) = night(0).detectable(0)
    assert sum(any(night(loss).slowdowns(0)) for _ in range(1000)) == pytest.approx(900, abs=30)


@pytest.mark.parametrize(("nodes", "time_us", "slow"), [("ab", 200, 0), ("ab", 260, 1), ("a", 200, 1), ("ax", 900, 0)])
def test_a_pair_is_held_to_its_slower_node_and_a_new_node_to_nothing(nodes, time_us, slow):
    assert len(fixed_test_slowdowns(by_node(a=usual(), b=usual(200)), [timed(time_us, nodes=nodes)], 0.05)) == slow


@pytest.mark.parametrize(("time_us", "found"), [(160, []), (210, [False])])
def test_inside_the_noise_only_half_the_bandwidth_is_suspect(time_us, found):
    slowdowns = fixed_test_slowdowns(by_node(a=usual(noise=1)), [timed(time_us, nodes="a")], 0.05)
    assert [slowdown.beyond_noise for slowdown in slowdowns] == found


@pytest.mark.parametrize(("time_us", "scatter", "returns"), [(190, 0.01, True), (150, 0.01, False), (190, 0.5, False)])
def test_a_slowdown_returns_only_if_it_is_as_large_and_as_clear(time_us, scatter, returns):
    slowdown = Slowdown(series=SERIES, sizes=[SizeResult(usual(), timed(200), 0.01)])
    assert slowdown.returns([timed(time_us, scatter=scatter)]) == returns


@pytest.mark.parametrize(("runs", "scatter", "noise"), [(4, 0, 0.03), (5, 0, 0.01), (9, 0.1, 0.05)])
def test_runs_that_agree_by_luck_are_not_believed(runs, scatter, noise):
    assert cell_baseline_of([timed(100, scatter=scatter)] * runs).noise == noise


@pytest.mark.parametrize(
    ("step", "last", "kept"), [(0, 0.08, True), (0, 0.2, False), (0.05, 0.3, True), (0.05, 1, False)]
)
def test_only_a_wild_run_is_left_out_of_the_spread(step, last, kept):
    logs = [step, -step, step, -step, 0, 0, 0]
    assert (spread([*logs, last]) > spread(logs) + 0.01) == kept


def test_a_drift_needs_less_proof_than_a_step():
    assert drifts([0.12, 0.10, 0.03, 0.06, 0.03, 0.01, 0.0])
    assert not drifts([0.11, 0.11, 0.11, 0.0, 0.0, 0.0])


def test_a_drift_in_one_size_is_no_evidence_that_sizes_vary_together():
    runs, sizes = [{size: timed(110, size) for size in (8, 16)}] * 5, [usual(), usual(size=16)]
    assert (correlation_of(runs, sizes), correlation_of(runs, [sizes[0], replace(sizes[1], drift=True)])) == (1, 0.5)


def test_a_floor_for_one_machine_holds_for_no_other():
    figures = {"size_bytes": None, "node_count": None, "min_busbw_gb_per_s": 1, "max_time_us": None}
    limit = Limit(collective="all_reduce", algorithm="default", machine="p5", **figures)
    assert [applies(limit, SERIES, machine) for machine in ("p5", "p4d", None)] == [True, False, False]
