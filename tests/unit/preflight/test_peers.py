from dataclasses import replace

import pytest

from tests.support.trees import alarms, healthy, judge


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    return replace(healthy(tmp_path_factory.mktemp("node")).facts(), nccl="2.28.9")


def among(node, odd, others=3):
    return [*(replace(node, node=f"n{index}") for index in range(others)), replace(odd, node="odd")]


def blamed(findings):
    return {(f.node, f.code, f.status) for f in findings if f.status in ("warn", "fail")}


def with_ports(node, **changes):
    return replace(node, ports=[replace(port, **changes) for port in node.ports])


@pytest.mark.parametrize(
    ("change", "code", "status"),
    [
        (lambda n: replace(n, driver="535.1"), "node-differs", "warn"),
        (lambda n: replace(n, nccl="2.21.5"), "node-differs", "warn"),
        (lambda n: replace(n, gpu_model="NVIDIA H200"), "node-differs", "warn"),
        (lambda n: replace(n, settings={"NCCL_CROSS_NIC": "0"}), "node-differs", "warn"),
        (lambda n: with_ports(n, firmware="28.39.1002"), "node-differs", "warn"),
        (lambda n: with_ports(n, rate_gbit_per_s=200.0), "rdma-port-rate", "fail"),
        (lambda n: replace(n, ports=n.ports[1:], pci=None), "rdma-port-count", "fail"),
        (lambda n: replace(n, pci=n.pci[1:]), "gpu-count", "fail"),
        (lambda n: replace(n, ports=[*n.ports[:3], replace(n.ports[3], device="mlx5_7")]), "rdma-device-names", "warn"),
    ],
)
def test_the_odd_one_out_is_named(node, change, code, status):
    assert blamed(judge(among(node, change(node)), "infiniband")) == {("odd", code, status)}


def test_like_nodes_raise_no_alarm_and_share_their_passes(node):
    findings = judge(among(node, replace(node, settings={"NCCL_HOSTID": "odd"}), others=99), "infiniband")
    passes = [finding for finding in findings if finding.status == "pass"]
    assert alarms(findings) == set()
    assert {finding.node for finding in passes} == {None}
    assert len(passes) == len({finding.code for finding in passes})
    assert "GPUs found: 4 (on 100 of 100 nodes)." in {finding.message for finding in passes}


def test_of_two_nodes_neither_is_blamed(node):
    findings = judge(among(node, replace(node, driver="535.1"), others=1), "infiniband")
    assert blamed(findings) == {(None, "node-differs", "warn")}


def test_another_machine_type_is_not_held_to_the_majority(node):
    other = replace(node, machine_type="smaller", driver="535.1", ports=node.ports[:2], pci=node.pci[:4])
    assert blamed(judge(among(node, other), "infiniband")) == set()


def test_a_setting_that_every_node_has_blames_none(node):
    node = replace(node, settings={"NCCL_IB_DISABLE": "1"})
    assert blamed(judge(among(node, node), "infiniband")) == {(None, "setting-harmful", "fail")}


@pytest.mark.parametrize(("severity", "left"), [("fail", {("odd", "node-differs", "fail")}), ("off", set())])
def test_a_site_changes_a_checks_severity(node, severity, left):
    nodes = among(node, replace(node, driver="535.1"))
    assert blamed(judge(nodes, "infiniband", checks={"node-differs": severity, "gpu-count": "fail"})) == left
