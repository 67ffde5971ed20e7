"""Qualifying on simulated nodes, under node 0's real phase and the real analysis."""

import asyncio
import json
from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest

from nccl_sweep.components.analysis import qualification
from nccl_sweep.components.analysis.analyze import analyze_and_save
from nccl_sweep.components.analysis.history.archive import Archive
from nccl_sweep.components.analysis.history.nodes import node_results
from nccl_sweep.components.analysis.history.store import Store
from nccl_sweep.components.analysis.history.trend import trend_of
from nccl_sweep.components.core.hardware.dcgm import judge_diagnostics
from nccl_sweep.components.core.hardware.facts import Gpu, Port
from nccl_sweep.components.core.protocol.updates import Update
from nccl_sweep.components.core.types.registry import new_finding
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.node.phases import qualify, racks
from nccl_sweep.components.report.export.tickets import ticket_markdown, tickets
from tests.support.runs import FIRST_NIGHT, prepared
from tests.support.simulated_racks import Racks

NEW, PEER, OTHER = "r0n0", "r0n1", "r0n2"


def qualified(nics=(), nvlink=(), history=None, night=0, findings=(), seed=1):
    simulated = Racks([3], seed, ["profile=qualify", f"qualify.nodes={NEW}", "qualify.dcgm_level=0"])
    simulated.nics, simulated.nvlink = dict(nics), dict(nvlink)
    asyncio.run(racks.place_nodes(simulated))
    asyncio.run(qualify.qualify(simulated))
    simulated.publish(Update(facts=[node.facts for node in simulated.nodes], findings=list(findings), complete=True))
    record = simulated.record
    record.run_id, record.started_at = f"night{night}", FIRST_NIGHT + timedelta(days=night)
    return analyze_and_save(record, Config(history={"url": history and str(history)}))


def result(record):
    (row,) = record.acceptance
    assert [f for f in record.findings if f.status == "fail" and f.node in (PEER, OTHER)] == []
    return row.result, *row.reasons


def test_noise_of_two_percent_holds_no_node_back_and_lets_no_slow_one_through():
    assert {result(qualified(seed=seed)) for seed in range(40)} == {("pass",)}
    assert {result(qualified({NEW: 0.8}, seed=seed)) for seed in range(20)} == {("fail", "slow-node")}


def test_a_node_that_is_slow_over_nvlink_fails():
    record = qualified(nvlink={NEW: 0.7})
    assert result(record) == ("fail", "slow-node") and "Over NVLink" in tickets(record)[0].faults[0].message


def test_a_slow_peer_holds_back_no_healthy_candidate():
    record = qualified({PEER: 0.6})
    assert (result(record), record.verdict) == (("pass",), "warn")


def test_slow_peers_let_no_slow_candidate_through(tmp_path):
    assert result(qualified(dict.fromkeys((NEW, PEER, OTHER), 0.2))) == ("untested", "below-ceiling")
    qualified(history=tmp_path)
    record = qualified({NEW: 0.8, PEER: 0.8}, history=tmp_path, night=1)
    assert (result(record), record.verdict) == (("untested", "slow-peers"), "incomplete")


def disturbed(monkeypatch, share):
    """`share` takes a test's nodes, its rail and how many such tests came before."""
    measure, counts = Racks.measure, Counter()

    async def slowed(self, cells, nodes, **how):
        (m,) = await measure(self, cells, nodes, **how)
        key = (frozenset(m.nodes), m.rail, m.variant)
        counts[key] += 1
        return [replace(m, busbw_gb_per_s=m.busbw_gb_per_s * share(set(m.nodes), m.rail, counts[key] - 1))]

    monkeypatch.setattr(Racks, "measure", slowed)


def test_a_peer_that_is_slow_on_the_same_rail_lets_no_slow_rail_through(monkeypatch):
    disturbed(monkeypatch, lambda nodes, rail, _: 0.5 if rail == 2 else 1)
    assert result(qualified()) == ("untested", "slow-peers")


def test_one_dip_between_the_peers_does_not_lower_the_bar(monkeypatch):
    disturbed(monkeypatch, lambda nodes, rail, n: 1 if rail != 2 else 0.75 if NEW in nodes else 1 if n else 0.7)
    assert result(qualified()) == ("fail", "slow-rail")


@pytest.mark.parametrize(("code", "status"), [("dcgm", "unknown"), ("gpu-matmul", "warn")])
def test_a_doubtful_test_of_the_node_itself_holds_it_back(code, status):
    assert result(qualified(findings=[new_finding(code, "m", status=status, node=NEW)])) == ("untested", code)


@pytest.mark.parametrize("code", ["interrupted", "socket-fallback", "gpu-unused"])
def test_what_befalls_the_whole_run_releases_nobody(code):
    assert result(qualified(findings=[new_finding(code, "m")])) == ("untested", code)


def test_a_peers_hang_beside_a_faulty_candidate_is_not_held_against_it():
    record = qualified({NEW: 0.5}, findings=[new_finding("rank-hung", "m", node=PEER)])
    assert [finding for finding in record.findings if finding.node == PEER] == []


@pytest.mark.parametrize(("node", "status"), [(NEW, "warn"), (OTHER, "fail")])
def test_without_a_faulty_candidate_a_peers_fault_is_shown_as_a_warning(node, status):
    seen = [new_finding("gpu-xid", "m", status=status, node=node), new_finding("rank-hung", "m", node=PEER)]
    assert [(f.code, f.status) for f in qualified(findings=seen).findings if f.node == PEER] == [("rank-hung", "warn")]


