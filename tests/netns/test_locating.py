"""The search and acceptance on real links of known speed. The links are slow, so that a busy CPU does not matter."""

import csv

import pytest

from tests.cluster.waiting import wait_until

pytestmark = pytest.mark.netns

MBIT_PER_S = 40
SWEEP = {"min_bytes": "1M", "max_bytes": "1M", "depth": "quick"}
BLAME = ("slow-", "dead-")


def blamed(run):
    return [(f["code"], f["node"], f["device"]) for f in run.record["findings"] if f["code"].startswith(BLAME)]


def finding(run, code):
    (found,) = (f for f in run.record["findings"] if f["code"] == code)
    return found


def test_of_five_hosts_the_slow_one_is_named_alone_and_unasked(hosts):
    network = hosts(5)
    network.limit(MBIT_PER_S)
    network.limit(0.75 * MBIT_PER_S, host=2)
    run = network.run({"sweep": SWEEP})

    assert blamed(run) == [("slow-node", "host2", None)], run.output
    assert (run.exit_status, run.record["verdict"]) == (1, "fail")
    (whole,), (rest,) = run.record["measurements"], run.record["scaling_measurements"]
    assert rest["nodes"] == ["host0", "host1", "host3", "host4"]
    assert rest["busbw_gb_per_s"] > 1.15 * whole["busbw_gb_per_s"]
    assert "the other 4" in finding(run, "blame-removed")["message"]


def test_acceptance_names_the_slow_rail_and_passes_the_other_hosts(hosts):
    network = hosts(3, rails=2)
    network.limit(MBIT_PER_S)
    network.limit(0.5 * MBIT_PER_S, host=1, rail=1)
    acceptance = {"soak_s": 1, "min_rail_busbw_gb_per_s": 0.8 * MBIT_PER_S / 8000, "max_soak_loss_percent": 30}
    run = network.run({"sweep": SWEEP, "profile": "acceptance", "acceptance": acceptance})

    # The interface is named because its byte counter grew.
    assert blamed(run) == [("slow-rail", "host1", "rail1")], run.output
    assert finding(run, "soak")["status"] == "pass"
    with (run.out / "acceptance.csv").open() as file:
        rows = [(row["node"], row["result"], row["reasons"]) for row in csv.DictReader(file)]
    assert rows == [("host0", "pass", ""), ("host1", "fail", "slow-rail"), ("host2", "pass", "")]
    assert run.exit_status == 1


def test_with_none_slow_none_is_named(hosts):
    network = hosts(3)
    network.limit(MBIT_PER_S)
    run = network.run({"sweep": SWEEP, "locate": "always"})

    assert blamed(run) == [], run.output
    assert finding(run, "search")["status"] == "pass"
    assert {node for m in run.record["pair_measurements"] if m["rail"] == 0 for node in m["nodes"]} == {*network.names}
    assert run.exit_status == 0


def test_a_host_whose_data_link_is_cut_is_named_and_the_cells_before_are_kept(hosts):
    network = hosts(3)
    network.limit(MBIT_PER_S)
    sweep = {"min_bytes": "512K", "max_bytes": "2M", "step_factor": 4, "depth": "quick", "cell_timeout_s": 4}
    run = network.start({"sweep": sweep})
    run.wait_for_cells(1)
    network.cut(host=2)
    run.finish()

    assert blamed(run) == [("dead-node", "host2", None)], run.output
    assert [m["status"] for m in run.record["measurements"]] == ["ok", "timeout"]
    assert [(m["nodes"], m["status"]) for m in run.record["scaling_measurements"]] == [(["host0", "host1"], "ok")] * 2
    assert [process.returncode for process in run.processes] == [1, 0, 0]


def test_a_host_that_slows_down_in_the_soak_is_named_and_the_others_soak_again(hosts):
    network = hosts(3)
    network.limit(MBIT_PER_S)
    acceptance = {"soak_s": 1, "max_soak_loss_percent": 30}
    run = network.start({"sweep": SWEEP, "profile": "acceptance", "acceptance": acceptance})
    wait_until(lambda: len(run.record.get("repeat_measurements", [])) >= 2, "the soak to begin", timeout_s=400)
    network.limit(0.5 * MBIT_PER_S, host=1)
    run.finish()

    rows = [(row["result"], row["reasons"]) for row in run.record["acceptance"]]
    assert rows == [("pass", []), ("fail", ["slow-node"]), ("pass", [])], run.output
    assert run.record["repeat_measurements"][-1]["nodes"] == ["host0", "host2"]
