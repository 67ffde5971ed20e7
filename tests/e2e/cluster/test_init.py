from nccl_sweep.components.launch.manifests.render import render
from nccl_sweep.components.model.loading import parse_config
from tests.support.cluster.crds import any_fields

INSTANCE_TYPE = "node.kubernetes.io/instance-type"


def test_init_describes_the_commonest_gpu_nodes(cluster, nodes, define, namespace, invoke):
    define(any_fields("kubeflow.org/v1", "PyTorchJob", "pytorchjobs"))
    define(any_fields("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", "network-attachment-definitions"))
    for node in cluster.nodes[1:]:
        nodes.set_labels(node, {INSTANCE_TYPE: "Standard_ND96isr_H100_v5"})
        nodes.taint(node, "sku", "gpu")
    for node in cluster.nodes[2:]:  # the first of the pool has lost its NICs
        nodes.set_capacity(node, {"nvidia.com/hostdev": 8})
    for name, resource in (("ib", "nvidia.com/hostdev"), ("storage", "example.com/other")):
        metadata = {"name": name, "annotations": {"k8s.v1.cni.cncf.io/resourceName": resource}}
        attachment = {"apiVersion": "k8s.cni.cncf.io/v1", "kind": "NetworkAttachmentDefinition", "metadata": metadata}
        cluster.api.create(attachment, namespace)

    result = invoke("init", "--kubeconfig", cluster.kubeconfig, "--namespace", namespace)

    assert result.returncode == 0, result.stderr
    config = parse_config(result.stdout, "written")
    kube = config.kubernetes
    assert (config.launcher, config.fabric, config.machine) == ("pytorchjob", "infiniband", "nd-h100-v5")
    assert (kube.namespace, kube.node_selector) == (namespace, {INSTANCE_TYPE: "Standard_ND96isr_H100_v5"})
    assert (kube.rdma.resource, kube.rdma.networks) == ("nvidia.com/hostdev", ["ib"])
    assert kube.tolerations == [{"key": "sku", "value": "gpu", "effect": "NoSchedule"}]
    assert "There are also 1 of no type" in result.stdout
    assert "PyTorchJob" in [one["kind"] for one in render(config)]
