"""A real link that is slow a third of the time."""

import time

import pytest

from tests.support.waiting import wait_until

pytestmark = pytest.mark.netns

FAST_MBIT_PER_S, SLOW_MBIT_PER_S = 40, 15


def test_a_host_that_was_slow_and_keeps_coming_back_slow_is_named(hosts):
    network = hosts(4)
    network.limit(FAST_MBIT_PER_S)
    network.limit(SLOW_MBIT_PER_S, host=2)
    run = network.start({"sweep": {"min_bytes": "512K", "max_bytes": "512K", "depth": "quick"}})

    def pairs():
        return run.record.get("pair_measurements", [])

    # It is slow in the pairs that every run measures, and at full speed all through the survey that they set off.
    wait_until(lambda: len(pairs()) >= 2, lambda: f"the first pairs\n{run.output}", timeout_s=400)
    while run.processes[0].poll() is None:
        tests = sum(m["purpose"] == "follow-up" and "host2" in m["nodes"] for m in pairs())
        network.limit(SLOW_MBIT_PER_S if tests % 3 == 1 else FAST_MBIT_PER_S, host=2)
        time.sleep(0.1)

    record = run.finish().record
    alarms = [(f["code"], f["node"]) for f in record["findings"] if f["code"].startswith(("intermittent", "slow-"))]
    assert alarms == [("intermittent", "host2")], run.output
    assert record["verdict"] == "warn"
