import random
from collections import Counter
from dataclasses import replace
from itertools import combinations

import pytest

from benchmarks.locating import names, tally
from nccl_sweep.components.core.locate.blame import RailView
from nccl_sweep.components.core.locate.pairing import in_turn
from nccl_sweep.components.core.types.findings import Finding
from tests.support.simulated_clusters import cluster, findings, found

NOBODY = [("search", "pass", None)]


@pytest.mark.parametrize(("count", "trials"), [(8, 100), (33, 20), (256, 2)])
def test_faults_are_found_in_four_rounds_and_healthy_clusters_are_left_alone(count, trials):
    seen = tally(count, trials, seed=1)
    assert seen["found in 4 rounds"] >= 0.99 * seen["faults"]
    assert seen["false alarms"] == seen["innocent"] == 0


def test_other_traffic_does_not_get_a_healthy_node_blamed():
    seen = tally(16, 15, seed=1, noise=0.05, bursts=0.1)
    assert seen["false alarms"] == seen["false intermittent"] == 0


@pytest.mark.parametrize(
    ("count", "bad"),
    [(3, [0]), (3, [2]), (4, [0, 2]), (5, [4]), (5, [1, 2]), (6, [0, 2, 4]), (8, [2, 3]), (21, [0, 1, 7, 12, 20])],
)
@pytest.mark.parametrize(("speed", "code"), [(0.7, "slow-node"), (0, "dead-node")])
def test_bad_nodes_are_named_wherever_they_sit(count, bad, speed, code):
    simulated = cluster(count)
    for index in bad:
        simulated.slow_down(names(count)[index], speed)
    assert found(simulated) == [(code, "fail", names(count)[index]) for index in bad]


def test_a_slow_rail_comes_with_its_devices_counters_and_preflight_findings():
    simulated = cluster(8, rails=8)
    simulated.slow_down("n0003", 0.52, rail=4)
    view = RailView(gpu="gpu4", nics=["mlx5_4"], shown_by="NCCL's log", errors={"mlx5_4": {"symbol_error": 3000}})
    earlier = Finding(code="pcie-link", status="warn", node="n0003", device="mlx5_4", message="It runs at x8.")
    (finding,) = findings(simulated, views={("n0003", 4): view}, findings=[earlier])

    assert (finding.code, finding.node, finding.device) == ("slow-rail", "n0003", "mlx5_4")
    assert finding.message.startswith("Rail 4 (gpu4, mlx5_4) gets 5")
    assert "symbol_error grew by 3,000" in finding.message
    assert "pcie-link on mlx5_4: It runs at x8." in finding.evidence


@pytest.mark.parametrize("nics", [[], ["mlx5_0", "mlx5_1"]])
def test_the_gpu_is_named_unless_one_nic_carried_the_traffic(nics):
    simulated = cluster(8)
    simulated.slow_down("n0003", 0.5, rail=1)
    assert [f.device for f in findings(simulated, views={("n0003", 1): RailView(gpu="gpu1", nics=nics)})] == ["gpu1"]


def test_of_two_nodes_neither_is_blamed():
    slow, one_rail, dead = cluster(2), cluster(2), cluster(2)
    slow.slow_down("n0001", 0.5)
    one_rail.slow_down("n0001", 0.75, rail=1)
    dead.slow_down("n0001", 0)

    assert found(slow, slowness="It is under its baseline.") == found(one_rail) == [("slow-link", "warn", None)]
    assert found(dead) == [("dead-link", "fail", None)]


@pytest.mark.parametrize(
    ("speed", "rail", "slowness", "expected"),
    [
        (0.5, None, "It is under its baseline.", ("slow-fabric", "warn")),
        (0.5, 1, None, ("slow-fabric", "warn")),
        (0, None, None, ("dead-fabric", "fail")),
    ],
)
def test_what_all_nodes_share_blames_none(speed, rail, slowness, expected):
    simulated = cluster(20)
    for name in names(20):
        simulated.slow_down(name, speed, rail)
    assert found(simulated, slowness=slowness) == [(*expected, None)]
    assert len(simulated.rounds) > 1 or slowness


def test_a_slow_moment_for_the_whole_fabric_proves_nothing():
    simulated = cluster(24)
    steady = simulated.measure

    def measure(trial):
        unlucky = len(simulated.rounds) == 1 and "n0000" in trial.pair
        return steady(trial) * (0.6 if unlucky or len(simulated.rounds) in (2, 3, 4) else 1)

    simulated.measure = measure
    assert found(simulated) == NOBODY


