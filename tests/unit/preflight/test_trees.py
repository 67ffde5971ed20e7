"""Each check that reads sysfs, on a healthy tree and on that tree with one fault."""

import json
import os
from dataclasses import replace
from datetime import date

import pytest

from nccl_sweep.components.core.hardware.facts import NodeFacts
from nccl_sweep.components.core.hardware.ports import fabric_ports
from nccl_sweep.components.core.types.codec import decode, encode
from nccl_sweep.components.node.probes.gather import gather_facts
from nccl_sweep.components.node.probes.kernel_log import read_kernel_events
from tests.support.trees import DOWN, GPU, LINK_LOCAL_GID, Tree, alarms, config_space, having, healthy, judge

GPU2, NIC2 = "0000:23:00.0", "0000:24:00.0"
EXPECT = {"gpus": 4, "rdma_ports": 4}
COMMON = {"gpu-count", "gpu-model", "gpu-driver", "gpu-xid", "pcie-width", "pcie-acs"}
PORTS = {"rdma-port-rate", "rdma-device-node", "rdma-firmware", "pcie-speed", "gpu-nic-distance", "memlock-limit"}
VERBS = {"rdma-port-count", "rdma-port-state", "rdma-netdev", "gpudirect"}


@pytest.mark.parametrize(
    ("fabric", "passes"),
    [
        ("infiniband", COMMON | PORTS | VERBS | {"rdma-subnet-manager"}),
        ("roce", COMMON | PORTS | VERBS | {"roce-gid", "rdma-mtu"}),
        ("efa", COMMON | PORTS | {"efa-device-count", "efa-gpudirect", "net-plugin", "huge-pages"}),
        ("tcpxo", COMMON | {"tcpxo-interfaces", "tcpxo-apertures", "tcpxo-helper", "net-plugin"}),
    ],
)
def test_a_healthy_node_raises_no_alarm(tmp_path, fabric, passes):
    tree = healthy(tmp_path, fabric)
    facts = tree.facts()
    for findings in (judge(facts, fabric), judge(facts, fabric, **EXPECT)):
        assert (alarms(findings), having("pass", findings)) == (set(), passes)
        assert all(finding.fix for finding in findings if finding.status == "unknown")
    assert alarms(judge(facts)) == alarms(judge(tree.facts(in_sweep=False), fabric)) == set()
    assert decode(NodeFacts, json.loads(json.dumps(facts, default=encode))) == facts


def setting(**variables):
    return lambda tree: tree.environment.update(variables)


def unplug(name, address):
    return lambda t: (t.remove(f"sys/class/infiniband/{name}"), t.remove(f"sys/bus/pci/devices/{address}"))


