"""Is this number good, with no earlier run to go by?"""

import dataclasses
import json

import pytest

from nccl_sweep.components.analysis.analyze import analyze, analyze_and_save
from nccl_sweep.components.analysis.rating.published import published_table
from nccl_sweep.components.core.hardware.ceiling import Wire, ceiling_gb_per_s
from nccl_sweep.components.core.sweep.series import Series
from nccl_sweep.components.core.types.software import Software
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.config.expect import machine_table
from nccl_sweep.components.model.record import Site
from tests.support.runs import GIB, MIB, SIZES, cell, found, node_facts, on_infiniband, run, sweep

EIGHT_BY_400 = Wire(ports=8, total_gbit_per_s=3200, gpus=8, source="")


@pytest.mark.parametrize(
    ("collective", "algorithm", "protocol", "nodes", "ranks", "expected"),
    [
        ("all_reduce", "ring", "default", 2, 16, 400),
        ("all_reduce", "ring", "ll", 2, 16, 200),
        ("all_reduce", "ring", "default", 4, 4, 50),  # one GPU of each node, and so one NIC
        ("all_reduce", "tree", "default", 2, 16, 750),  # the buffer crosses once
        ("all_reduce", "default", "default", 2, 16, 750),
        ("all_reduce", "default", "default", 16, 128, 400),
        ("all_gather", "default", "default", 2, 16, 400),
        ("alltoall", "default", "default", 10, 80, 50 * 79 / 72),
        ("sendrecv", "default", "default", 2, 16, 50),
        ("all_reduce", "ring", "default", 1, 8, None),
        ("hypercube", "default", "default", 2, 16, None),
    ],
)
def test_the_ceiling_follows_collective_algorithm_and_shape(collective, algorithm, protocol, nodes, ranks, expected):
    series = Series(collective=collective, algorithm=algorithm, protocol=protocol, node_count=nodes, ranks=ranks)
    assert ceiling_gb_per_s(EIGHT_BY_400, series, algorithm) == pytest.approx(expected)


def test_a_healthy_ring_is_good_and_has_its_landmarks():
    record = analyze(on_infiniband(sweep(380, algorithm="ring")))
    curve = record.assessment.curves[0]
    assert (record.verdict, record.assessment.rating) == ("pass", "good")
    assert curve.ceiling.share == pytest.approx(0.95, abs=0.005)
    assert curve.ceiling.source == "8 ports of 400 Gb/s on each node, as preflight found"
    assert curve.latency_floor_us == pytest.approx(30, rel=0.01)
    assert curve.half_size_bytes == 8 * MIB  # 30 us moves 5.9 MB of buffer
    assert record.assessment.baseline_summary.startswith("No baseline")


def test_the_ceiling_is_that_of_the_slowest_swept_node():
    record = on_infiniband(sweep(190, algorithm="ring"))
    record.facts = [*record.facts[:3], node_facts("n3", rate=200), node_facts("left-out", rate=10)]
    assert analyze(record).assessment.curves[0].ceiling.busbw_gb_per_s == 200


def test_a_fast_two_node_tree_does_not_hide_a_slow_ring():
    default = sweep(480, nodes=2, observed_algorithm="nvlstree")
    record = analyze(on_infiniband(default + sweep(240, nodes=2, algorithm="ring")))
    assert (record.verdict, record.assessment.rating) == ("warn", "slow")
    assert "(Ring) gets 60% of the wire rate" in record.assessment.summary
    assert "can pass the wire rate" in record.assessment.curves[0].ceiling.note
    assert analyze(on_infiniband(default)).assessment.rating == "unknown"


@pytest.mark.parametrize(
    ("gpu", "busbw", "rating"),
    [
        ("NVIDIA H200", 475, "good"),
        ("NVIDIA H200", 375, "unknown"),
        ("NVIDIA B200", 475, "unknown"),
        ("NVIDIA B200", 700, "good"),
    ],
)
def test_two_nodes_are_good_where_no_slow_port_could_give_as_much(gpu, busbw, rating):
    record = on_infiniband(sweep(busbw, nodes=2))
    record.software = Software(gpu=gpu)
    assert analyze(record).assessment.rating == rating


@pytest.mark.parametrize(
    ("gpu", "busbw", "rating"),
    [("NVIDIA H100 80GB HBM3", 470, "good"), ("NVIDIA H200", 120, "slow"), ("NVIDIA H200 NVL", 20, "unknown")],
)
def test_one_node_is_judged_by_its_gpus_name_even_at_one_size(gpu, busbw, rating):
    record = run(0, sweep(busbw, nodes=1, sizes=SIZES[-1:]), software=Software(gpu=gpu))
    assert analyze(record).assessment.rating == rating


def test_one_gibibyte_at_a_third_of_the_wire_rate_is_slow():
    record = analyze(on_infiniband(sweep(130, sizes=[1 << 30])))
    assert (record.verdict, record.assessment.rating) == ("warn", "slow")


def test_a_sweep_that_stopped_early_is_not_called_slow():
    record = analyze(on_infiniband(sweep(380, sizes=SIZES[:20], algorithm="ring")))
    assert (record.verdict, record.assessment.rating) == ("pass", "unknown")
    assert record.assessment.curves[0].plateau_busbw_gb_per_s is None


def test_a_ring_far_above_the_wire_rate_has_no_ceiling():
    assessment = analyze(on_infiniband(sweep(800, algorithm="ring"))).assessment
    assert (assessment.rating, assessment.curves[0].ceiling) == ("unknown", None)
    assert "NVLink between nodes" in assessment.summary


