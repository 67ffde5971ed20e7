"""The NVML probe and its checks, against a stand-in for the driver. tests/e2e/gpu runs them against a real one."""

import os
from dataclasses import replace
from types import SimpleNamespace as Struct

import pynvml
import pytest

from nccl_sweep.components.core.hardware.facts import Host, NodeFacts, PciDevice
from nccl_sweep.components.node.probes.nvml import link_under_load, read_gpus
from nccl_sweep.components.node.probes.snapshot import gpu_snapshot
from tests.support.trees import GPU, alarms, having, healthy, judge

ELSEWHERE = 1 << 23  # above any process id here, as the host's are in a container


def fabric(state, status=0, health=0, rack=0):
    def fill(pointer):
        pointer.contents.state, pointer.contents.status, pointer.contents.healthSummary = state, status, health
        pointer.contents.clusterUuid[0], pointer.contents.cliqueId = rack, 7
        return 0

    return fill


def fields(values):
    def answer(ids):
        ids = [one[0] if isinstance(one, tuple) else one for one in ids]
        return [Struct(nvmlReturn=0 if one in values else 3, value=Struct(ullVal=values.get(one))) for one in ids]

    return answer


WELL = {
    "Name": "NVIDIA H100 80GB HBM3",
    "Serial": "1650000000001",
    "UUID": "GPU-1",
    "PciInfo": Struct(domain=0, bus=0x9B, device=0),
    "Temperature": 41,
    "TemperatureThreshold": 89,
    "CurrentClocksEventReasons": 0x1 | 0x4,  # idle, and at its power cap
    "TotalEccErrors": 0,
    "RemappedRows": (3, 1, 0, 0),  # repaired long ago
    "NvLinkState": 1,
    "GpuFabricInfoV": fabric(3),
    "MigMode": [0, 0],
    "ComputeRunningProcesses": [],
    "FieldValues": fields({230: 0, 161: 2}),
    "CurrPcieLinkGeneration": 4,
    "MaxPcieLinkGeneration": 5,
}


class Driver:
    """Answers as pynvml does. A query that a GPU does not list is not supported."""

    def __init__(self, *gpus, error=None):
        self._gpus, self._error = gpus, error

    def nvmlInit(self):
        if self._error:
            raise pynvml.NVMLError(self._error)

    def nvmlShutdown(self):
        pass

    def nvmlSystemGetDriverVersion(self):
        return "550.90.07"

    def nvmlDeviceGetCount(self):
        return len(self._gpus)

    def nvmlDeviceGetHandleByIndex(self, index):
        return self._answer(self._gpus[index])

    def __getattr__(self, name):
        assert hasattr(pynvml, name), name
        query = name.removeprefix("nvmlDeviceGet")
        return lambda gpu, *arguments: self._answer(gpu.get(query) if query in gpu else pynvml.NVMLError(3), *arguments)

    @staticmethod
    def _answer(value, *arguments):
        if isinstance(value, Exception):
            raise value
        return value(*arguments) if callable(value) else value


def facts_of(*gpus):
    reading = read_gpus(Driver(*gpus))
    return NodeFacts(node="a", gpus=reading.gpus, driver=reading.driver)


def test_healthy_gpus_pass_every_check():
    facts = facts_of(WELL, WELL)
    findings = judge(facts, nvlinks=18)
    assert alarms(findings) == set()
    assert having("pass", findings) == {
        "gpu-count", "gpu-model", "gpu-driver", "gpu-lost", "gpu-ecc", "gpu-row-remap", "gpu-slowdown",
        "gpu-temperature", "nvlink-state", "nvlink-fabric", "gpu-mig", "gpu-processes",
    }  # fmt: skip
    assert (facts.gpus[0].pci_address, facts.gpus[0].serial) == ("0000:9b:00.0", "1650000000001")


