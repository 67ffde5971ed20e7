import json
import os
import shutil
import socket
import subprocess

import pytest

from nccl_sweep.components.core.nccl_log.scanner import scan_lines
from nccl_sweep.components.core.nccl_log.sweep_diagnosis import Circumstances, diagnose_sweep
from nccl_sweep.components.core.types.registry import table
from nccl_sweep.components.model.loading import parse_config
from tests.conftest import COMMAND
from tests.support.log_lines import EXAMPLES, info, start, warn
from tests.support.replaying import HERE, RECORDED_SWEEP
from tests.support.trees import policy

HEALTHY = start("a") + start("b", address="192.0.2.2")
SOCKETS = start("a", "Socket") + start("b", "Socket")


def update(lines, **circumstances):
    return diagnose_sweep(scan_lines(lines), Circumstances(**{"fabric": "roce", "swept": ["a", "b"], **circumstances}))


def alarms(lines, checks=None, **circumstances):
    site = policy(checks=checks and parse_config(json.dumps({"checks": checks}), "test").checks)
    return [
        (f.code, f.status, f.node) for f in site.apply(update(lines, **circumstances).findings) if f.status != "pass"
    ]


def said(host, *codes):
    return [warn(host, EXAMPLES[code][0]) for code in codes]


def test_a_healthy_sweep_records_what_it_ran_on():
    lines = [
        info("a", "NET/Plugin: Loaded net plugin NCCL RDMA Plugin v9 (v9)"),
        info("a", "TUNER/Plugin: Using nccl_ofi_tuner (v3)"),
        info("a", "NCCL_ALGO set by environment to Tree"),
        *HEALTHY,
    ]
    result = update(lines)
    software = result.software
    assert (software.transport, software.gpudirect, software.settings) == ("ib", True, {})
    assert (software.net_plugin, software.tuner) == ("NCCL RDMA Plugin v9", "nccl_ofi_tuner")
    assert [(f.code, f.status) for f in result.findings] == [("transport", "pass")]
    assert [(one.node, "Using network IB" in one.text) for one in result.evidence] == [("a", True)]


def test_sockets_on_an_rdma_fabric_fail_the_node_that_fell_back():
    assert alarms(start("a") + start("b", "Socket")) == [("socket-fallback", "fail", "b")]
    hung_before_any_communicator_of_two_nodes = start("a", "Socket", nodes=1)
    assert alarms(hung_before_any_communicator_of_two_nodes, broke=True) == [("socket-fallback", "fail", "a")]


def test_sockets_on_every_node_fail_the_run_and_blame_no_node():
    assert alarms(SOCKETS) == [("socket-fallback", "fail", None)]


def test_sockets_are_mentioned_where_the_nodes_may_have_a_fabric():
    assert alarms(SOCKETS, fabric="tcp", fabric_in_doubt=True) == [("socket-fallback", "unknown", None)]


@pytest.mark.parametrize("circumstances", [{"fabric": "tcp"}, {"swept": ["a"]}, {"shared_gpu": True}])
def test_sockets_are_no_fault_where_no_fabric_is_expected(circumstances):
    assert alarms(SOCKETS + said("a", "efa-provider-missing"), **circumstances) == []


def test_sockets_are_no_fault_in_one_nvlink_domain_or_on_a_node_that_was_left_out():
    rack = [line.replace("MNNVL 0", "MNNVL 1") for host in "ab" for line in start(host, "Socket", nodes=1)]
    assert alarms(rack) == []
    assert alarms(HEALTHY + start("c", "Socket", nodes=1), broke=True) == []


def test_gpudirect_that_is_off_warns_unless_the_site_says_otherwise():
    lines = start("a") + start("b", suffix="")
    assert alarms(lines) == [("gdr-disabled", "warn", "b")]
    assert alarms(lines, {"gpudirect": "fail"}) == [("gdr-disabled", "fail", "b")]
    assert alarms(lines, {"gpudirect": "off"}) == alarms(lines, {"gpudirect": "fail", "gdr-disabled": "off"}) == []


