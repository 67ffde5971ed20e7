"""The search and acceptance on real links of known speed.

The links are slow, so that a busy CPU does not matter. The runs mostly wait for them, and so all go at once.
"""

import csv
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import wait_until

pytestmark = pytest.mark.netns

MBIT_PER_S = 40
FAST_MBIT_PER_S = 80  # for the longer runs, whose faults halve the speed
SWEEP = {"min_bytes": "1M", "max_bytes": "1M", "depth": "quick"}
BLAME = ("slow-", "dead-")


def one_slow_host(hosts):
    network = hosts(5, rails=0)
    network.limit(MBIT_PER_S)
    network.limit(0.75 * MBIT_PER_S, host=2)
    return network.run({"sweep": SWEEP})


def one_slow_rail(hosts):
    """And a host whose own two ranks are slow with each other."""
    network = hosts(3, rails=2)
    network.limit(FAST_MBIT_PER_S)
    network.limit(MBIT_PER_S, host=1, rail=1)
    network.limit_link(2 * MBIT_PER_S, 2, "lo")  # which both directions share
    floors = dict.fromkeys(("min_rail_busbw_gb_per_s", "min_node_busbw_gb_per_s"), 1.35 * MBIT_PER_S / 8000)
    return network.run({"sweep": SWEEP, "profile": "acceptance", "acceptance": {"soak_s": 0, **floors}})


def none_slow_until_the_soak(hosts):
    network = hosts(3)
    network.limit(FAST_MBIT_PER_S)
    acceptance = {"soak_s": 1, "max_soak_loss_percent": 30}
    run = network.start({"sweep": SWEEP, "profile": "acceptance", "acceptance": acceptance})
    wait_until(lambda: run.record.get("repeat_measurements"), lambda: f"the soak\n{run.output}", timeout_s=400)
    wait_until(lambda: len(run.record["repeat_measurements"]) >= 2, "its second slice")
    before = run.record
    network.limit(MBIT_PER_S, host=1)
    return before, run.finish()


def one_link_cut(hosts):
    network = hosts(3)
    network.limit(MBIT_PER_S)
    # On a busy machine the record shows a cell over a second late, so the cell that is cut has to last several.
    sweep = {"min_bytes": "256K", "max_bytes": "4M", "step_factor": 16, "depth": "quick", "cell_timeout_s": 3}
    run = network.start({"sweep": sweep})
    run.wait_for_cells(1)
    network.cut(host=2)
    return run.finish()


@pytest.fixture(scope="module")
def result_of(module_hosts):
    scenarios = (one_slow_host, one_slow_rail, none_slow_until_the_soak, one_link_cut)
    with ThreadPoolExecutor(len(scenarios)) as pool:
        futures = {scenario: pool.submit(scenario, module_hosts) for scenario in scenarios}
        yield lambda scenario: futures[scenario].result()


def blamed(record):
    return [(f["code"], f["node"], f["device"]) for f in record["findings"] if f["code"].startswith(BLAME)]


def finding(record, code):
    (found,) = (f for f in record["findings"] if f["code"] == code)
    return found


def test_of_five_hosts_the_slow_one_is_named_alone_and_unasked(result_of):
    run = result_of(one_slow_host)
    record = run.record

    assert blamed(record) == [("slow-node", "host2", None)], run.output
    assert (run.exit_status, record["verdict"]) == (1, "fail")
    (whole,), (rest,) = record["measurements"], record["scaling_measurements"]
    assert rest["nodes"] == ["host0", "host1", "host3", "host4"]
    assert rest["busbw_gb_per_s"] > 1.15 * whole["busbw_gb_per_s"]
    assert "the other 4" in finding(record, "blame-removed")["message"]


def test_acceptance_names_the_slow_rail_and_the_host_under_its_floor(result_of):
    run = result_of(one_slow_rail)

    # The interface is named because its byte counter grew.
    assert blamed(run.record) == [("slow-rail", "host1", "rail1")], run.output
    with (run.out / "acceptance.csv").open() as file:
        rows = [(row["node"], row["result"], row["reasons"]) for row in csv.DictReader(file)]
    assert rows == [("host0", "pass", ""), ("host1", "fail", "slow-rail"), ("host2", "fail", "node-below-floor")]
    assert run.exit_status == 1


def test_with_none_slow_none_is_named(result_of):
    record, run = result_of(none_slow_until_the_soak)

    assert [f for f in record["findings"] if f["status"] == "fail"] == blamed(record) == [], run.output
    assert finding(record, "search")["status"] == "pass"
    assert len({node for m in record["pair_measurements"] if m["rail"] == 0 for node in m["nodes"]}) == 3


def test_a_host_that_slows_down_in_the_soak_is_named_and_the_others_soak_again(result_of):
    _, run = result_of(none_slow_until_the_soak)

    rows = [(row["result"], row["reasons"]) for row in run.record["acceptance"]]
    assert rows == [("pass", []), ("fail", ["slow-node"]), ("pass", [])], run.output
    assert run.record["repeat_measurements"][-1]["nodes"] == ["host0", "host2"]
    assert finding(run.record, "soak")["status"] == "pass"


def test_a_host_whose_data_link_is_cut_is_named_and_the_cells_before_are_kept(result_of):
    run = result_of(one_link_cut)

    assert blamed(run.record) == [("dead-node", "host2", None)], run.output
    assert [m["status"] for m in run.record["measurements"]] == ["ok", "timeout"]
    assert [(m["nodes"], m["status"]) for m in run.record["scaling_measurements"]] == [(["host0", "host1"], "ok")] * 2
    assert [process.returncode for process in run.processes] == [1, 0, 0]
