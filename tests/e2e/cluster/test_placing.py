"""Which nodes a job gets: groups, cordons, the oldest first, queues, and pools that start from nothing."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from nccl_sweep.components import steps
from nccl_sweep.components.model.plan import read_plan, write_plan
from tests.support.cluster.cluster import GPU
from tests.support.cluster.runs import ALONE, assert_swept, explain, only
from tests.support.waiting import wait_until

ZONE = "topology.kubernetes.io/zone"


def test_a_mixed_selection_is_swept_in_groups(runs, cluster, nodes, leftovers):
    one, two, three, four = cluster.nodes[:4]
    for node, zone in ((one, "a"), (two, "a"), (three, "b"), (four, "c")):
        nodes.set_labels(node, {ZONE: zone, "rack": f"rack-{node}", "node.kubernetes.io/instance-type": "small"})
    nodes.cordon(four)

    record = runs.run(
        ALONE | {"search.topology_label": "rack", "kubernetes.node_names": [one, two, three, four, "ghost"]}
    )

    first, second = record.groups()
    assert_swept(first, [one, two])
    assert_swept(second, [three])
    assert (first.site.zone, second.site.zone, second.site.machine_type) == ("a", "b", "small")
    assert first.site.topology == {"rack": [f"rack-{one}", f"rack-{two}"]}
    assert first.selected_nodes == [one, two, four, "ghost"]
    assert (only(first, "node-skipped").node, only(first, "node-missing").node) == (four, "ghost")
    assert leftovers(runs.namespace) == []


def test_a_run_that_most_nodes_are_kept_from_is_no_pass(runs, cluster, nodes):
    for node in cluster.nodes[1:3]:
        nodes.cordon(node)
    checked = runs.preflight(ALONE, nodes=3)
    runs.sweep()
    steps.analyze(runs.folder / "plan.json", runs.record_path, runs.record_path)

    assert (checked.verdict, runs.record().verdict) == ("incomplete", "incomplete"), explain(runs.record())
    assert "not checked" in only(checked, "low-coverage").message
    assert "no pair of nodes" in only(runs.record(), "low-coverage").message


def test_the_node_swept_longest_ago_is_preferred_and_one_short_of_gpus_is_left_out(runs, cluster, nodes):
    for node in cluster.nodes[:3]:
        nodes.set_capacity(node, {GPU: 8})
    nodes.set_capacity(cluster.nodes[3], {GPU: 7})
    runs.preflight(ALONE | {"nodes": 1}, nodes=4)
    plan = read_plan(runs.folder / "plan.json")
    plan.last_swept = {
        node: datetime(2026, 1, day, tzinfo=UTC) for node, day in zip(cluster.nodes, (4, 2, 3, 1), strict=False)
    }
    write_plan(plan, runs.folder / "plan.json")

    record = runs.sweep()

    assert record.nodes == [cluster.nodes[1]], explain(record)
    short = only(record, "device-not-offered")
    assert (short.node, record.verdict) == (cluster.nodes[3], "fail")
    assert f"7 of {GPU} where 8 are expected" in short.message


def test_acceptance_takes_a_cordoned_and_tainted_node(runs, cluster, nodes):
    nodes.cordon(cluster.nodes[0])
    nodes.taint(cluster.nodes[0], "example.com/new", effect="NoExecute")

    record = runs.run(ALONE | {"profile": "acceptance", "locate": "auto", "acceptance.soak_s": 1}, nodes=1)

    assert record.complete and record.nodes == cluster.nodes[:1], explain(record)


def test_a_pool_that_starts_from_nothing(runs, cluster, nodes, leftovers):
    """The test is the autoscaler: it says that a node is coming, and brings it once the run says that it waits."""
    settings = {"kubernetes.node_selector": {"pool": "new"}, "kubernetes.gpus_per_node": 1}
    assert only(runs.preflight(ALONE | settings, nodes=0), "no-nodes")
    with ThreadPoolExecutor() as pool:
        sweeping = pool.submit(runs.sweep)
        pod = wait_until(runs.workers, "a pending worker")[0]["metadata"]
        event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "scale-up"}, "reason": "TriggeredScaleUp"}
        subject = {"kind": "Pod", "name": pod["name"], "namespace": runs.namespace}
        cluster.api.create(event | {"involvedObject": subject, "type": "Normal"}, runs.namespace)
        wait_until(lambda: any(p.phase == "waiting for new nodes" for p in runs.progress), "the wait to be told")
        nodes.set_labels(cluster.nodes[2], {"pool": "new", ZONE: "b"})
        record = sweeping.result()

    assert_swept(record, [cluster.nodes[2]])
    assert (record.site.zone, record.selected_nodes) == ("b", [cluster.nodes[2]])
    assert leftovers(runs.namespace) == []
