"""Ranks and hosts that stop in the middle of a sweep."""

import os
import signal

import pytest

from tests.support.processes import rank_process, with_role
from tests.support.running import findings

pytestmark = pytest.mark.netns

GRID = {"min_bytes": "128K", "max_bytes": "512K", "dtypes": ["float32", "int32", "int64", "float64"], "depth": "quick"}


def test_a_stopped_rank_and_a_killed_rank_each_cost_one_cell_and_are_named(hosts):
    network = hosts(2)
    network.limit(20)
    run = network.start({"locate": "never", "sweep": {**GRID, "cell_timeout_s": 5}})
    run.wait_for_cells(1)
    os.kill(rank_process(run.processes[1].pid, 0), signal.SIGSTOP)
    run.wait_for_cells(6)
    os.kill(rank_process(run.processes[0].pid, 0), signal.SIGKILL)
    record = run.finish().record

    assert [process.returncode for process in run.processes] == [1, 0], run.output
    statuses = [m["status"] for m in record["measurements"]]
    assert ([status for status in statuses if status != "ok"], len(statuses)) == (["timeout", "error"], 12)
    assert "rank 1 on host1 stopped responding" in record["measurements"][statuses.index("timeout")]["reason"]
    blamed = [(finding["code"], finding["node"]) for finding in findings(record, "fail")]
    assert blamed == [("rank-hung", "host1"), ("rank-crashed", "host0")]


def test_a_host_that_vanishes_is_named_and_the_cells_so_far_are_kept(hosts):
    network = hosts(3)
    network.limit(20)
    run = network.start({"sweep": GRID})
    run.wait_for_cells(2)
    (agent,) = with_role(run.processes[2].pid, "agent")
    os.kill(agent, signal.SIGKILL)
    record = run.finish().record

    assert (run.exit_status, record["verdict"]) == (3, "incomplete"), run.output
    assert [(finding["code"], finding["node"]) for finding in findings(record, "warn")] == [("node-lost", "host2")]
    assert {m["status"] for m in record["measurements"]} == {"ok"}
    assert run.processes[1].returncode == 3


def test_hosts_that_never_come_are_listed(hosts):
    network = hosts(2)
    network.names.append("absent")  # counted in --nnodes, and its command fails, since it has no namespace
    run = network.run({"timeouts": {"join_s": 8}})

    (finding,) = findings(run.record, "warn")
    assert (run.exit_status, finding["code"]) == (3, "nodes-missing"), run.output
    assert finding["message"].endswith("2.")