@pytest.mark.parametrize(
    ("fault", "code", "status"),
    [
        ({"TotalEccErrors": 1}, "gpu-ecc", "fail"),
        ({"RemappedRows": (0, 4, 1, 0)}, "gpu-row-remap", "fail"),
        ({"RemappedRows": (0, 8, 0, 1)}, "gpu-row-remap", "fail"),
        ({"RemappedRows": pynvml.NVMLError(3), "RetiredPagesPendingStatus": 1}, "gpu-row-remap", "fail"),
        ({"CurrentClocksEventReasons": 0x88}, "gpu-slowdown", "fail"),
        ({"CurrentClocksEventReasons": 0x20}, "gpu-temperature", "warn"),
        ({"Temperature": 88}, "gpu-temperature", "warn"),
        ({"NvLinkState": lambda link: int(link != 7)}, "nvlink-state", "fail"),
        ({"NvLinkState": pynvml.NVMLError(3)}, "nvlink-state", "fail"),  # how a GPU with no link up answers
        ({"GpuFabricInfoV": fabric(2)}, "nvlink-fabric", "fail"),
        ({"GpuFabricInfoV": fabric(3, status=999)}, "nvlink-fabric", "fail"),
        ({"GpuFabricInfoV": fabric(3, health=3)}, "nvlink-fabric", "warn"),
        ({"GpuFabricInfoV": pynvml.NVMLError(13), "GpuFabricInfo": fabric(1)}, "nvlink-fabric", "fail"),
        ({"MigMode": [1, 1]}, "gpu-mig", "fail"),
        ({"ComputeRunningProcesses": [Struct(pid=ELSEWHERE)]}, "gpu-processes", "warn"),
        ({"Temperature": pynvml.NVMLError(15)}, "gpu-lost", "fail"),
        ({"FieldValues": fields({230: 1})}, "gpu-lost", "fail"),
    ],
)
def test_one_faulty_gpu_is_named(fault, code, status):
    assert alarms(judge(facts_of(WELL, WELL | fault))) == {(code, status, "gpu1")}


@pytest.mark.parametrize(
    "trap",
    [
        {"ComputeRunningProcesses": [Struct(pid=os.getpid())]},
        {"ComputeRunningProcesses": [Struct(pid=ELSEWHERE)], "MPSComputeRunningProcesses": [Struct(pid=ELSEWHERE + 1)]},
        {"CurrentClocksEventReasons": lambda moments=iter([0x8]): next(moments, 0)},  # noqa: B008
        {"GpuFabricInfoV": fabric(0)},
        {"Name": "NVIDIA H100 PCIe", "NvLinkState": 0},
    ],
)
def test_what_a_healthy_gpu_may_show(trap):
    assert alarms(judge(facts_of(WELL | trap))) == set()


def test_a_gpu_without_a_handle_is_lost_and_the_others_are_still_read():
    findings = judge(facts_of(pynvml.NVMLError(15), WELL))
    assert alarms(findings) == {("gpu-lost", "fail", "gpu0")}
    assert "gpu-ecc" in having("pass", findings)


def test_what_a_gpu_does_not_report_is_unknown():
    findings = judge(facts_of({"Name": "NVIDIA GeForce RTX 4080", "TotalEccErrors": pynvml.NVMLError(999)}))
    assert alarms(findings) == set()
    assert having("unknown", findings) >= {"gpu-ecc", "gpu-row-remap"}


REFUSED = dict.fromkeys(("NvLinkState", "GpuFabricInfoV", "MigMode"), pynvml.NVMLError(3))


@pytest.mark.parametrize(
    ("name", "count", "expect", "unknown"),
    [
        ("NVIDIA L40S", 2, {}, set()),
        ("NVIDIA A100 80GB PCIe", 2, {}, {"gpu-mig"}),
        ("NVIDIA H200", 1, {}, {"gpu-mig", "nvlink-fabric"}),
        ("NVIDIA H200", 1, {"nvlinks": 18}, {"gpu-mig", "nvlink-fabric", "nvlink-state"}),
        ("NVIDIA A100-SXM4-80GB", 2, {}, {"gpu-mig", "nvlink-state"}),
    ],
)
def test_a_feature_that_a_gpu_lacks_is_not_unknown(name, count, expect, unknown):
    findings = judge(facts_of(*[WELL | REFUSED | {"Name": name}] * count), **expect)
    assert alarms(findings) == set()
    assert having("unknown", findings) & {"gpu-mig", "nvlink-fabric", "nvlink-state"} == unknown


def test_mixed_models_warn():
    assert alarms(judge(facts_of(WELL, WELL | {"Name": "NVIDIA H200"}))) == {("gpu-model", "warn", None)}


def test_a_busy_node_is_no_fault_before_the_sweep():
    facts = facts_of(WELL | {"ComputeRunningProcesses": [Struct(pid=ELSEWHERE)]})
    assert alarms(judge(replace(facts, in_sweep=False), gpus=8)) == set()


