"""Admission, with a stand-in for a job that has GPUs. tests/e2e/local/test_sweep_logs.py runs it in real agents."""

import asyncio
from collections import Counter
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from nccl_sweep.components.core.hardware.counters import Snapshot
from nccl_sweep.components.core.hardware.facts import Gpu, KernelEvent, NodeFacts
from nccl_sweep.components.core.types.cells import Measurement
from nccl_sweep.components.node.agent.rank_process import Answer
from nccl_sweep.components.node.phases.health_check import Changes, check_nodes, judge_counters
from tests.support.trees import healthy, judge, policy

HEALTHY = {
    "matmul_tflop_per_s": 700,
    "copy_gb_per_s": 50,
    "wrong_rows": 0,
    "speed_gt_per_s": 32,
    "max_speed_gt_per_s": 32,
    "nccl": "2.28.9",
}


@dataclass(eq=False)
class Node:
    name: str
    labels: dict
    facts: NodeFacts | None = None
    ranks: int = 4
    gpus: int = 4
    lost: bool = False


class Workers:
    """Three nodes. `faults` lists what rank 1 of node b reports in its first test, its second, and so on."""

    def __init__(self, facts, faults=(), busbw=(), backend="nccl", share_gpu=False, launcher="local", rank_env=()):
        self.nodes = [Node(name, {}) for name in "abc"]
        self.everyone, self.findings = list(self.nodes), []
        self.answers = {node.name: facts for node in self.nodes}
        self.backend, self.updates, self.tests = backend, [], Counter()
        self.engine = "nccl"
        self._faults, self._busbw = iter(faults), iter(busbw)
        grid = SimpleNamespace(engine="torch", backend="auto", share_gpu=share_gpu, cell_timeout_s=1)
        self.job_spec = SimpleNamespace(
            grid=grid, policy=policy("infiniband"), on_kubernetes=launcher != "local", rank_env=rank_env
        )

    def announce(self, phase):
        pass

    def publish(self, update):
        self.updates.append(update)

    def exclude(self, node):
        self.nodes = [other for other in self.nodes if other is not node]

    async def on_nodes(self, function, **options):
        return self.answers

    async def on_ranks(self, function, nodes, only, **options):
        (node,) = nodes
        self.tests[node.name] += 1
        fault = next(self._faults, {}) if node.name == "b" else {}
        answers = [Answer(state="done", value=HEALTHY if only in (None, rank) else None) for rank in range(4)]
        if only in (None, 1):
            answers[1] = fault if isinstance(fault, Answer) else Answer(state="done", value=HEALTHY | fault)
        return {node.name: answers}

    async def measure(self, cells, nodes, **options):
        busbw = next(self._busbw, 360) if nodes[0].name == "b" else 360
        status = "ok" if busbw else "timeout"
        return [Measurement(collective="all_reduce", size_bytes=1, status=status, time_us=1, busbw_gb_per_s=busbw)]

    def alarms(self):
        findings = [finding for update in self.updates for finding in update.findings]
        return {(f.node, f.code, f.status, f.device) for f in findings if f.status in ("warn", "fail")}


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    gpus = [Gpu(index=index, name="H100", pci_address=f"0000:{index + 1}3:00.0") for index in range(4)]
    return replace(healthy(tmp_path_factory.mktemp("node")).facts(), gpus=gpus)


def admitted(facts, **options):
    workers = Workers(facts, **options)
    asyncio.run(check_nodes(workers))
    return workers


def test_healthy_nodes_are_tested_once_and_admitted(facts):
    workers = admitted(facts)
    (update,) = workers.updates
    assert (workers.alarms(), workers.tests, len(workers.nodes)) == (set(), Counter("abc"), 3)
    passes = {finding.code for finding in update.findings if finding.status == "pass"}
    assert passes >= {"gpu-matmul", "gpu-copy", "node-all-reduce", "pcie-speed"}
    assert [(f.node, f.nccl, f.gpus[3].matmul_tflop_per_s) for f in update.facts] == [(n, "2.28.9", 700) for n in "abc"]
    assert update.software.driver == "550.90.07"


CRASH = Answer(state="exited", error="was killed")


