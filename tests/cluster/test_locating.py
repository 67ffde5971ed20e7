"""The search inside the sweep's own pods, with one node's link shaped slower than the others'."""

from tests.cluster.runs import alarms, explain, only

SEARCH = {"locate": "always", "sweep.min_bytes": "1M", "sweep.max_bytes": "1M"}


def test_the_slow_node_is_named_alone(runs, cluster, limit_link):
    *sound, slow = cluster.nodes
    runs.preflight(SEARCH, nodes=len(cluster.nodes))
    for node in cluster.nodes:
        limit_link(node, 30 if node == slow else 40)
    record = runs.sweep()

    assert [(finding.code, finding.node) for finding in alarms(record)] == [("slow-node", slow)], explain(record)
    assert only(record, "blame-removed").status == "pass"
    assert [sorted(m.nodes) for m in record.scaling_measurements] == [sound]
