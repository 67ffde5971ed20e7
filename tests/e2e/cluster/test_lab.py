"""The test cluster does what the other tests rely on."""

import pytest
import urllib3
from kubernetes import client, config

from tests.support.cluster.cluster import GPU
from tests.support.waiting import wait_until


def test_an_object_that_is_left_is_seen(cluster, namespace):
    cluster.api.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "left"}}, namespace)
    assert cluster.leftovers(namespace, timeout_s=0) == ["Secret/left"]


@pytest.mark.usefixtures("lab")
def test_each_image_holds_what_its_name_says(cluster, namespace):
    script = """
    for name in torch nccl_sweep; do
      python3 -c "import importlib.util as u; u.find_spec('$name') and print('$name')" 2>/dev/null
    done
    for name in python3 mpirun sshd; do command -v $name >/dev/null && echo $name; done
    """
    expected = {
        cluster.images.steps: "torch nccl_sweep python3 mpirun sshd",
        cluster.images.worker: "torch python3 mpirun sshd",
        cluster.images.no_torch: "python3 mpirun sshd",
        cluster.images.no_python: "mpirun sshd",
    }
    containers = [
        {"name": f"c{i}", "image": image, "command": ["sh", "-c", script]} for i, image in enumerate(expected)
    ]
    spec = {"restartPolicy": "Never", "containers": containers}
    pod = cluster.api.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec},
        namespace,
    )
    wait_until(
        lambda: cluster.api.refresh(pod)["status"]["phase"] == "Succeeded",
        lambda: cluster.describe(namespace),
    )
    seen = {c["image"]: " ".join(cluster.log(namespace, "p", c["name"]).split()) for c in containers}
    assert seen == expected


def test_node_changes_are_undone(cluster, nodes):
    def state():
        node = cluster.node(cluster.nodes[0])
        return node["metadata"]["labels"], node["status"]["allocatable"]

    before = state()
    nodes.set_labels(cluster.nodes[0], {"rack": "7"})
    nodes.set_capacity(cluster.nodes[0], {GPU: 8, "vpc.amazonaws.com/efa": 4})
    labels, allocatable = state()
    assert (labels["rack"], allocatable[GPU]) == ("7", "8")
    nodes.undo()
    assert state() == before


def test_a_service_account_has_only_its_own_rights(namespace, kubeconfig_for):
    core = client.CoreV1Api(config.new_client_from_config(str(kubeconfig_for(namespace, "default"))))
    with pytest.raises(client.ApiException, match=f"serviceaccount:{namespace}:default.* cannot list"):
        core.list_node()


def test_the_api_server_can_be_taken_away(api_proxy):
    core = client.CoreV1Api(config.new_client_from_config(str(api_proxy.kubeconfig)))
    watch = core.list_node(watch=True, _preload_content=False)
    with api_proxy.away():
        with pytest.raises(urllib3.exceptions.HTTPError):
            watch.read()
        with pytest.raises(urllib3.exceptions.HTTPError):
            core.list_node()
    assert core.list_node().items