def without_gpudirect(tree):
    tree.remove("sys/module/nvidia_peermem")
    tree.write("proc/driver/nvidia", {"version": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.90.07  Fri"})


XID = "NVRM: Xid (PCI:0000:23:00): {}, pid=1, name=python, text"
HCA, IFNAME = "NCCL_IB_HCA", "NCCL_SOCKET_IFNAME"
FAULTS = {
    "infiniband": [
        (lambda t: t.remove(f"sys/bus/pci/devices/{GPU2}"), "gpu-count", "fail", None),
        (lambda t: t.device(GPU2, config=b"\xff" * 64), "gpu-lost", "fail", GPU2),
        (lambda t: t.log(XID.format(79)), "gpu-xid", "fail", GPU2),
        (lambda t: t.log(f"NVRM: GPU {GPU2}: GPU has fallen off the bus."), "gpu-xid", "fail", GPU2),
        (lambda t: t.log(XID.format("149, NETIR Nonfatal")), "gpu-xid", "warn", GPU2),
        (lambda t: t.log(XID.format(999)), "gpu-xid", "warn", GPU2),
        (lambda t: t.log(f"SXid (PCI:{GPU2}): 20034, Fatal, Link 4"), "nvswitch-sxid", "fail", GPU2),
        (lambda t: t.log(f"SXid (PCI:{GPU2}): 12028, Non-fatal, Link 4"), "nvswitch-sxid", "warn", GPU2),
        (lambda t: t.log("nvidia-peermem nv_get_p2p:127 ERROR invalid"), "peermem-error", "warn", None),
        (lambda t: t.log(*["mlx5_core ib21: Link down", "eth7: Link down"] * 5), "link-flapping", "warn", "ib21"),
        (lambda t: t.log(f"mlx5_core {NIC2}: Cable error, High Temperature"), "nic-temperature", "warn", NIC2),
        (lambda t: t.port("mlx5_2", **DOWN), "rdma-port-state", "fail", "mlx5_2"),
        (lambda t: t.port("mlx5_2", state="2: INIT"), "rdma-port-state", "fail", "mlx5_2"),
        (lambda t: t.port("mlx5_2", rate="200 Gb/sec (2X NDR)"), "rdma-port-rate", "fail", "mlx5_2"),
        (lambda t: t.port("mlx5_2", sm_lid="0x0"), "rdma-subnet-manager", "warn", "mlx5_2"),
        (lambda t: t.remove("dev/infiniband/uverbs21"), "rdma-device-node", "fail", "mlx5_2"),
        (lambda t: t.device(NIC2, **{"infiniband/mlx5_2/fw_ver": "28.39.1"}), "rdma-firmware", "warn", "mlx5_2"),
        (lambda t: t.device(NIC2, **{"net/ib21/operstate": "down"}), "rdma-netdev", "warn", "mlx5_2"),
        (lambda t: t.device(GPU2, current_link_width=8), "pcie-width", "fail", GPU2),
        (lambda t: t.device(NIC2, current_link_width=8), "pcie-width", "fail", "mlx5_2"),
        (lambda t: t.device("0000:21:00.0", current_link_width=8), "pcie-width", "warn", GPU2),
        (lambda t: t.device(NIC2, current_link_speed="8 GT/s"), "pcie-speed", "fail", "mlx5_2"),
        (lambda t: t.device("0000:22:00.0", config=config_space(0x1D)), "pcie-acs", "warn", GPU2),
        (without_gpudirect, "gpudirect", "warn", None),
        (lambda t: t.memlock(8 << 20), "memlock-limit", "fail", None),
        (lambda t: t.memlock(1 << 30), "memlock-limit", "warn", None),
        (setting(NCCL_IB_HCA="mlx5_*"), "nccl-ib-hca", "fail", HCA),
        (setting(NCCL_IB_HCA="mlx4"), "nccl-ib-hca", "fail", HCA),
        (setting(NCCL_IB_HCA="=mlx5_1,mlx5_2"), "nccl-ib-hca", "warn", HCA),
        (setting(NCCL_SOCKET_IFNAME="net1"), "nccl-socket-ifname", "fail", IFNAME),
        (setting(NCCL_SOCKET_IFNAME="^lo"), "nccl-socket-ifname", "warn", IFNAME),
        (setting(NCCL_IB_TIMOUT="22"), "setting-misspelt", "warn", "NCCL_IB_TIMOUT"),
        (lambda t: t.write("etc", {"nccl.conf": "# x\nNCCL_NET=Socket"}), "setting-harmful", "fail", "NCCL_NET"),
    ],
    "roce": [
        (lambda t: t.remove("sys/class/infiniband/mlx5_2/ports/1/gids/3"), "roce-gid", "fail", "mlx5_2"),
        (lambda t: t.port("mlx5_2", **{"gids/3": LINK_LOCAL_GID}), "roce-gid", "warn", "mlx5_2"),
        (lambda t: t.device(NIC2, **{"net/ib21/mtu": 1500}), "rdma-mtu", "warn", "mlx5_2"),
    ],
    "efa": [
        (lambda t: t.device(NIC2, p2p=""), "efa-gpudirect", "warn", None),
        (lambda t: t.remove("usr/lib/libnccl-net.so"), "net-plugin", "warn", None),
        (setting(FI_EFA_USE_HUGE_PAGE="1"), "huge-pages", "warn", None),
        (setting(FI_EFA_USE_DEVICE_RDMA="0"), "setting-harmful", "fail", "FI_EFA_USE_DEVICE_RDMA"),
    ],
    "tcpxo": [
        (lambda t: t.remove("sys/class/net/eth5"), "tcpxo-interfaces", "fail", "eth5"),
        (lambda t: t.write("sys/class/net/eth5", {"operstate": "down"}), "tcpxo-interfaces", "fail", "eth5"),
        (setting(NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY="/dev/aperture_devices"), "tcpxo-apertures", "fail", None),
        (lambda t: t.remove("sys/module/import_helper"), "tcpxo-helper", "fail", "dmabuf_import_helper"),
    ],
}


@pytest.mark.parametrize(
    ("fabric", "fault", "code", "status", "device"),
    [pytest.param(fabric, *row, id=f"{row[1]}-{row[2]}") for fabric, rows in FAULTS.items() for row in rows],
)
def test_one_fault_raises_its_own_alarm_and_no_other(tmp_path, fabric, fault, code, status, device):
    tree = healthy(tmp_path, fabric)
    fault(tree)
    findings = judge(tree.facts(), fabric, **EXPECT)
    assert alarms(findings) == {(code, status, device)}
    assert all(
        finding.node == "a" and finding.fix for finding in findings if finding.code == code and finding.status == status
    )


TRAPS = {
    "idle GPU": lambda t: t.device(GPU2, current_link_speed="2.5 GT/s PCIe"),
    "slower slot": lambda t: (
        t.device(NIC2, current_link_speed="16 GT/s"),
        t.device("0000:22:01.0", max_link_speed="16 GT/s"),
    ),
    "narrow disk": lambda t: (t.pci(2, 2, {"vendor": "0x144d"}), t.device("0000:25:00.0", current_link_width=2)),
    "source validation": lambda t: t.device("0000:22:00.0", config=config_space(0x01)),
    "ACS on a root port": lambda t: t.device("0000:20:01.0", config=config_space(0x1D)),
    "ACS in a virtual machine": lambda t: (
        t.device("0000:22:00.0", config=config_space(0x1D)),
        t.write("proc", {"cpuinfo": "flags : fpu hypervisor"}),
    ),
    "front end down": lambda t: (t.adapter("mlx5_0", 1, 2, "Ethernet", 100, board="X"), t.port("mlx5_0", **DOWN)),
    "slower storage port": lambda t: t.adapter("mlx5_0", 1, 2, rate=200, board="X"),
    "storage port without a cable": lambda t: (t.adapter("mlx5_0", 1, 2), t.port("mlx5_0", **DOWN)),
    "idle virtual function": lambda t: (
        t.adapter("mlx5_9", 1, 2),
        t.port("mlx5_9", **DOWN),
        t.device("0000:15:00.0", physfn=""),
    ),
    "DMA-BUF": lambda t: t.remove("sys/module/nvidia_peermem"),
    "IPC_LOCK": lambda t: (t.memlock(65536), t.write("proc/self", {"status": "CapEff:\t0000000000004000"})),
    "old errors": lambda t: t.port("mlx5_2", **{"counters/link_downed": 7, "counters/symbol_error": 900}),
    "application's Xid": lambda t: t.log(XID.format(13), XID.format(31), XID.format(45)),
    "old Xid": lambda t: (t.log(XID.format(79)), t.write("proc", {"uptime": "900000.5 1"})),
    "one flap": lambda t: t.log("ib21: Link down"),
    "healthy settings": setting(NCCL_IB_HCA="mlx5", NCCL_SOCKET_IFNAME="^lo,docker", NCCL_VERSION="2.28"),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_what_looks_wrong_on_healthy_nodes_raises_no_alarm(tmp_path, trap):
    tree = healthy(tmp_path)
    TRAPS[trap](tree)
    facts = tree.facts()
    assert alarms(judge(facts, "infiniband", **EXPECT)) == alarms(judge(facts, "infiniband")) == set()
    assert [port.device for port in fabric_ports(facts, "infiniband")] == ["mlx5_1", "mlx5_2", "mlx5_3", "mlx5_4"]


@pytest.mark.parametrize(("fabric", "name"), [("infiniband", "mlx5_2"), ("efa", "efa_2")])
def test_an_absent_adapter_fails_and_leaves_its_gpu_without_a_neighbour(tmp_path, fabric, name):
    tree = healthy(tmp_path, fabric)
    unplug(name, NIC2)(tree)
    count, named = ("efa-device-count", None) if fabric == "efa" else ("rdma-port-count", name)
    facts, alone = tree.facts(), ("gpu-nic-distance", "warn", GPU2)
    assert alarms(judge(facts, fabric, **EXPECT)) == {(count, "fail", named), alone}
    assert alarms(judge(facts, fabric)) == {(count, "warn", named), alone}


def test_a_port_in_the_wrong_mode_is_named(tmp_path):
    tree = healthy(tmp_path)
    tree.port("mlx5_2", link_layer="Ethernet")
    assert ("rdma-link-layer", "fail", "mlx5_2") in alarms(judge(tree.facts(), "infiniband", **EXPECT))


def test_a_prefix_that_takes_in_the_front_end_warns(tmp_path):
    tree = healthy(tmp_path, "roce")
    tree.adapter("mlx5_10", 1, 2, "Ethernet", 100, board="X")
    tree.environment[HCA] = "mlx5_1,mlx5_2,mlx5_3,mlx5_4"
    (finding,) = [finding for finding in judge(tree.facts(), "roce") if finding.status == "warn"]
    assert "also selects mlx5_10" in finding.message
    assert "NCCL_IB_HCA==mlx5_1,mlx5_2,mlx5_3,mlx5_4" in finding.fix


def test_a_faulty_port_is_found_where_gpus_have_two_each(tmp_path):
    tree = healthy(tmp_path)
    for switch in range(1, 5):
        tree.adapter(f"ibp{switch}", switch, 2)
    tree.port("ibp3", **DOWN)
    assert alarms(judge(tree.facts(), "infiniband")) == {("rdma-port-state", "fail", "ibp3")}


def test_a_narrow_selection_is_one_finding(tmp_path):
    tree = healthy(tmp_path)
    tree.environment[HCA] = "=mlx5_1"
    assert alarms(judge(tree.facts(), "infiniband")) == {("nccl-ib-hca", "warn", HCA)}


def test_a_gid_index_is_checked_against_the_table(tmp_path):
    tree = healthy(tmp_path, "roce")
    for index, status in (("3", "pass"), ("0", "warn"), ("4", "fail")):
        tree.environment["NCCL_IB_GID_INDEX"] = index
        assert {f.status for f in judge(tree.facts(), "roce") if f.code == "roce-gid"} == {status}


@pytest.mark.parametrize(
    ("expect", "code"),
    [
        ({"gpu_model": "H10"}, "gpu-model"),
        ({"min_driver": "550.127"}, "gpu-driver"),
        ({"rdma_rate_gbit_per_s": 800}, "rdma-port-rate"),
        ({"rdma_firmware": "28.43.1014"}, "rdma-firmware"),
        ({"rdma_mtu_bytes": 9216}, "rdma-mtu"),
    ],
)
def test_the_configurations_expectations_fail(tmp_path, expect, code):
    facts = healthy(tmp_path, "roce").facts()
    assert having("fail", judge(facts, "roce", **expect)) == {code}
    met = {"gpu_model": "h100", "min_driver": "550", "rdma_firmware": "28.41.1000", "rdma_mtu_bytes": 9000}
    assert alarms(judge(facts, "roce", **met)) == set()


def test_the_machine_is_recognised_and_the_configuration_outranks_it(tmp_path):
    tree = healthy(tmp_path, "efa")
    tree.write("sys/devices/virtual/dmi/id", {"product_name": "p5.48xlarge"})
    facts = tree.facts()
    failures = {finding.message for finding in judge(facts, "efa") if finding.status == "fail"}
    assert failures == {"GPUs found: 4; expected 8 (for p5).", "EFA ports found: 4; expected 32 (for p5)."}
    assert alarms(judge(facts, "efa", **EXPECT)) == alarms(judge(facts, "tcp", gpus=4)) == set()


@pytest.mark.parametrize(
    ("answer", "status"), [("provider: efa", "pass"), ("fi_getinfo: -61", "fail"), ("", "unknown")]
)
def test_libfabric_is_asked_for_its_provider(tmp_path, answer, status):
    tree = healthy(tmp_path, "efa")
    tree.write("bin", {"fi_info": f"#!/bin/sh\necho '{answer}'"})
    (tmp_path / "bin/fi_info").chmod(0o755)
    tree.environment["PATH"] = str(tmp_path / "bin")
    assert "efa-provider" in having(status, judge(tree.facts(), "efa"))


@pytest.mark.parametrize(("size_bytes", "status"), [(64 << 20, "warn"), (1 << 30, "pass"), (None, "unknown")])
def test_shared_memory(tmp_path, size_bytes, status):
    facts = healthy(tmp_path).facts()
    assert "shm-too-small" in having(status, judge(replace(facts, host=replace(facts.host, shm_bytes=size_bytes))))


def test_a_short_read_of_configuration_space_is_not_taken_for_acs_off(tmp_path):
    tree = healthy(tmp_path)
    tree.device("0000:22:00.0", config=config_space(0x1D)[:64])
    (finding,) = [finding for finding in judge(tree.facts(), "infiniband") if finding.code == "pcie-acs"]
    assert finding.status == "unknown"
    assert "CAP_SYS_ADMIN" in finding.fix


def test_a_run_over_tcp_only_warns_of_a_faulty_infiniband_port(tmp_path):
    tree = healthy(tmp_path)
    tree.port("mlx5_2", state="2: INIT")
    assert alarms(judge(tree.facts(), "tcp")) == {("rdma-port-state", "warn", "mlx5_2")}
    assert alarms(judge(tree.facts(), "tcp", rdma_ports=4)) == {("rdma-port-state", "fail", "mlx5_2")}


@pytest.mark.parametrize("fabric", ["auto", "tcp", "infiniband", "roce", "efa", "tcpxo"])
@pytest.mark.parametrize("in_sweep", [True, False])
def test_an_empty_root_is_unknown_and_never_a_failure(tmp_path, fabric, in_sweep):
    findings = judge(Tree(tmp_path).facts(in_sweep=in_sweep), fabric, machine="dgx-h100")
    assert {finding.status for finding in findings} == {"unknown"}
    assert all(finding.fix for finding in findings)


def test_a_readable_tree_without_the_fabric_fails(tmp_path):
    tree = Tree(tmp_path)
    tree.pci(1, 0, GPU)
    assert alarms(judge(tree.facts(), "infiniband")) == {("rdma-port-count", "fail", None)}
    assert alarms(judge(tree.facts())) == set()


def test_a_preflight_pod_on_a_busy_node_raises_no_alarm(tmp_path):
    tree = healthy(tmp_path, "roce")
    tree.remove("dev/infiniband")
    tree.remove("sys/class/infiniband/mlx5_2")  # another pod holds it
    tree.remove("sys/class/infiniband/mlx5_3/ports/1/gids/3")
    tree.adapter("mlx5_0", 1, 2, "Ethernet")
    tree.port("mlx5_0", **DOWN)  # which makes up the number, and has no cable
    tree.memlock(65536)
    tree.environment[IFNAME] = "net1"
    findings = judge(tree.facts(in_sweep=False), "roce", **EXPECT)
    assert alarms(findings) == set()
    assert having("unknown", findings) == {"rdma-port-count", "gpu-health"}


def test_a_read_that_hangs_is_left_behind(tmp_path):
    tree = healthy(tmp_path)
    tree.remove("dev/kmsg")
    os.mkfifo(tmp_path / "dev/kmsg")
    facts = gather_facts("a", tmp_path, {}, in_sweep=True, timeout_s=0.5)
    os.close(os.open(tmp_path / "dev/kmsg", os.O_RDWR))
    assert "the kernel log" in facts.timed_out
    assert alarms(judge(facts)) == {("probe-timeout", "warn", None)}


def test_secrets_stay_out_of_the_facts(tmp_path):
    tree = Tree(tmp_path)
    tree.environment = {"AWS_SECRET_ACCESS_KEY": "hush", "NCCL_TOKEN": "hush", "NCCL_DEBUG": "INFO"}
    assert tree.facts().settings == {"NCCL_DEBUG": "INFO"}


@pytest.mark.parametrize(("encoding", "status"), [("utf-8", "fail"), ("utf-8-sig", "fail"), ("utf-16", "unknown")])
def test_a_saved_log_never_passes_for_being_unreadable(tmp_path, encoding, status):
    tree = Tree(tmp_path)
    tree.write("dev", {"kmsg": f"[ 12.5] {XID.format(79)} é\r\n".encode(encoding)})
    assert "gpu-xid" in having(status, judge(tree.facts()))


def test_a_masked_kernel_log_is_unknown(tmp_path):
    tree = Tree(tmp_path)
    tree.link("dev/kmsg", os.devnull)
    assert "gpu-xid" in having("unknown", judge(tree.facts()))


def test_an_infiniband_link_on_one_lane_warns_though_all_are_alike(tmp_path):
    tree = healthy(tmp_path)
    for name in ("mlx5_1", "mlx5_2", "mlx5_3", "mlx5_4"):
        tree.port(name, rate="100 Gb/sec (1X NDR)")
    assert ("rdma-port-rate", "warn", "mlx5_2") in alarms(judge(tree.facts(), "infiniband"))


@pytest.mark.parametrize(
    "form", ["%Y-%m-%dT%H:%M:%S+00:00", "[%a %b %d %H:%M:%S %Y]", "%b %d %Y %H:%M:%S", "%b %d %H:%M:%S host kernel:"]
)
def test_a_saved_kernel_log_with_dates_keeps_its_last_day(tmp_path, form):
    lines = [(1, XID.format(48)), (9, XID.format(79)), (9, "NVRM: loading")]
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/kmsg").write_text("\n".join(f"{date(2025, 3, day):{form}} {text}" for day, text in lines))
    assert [event.code for event in read_kernel_events(tmp_path)] == [79]
