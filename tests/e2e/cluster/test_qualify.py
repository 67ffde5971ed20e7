"""Tainted nodes against borrowed peers, on shaped links."""

import json
import signal
from datetime import datetime

import pytest

from nccl_sweep.components import steps
from nccl_sweep.components.kube.nodes import parse_node
from nccl_sweep.components.model.errors import CannotComplete
from tests.support.cluster.runs import HASTY, explain
from tests.support.waiting import wait_until

TAINT = "nccl-sweep/unqualified"
QUALIFY = HASTY | {"profile": "qualify", "sweep.max_bytes": "1M"}


def state(cluster, name):
    """Its taints, and our condition's status and reason."""
    node = cluster.node(name)
    ours = [c for c in node["status"]["conditions"] if c["type"] == "NcclSweepQualified"]
    return [t["key"] for t in node["spec"].get("taints", [])], *(c[key] for c in ours for key in ("status", "reason"))


@pytest.fixture
def shaped(cluster, nodes, limit_link):
    def shape(**slow):
        for node in cluster.nodes:
            limit_link(node, 80 * slow.get(node, 1))

    return shape


@pytest.mark.timeout(900)
def test_under_argo_only_the_healthy_node_is_released(site, cluster, lab, nodes, shaped, runs, namespace):
    *peers, healthy, slow = cluster.nodes
    site.install(qualify={"enabled": True}, sweep={"backend": "gloo", "ranks_per_node": 1, "cell_timeout_s": 15})
    done, idle = site.submit("--pipeline=qualify", "--wait")
    assert (done.returncode, idle.exit_codes(), site.server.received) == (0, {"plan": 0, "cleanup": 0}, []), (
        idle.describe()
    )

    for node in (healthy, slow):
        nodes.taint(node, TAINT)
    nodes.taint(healthy, "example.com/theirs", effect="PreferNoSchedule")
    waiting = [runs.occupy(node, namespace, wait=False) for node in (healthy, slow)]
    shaped(**{slow: 0.75})
    done, run = site.submit("--pipeline=qualify", "--wait")
    assert done.returncode == 1, run.describe()
    assert [state(cluster, node) for node in cluster.nodes] == [
        ([],),
        ([],),
        (["example.com/theirs"], "True", "Passed"),
        ([TAINT], "False", "SlowNode"),
    ], run.describe()
    wait_until(lambda: cluster.api.refresh(waiting[0])["status"]["phase"] == "Running", "the waiting pod")
    assert cluster.api.refresh(waiting[1])["status"]["phase"] == "Pending"
    assert "QualificationFailed" in cluster.kubectl("describe", "node", slow)
    assert [ticket["node"] for ticket in json.loads(site.artifact(run, "tickets_json"))] == [slow]

    cluster.api.delete(waiting[0])
    first = run
    with lab.dead_fabric(healthy):  # a node in service, which is named
        done, run = site.submit("--pipeline=qualify", "--wait", candidates=healthy)
    assert state(cluster, healthy) == (["example.com/theirs", TAINT], "False", "DeadNode"), run.describe()
    assert f"Repair ticket: {healthy}" in site.artifact(run, "tickets")
    findings = json.loads(site.artifact(run, "record"))["findings"]
    assert [f for f in findings if f["status"] in ("warn", "fail") and {f["node"], *f["nodes"]} & {*peers}] == []
    assert [state(cluster, node) for node in peers] == [([],)] * 2
    started, ended = (datetime.fromisoformat(first.step("sweep")[key]) for key in ("startedAt", "finishedAt"))
    print(first.log("plan"), f"The sweep step took {ended - started}.")


def test_with_a_slow_peer_it_is_released_by_the_last_step_and_only_on_fresh_evidence(runs, cluster, nodes, shaped):
    new, slow, _ = cluster.nodes[:3]
    nodes.taint(new, TAINT)
    shaped(**{slow: 0.6})
    plan_path, record_path = runs.folder / "plan.json", runs.record_path
    runs.run(QUALIFY, nodes=3)
    steps.analyze(plan_path, record_path, record_path)
    steps.report(record_path, runs.folder)
    assert state(cluster, new) == ([TAINT],)

    plan = json.loads(text := plan_path.read_text())
    plan["qualifying"]["boots"][new] = "an earlier boot"
    plan_path.write_text(json.dumps(plan))
    with pytest.raises(CannotComplete, match="rebooted"):
        steps.notify(plan_path, record_path)
    assert state(cluster, new) == ([TAINT],)
    plan_path.write_text(text)
    steps.notify(plan_path, record_path)
    assert state(cluster, new) == ([], "True", "Passed"), explain(runs.record())
    assert [f.nodes for f in runs.record().findings if f.code == "slow-peers"] == [cluster.nodes[1:3]]


def test_a_gpu_that_failed_is_not_tried_again_until_a_reboot(runs, cluster, nodes):
    for node, reason, is_same_boot in zip(
        cluster.nodes, ("Dcgm", "Dcgm", "SlowRail"), (True, False, True), strict=False
    ):
        nodes.taint(node, TAINT)
        message = parse_node(cluster.node(node)).boot * is_same_boot
        condition = {"type": "NcclSweepQualified", "status": "False", "reason": reason, "message": message}
        cluster.kubectl(
            "patch", "node", node, "--subresource=status", "-p", json.dumps({"status": {"conditions": [condition]}})
        )
    assert runs.plan(QUALIFY, nodes=4).config.qualify.nodes == cluster.nodes[1:3]


def test_with_busy_peers_nothing_is_evicted_and_the_node_says_why(runs, cluster, nodes, make_namespace):
    new, *others = cluster.nodes
    nodes.taint(new, TAINT)
    theirs = [runs.occupy(node, space) for space in [make_namespace()] for node in others[:2]]
    with runs.command(QUALIFY | {"kubernetes.priority_class": "system-cluster-critical"}, 4, "qualify") as command:
        output = command.communicate()[0]
    assert (command.returncode, state(cluster, new)) == (3, ([TAINT], "Unknown", "NoPeers")), output
    assert not any(cluster.api.refresh(pod)["metadata"].get("deletionTimestamp") for pod in theirs)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_stopped_changes_no_node(runs, cluster, nodes, shaped, number):
    nodes.taint(new := cluster.nodes[0], TAINT)
    shaped()
    with runs.command(QUALIFY, 3, "qualify") as command:
        wait_until(lambda: runs.record_path.exists() and runs.record().pair_measurements, "a pair test")
        command.send_signal(number)
        command.communicate()
    assert [state(cluster, node) for node in (new, cluster.nodes[1])] == [([TAINT],), ([],)]


def test_beyond_the_cap_no_node_is_held_back(runs, cluster, nodes):
    failing = {"expect.gpus": 8, "checks": {"gpu-count": "fail"}, "qualify.max_held_nodes": 1}
    with runs.command(QUALIFY | failing | {"qualify.nodes": cluster.nodes[:2]}, 4, "qualify") as command:
        output = command.communicate()[0]
    assert (command.returncode, [state(cluster, node) for node in cluster.nodes[:2]]) == (1, [([],)] * 2), output
    assert "2 nodes failed" in cluster.kubectl("describe", "node", cluster.nodes[0])
