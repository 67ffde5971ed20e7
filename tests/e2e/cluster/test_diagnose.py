"""`diagnose --job` on a user's own Job."""

import json

from tests.support.waiting import wait_until

SCRIPT = """
echo "$HOSTNAME:7:7 [0] NCCL INFO comm 0x1 rank $JOB_COMPLETION_INDEX nRanks 2 nNodes 2 localRanks 1"
[ $JOB_COMPLETION_INDEX = 0 ] || echo "[rank1]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
"""


def test_the_pods_logs_are_collected_and_the_node_is_named(cluster, namespace, invoke):
    pod = {
        "restartPolicy": "Never",
        "containers": [{"name": "a", "image": cluster.images.worker, "command": ["bash", "-c", SCRIPT]}],
    }
    spec = {"completionMode": "Indexed", "completions": 2, "parallelism": 2, "template": {"spec": pod}}
    job = cluster.api.create(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}, "spec": spec}, namespace
    )
    wait_until(lambda: cluster.api.refresh(job)["status"].get("succeeded") == 2, "the job")
    (node,) = (pod["spec"]["nodeName"] for pod in cluster.pods(namespace) if pod["spec"]["hostname"] == "train-1")
    where = ["--namespace", namespace, "--kubeconfig", cluster.kubeconfig, "--json"]

    result = json.loads(invoke("diagnose", "--job", "job/train", *where).stdout)
    assert (result["findings"][0]["code"], result["findings"][0]["node"]) == ("out-of-memory", node)
    assert result["next_command"] == f"nccl-sweep qualify auto-job --node {node}"
    assert invoke("diagnose", "--job", "pytorchjob/train", *where).returncode == 2
