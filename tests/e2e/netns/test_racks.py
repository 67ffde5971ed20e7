"""Two racks of three hosts, with fast links inside and a slower network between them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.netns

NVLINK, NIC = 0, 1
FAST_MBIT_PER_S, NIC_MBIT_PER_S = 80, 30
RACKS = {"a": [0, 1, 2], "b": [3, 4, 5]}
CONFIG = {
    "sweep": {"min_bytes": "1M", "max_bytes": "1M", "depth": "quick", "ranks_per_node": 1},
    "search": {"nvlink_domains": {name: [f"host{host}" for host in hosts] for name, hosts in RACKS.items()}},
    "env": {"PYTHONPATH": str(ROOT / "tests/support/nvlink")},
}


def run(hosts, faulty):
    network = hosts(6, rails=2)
    network.limit(FAST_MBIT_PER_S, rail=NVLINK)
    network.limit(NIC_MBIT_PER_S, rail=NIC)
    for members in RACKS.values():
        network.rack(NVLINK, members, NIC_MBIT_PER_S)
        network.rack(NIC, members, NIC_MBIT_PER_S * (0.5 if faulty else 4))
    if faulty:
        network.limit(0.6 * NIC_MBIT_PER_S, host=1, rail=NIC)
        for host in RACKS["b"]:
            network.limit(FAST_MBIT_PER_S / 2, host=host, rail=NVLINK)
    return network.run(CONFIG)


@pytest.fixture(scope="module")
def runs(module_hosts):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(run, [module_hosts] * 2, (False, True)))


def alarms(run):
    findings = run.record["findings"]
    return {f["code"]: f for f in findings if f["code"].startswith(("slow-", "dead-")) and f["status"] != "pass"}


def test_nobody_is_blamed_for_the_slower_network_between_racks(runs):
    assert (alarms(runs[0]), runs[0].exit_status) == ({}, 0), runs[0].output
    assert [f["status"] for f in runs[0].record["findings"] if f["code"] == "slow-rack"] == ["pass", "pass"]


def test_a_slow_nic_a_slow_rack_and_a_slow_uplink_are_each_named(runs):
    found = alarms(runs[1])
    assert found.keys() == {"slow-node", "slow-rack", "slow-uplink"}, runs[1].output
    assert found["slow-node"]["node"] == "host1" and "NVLink" not in found["slow-node"]["message"]
    assert (found["slow-rack"]["status"], found["slow-rack"]["nodes"]) == ("fail", ["host3", "host4", "host5"])
    assert found["slow-uplink"]["message"].startswith("Between the groups rack a, rack b")