@pytest.mark.parametrize(
    ("fault", "code", "status", "device"),
    [
        ({"matmul_tflop_per_s": 400}, "gpu-matmul", "fail", "gpu1"),
        ({"matmul_tflop_per_s": 560}, "gpu-matmul", "warn", "gpu1"),
        ({"copy_gb_per_s": 12}, "gpu-copy", "fail", "gpu1"),
        ({"speed_gt_per_s": 16}, "pcie-speed", "fail", "0000:23:00.0"),
        (CRASH, "gpu-matmul", "fail", None),
    ],
)
def test_a_gpu_is_blamed_only_when_it_is_slow_twice(facts, fault, code, status, device):
    assert admitted(facts, faults=[fault]).alarms() == set()
    workers = admitted(facts, faults=[fault, fault])
    assert workers.alarms() == {("b", code, status, device)}
    assert [node.name for node in workers.nodes] == list("ac" if status == "fail" else "abc")


def test_one_wrong_product_is_enough(facts):
    assert admitted(facts, faults=[{"wrong_rows": 1}]).alarms() == {("b", "gpu-matmul", "fail", "gpu1")}


@pytest.mark.parametrize("busbw", [100, None])
def test_a_node_is_blamed_only_when_its_all_reduce_is_slow_or_hangs_twice(facts, busbw):
    assert admitted(facts, busbw=[busbw]).alarms() == set()
    assert admitted(facts, busbw=[busbw, busbw]).alarms() == {("b", "node-all-reduce", "fail", None)}


def test_shared_gpus_are_not_compared(facts):
    findings = admitted(facts, share_gpu=True, busbw=[1, 1]).updates[0].findings
    tests = {f.code: f.status for f in findings if f.code in ("gpu-matmul", "gpu-copy", "node-all-reduce")}
    assert tests == {"gpu-matmul": "pass", "gpu-copy": "pass"}
    assert all("speed is not judged" in f.message for f in findings if f.code in tests)


def test_a_ranks_own_adapter_must_exist(facts):
    workers = admitted(facts, rank_env=[{"NCCL_IB_HCA": "=mlx5_1"}, {"NCCL_IB_HCA": "=mlx5_7"}])
    assert (workers.alarms(), len(workers.nodes)) == ({(None, "nccl-ib-hca", "fail", "NCCL_IB_HCA of local rank 1")}, 3)


def test_gloo_on_nodes_with_gpus_fails_and_blames_no_node(facts):
    workers = admitted(facts, backend="gloo")
    assert (workers.alarms(), workers.tests) == ({(None, "gpu-unused", "fail", None)}, Counter())


def test_what_the_preflight_pod_could_not_see_is_withdrawn(facts):
    (update,) = admitted(replace(facts, kernel_events=None), launcher="job").updates
    in_pod = judge(replace(facts, gpus=None, kernel_events=None, in_sweep=False), "infiniband")
    withdrawn = {(finding.node, finding.code, finding.message) for finding in update.withdrawn}
    left = {f.code for f in in_pod if f.status == "unknown" and (f.node, f.code, f.message) not in withdrawn}
    assert left == {"gpu-xid"}


@pytest.mark.parametrize(("lost", "alarms"), [(False, {("a", "rdma-counters", "warn", "mlx5_2")}), (True, set())])
def test_retries_towards_a_node_that_was_lost_blame_nobody(facts, lost, alarms):
    workers = admitted(facts)
    workers.nodes[1].lost = lost
    counters = {port.label: {"local_ack_timeout_err": 0} for port in facts.ports}
    after = Snapshot(counters=counters | {"mlx5_2": {"local_ack_timeout_err": 500}})
    workers.answers = {"a": Changes(before=Snapshot(counters=counters), after=after, kernel_events=[])}
    asyncio.run(judge_counters(workers))
    assert workers.alarms() == alarms


def test_what_happened_during_the_sweep_is_judged_at_its_end(facts):
    workers = admitted(facts)
    counters = {port.label: {"link_downed": 0} for port in facts.ports}
    quiet = Changes(before=Snapshot(counters=counters), after=Snapshot(counters=counters), kernel_events=[])
    xid = KernelEvent(kind="xid", code=79, device="0000:13:00.0", line="fell")
    flapped = Snapshot(counters=counters | {"mlx5_2": {"link_downed": 1}})
    workers.answers = {"a": quiet, "b": replace(quiet, after=flapped), "c": replace(quiet, kernel_events=[xid])}
    asyncio.run(judge_counters(workers))
    assert workers.alarms() == {("b", "rdma-counters", "fail", "mlx5_2"), ("c", "gpu-xid", "fail", "0000:13:00.0")}
