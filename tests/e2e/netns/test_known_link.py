import pytest

pytestmark = pytest.mark.netns


@pytest.mark.parametrize("smallest", ["16M", "2M"], ids=["by itself", "led in by an eighth"])
def test_bus_bandwidth_is_that_of_the_link(hosts, smallest):
    network = hosts(3)
    network.limit(200)
    sweep = {"min_bytes": smallest, "max_bytes": "16M", "step_factor": 8, "depth": "quick"}
    run = network.run({"locate": "never", "sweep": sweep})

    assert [process.returncode for process in run.processes] == [0, 0, 0], run.output
    record = run.record
    assert (record["backend"], record["ranks"], record["nodes"]) == ("gloo", 3, network.names)
    cell = record["measurements"][-1]
    assert (cell["collective"], cell["size_bytes"], cell["wrong"]) == ("all_reduce", 16 << 20, 0)
    assert 0.90 <= cell["busbw_gb_per_s"] * 8000 / 200 <= 1.00
    assert not (run.out.parent / "host1").exists(), "only node 0 writes results"
