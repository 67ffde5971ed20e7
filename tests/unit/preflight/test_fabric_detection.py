"""With no `fabric` written, the nodes are held to the one that they have, and to its own ports."""

import json
from dataclasses import replace

import pytest

from nccl_sweep.components.core.hardware.ceiling import find_wire
from nccl_sweep.components.core.hardware.fabric_detection import detect_fabric
from tests.support.trees import DOWN, GPU, Tree, alarms, having, healthy, judge, policy


def copies(facts, count=3):
    return [replace(facts, node=f"n{number}") for number in range(count)]


@pytest.mark.parametrize("fabric", ["infiniband", "roce", "efa", "tcpxo"])
def test_the_default_judges_as_if_the_fabric_were_written(tmp_path, fabric):
    facts = healthy(tmp_path, fabric).facts()
    for nodes in ([facts], copies(facts)):
        assert judge(nodes) == judge(nodes, fabric)


@pytest.mark.parametrize("fabric", ["infiniband", "roce"])
def test_a_dead_port_fails_the_command_by_default(tmp_path, invoke, fabric):
    healthy(tmp_path, fabric).port("mlx5_2", **DOWN)
    done = invoke("preflight", "--root", tmp_path, "--json")
    record = json.loads(done.stdout)
    failed = [(f["code"], f["device"]) for f in record["findings"] if f["status"] == "fail"]
    assert (done.returncode, failed, record["site"]["fabric"]) == (1, [("rdma-port-state", "mlx5_2")], fabric)


@pytest.mark.parametrize(
    ("name", "rate", "virtual", "fabric"),
    [
        ("mlx5_0", 25, False, "tcp"),
        ("mlx5_0", 100, False, "tcp"),
        ("mlx5_bond_0", 200, False, "tcp"),
        ("mlx5_an0", 200, True, "tcp"),
        ("mlx5_0", 200, False, "roce"),
    ],
)
def test_a_front_end_adapter_is_no_fabric(tmp_path, name, rate, virtual, fabric):
    tree = Tree(tmp_path)
    tree.pci(1, 0, GPU)
    tree.adapter(name, 2, layer="Ethernet", rate=rate)
    if virtual:
        tree.device("0000:24:00.0", physfn="")
    assert detect_fabric(copies(tree.facts()), policy()) == fabric


def test_infiniband_for_storage_does_not_hide_a_roce_fabric(tmp_path):
    tree = healthy(tmp_path, "roce")
    tree.adapter("mlx5_9", 5, rate=200, board="X")
    tree.port("mlx5_2", **DOWN)
    assert alarms(judge(tree.facts())) == {("rdma-port-state", "fail", "mlx5_2")}


def test_a_fabric_without_any_link_warns_on_one_machine_and_fails_in_a_cluster(tmp_path):
    tree = healthy(tmp_path)
    for number in range(1, 5):
        tree.port(f"mlx5_{number}", **DOWN)
    facts = tree.facts()
    assert alarms(judge(facts)) == {("rdma-port-state", "warn", None)}
    assert alarms(judge(copies(facts, 2))) == {("rdma-port-state", "fail", f"mlx5_{n}") for n in range(1, 5)}
    assert alarms(judge(facts, "tcp")) == set()


def test_a_node_that_lost_every_adapter_is_held_to_the_others_fabric(tmp_path):
    facts = healthy(tmp_path).facts()
    bare = replace(facts, node="bare", ports=[], pci=facts.pci_devices("gpu"))
    failed = {(f.code, f.node) for f in judge([facts, bare]) if f.status == "fail"}
    assert failed == {("rdma-port-count", "bare")}


def test_a_container_without_the_devices_is_fine_alone_and_blames_no_node_in_a_cluster(tmp_path):
    tree = healthy(tmp_path)
    tree.remove("dev/infiniband")
    tree.memlock(8 << 20)
    facts = tree.facts()
    assert alarms(judge(facts)) == set()
    assert {"rdma-device-node", "memlock-limit"} <= having("unknown", judge(facts))
    failed = {(f.code, f.node) for f in judge(copies(facts)) if f.status == "fail"}
    assert failed == {("rdma-device-node", None), ("memlock-limit", None)}


def with_storage(root, layout):
    """Eight GPUs with a port each, mlx5_1 to mlx5_8, and two storage ports of the same model and rate."""
    tree = Tree(root)
    for switch in range(1, 9):
        tree.pci(switch, 0, GPU)
        tree.adapter(f"mlx5_{switch}", switch)
    for name, (switch, slot) in zip(("ibs0", "ibs1"), layout, strict=True):
        tree.adapter(name, switch, slot)
    return tree


APART, SHARING = [(9, 1), (9, 2)], [(1, 2), (5, 2)]


@pytest.mark.parametrize("machine", [None, "dgx-h100"])
@pytest.mark.parametrize("layout", [APART, SHARING])
def test_storage_ports_neither_raise_the_ceiling_nor_stand_in_for_a_dead_port(tmp_path, layout, machine):
    tree = with_storage(tmp_path, layout)
    facts = tree.facts()
    assert alarms(judge(facts, machine=machine)) == set()
    for seen in (facts, replace(facts, pci=[replace(device, root_port=None) for device in facts.pci])):
        assert find_wire(policy(machine=machine), None, [seen]).gb_per_s == 400
    tree.port("mlx5_3", **DOWN)
    assert alarms(judge(tree.facts(), machine=machine)) == {("rdma-port-state", "fail", "mlx5_3")}


@pytest.mark.parametrize("machine", [None, "dgx-h100"])
def test_a_storage_port_that_is_down_is_not_the_fabrics(tmp_path, machine):
    tree = with_storage(tmp_path, APART)
    tree.port("ibs1", **DOWN)
    assert alarms(judge(tree.facts(), machine=machine)) == set()


def test_storage_ports_do_not_stand_in_for_an_absent_adapter(tmp_path):
    tree = with_storage(tmp_path, APART)
    tree.remove("sys/class/infiniband/mlx5_3")
    assert ("rdma-port-count", "fail", "mlx5_3") in alarms(judge(tree.facts(), machine="dgx-h100"))


@pytest.mark.parametrize("machine", [None, "dgx-h100"])
def test_a_dead_port_warns_where_nothing_tells_what_it_serves(tmp_path, machine):
    tree = with_storage(tmp_path, APART)
    tree.port("mlx5_3", **DOWN)
    assert alarms(judge(replace(tree.facts(), pci=None), machine=machine)) == {("rdma-port-state", "warn", "mlx5_3")}
