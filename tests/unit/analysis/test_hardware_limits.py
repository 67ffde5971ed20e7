"""A fabric far under what its hardware allows fails, and a healthy one raises no alarm."""

import json
from dataclasses import replace

import pytest

from nccl_sweep.components.analysis.analyze import analyze, analyze_and_save
from nccl_sweep.components.analysis.merging import as_one_run
from nccl_sweep.components.core.hardware.facts import Gpu, PciDevice, PciLink
from nccl_sweep.components.core.types.software import Software
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.readers.runs import load_runs
from tests.support.runs import GIB, MIB, SIZES, cell, found, on_infiniband, run, sweep


@pytest.mark.parametrize(
    ("cells", "verdict"),
    [
        (sweep(20), "fail"),
        (sweep(195, algorithm="ring"), "fail"),
        (sweep(210, algorithm="ring"), "warn"),
        (sweep(20, sizes=[8 * GIB]), "fail"),
        (sweep(20, algorithm="tree"), "fail"),
        (sweep(20, algorithm="ring", protocol="ll128"), "fail"),
        (sweep(3, collective="alltoall"), "fail"),
        (sweep(380, sizes=SIZES[:20], algorithm="ring") + sweep(20), "fail"),
        (sweep(380, sizes=[MIB]), "pass"),
        (sweep(170, algorithm="tree"), "pass"),
        (sweep(90, algorithm="ring", protocol="ll"), "pass"),
        (sweep(15, collective="sendrecv"), "pass"),
        (sweep(180, observed_algorithm="tree"), "warn"),
        (sweep(45, sizes=SIZES[:25]), "warn"),  # level, but at sizes where healthy curves pause too
        (sweep(20, sizes=SIZES[:25]), "fail"),  # though never so low
        (sweep(380, algorithm="ring") + sweep(20), "fail"),
        (sweep(380, algorithm="ring") + sweep(170), "pass"),
        (sweep(380, algorithm="ring") + sweep(20, collective="broadcast"), "pass"),
        (sweep(20, nodes=1), "pass"),
    ],
)
def test_what_fails_on_eight_ports_of_400(cells, verdict):
    assert analyze(on_infiniband(cells)).verdict == verdict


@pytest.mark.parametrize("nodes", [2, 16, 256, 512])
@pytest.mark.parametrize(("busbw", "verdict"), [(160, "fail"), (380, "pass")])
def test_a_default_sweep_at_40_percent_fails_also_where_latency_keeps_it_rising(nodes, busbw, verdict):
    ring_us = 2 * 8 * nodes * 4
    cells = [
        cell(m.size_bytes, busbw, nodes=nodes, algorithm=algorithm, slower=1 + ring_us / m.time_us)
        for algorithm in Config().sweep.algorithms
        for m in sweep(busbw, nodes=nodes)
    ]
    assert analyze(on_infiniband(cells)).verdict == verdict


@pytest.mark.parametrize(("again", "verdict"), [([], "fail"), ([21, 20], "fail"), ([20, 380], "warn")])
def test_a_fabric_that_recovers_when_measured_again_only_warns(again, verdict):
    record = on_infiniband(sweep(20))
    record.repeat_measurements = [cell(8 * GIB, busbw, purpose="confirm") for busbw in again]
    assert analyze_and_save(record, Config()).verdict == verdict


def test_few_ranks_are_held_to_few_ports_where_the_gpus_are_not_known():
    cells = [replace(m, ranks=4) for m in sweep(47)]
    config = Config(expect={"rdma_ports": 8, "rdma_rate_gbit_per_s": 400})
    assert analyze(run(0, cells, ranks=4), config=config).assessment.rating == "good"


def test_tcp_by_choice_never_fails_for_the_ports_or_the_published_figure():
    assert analyze(run(0, sweep(3, nodes=2)), config=Config(fabric="tcp", machine="p5")).verdict == "pass"
    config = Config(fabric="tcp", expect={"rdma_ports": 1, "rdma_rate_gbit_per_s": 100})
    assert analyze(run(0, sweep(3)), config=config).verdict == "warn"


@pytest.mark.parametrize(("machine", "nodes"), [("dgx-h100", 1), ("a3-mega", 2)])
def test_without_a_ceiling_under_half_of_the_published_figure_fails(machine, nodes):
    record = analyze(run(0, sweep(100, nodes=nodes)), config=Config(machine=machine))
    assert [finding.status for finding in found(record, "below-published")] == ["fail"]


@pytest.mark.parametrize(
    ("gpu", "ports", "rate", "busbw", "verdict", "rating"),
    [
        ("NVIDIA L40S", 2, 200, 31.5, "pass", "good"),
        ("NVIDIA L40S", 2, 200, 21, "pass", "good"),
        ("NVIDIA L40S", 2, 200, 10, "pass", "unknown"),
        ("NVIDIA L40S", 2, 200, 2.5, "fail", "slow"),
        ("NVIDIA L40S", 1, 25, 1.2, "fail", "slow"),
        ("NVIDIA H100 PCIe", 8, 400, 46, "pass", "good"),
        ("NVIDIA H800", 8, 400, 160, "pass", "good"),
        ("NVIDIA H100 80GB HBM3", 2, 200, 31.5, "warn", "slow"),
    ],
)
def test_the_links_between_gpus_limit_the_ceiling(gpu, ports, rate, busbw, verdict, rating):
    swept = on_infiniband(sweep(busbw), ports=ports, rate=rate)
    swept.facts = [replace(facts, gpu_model=gpu) for facts in swept.facts]
    imported = run(0, sweep(busbw), software=Software(gpu=gpu))
    config = Config(expect={"rdma_ports": ports, "rdma_rate_gbit_per_s": rate})
    for record in (analyze(swept), analyze(imported, config=config)):
        assert (record.verdict, record.assessment.rating) == (verdict, rating)