def test_a_pod_with_some_of_the_machines_gpus_is_no_fault_unless_the_site_says_so():
    facts = replace(facts_of(WELL), pci=[PciDevice(address=f"0000:0{n}:00.0", kind="gpu") for n in range(8)])
    assert alarms(judge(facts, machine="dgx-h100")) == set()
    assert alarms(judge(facts, gpus=8)) == {("gpu-count", "fail", None)}


def test_a_broken_driver_is_a_fault_only_where_there_are_gpus():
    assert read_gpus(Driver(error=pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)).error is None
    facts = NodeFacts(node="a", nvml_error=read_gpus(Driver(error=18)).error, pci=[])
    assert alarms(judge(facts)) == set()
    with_gpu = replace(facts, pci=[PciDevice(address="0000:01:00.0", kind="gpu")])
    assert alarms(judge(with_gpu, gpus=1)) == {("gpu-driver", "fail", None)}


def test_a_snapshot_sums_the_links_by_either_call():
    older = WELL | {"FieldValues": fields({}), "NvLinkErrorCounter": lambda link, counter: counter}
    snapshot = gpu_snapshot(Driver(WELL, older))
    assert snapshot.counters["gpu0"] == {"ecc_uncorrected": 0, "nvlink_replay_errors": 36}
    assert snapshot.counters["gpu1"]["nvlink_recovery_errors"] == 18
    assert (snapshot.temperatures_c, snapshot.slowed) == ({"gpu0": 41, "gpu1": 41}, [])


def test_a_link_is_found_by_uuid_before_index():
    driver = Driver(WELL | {"UUID": "GPU-0", "CurrPcieLinkGeneration": 1}, WELL)
    assert link_under_load("GPU-1", driver) == {"speed_gt_per_s": 16, "max_speed_gt_per_s": 32}
    assert link_under_load("GPU-0", driver)["speed_gt_per_s"] == 2.5


def tray(node, *racks, channels=1):
    gpus = (WELL | {"Name": "NVIDIA GB200", "GpuFabricInfoV": fabric(3, rack=rack)} for rack in racks)
    return replace(facts_of(*gpus), node=node, gpu_model="NVIDIA GB200", host=Host(imex_channels=channels))


@pytest.mark.parametrize(
    ("racks", "channels", "code"),
    [
        ((1, 1), 1, None),
        ((2, 2), 0, None),
        ((1, 1), 0, "imex-channel"),
        ((1, 2), 1, "nvlink-domain"),
        ((0, 0), 1, "nvlink-domain"),
    ],
)
def test_a_tray_needs_its_domain_and_a_channel(racks, channels, code):
    nodes = [tray("a", 1, 1), tray("b", 1, 1), tray("c", *racks, channels=channels)]
    assert nodes[0].gpus[0].nvlink_domain == "01000000-0000-0000-0000-000000000000.7"
    assert [(f.code, f.node) for f in judge(nodes) if f.status in ("warn", "fail")] == [(code, "c")] * bool(code)


def test_a_job_without_any_imex_channel_blames_no_node():
    findings = judge([tray(node, 1, channels=0) for node in "ab"])
    assert [(f.code, f.node) for f in findings if f.status == "fail"] == [("imex-channel", None)]


def test_blackwells_link_counters_are_read():
    counters = gpu_snapshot(Driver(WELL | {"FieldValues": fields({208: 1, 213: 2, 214: 0})})).counters["gpu0"]
    assert counters == {
        "ecc_uncorrected": 0,
        "nvlink_receive_errors": 18,
        "nvlink_recovery_errors": 36,
        "nvlink_failed_recoveries": 0,
    }


@pytest.mark.parametrize(("model", "objects"), [("NVIDIA GB200", False), ("NVIDIA H100", True)])
def test_no_check_objects_to_where_grace_has_its_gpus(tmp_path, model, objects):
    tree = healthy(tmp_path)
    tree.device("0000:13:00.0", current_link_width=1)
    for switch in range(1, 5):
        tree.device(f"0000:{switch}4:00.0", numa_node=0)
        tree.remove(f"sys/bus/pci/devices/0000:{switch}3:00.0")
        tree.pci(switch + 4, 0, GPU)
    assert bool(alarms(judge(replace(tree.facts(), gpu_model=model)))) == objects
