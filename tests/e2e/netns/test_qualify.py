"""Four candidates in one launch, on shaped links. DCGM and perftest are stand-ins."""

import json
import os

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.netns


def test_each_candidate_gets_its_own_result_and_ticket(hosts):
    network = hosts(6, rails=2)
    network.limit(80)
    network.limit(60, host=2, rail=1)
    network.cut(host=3, rail=0)
    network.cut(host=3, rail=1)
    tools = {"PATH": f"{ROOT}/tests/support/vendor_tools:{os.environ['PATH']}"}
    run = network.run(
        {
            "profile": "qualify",
            "qualify": {"nodes": ["host0", "host2", "host3", "host4"]},
            "sweep": {"max_bytes": "1M", "depth": "quick", "cell_timeout_s": 5},
            "env": tools | {"FAULTY_GPU_ON": "host4", "SLOW_GPUDIRECT_ON": "host2"},
        }
    )

    rows = {row["node"]: (row["result"], row["reasons"]) for row in run.record["acceptance"]}
    assert rows == {
        "host0": ("pass", []),
        "host2": ("fail", ["slow-rail"]),
        "host3": ("fail", ["dead-node"]),
        "host4": ("fail", ["dcgm"]),
    }, run.output
    alarms = [f for f in run.record["findings"] if f["status"] in ("warn", "fail")]
    assert {"host1", "host5"}.isdisjoint(node for f in alarms for node in (f["node"], *f["nodes"]))
    tickets = {ticket["node"]: ticket["faults"][0] for ticket in json.loads((run.out / "tickets.json").read_text())}
    assert tickets.keys() == {"host2", "host3", "host4"}
    assert "Rail 1 (rail1)" in tickets["host2"]["message"] and "points to GPUDirect" in tickets["host2"]["message"]
    assert tickets["host4"]["commands"] == ["dcgmi diag -r 1"]
