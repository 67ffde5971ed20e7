"""Public captures of healthy and faulty nodes."""

import json
import re
import shutil
import tarfile

import pytest

from tests.support.trees import Tree, alarms, having, healthy, judge

DGX = {"rdma_ports": 8, "rdma_rate_gbit_per_s": 200}
H100 = {"rdma_ports": 8, "rdma_rate_gbit_per_s": 400}
DGX_PORTS = [f"mlx5_{number}" for number in (0, 1, 2, 3, 6, 7, 8, 9)]


@pytest.fixture
def samples(shared):
    return shared / "samples/hardware"


def unpack(path, root):
    tree = Tree(root)
    if path.suffix == ".json":
        tree.write("", {name[1:]: text.encode() for name, text in json.loads(path.read_text()).items()})
    elif path.suffix == ".gz":
        with tarfile.open(path) as archive:
            archive.extractall(root, filter="data")
    else:  # ibstat prints what sysfs holds
        for name, text in re.findall(r"^CA '(\w+)'\n((?:\s+.*\n?)+)", path.read_text(), re.MULTILINE):
            said = dict(re.findall(r"^\s+([\w ]+): (.+)", text, re.MULTILINE))
            tree.write(
                f"sys/class/infiniband/{name}", {"fw_ver": said["Firmware version"], "hca_type": said["CA type"]}
            )
            state, physical = f"0: {said['State'].upper()}", f"0: {said['Physical state']}"
            tree.port(
                name, state=state, phys_state=physical, rate=f"{said['Rate']} Gb/sec", link_layer=said["Link layer"]
            )
    return tree


def down(*devices):
    return {("rdma-port-state", "fail", device) for device in devices}


@pytest.mark.parametrize(
    ("name", "fabric", "expect", "wanted"),
    [
        ("sysfs/h100-8xndr-1xbond.tar.gz", "infiniband", H100, set()),
        ("sysfs/node-exporter-i40iw-mlx4.tar.gz", "infiniband", {}, set()),
        ("sysfs/procfs-hfi1-mlx4-mlx5.tar.gz", "infiniband", {}, {("rdma-port-rate", "warn", "mlx5_0")}),
        ("sysfs/dgx-a100-good.json", "infiniband", DGX, set()),
        ("sysfs/dgx-a100-stuck-init.json", "infiniband", DGX, down("mlx5_6", "mlx5_8")),
        ("sysfs/dgx-a100-netdev-down.json", "infiniband", DGX, {("rdma-netdev", "warn", "mlx5_6")}),
        (
            "sysfs/dgx-a100-misnamed.json",
            "infiniband",
            DGX,
            {("rdma-device-names", "warn", "mlx5_1"), ("rdma-device-names", "warn", "mlx5_12")},
        ),
        ("ib/ibstat-h100-ib-healthy.txt", "infiniband", H100, set()),
        ("ib/ibstat-a100-mixed-healthy.txt", "infiniband", DGX, set()),
        ("ib/ibstat-a100-ibpanic.txt", "infiniband", DGX, set()),
        ("ib/ibstat-h100-ib-ok-eth-down.txt", "infiniband", H100, set()),
        ("ib/ibstat-h100-roce-healthy.txt", "roce", H100, set()),
        ("ib/ibstat-h100-roce-2-disabled.txt", "roce", H100, down("mlx5_5", "mlx5_11")),
        ("ib/ibstat-h100-roce-polling.txt", "roce", H100, down("mlx5_5", "mlx5_11")),
    ],
)
def test_a_tree_is_judged_as_described_with_or_without_expectations(samples, tmp_path, name, fabric, expect, wanted):
    facts = unpack(samples / name, tmp_path).facts()
    assert alarms(judge(facts, fabric, **expect)) == alarms(judge(facts, fabric)) == wanted
    assert alarms(judge(facts)) == wanted
    over_tcp = {(code, "warn", device) for code, _, device in wanted if fabric == "infiniband"}
    assert alarms(judge(facts, "tcp")) == over_tcp


