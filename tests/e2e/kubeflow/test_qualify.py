"""The pipeline `qualify`, whose steps Kubeflow starts only if `plan` finds a candidate."""

import pytest

from tests.support.cluster.cluster import Cluster, Images, NodeChanges
from tests.support.kubeflow.installation import RUN_TIMEOUT_S

pytestmark = pytest.mark.timeout(2 * RUN_TIMEOUT_S)


@pytest.fixture
def cluster(kubeflow):
    cluster = Cluster(kubeflow.kubeconfig, Images())
    yield cluster
    cluster.client.close()


@pytest.fixture
def nodes(cluster):
    changes = NodeChanges(cluster)
    yield changes
    changes.undo()


def test_a_named_installation_is_idle_until_a_node_is_tainted_and_then_releases_it(kubeflow, cluster, nodes):
    kubeflow.install(
        *("--engine", "kubeflow", "--name", kubeflow.name, "--kfp-version", "2.17"),
        nodes=3,
        qualify={"enabled": True},
        search={"min_loss_percent": 50},  # these links are as fast as the CPU happens to be
        steps={"labels": {"team": "fabric"}, "tolerations": [{"key": "tools", "operator": "Exists"}]},
    )
    kubeflow.client.upload_pipeline(str(kubeflow.compiled / "kubeflow-qualify.yaml"), f"{kubeflow.name}-qualify")

    def qualify():
        done = kubeflow.command("submit", "--installation", kubeflow.name, "--pipeline", "qualify", "--wait")
        assert done.returncode == 0, done.stderr
        return kubeflow.steps(done.stdout.split()[-1])  # after the link that the upload printed

    assert qualify().keys() == {"plan", "deadline", "cleanup"}

    nodes.taint(new := cluster.nodes[-1], "nccl-sweep/unqualified")
    steps = qualify()
    node = cluster.node(new)
    assert not node["spec"].get("taints")
    assert [c["status"] for c in node["status"]["conditions"] if c["type"] == "NcclSweepQualified"] == ["True"]
    assert steps.keys() >= {"sweep", "report", "notify", "gate"}
    for pod in steps.values():
        assert pod["metadata"]["labels"]["team"] == "fabric"
        assert "tools" in [toleration["key"] for toleration in pod["spec"]["tolerations"]]
