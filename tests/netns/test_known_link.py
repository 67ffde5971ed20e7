import pytest

pytestmark = pytest.mark.netns


def test_bus_bandwidth_is_that_of_the_link(hosts):
    network = hosts(3)
    network.limit(200)
    run = network.run({"locate": "never", "sweep": {"min_bytes": "16M", "max_bytes": "16M", "depth": "quick"}})

    assert [process.returncode for process in run.processes] == [0, 0, 0], run.output
    record = run.record
    assert (record["backend"], record["ranks"], record["nodes"]) == ("gloo", 3, network.names)
    (cell,) = record["measurements"]
    assert (cell["collective"], cell["size_bytes"], cell["wrong"]) == ("all_reduce", 16 << 20, 0)
    assert 0.90 <= cell["busbw_gb_per_s"] * 8000 / 200 <= 1.00
    assert not (run.out.parent / "host1").exists(), "only node 0 writes results"
