"""The search inside the sweep's own pods, with one node's link shaped slower than the others'."""

from tests.support.cluster.runs import alarms, explain, only

SEARCH = {"locate": "always", "sweep.min_bytes": "1M", "sweep.max_bytes": "1M"}


def test_the_slow_node_is_named_alone(runs, cluster, nodes, limit_link):
    *healthy, slow = cluster.nodes
    rack = {node: f"rack{place % 2}" for place, node in enumerate(cluster.nodes)}
    for node in cluster.nodes:
        nodes.set_labels(node, {"example.com/rack": rack[node]})
    runs.preflight(SEARCH | {"search.topology_label": "example.com/rack"}, nodes=len(cluster.nodes))
    for node in cluster.nodes:
        limit_link(node, 30 if node == slow else 40)
    record = runs.sweep()

    assert [(finding.code, finding.node) for finding in alarms(record)] == [("slow-node", slow)], explain(record)
    assert only(record, "blame-removed").status == "pass"
    assert [sorted(m.nodes) for m in record.scaling_measurements] == [healthy]
    spans = {(m.purpose, len({rack[node] for node in m.nodes})) for m in record.pair_measurements}
    assert {span for span in spans if span[0] in ("survey", "across")} == {("survey", 1), ("across", 2)}
