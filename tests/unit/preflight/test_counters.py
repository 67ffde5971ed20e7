import pytest

from nccl_sweep.components.core.hardware.counters import Snapshot, growth
from nccl_sweep.components.core.hardware.facts import Gpu, NodeFacts
from nccl_sweep.components.node.probes.snapshot import take_snapshot
from nccl_sweep.components.preflight.counters import check_growth, judge_growth
from nccl_sweep.components.preflight.subject import subjects
from tests.support.trees import alarms, having, healthy, judge, policy


@pytest.mark.parametrize(
    ("fabric", "device", "counter", "before", "after", "status"),
    [
        ("infiniband", "mlx5_2", "counters/link_downed", 7, 8, "fail"),
        ("infiniband", "mlx5_2", "counters/link_downed", 7, 7, "pass"),
        ("infiniband", "mlx5_2", "counters/link_downed", 7, 0, "pass"),
        ("infiniband", "mlx5_2", "counters/symbol_error", 900, 901, "pass"),
        ("infiniband", "mlx5_2", "counters/symbol_error", 900, 950, "warn"),
        ("infiniband", "mlx5_2", "counters/port_xmit_wait", 0, 10**9, "pass"),
        ("efa", "efa_2", "hw_counters/rx_drops", 0, 5000, "warn"),
        ("efa", "efa_2", "hw_counters/rx_drops", 5000, 5000, "pass"),
    ],
)
def test_counters_are_judged_by_growth(tmp_path, fabric, device, counter, before, after, status):
    tree = healthy(tmp_path, fabric)
    tree.port(device, **{counter: before})
    (subject,), first = subjects([tree.facts()], policy(fabric)), take_snapshot(tmp_path)
    tree.port(device, **{counter: after})
    (finding,) = check_growth(subject, first, take_snapshot(tmp_path))
    assert (finding.code, finding.status) == ("efa-counters" if fabric == "efa" else "rdma-counters", status)
    assert finding.device == (None if status == "pass" else device)


def test_bytes_are_counted_in_bytes_and_other_ports_raise_no_alarm(tmp_path):
    tree = healthy(tmp_path)
    tree.adapter("mlx5_0", 1, 2, "Ethernet", 100)
    facts, first = tree.facts(), take_snapshot(tmp_path)
    tree.port("mlx5_1", **{"counters/port_xmit_data": 250})
    tree.port("mlx5_0", **{"counters/link_downed": 1})
    last = take_snapshot(tmp_path)
    assert growth(first, last) == {"mlx5_0": {"link_downed": 1}, "mlx5_1": {"sent_bytes": 1000}}
    assert judge_growth(facts, first, last, policy("infiniband")) == []


def test_counters_that_a_pod_cannot_see_are_unknown(tmp_path):
    tree = healthy(tmp_path)
    tree.remove("sys/class/infiniband/mlx5_2/ports/1/counters")
    (subject,), snapshot = subjects([tree.facts()], policy("infiniband")), take_snapshot(tmp_path)
    assert having("unknown", check_growth(subject, snapshot, snapshot)) == {"rdma-counters"}


def test_gpu_counters_and_slowdown():
    facts = NodeFacts(node="a", gpus=[Gpu(index=0)])
    before = Snapshot(counters={"gpu0": {"ecc_uncorrected": 0, "nvlink_replay_errors": 5000}})
    after = Snapshot(counters={"gpu0": {"ecc_uncorrected": 1, "nvlink_replay_errors": 5001}}, slowed=["gpu0"])
    assert judge_growth(facts, before, before, policy()) == []
    wanted = {("gpu-counters", "fail", "gpu0"), ("gpu-slowdown", "warn", "gpu0")}
    assert alarms(judge_growth(facts, before, after, policy())) == wanted


def test_a_counter_at_its_maximum_is_unknown(tmp_path):
    tree = healthy(tmp_path)
    tree.port("mlx5_2", **{"counters/link_downed": 255})
    (finding,) = [finding for finding in judge(tree.facts(), "infiniband") if finding.code == "rdma-counters"]
    assert (finding.status, finding.device, "link_downed" in finding.message) == ("unknown", "mlx5_2", True)
