"""The test cluster does what the other tests rely on."""

import pytest
import urllib3
from kubernetes import client, config

from tests.cluster.api import has_condition
from tests.cluster.cluster import GPU
from tests.cluster.waiting import wait_until

ALL_REDUCE = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo", "tcp://sum-0.peers:29500", rank=int(os.environ["JOB_COMPLETION_INDEX"]), world_size=3)
ones = torch.ones(1_500_000)
dist.barrier()
start = time.perf_counter()
dist.all_reduce(ones)
dist.barrier()
print(ones.mean().item(), time.perf_counter() - start)
dist.destroy_process_group()
"""


def test_three_unprivileged_pods_all_reduce_no_faster_than_their_links(cluster, baseline_namespace, limit_link):
    namespace, api = baseline_namespace, cluster.api
    for node in cluster.nodes:
        limit_link(node, 80)
    labels = {"app": "sum"}
    peers = {"clusterIP": "None", "selector": labels, "publishNotReadyAddresses": True}
    api.create(
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "peers"},
            "spec": peers,
        },
        namespace,
    )
    container = {
        "name": "rank",
        "image": cluster.images.worker,
        "command": ["python3", "-c", ALL_REDUCE],
        "resources": {"limits": {GPU: 1}},
        "securityContext": {"runAsUser": 65532},
    }
    pod = {"subdomain": "peers", "restartPolicy": "Never", "containers": [container]}
    spec = {
        "completionMode": "Indexed",
        "completions": 3,
        "parallelism": 3,
        "backoffLimit": 0,
    }
    spec["template"] = {"metadata": {"labels": labels}, "spec": pod}
    job = api.create(
        {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": "sum"},
            "spec": spec,
        },
        namespace,
    )

    wait_until(
        lambda: has_condition(api.refresh(job), "Complete", "Failed"),
        lambda: cluster.describe(namespace),
    )

    assert has_condition(api.refresh(job), "Complete"), cluster.describe(namespace)
    pods = cluster.pods(namespace)
    assert len({pod["spec"]["nodeName"] for pod in pods}) == 3
    mean, time_s = map(float, cluster.log(namespace, pods[0]["metadata"]["name"]).split()[-2:])
    assert mean == 3
    assert time_s > 0.6  # each rank sends 8 MB, at 10 MB/s
    api.delete(job)
    assert cluster.leftovers(namespace, keep=[o for o in cluster.objects(namespace) if "/peers" in o]) == []
    assert "Service/peers" in cluster.leftovers(namespace, timeout_s=0)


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
