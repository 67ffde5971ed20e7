"""Synthetic trees with only the few files that a person would copy, so without models, and mostly without GPUs."""

import pytest

from tests.support.trees import DOWN, EFA, Tree, alarms, having, judge

EXPECT = {"rdma_ports": 8, "rdma_rate_gbit_per_s": 400}
UP = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "400 Gb/sec (4X NDR)"}
SLOW = UP | {"rate": "100 Gb/sec (4X EDR)"}
FRONT_END = {f"mlx5_{number}": SLOW for number in range(8, 12)}


def node(root, layer="InfiniBand", count=8, **changed):
    """A port that is None is absent."""
    tree = Tree(root)
    for name, files in ({f"mlx5_{number}": UP for number in range(count)} | changed).items():
        if files:
            tree.port(name, **({"link_layer": layer} if layer else {}) | files)
    return tree


@pytest.mark.parametrize("others", [FRONT_END, {"mlx5_bond_0": SLOW}, {"mlx5_8": DOWN | {"phys_state": "3: Disabled"}}])
def test_ports_with_other_jobs_are_blamed_neither_alone_nor_beside_a_fault(tmp_path, others):
    well = node(tmp_path / "well", "Ethernet", **others).facts()
    faulty = node(tmp_path / "faulty", "Ethernet", mlx5_5=DOWN, **others).facts()
    for expect in (EXPECT, {}):
        assert alarms(judge(well, "roce", **expect)) == set()
        assert alarms(judge(faulty, "roce", **expect)) == {("rdma-port-state", "fail", "mlx5_5")}


@pytest.mark.parametrize(("layer", "fabric"), [("Ethernet", "roce"), ("InfiniBand", "infiniband")])
def test_an_absent_port_is_named_and_no_front_end_port_in_its_place(tmp_path, layer, fabric):
    front_end = {name: files | {"link_layer": "Ethernet"} for name, files in FRONT_END.items()}
    facts = node(tmp_path, layer, mlx5_5=None, **front_end).facts()
    assert alarms(judge(facts, fabric, **EXPECT)) == {("rdma-port-count", "fail", "mlx5_5")}


def test_the_other_nodes_name_an_absent_port_and_excuse_one_that_is_slow_on_all(tmp_path):
    whole = node(tmp_path / "whole", count=4, mlx5_4=SLOW, mlx5_5=SLOW)
    assert alarms(judge([whole.facts(name) for name in "abc"], "infiniband")) == set()
    whole, short = node(tmp_path / "eight"), node(tmp_path / "seven", count=7)
    findings = judge([whole.facts("a"), whole.facts("b"), short.facts("c")], "infiniband")
    assert alarms(findings) == {("rdma-port-count", "fail", "mlx5_7")}


def test_a_guess_among_several_poor_ports_lists_the_others(tmp_path):
    findings = judge(node(tmp_path, mlx5_3=DOWN, mlx5_8=DOWN).facts(), "infiniband", **EXPECT)
    (failure,) = [finding for finding in findings if finding.status == "fail"]
    assert (failure.device, failure.evidence[0].rpartition(" ")[2]) == ("mlx5_3", "mlx5_8")


def test_a_link_layer_that_cannot_be_read_is_unknown_and_hides_no_fault(tmp_path):
    findings = judge(node(tmp_path, layer=None, mlx5_3=DOWN).facts(), "infiniband", **EXPECT)
    assert alarms(findings) == {("rdma-port-state", "fail", "mlx5_3")}
    assert "rdma-link-layer" in having("unknown", findings)


def test_efa_without_its_pci_ids_is_counted_and_judged(tmp_path):
    tree = node(tmp_path, "Unknown", count=0, efa_0=UP, efa_1=SLOW, efa_2=DOWN)
    findings = judge(tree.facts(), "efa", rdma_ports=3, rdma_rate_gbit_per_s=400)
    assert alarms(findings) == {("rdma-port-rate", "fail", "efa_1"), ("rdma-port-state", "fail", "efa_2")}


def test_a_copy_of_the_adapters_alone_has_lost_no_gpu(tmp_path):
    tree = Tree(tmp_path)
    for switch in range(1, 5):
        tree.adapter(f"efa_{switch}", switch, layer="Unknown", rate=100, identity=EFA)
    assert alarms(judge(tree.facts(), "efa", machine="p4d")) == set()
    assert ("gpu-count", "fail", None) in alarms(judge(tree.facts(), "efa", gpus=8))
    tree.write("proc/sys/kernel", {"osrelease": "6.8.0"})
    assert ("gpu-count", "fail", None) in alarms(judge(tree.facts(), "efa", machine="p4d"))


def test_a_sysfs_without_the_class_has_no_ports(tmp_path):
    assert "rdma-port-count" in having("unknown", judge(Tree(tmp_path).facts(), "infiniband"))
    (tmp_path / "sys/class").mkdir(parents=True)
    assert alarms(judge(Tree(tmp_path).facts(), "infiniband")) == {("rdma-port-count", "fail", None)}


def test_a_kernel_and_driver_with_dma_buf_need_no_module(tmp_path):
    tree = node(tmp_path)
    assert "gpudirect" in having("unknown", judge(tree.facts(), "infiniband"))
    banner = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.65.06  Release Build"
    tree.write("proc", {"sys/kernel/osrelease": "6.8.0", "driver/nvidia/version": banner})
    assert "gpudirect" in having("pass", judge(tree.facts(), "infiniband"))


def test_the_wrong_folder_is_refused_and_not_passed(tmp_path, invoke):
    done = invoke("preflight", "--root", node(tmp_path).root / "sys")
    assert (done.returncode, "holds no sys/" in done.stderr) == (2, True)
