"""The label on blamed nodes."""

import pytest

from nccl_sweep.components.model.loading import load_config
from tests.support.swept_records import announce, checked, fault, swept


@pytest.fixture
def labels_after(cluster, nodes):
    def after(record, *overrides):
        announce(load_config("tcp-job", [f"kubernetes.kubeconfig={cluster.kubeconfig}", *overrides]), record, None)
        labels = {name: cluster.node(name)["metadata"]["labels"].get("nccl-sweep/blamed") for name in cluster.nodes}
        return {name: code for name, code in labels.items() if code}

    return after


def test_a_label_is_asked_for_and_stays_until_the_node_passes_what_it_failed(cluster, labels_after):
    (a, b, c), on = cluster.nodes[:3], "notify.label_nodes=true"
    assert labels_after(swept([a, b, c], [fault(a)])) == {}
    assert labels_after(swept([a, b, c], [fault(a)]), on) == {a: "slow-node"}
    assert labels_after(checked([a, b, c], [fault(a, "ecc"), fault(b, "ecc")]), on) == {a: "slow-node", b: "ecc"}
    assert labels_after(checked([a, b, c]), on) == {a: "slow-node"}
    assert labels_after(swept([b, c]), on) == {a: "slow-node"}
    assert labels_after(swept([a, b, c], complete=False), on) == {a: "slow-node"}
    assert labels_after(swept([a, b, c]), on) == {}


def test_beyond_the_cap_no_node_is_labelled(cluster, labels_after, capsys):
    record = swept(cluster.nodes, map(fault, cluster.nodes[:2]))
    assert labels_after(record, "notify={label_nodes: true, max_labelled_nodes: 1}") == {}
    assert "2 are blamed, and notify.max_labelled_nodes is 1" in capsys.readouterr().err