@pytest.mark.parametrize("change", [{"backend": "gloo"}, {"site": Site(fabric="infiniband", shared_gpu=True)}])
def test_cpus_and_shared_gpus_have_no_hardware_ceiling(change):
    record = analyze(on_infiniband(sweep(2)).model_copy(update=change), config=Config(machine="dgx-h100"))
    curve = record.assessment.curves[0]
    assert (record.verdict, curve.ceiling, curve.published) == ("pass", None, None)
    assert "no basis" in record.assessment.summary


def test_a_published_figure_needs_the_same_conditions():
    def published(**fields):
        return analyze(run(0, sweep(**fields), site={"machine_type": "p5.48xlarge"})).assessment.curves[0].published

    assert (published(nodes=2).busbw_gb_per_s, published(nodes=2).size_bytes) == (479.28, 8 * GIB)
    assert published(nodes=4) is published(nodes=2, algorithm="ring") is published(nodes=2, sizes=SIZES[:27]) is None
    assert set(published_table()) <= {machine.name for machine in machine_table()}


def test_a_dip_is_flagged_and_can_be_turned_off():
    record = analyze(run(0, sweep(loss={64 * MIB: 0.5})))
    assert [dip.size_bytes for dip in record.assessment.curves[0].dips] == [64 * MIB]
    assert "at 64 MiB" in found(record, "bandwidth-dip")[0].message
    assert analyze(record, config=Config(checks={"bandwidth-dip": "off"})).verdict == "pass"


@pytest.mark.parametrize(
    ("floor", "sizes", "status"),
    [
        ({"min_busbw_gb_per_s": 350}, SIZES, "pass"),
        ({"min_busbw_gb_per_s": 390}, SIZES, "fail"),
        ({"min_busbw_gb_per_s": 350}, SIZES[:20], "unknown"),
        ({"min_busbw_gb_per_s": 350, "size_bytes": "1M"}, SIZES[:20], "fail"),
        ({"min_busbw_gb_per_s": 350, "size_bytes": "3M"}, SIZES, "unknown"),
        ({"min_busbw_gb_per_s": 350, "collective": "all_gather"}, SIZES, "unknown"),
        ({"min_busbw_gb_per_s": 390, "node_count": 2}, SIZES, None),
        ({"min_busbw_gb_per_s": 390, "machine": "p5"}, SIZES, None),
        ({"max_time_us": 25}, SIZES, "fail"),
        ({"max_time_us": 35}, SIZES, "pass"),
    ],
)
def test_floors(floor, sizes, status):
    record = analyze(run(0, sweep(sizes=sizes)), config=Config(floors=[floor]))
    assert [finding.status for finding in found(record, "below-floor")] == ([status] if status else [])


def test_a_limit_on_latency_forgives_the_size_that_warmed_up():
    record = analyze(run(0, sweep(loss={8: 0.6})), config=Config(floors=[{"max_time_us": 35}]))
    assert [finding.status for finding in found(record, "below-floor")] == ["pass"]


@pytest.mark.parametrize(("again", "verdict"), [([], "warn"), ([300, 380], "pass"), ([300, 301], "fail")])
def test_in_a_launch_a_missed_floor_fails_only_when_confirmed(again, verdict):
    repeats = [cell(8 * GIB, busbw, purpose="confirm") for busbw in again]
    record = run(0, sweep(300), repeat_measurements=repeats, config={"floors": [{"min_busbw_gb_per_s": 350}]})
    assert analyze_and_save(record, Config()).verdict == verdict


def test_wrong_values_get_a_finding_and_judging_twice_changes_nothing():
    cells = sweep(200, algorithm="ring")
    cells[3] = dataclasses.replace(cells[3], wrong=7)
    record = analyze(on_infiniband(cells, night=9), [run(n, sweep(algorithm="ring")) for n in range(5)])
    assert {"wrong-values", "regression", "below-ceiling"} <= {finding.code for finding in record.findings}
    once = record.model_copy(deep=True)
    analyze(record, [run(n, sweep(algorithm="ring")) for n in range(5)])
    assert record == once


def test_every_group_is_judged():
    record = on_infiniband(sweep(380))
    record.other_groups = [on_infiniband(sweep(100))]
    assert [group.assessment.rating for group in analyze(record).groups()] == ["good", "slow"]
    assert record.verdict == "fail"


def test_a_real_sweep_is_judged_by_the_machine_that_the_user_names(shared, invoke, tmp_path):
    sample = shared / "samples/nccl-tests/aws-efa-p5-tag-output.log"
    assert json.loads(invoke("analyze", sample, "--json").stdout)["assessment"]["rating"] == "unknown"
    result = invoke("analyze", sample, "--set", "machine=p5", "--json", "--out", tmp_path)
    assessment = json.loads(result.stdout)["assessment"]
    assert (result.returncode, assessment["rating"]) == (0, "good")
    assert assessment["curves"][0]["published"]["share"] == pytest.approx(1, abs=0.01)
    assert "near the most that they can then do" in (tmp_path / "report.html").read_text()
    assert json.loads(invoke("analyze", tmp_path, "--json").stdout)["assessment"] == assessment


def test_every_sample_can_be_judged(shared, invoke):
    for sample in sorted((shared / "samples/nccl-tests").iterdir()):
        if sample.name not in ("SOURCES.md", "expected.json"):
            result = invoke("analyze", sample, "--set", "machine=dgx-h100", "--json")
            assert result.returncode != 2, result.stderr
            assert json.loads(result.stdout)["assessment"]["summary"], sample