def test_the_thorough_mode_tests_all_pairs_and_finds_a_slow_link():
    simulated = cluster(10, thorough=True)
    simulated.links["n0002", "n0007"] = 0.6
    (finding,) = findings(simulated)

    assert {trial.pair for trials in simulated.rounds[:9] for trial in trials} == set(combinations(names(10), 2))
    assert (finding.code, finding.status, finding.node) == ("slow-link", "fail", None)
    assert "n0002 and n0007" in finding.message


@pytest.mark.parametrize(("speed", "code"), [(0.5, "slow-uplink"), (0, "dead-uplink")])
def test_a_bad_uplink_is_not_blamed_on_the_nodes_behind_it(speed, code):
    simulated = cluster(25, group_size=5)
    simulated.uplinks["rack2"] = speed
    simulated.slow_down("n0011", 0.7)
    node, uplink = findings(simulated)

    assert (node.code, node.node) == ("slow-node", "n0011")
    assert (uplink.code, uplink.status, uplink.node) == (code, "fail", None)
    assert uplink.message.startswith("Between rack2 and other groups")


@pytest.mark.parametrize("slow", [None, "rack4", "block2", "block4", "zone1"])
def test_the_search_goes_tier_by_tier_and_names_the_one_that_is_slow(slow):
    """Three racks to a block and three blocks to a zone, but for one rack that is a block by itself."""
    simulated = cluster(84, group_size=3)
    blocks = {name: min(index // 9, 8) for index, name in enumerate(names(84))} | dict.fromkeys(names(84)[-3:], 9)
    wider = [{n: f"block{b}" for n, b in blocks.items()}, {n: f"zone{min(b // 3, 2)}" for n, b in blocks.items()}]
    simulated.layout = replace(simulated.layout, wider=wider)
    simulated.uplinks[slow] = 0.5
    seen = [(f.code, f.status, f.message.split()[1], f.nodes) for f in findings(simulated) if f.status != "pass"]
    assert seen == ([("slow-uplink", "fail", slow, simulated.layout.members(slow))] if slow else [])


def test_a_core_that_is_oversubscribed_by_design_is_no_fault():
    simulated = cluster(28, group_size=4)
    blocks = {name: f"block{index // 12}" for index, name in enumerate(names(28))}
    simulated.layout, alone = replace(simulated.layout, wider=[blocks]), simulated.measure

    def measure(trial):
        crowded = trial.purpose == "across" and len({blocks[name] for name in trial.pair}) == 2
        return alone(trial) * (0.5 if crowded else 1)

    simulated.measure = measure
    assert found(simulated) == NOBODY


def test_of_two_groups_neither_uplink_is_singled_out():
    simulated = cluster(8, group_size=4)
    simulated.uplinks["rack1"] = 0.5
    assert found(simulated) == [("slow-uplink", "warn", None)]


def test_a_rack_whose_nodes_are_all_slow_is_one_finding():
    simulated = cluster(16, group_size=4)
    for name in names(4):
        simulated.slow_down(name, 0.5)
    assert found(simulated) == [("slow-uplink", "fail", None)]


@pytest.mark.parametrize(("count", "rack_size", "room"), [(4, 2, 1), (8, 4, 1), (12, 4, 1), (32, 16, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_unlabelled_racks_whose_uplinks_the_search_crowds_get_only_the_slow_node_blamed(count, rack_size, room, seed):
    """An uplink has room for so many pairs on a rail, and the nodes' names say nothing of their racks."""
    simulated = cluster(count)
    simulated.slow_down("n0001", 0.3)
    rack = {name: place // rack_size for place, name in enumerate(random.Random(seed).sample(names(count), count))}
    alone = simulated.measure

    def crossed(trial):
        return racks if len(racks := {rack[name] for name in trial.pair}) == 2 else set()

    def measure(trial):
        quiet = set(in_turn(simulated.rounds[-1]))
        beside = [t for t in simulated.rounds[-1] if t.rail == trial.rail and not {t, trial} & quiet]
        load = Counter(uplink for other in beside for uplink in crossed(other))
        return alone(trial) * room / max([room, *(load[uplink] for uplink in crossed(trial))])

    simulated.measure = measure
    assert [row for row in found(simulated) if row[1] != "unknown"] == [("slow-node", "fail", "n0001")]


def test_a_fabric_that_is_oversubscribed_by_design_is_no_fault():
    simulated = cluster(16, group_size=4)
    alone = simulated.measure

    def measure(trial):
        crowded = trial.purpose == "across" and len({other.pair for other in simulated.rounds[-1]}) > 1
        return alone(trial) * (0.5 if crowded else 1)

    simulated.measure = measure
    assert found(simulated) == NOBODY
