from dataclasses import replace

import pytest

from nccl_sweep.components.analysis.acceptance import accept
from nccl_sweep.components.core.hardware.counters import Snapshot
from nccl_sweep.components.core.hardware.facts import Gpu, NodeFacts, Port
from nccl_sweep.components.core.locate.acceptance import Heat, best_alone, best_by_rail, sag, second_chances
from nccl_sweep.components.core.types.cells import Measurement
from nccl_sweep.components.core.types.findings import Finding
from nccl_sweep.components.model.config.judging import Floor
from nccl_sweep.components.model.record import Record
from nccl_sweep.components.model.verdict import settle

NODES = ["a", "b", "c", "d"]
FLOOR = Floor(size_bytes="1G", min_busbw_gb_per_s=40).model_dump(mode="json")


def cell(nodes, gb_per_s=45.0, **fields):
    return Measurement(
        collective="all_reduce", size_bytes=1 << 30, time_us=1, busbw_gb_per_s=gb_per_s, nodes=list(nodes), **fields
    )


def finding(code, status="fail", **fields):
    return Finding(code=code, status=status, message="", **fields)


def accepted(*findings, config=None, soaked=NODES, selected=NODES, **fields):
    record = Record(
        run_id="r",
        nodes=NODES,
        selected_nodes=selected,
        config={"profile": "acceptance", **(config or {})},
        findings=[finding("search", "pass"), *[finding("soak", "pass")] * bool(soaked), *findings],
        pair_measurements=[cell("ab", rail=0), cell("cd", rail=0)],
        repeat_measurements=[cell(soaked, purpose="soak")],
        **fields,
    )
    accept(record)
    accept(record)
    return settle(record)


def results(record):
    return {row.node: " ".join([row.result, *row.reasons]) for row in record.acceptance}


def test_healthy_nodes_pass_with_their_serials():
    ports = [Port(device="mlx5_0", port=1, guid="0c42:a103")]
    record = accepted(facts=[NodeFacts(node="a", gpus=[Gpu(index=0, serial="165")], ports=ports)])
    first = record.acceptance[0]

    assert (record.verdict, set(results(record).values())) == ("pass", {"pass"})
    assert (first.gpu_serials, first.nic_guids, first.rail_busbw_gb_per_s) == (["165"], ["0c42:a103"], 45)


def test_an_untested_node_fails_the_run_once():
    record = accepted(selected=[*NODES, "e"])
    assert (record.verdict, results(record)["e"], results(record)["a"]) == ("fail", "untested not-swept", "pass")
    assert [f.node for f in record.findings if f.code == "not-accepted"] == ["e"]


@pytest.mark.parametrize(
    ("arguments", "options", "expected"),
    [
        ([], {"soaked": []}, "untested not-soaked"),
        ([], {"soaked": [], "config": {"acceptance": {"soak_s": 0}}}, "pass"),
        ([], {"config": {"acceptance": {"min_node_busbw_gb_per_s": 400}}}, "untested floor-untested"),
        ([finding("below-floor", "unknown")], {}, "untested floor-untested"),
        ([finding("below-floor")], {}, "fail below-floor"),
        ([finding("soak-sag")], {}, "fail soak-sag"),
        ([finding("search", "unknown", nodes=["a"])], {}, "untested pairs-untested"),
        ([finding("slow-link", nodes=["a", "b"])], {}, "fail slow-link"),
        ([finding("slow-link", nodes=["c", "d"])], {}, "pass"),
        ([finding("slow-link", "warn", nodes=["a", "b"])], {}, "untested not-cleared"),
    ],
)
def test_what_keeps_a_node_from_passing(arguments, options, expected):
    assert results(accepted(*arguments, **options))["a"] == expected


@pytest.mark.parametrize(("rest_gb_per_s", "expected"), [(45, "pass"), (35, "fail below-floor")])
def test_a_missed_floor_is_the_blamed_nodes_only_if_the_rest_meet_it(rest_gb_per_s, expected):
    findings = finding("below-floor"), finding("slow-node", node="d"), finding("blame-removed", "pass")
    rest = [cell("abc", rest_gb_per_s, purpose="without-blamed")]
    record = accepted(*findings, config={"floors": [FLOOR]}, soaked="abc", scaling_measurements=rest)
    assert results(record) == {"a": expected, "b": expected, "c": expected, "d": "fail slow-node"}


def test_a_rail_that_is_slow_on_every_node_shows_in_every_row():
    assert [row.warnings for row in accepted(finding("slow-fabric", "warn")).acceptance] == [["slow-fabric"]] * 4


def test_other_profiles_get_no_rows():
    assert accepted(config={"profile": "standard"}).acceptance == []


def test_a_node_under_a_floor_is_tried_with_the_fastest():
    best = {"a": {0: 39.0, 1: 45.0}, "b": {0: 44.0, 1: 44.0}, "c": {0: 46.0, 1: 46.0}, "d": {0: 43.0, 1: 43.0}}
    assert [(trial.pair, trial.rail) for trial in second_chances(best, 40)] == [(("a", "c"), 0)]


def test_one_bad_moment_is_no_sag_and_a_lasting_loss_is():
    assert sag([100, 100, 100, 50, 100, 100]) == 0
    assert sag([100, 100, 100, 90, 80, 80]) == pytest.approx(0.2)


def test_heat_warns_once_and_fails_when_seen_again():
    heat = Heat(limit_c=80)
    heat.add("a", Snapshot(temperatures_c={"gpu0": 85, "gpu1": 81, "gpu2": 70, "gpu3": 80}, slowed=["gpu2"]))
    heat.add("a", Snapshot(temperatures_c={"gpu0": 83, "gpu1": 79, "gpu2": 70, "gpu3": 80}, slowed=["gpu2"]))
    assert {f.device: f.status for f in heat.findings()} == {"gpu0": "fail", "gpu1": "warn", "gpu2": "fail"}


def test_a_node_that_is_slow_at_times_is_not_accepted():
    record = accepted(finding("intermittent", "warn", node="b"))
    assert (record.verdict, results(record)["b"], results(record)["a"]) == ("fail", "untested intermittent", "pass")


def test_a_nodes_figures_come_only_from_the_tests_that_show_it_alone():
    alone = [cell("a", 300), cell("ab", 400), replace(cell("a", 500), collective="broadcast"), cell("a", 600, wrong=1)]
    rails = [cell("ab", 40, rail=0), cell("ac", 50, rail=0, purpose="across"), cell("ab", rail=1, status="skipped")]
    assert (best_alone(alone), best_by_rail(rails)) == ({"a": 300}, {"a": {0: 40}, "b": {0: 40}})


@pytest.mark.parametrize(("limit_c", "messages"), [(85, ["reached 90 °C"]), (None, [])])
def test_the_soak_reports_the_hottest_moment_if_there_is_a_limit(limit_c, messages):
    heat = Heat(limit_c)
    for celsius in (70, 90, 80):
        heat.add("a", Snapshot(temperatures_c={"gpu0": celsius}))
    assert [f.message.removeprefix("In the soak it ").split(",")[0] for f in heat.findings()] == messages