def test_a_site_can_change_what_only_the_logs_find():
    checks = {"socket-fallback": "warn", "duplicate-gpu": "off"}
    lines = start("a") + start("b", "Socket") + said("a", "duplicate-gpu")
    assert alarms(lines, checks, broke=True) == [("socket-fallback", "warn", "b")]


def test_what_the_sweep_provokes_is_no_fault():
    provoked = ("unsupported-algorithm", "setting-forbidden", "out-of-memory", "peer-exited", "rdma-flushed")
    harmless = ("nccl-error", "nccl-warning", "rdma-device-inaccessible")
    assert alarms(HEALTHY + said("a", *provoked, *harmless), broke=True) == []
    assert alarms(HEALTHY + said("a", "rdma-retry-exceeded"), broke=True, lost_a_rank=True) == []


def test_a_sweep_whose_every_cell_is_forbidden_fails():
    assert alarms(said("a", "setting-forbidden"), measured=False) == [("setting-forbidden", "fail", "a")]


def test_a_local_cause_names_its_node_and_a_link_blames_neither_end():
    lines = HEALTHY + said("b", "memlock-limit") + said("a", "rdma-retry-exceeded", "peer-exited")
    assert alarms(lines, broke=True) == [("memlock-limit", "fail", "b"), ("rdma-retry-exceeded", "warn", None)]
    [link] = update([*HEALTHY, warn("a", EXAMPLES["rdma-retry-exceeded"][1])], broke=True).findings
    assert (link.status, link.node) == ("fail", None)
    assert "Peer: 192.0.2.2 (b)." in link.message


def test_what_a_sweep_survived_only_warns():
    assert alarms(HEALTHY + said("b", "shm-too-small")) == [("shm-too-small", "warn", "b")]


def test_no_log_says_nothing():
    result = update([])
    assert (result.findings, result.evidence, result.software.transport) == ([], [], None)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
def test_two_real_agents_check_their_nodes_and_read_their_ranks_logs(tmp_path):
    """The ranks replay the debug logs of a real NCCL that used sockets, and then crash."""
    config = {
        "fabric": "roce",
        "checks": dict.fromkeys(table("checks"), "off") | {"socket-fallback": "warn", "setting-misspelt": "warn"},
        "sweep": {**RECORDED_SWEEP, "ranks_per_node": 1},
        "nccl_tests": {"folder": str(HERE / "replay")},
        "env": {"REPLAY_FAULT": "crash 1024", "NCCL_IB_TIMOUT": "22"},
        "locate": "never",
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = ["--nnodes", "2", "--master-addr", "127.0.0.1", "--master-port", str(free.getsockname()[1])]
    command = [*COMMAND, "run", tmp_path / "config.yaml", "--out", tmp_path, *place, "--node-rank"]
    agents = [subprocess.Popen([*command, str(n)], env=os.environ | {"NODE_NAME": name}) for n, name in enumerate("ab")]
    try:
        assert agents[0].wait(300) == 1
    finally:
        for agent in agents:
            agent.terminate()
            agent.wait()
    record = json.loads((tmp_path / "run.json").read_text())
    fell_back = [(f["node"], f["status"]) for f in record["findings"] if f["code"] == "socket-fallback"]
    assert fell_back == [(None, "warn")]
    assert record["software"]["transport"] == "socket"
    assert [facts["settings"]["NCCL_IB_TIMOUT"] for facts in record["facts"]] == ["22", "22"]
    assert [f["device"] for f in record["findings"] if f["code"] == "setting-misspelt"] == ["NCCL_IB_TIMOUT"]
    assert any("Using network Socket" in one["text"] for one in record["evidence"] if one["node"] == "a")


@pytest.mark.parametrize("used", [0, 1])
def test_a_rack_that_did_not_use_nvlink_fails(used):
    lines = [line.replace("MNNVL 0", f"MNNVL {used}") for host in "ab" for line in start(host)]
    update = diagnose_sweep(scan_lines(lines), Circumstances(fabric="roce", swept=["a", "b"], in_racks={"a", "b"}))
    assert [f.code for f in update.findings if f.status == "fail"] == ["nvlink-unused"] * (not used)