@pytest.mark.parametrize(("name", "verdict"), [("NVIDIA Q99", "pass"), ("NVIDIA H200", "fail")])
def test_an_unlisted_gpu_without_nvlink_is_held_to_its_pcie_link(name, verdict):
    record = on_infiniband(sweep(22))
    link = PciLink(address="", max_width=16, max_speed_gt_per_s=16)
    pci = [PciDevice(address=f"0000:0{n}:00.0", kind="gpu", links=[link]) for n in range(8)]
    record.facts = [replace(facts, gpus=[Gpu(index=0, name=name)], pci=pci) for facts in record.facts]
    assert analyze(record).verdict == verdict


@pytest.mark.parametrize(("built_gt_per_s", "verdict"), [(16, "pass"), (32, "fail")])
def test_an_adapters_slot_limits_the_ceiling_as_built_and_not_as_trained(built_gt_per_s, verdict):
    record = on_infiniband(sweep(190))
    link = PciLink(address="", width=16, max_width=16, speed_gt_per_s=16, max_speed_gt_per_s=built_gt_per_s)
    ports = [replace(port, pci_address=f"0000:0{n}:00.0") for n, port in enumerate(record.facts[0].ports)]
    pci = [PciDevice(address=port.pci_address, kind="nic", links=[link]) for port in ports]
    record.facts = [replace(facts, ports=ports, pci=pci) for facts in record.facts]
    assert analyze(record).verdict == verdict


@pytest.mark.parametrize(
    ("settings", "statuses"), [({}, ["warn"]), ({"fabric": "roce"}, ["fail"]), ({"fabric": "tcp"}, [])]
)
def test_imported_output_that_shows_sockets_says_so(settings, statuses):
    record = analyze(run(0, sweep(2), source="job.log", software=Software(transport="socket")))
    assert [f.status for f in found(analyze(record, config=Config(**settings)), "socket-fallback")] == statuses


@pytest.mark.parametrize(
    ("loss", "warns"),
    [
        ({16 * MIB: 0.6}, False),
        ({16 * MIB: 0.9}, True),
        ({GIB: 0.35}, False),
        ({GIB: 0.6}, True),
        (dict.fromkeys([GIB, 2 * GIB, 4 * GIB], 0.3), True),
        ({MIB: 0.9}, False),
    ],
)
def test_only_a_dip_beyond_those_of_healthy_clusters_warns(loss, warns):
    record = analyze(run(0, sweep(loss=loss)))
    assert record.assessment.curves[0].dips
    assert bool(found(record, "bandwidth-dip")) == warns
    assert not found(analyze(run(0, sweep(loss=loss) + sweep(in_place=True))), "bandwidth-dip")


def test_no_published_result_warns_of_a_dip(shared):
    for sample in (shared / "samples/nccl-tests").iterdir():
        if sample.name not in ("SOURCES.md", "expected.json"):
            record = analyze(as_one_run(load_runs(sample)))
            assert not any(found(group, "bandwidth-dip") for group in record.groups()), sample.name


@pytest.mark.parametrize(
    ("name", "ports", "rate", "verdict"),
    [
        ("alps-v2.17-fabric-off.txt", 4, 200, "fail"),
        ("polaris-8node-all_reduce-setting2.txt", 2, 200, "fail"),
        ("roce-2node-all_gather-debug.log", 1, 25, "fail"),
        ("alps-v2.17-fabric-on.txt", 4, 200, "pass"),
        ("alps-scaling-32node.out", 4, 200, "pass"),
        ("abci-ib-scaling-08node.txt", 4, 200, "pass"),
        ("abci-ib-scaling-16node.txt", 4, 200, "pass"),
        ("aws-efa-eks-p4d-tag-output.log", 4, 100, "pass"),
        ("frontera-ib-ring-4node-rep1.out", 1, 100, "pass"),
        ("frontera-ib-tree-8node-rep1.out", 1, 100, "pass"),
        ("h100-10node-five-collectives.log", 8, 400, "pass"),
        ("h100-pair-alltoall-sendrecv.log", 8, 400, "pass"),
        ("roce-k8s-2node.txt", 1, 200, "pass"),
    ],
)
def test_published_results_with_ports_assumed_for_their_machines(shared, name, ports, rate, verdict):
    config = Config(expect={"rdma_ports": ports, "rdma_rate_gbit_per_s": rate})
    record = as_one_run(load_runs(shared / "samples/nccl-tests" / name))
    assert analyze(record, config=config).verdict == verdict
    for largest in (GIB, 512 * MIB, 256 * MIB, 128 * MIB, 64 * MIB) if verdict == "pass" else ():
        record.measurements = [m for m in record.measurements if m.size_bytes <= largest]
        assert analyze(record, config=config).verdict != "fail", largest


def test_the_command_fails_imported_output(shared, invoke):
    sample = shared / "samples/nccl-tests/aws-efa-eks-p4d-tag-output.log"
    done = invoke("analyze", sample, "--set", "machine=p5", "--json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (1, "fail")


def test_with_a_ceiling_the_published_figure_only_warns():
    config = Config(machine="a3-mega", expect={"rdma_ports": 1, "rdma_rate_gbit_per_s": 400})
    record = analyze(run(0, sweep(80, nodes=2)), config=config)
    assert [finding.status for finding in found(record, "below-published")] == ["warn"]