def test_every_port_at_half_rate_fails_by_the_machine_table_or_by_the_other_nodes(samples, tmp_path):
    slow = unpack(samples / "sysfs/dgx-a100-rate-100.json", tmp_path / "slow").facts("slow")
    good = unpack(samples / "sysfs/dgx-a100-good.json", tmp_path / "good")
    wanted = {("rdma-port-rate", "fail", device) for device in DGX_PORTS}
    assert alarms(judge(slow, "infiniband", machine="dgx-a100")) == wanted
    findings = judge([slow, good.facts("b"), good.facts("c")], "infiniband")
    assert {(f.code, f.status, f.device) for f in findings if f.status == "fail" and f.node == "slow"} == wanted
    assert {finding.node for finding in findings if finding.status in ("warn", "fail")} == {"slow"}


def test_a_saturated_counter_is_unknown_and_the_presets_prefix_raises_no_alarm(samples, tmp_path):
    tree = unpack(samples / "sysfs/h100-8xndr-1xbond.tar.gz", tmp_path)
    tree.environment["NCCL_IB_HCA"] = "mlx5"
    findings = judge(tree.facts(), "infiniband")
    assert alarms(findings) == set()
    (finding,) = [finding for finding in findings if "link_downed" in finding.message]
    assert (finding.code, finding.status, finding.device) == ("rdma-counters", "unknown", "mlx5_1")


@pytest.mark.parametrize(
    ("name", "failures", "warnings"),
    [
        ("kernel-log/xid-119-gsp-timeout.log", {"gpu-xid"}, set()),
        ("kernel-log/xid-48-63-94-ecc.log", {"gpu-xid"}, {"gpu-xid", "peermem-error"}),
        ("kernel-log/xid-79-sxid-20034.log", {"gpu-xid", "nvswitch-sxid"}, set()),
        ("kernel-log/xid-13-43-application.log", set(), set()),
        ("kernel-log/kmsg-nvswitch.log", set(), set()),
        ("kernel-log/kmsg-peermem-error.log", set(), {"peermem-error"}),
        ("kernel-log/fabricmanager.log", set(), {"nvswitch-sxid"}),
        ("ib/syslog-ipoib-flaps.txt", set(), {"link-flapping"}),
    ],
)
def test_a_kernel_log_is_judged_as_described(samples, tmp_path, name, failures, warnings):
    (tmp_path / "dev").mkdir()
    shutil.copy(samples / name, tmp_path / "dev/kmsg")
    findings = judge(Tree(tmp_path).facts())
    assert (having("fail", findings), having("warn", findings)) == (failures, warnings)
    assert ("gpu-xid-application" in having("pass", findings)) == ("application" in name)


@pytest.mark.parametrize(("name", "status"), [("on", "warn"), ("off", "pass")])
def test_acs_is_read_from_a_real_configuration_space(samples, tmp_path, name, status):
    dump = (samples / f"copyleft/lspci-xxxx-acs-{name}.txt").read_text()
    rows = re.findall(r"^[0-9a-f]{2,3}: ((?:[0-9a-f]{2} ?){16})$", dump, re.MULTILINE)[:256]
    tree = healthy(tmp_path)
    tree.device("0000:22:00.0", config=bytes.fromhex(" ".join(rows)))
    assert "pcie-acs" in having(status, judge(tree.facts()))


def test_the_command_gives_a_record_and_fails(samples, tmp_path, invoke):
    unpack(samples / "sysfs/dgx-a100-stuck-init.json", tmp_path)
    done = invoke("preflight", "--root", tmp_path, "--set", "fabric=infiniband", "--json")
    failures = [finding for finding in json.loads(done.stdout)["findings"] if finding["status"] == "fail"]
    assert (done.returncode, [finding["device"] for finding in failures]) == (1, ["mlx5_6", "mlx5_8"])
    assert "subnet manager" in failures[0]["fix"]