def test_a_failure_among_other_nodes_holds_no_candidate_back():
    assert result(qualified(findings=[new_finding("slow-link", "m", status="fail", nodes=[PEER, OTHER])])) == ("pass",)


@pytest.mark.parametrize(
    ("other", "general", "expected"),
    [
        ({"code": "dead-node", "node": "b"}, "rank-hung", "pass"),
        ({"code": "dead-node", "node": "b"}, "socket-fallback", "untested"),
        ({"code": "slow-node", "node": "b"}, "rank-hung", "untested"),
        ({"code": "dead-link", "nodes": ["b", "c"]}, "rank-hung", "untested"),
    ],
)
def test_only_another_candidate_that_is_dead_explains_a_failure_of_the_launch(other, general, expected):
    record = qualified()
    record.config["qualify"]["nodes"].append("b")
    record.findings += [new_finding(message="m", status="fail", **other), new_finding(general, "m", status="fail")]
    assert qualification.qualify(record).acceptance[0].result == expected


def test_a_run_that_ends_well_without_testing_its_rails_releases_nobody():
    record = qualified()
    record.findings = [finding for finding in record.findings if finding.code != "rails"]
    assert result(qualification.qualify(record)) == ("untested", "pairs-untested")


@pytest.mark.parametrize(
    ("earlier", "expected"),
    [({}, "untested"), ({"node": "x"}, "pass"), ({"result": "fail"}, "pass"), ({"cell": "x"}, "pass")],
)
def test_peers_are_held_only_to_their_own_passes_of_the_same_test(earlier, expected):
    record = qualified()
    faster = replace(next(r for r in node_results(record) if r.node == PEER), rails={0: 100.0}, result="pass")
    assert qualification.qualify(record, [replace(faster, **earlier)]).acceptance[0].result == expected


def test_the_history_shows_each_nodes_rails_and_the_repeat_offender(tmp_path, invoke):
    for night, share in enumerate((1, 0.5, 0.5, 1, 0.5)):
        qualified({NEW: share}, history=tmp_path, night=night)
    trend = trend_of(Archive(Store(str(tmp_path), None), "local"))
    node = trend.nodes[0]
    assert (node.failures, node.failing, node.last_passed) == (2, True, FIRST_NIGHT + timedelta(days=3))
    assert [round(one.rails[3] / 47, 0 if one.result == "pass" else 1) for one in node.results] == [1, 0.5, 0.5, 1, 0.5]
    known = prepared(Config(profile="qualify", qualify={"nodes": ["x"]}, history={"url": str(tmp_path)})).qualifying
    assert (known.last_failed, sorted(known.last_passed), trend.runs) == ([NEW], [NEW, PEER, OTHER], [])
    done = invoke("history", tmp_path, "--node", NEW, "--out", tmp_path / ".page")
    assert "2 times" in done.stdout and PEER not in done.stdout, done.stderr


def test_a_candidates_row_has_its_own_serials():
    record = qualified()
    record.facts = [replace(facts, gpus=[Gpu(index=0, serial=facts.node)]) for facts in reversed(record.facts)]
    assert qualification.qualify(record).acceptance[0].gpu_serials == [NEW]


def test_a_ticket_names_the_part():
    record = qualified({NEW: 0.5})
    port = Port(device="mlx5_3", port=1, guid="0002:c903", firmware="28.39", pci_address="0000:9b:00.0")
    record.facts[0] = replace(record.facts[0], ports=[replace(port, cabled_to="port 7 of the switch leaf2")])
    record.findings = [replace(finding, device="mlx5_3") for finding in record.findings]
    (text,) = map(ticket_markdown, tickets(record))
    assert "| mlx5_3 | 0002:c903 | 0000:9b:00.0 | 28.39 | port 7 of the switch leaf2 |" in text
    assert f"{NEW} with {PEER}, rail 0" in text and f"ib_write_bw -d mlx5_3 -D 10 --report_gbits {PEER}" in text


def dcgm(version, category, **one):
    tests = [{"name": "memory", "results": [one, {"status": "Skip"}]}]
    root = "DCGM GPU Diagnostic" if version == 3 else "DCGM Diagnostic"
    return "A line before\n" + json.dumps({root: {"test_categories": [{"category": category, "tests": tests}]}})


GPU_1 = {"entity_group": "GPU", "entity_id": 1}


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (dcgm(3, "Hardware", status="Pass", gpu_id="0"), ("pass", None)),
        (dcgm(3, "Hardware", status="Fail", gpu_id="3", warnings="ECC errors"), ("fail", "gpu3")),
        (dcgm(3, "Deployment", status="Fail", warnings=[{"warning": "Persistence mode"}]), ("warn", None)),
        (dcgm(4, "Deployment", status="Fail", warnings=[{"error_severity": 2}], **GPU_1), ("fail", "gpu1")),
        (dcgm(4, "Stress", status="Fail", warnings=[{"error_severity": 5}], **GPU_1), ("warn", "gpu1")),
        (dcgm(4, "Stress", status="Pass", warnings=[{"warning": "Xid"}], **GPU_1), ("warn", "gpu1")),
        (dcgm(4, "Stress", status="Skip", **GPU_1), ("unknown", None)),
        ('{"DCGM Diagnostic": {"runtime_error": "no"}}', ("unknown", None)),
        ("Error: unable to establish a connection to the specified host", ("unknown", None)),
    ],
)
def test_dcgms_json(output, expected):
    assert [(f.code, f.status, f.device) for f in judge_diagnostics(output)] == [("dcgm", *expected)]
