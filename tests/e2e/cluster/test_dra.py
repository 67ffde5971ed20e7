"""Nodes that offer their devices only through ResourceSlices, under the real scheduler and kubelets."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from nccl_sweep.components.model.loading import parse_config
from tests.support.cluster.cluster import GPU
from tests.support.cluster.crds import any_fields
from tests.support.cluster.runs import assert_swept
from tests.support.waiting import wait_until

DRA = "resource.k8s.io/v1"
IMEX = "compute-domain.nvidia.com"
CLASSES = {"gpu.nvidia.com": "gpu.nvidia.com", "dranet": "dra.net", "channel": IMEX}
ROOT = "resource.kubernetes.io/pcieRoot"


def devices(driver):
    """Four GPUs and a MIG slice; four RDMA NICs, on the GPUs' PCIe roots in reverse, and a plain one; one channel."""
    attributes = {
        "gpu.nvidia.com": [
            *({"type": {"string": "gpu"}, ROOT: {"string": f"pci{n}"}} for n in range(4)),
            {"type": {"string": "mig"}},
        ],
        "dra.net": [{}, *({"dra.net/rdma": {"bool": True}, ROOT: {"string": f"pci{3 - n}"}} for n in range(4))],
        IMEX: [{}],
    }
    return [{"name": f"device-{n}", "attributes": own} for n, own in enumerate(attributes[driver])]


@pytest.fixture
def dra_nodes(cluster, lab, nodes):
    def create(kind, name, spec):
        stack.callback(
            cluster.api.delete,
            cluster.api.create({"apiVersion": DRA, "kind": kind, "metadata": {"name": name}, "spec": spec}),
        )

    with contextlib.ExitStack() as stack:
        for name, driver in CLASSES.items():
            only_gpus = f' && device.attributes["{driver}"].type == "gpu"' * (name == driver)
            create(
                "DeviceClass", name, {"selectors": [{"cel": {"expression": f'device.driver == "{driver}"{only_gpus}'}}]}
            )
        for node in cluster.nodes:
            nodes.set_capacity(node, {GPU: None})
        for node in cluster.nodes[:2]:
            stack.enter_context(lab.dra_drivers(node, *CLASSES.values()))
            for driver in CLASSES.values():
                pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
                create(
                    "ResourceSlice",
                    f"{node}-{driver}",
                    {"driver": driver, "nodeName": node, "pool": pool, "devices": devices(driver)},
                )
        yield cluster.nodes[:2]


def allocated(runs):
    """Once the workers run: the devices of each claim, by driver."""
    wait_until(
        lambda: [pod["status"]["phase"] for pod in runs.workers()] == ["Running"] * 2,
        lambda: runs.cluster.describe(runs.namespace),
    )
    claims = runs.cluster.api.list(DRA, "ResourceClaim", runs.namespace)
    return sorted(
        [(one["driver"], one["device"]) for one in claim["status"]["allocation"]["devices"]["results"]]
        for claim in claims
    )


def test_a_rack_without_a_device_plugin_is_swept_and_no_claim_is_left(
    runs, cluster, nodes, dra_nodes, define, leftovers
):
    """The test is the ComputeDomain's controller."""
    define(any_fields("resource.nvidia.com/v1beta1", "ComputeDomain", "computedomains"))
    for node in dra_nodes:
        nodes.set_labels(node, {"nvidia.com/gpu.clique": "abc.1", "cloud.google.com/gce-topology-block": "b"})
    runs.preflight(nodes=0)
    with ThreadPoolExecutor() as pool:
        sweeping = pool.submit(runs.sweep)
        (domain,) = wait_until(
            lambda: cluster.api.list("resource.nvidia.com/v1beta1", "ComputeDomain", runs.namespace), "a ComputeDomain"
        )
        owner = {key: domain["metadata"][key] for key in ("name", "uid")} | {
            "apiVersion": "resource.nvidia.com/v1beta1",
            "kind": "ComputeDomain",
        }
        metadata = domain["spec"]["channel"]["resourceClaimTemplate"] | {"ownerReferences": [owner]}
        spec = {"spec": {"devices": {"requests": [{"name": "channel", "exactly": {"deviceClassName": "channel"}}]}}}
        cluster.api.create(
            {"apiVersion": DRA, "kind": "ResourceClaimTemplate", "metadata": metadata, "spec": spec}, runs.namespace
        )
        claims, record = allocated(runs), sweeping.result()

    assert_swept(record, dra_nodes)
    assert claims == [[(IMEX, "device-0")]] * 2 + [[("gpu.nvidia.com", f"device-{n}") for n in range(4)]] * 2
    assert record.site.places == {node: {"cloud.google.com/gce-topology-block": "b"} for node in dra_nodes}
    assert leftovers(runs.namespace) == []


def test_a_pod_that_takes_some_gpus_gets_the_nics_beside_them(runs, dra_nodes, leftovers):
    settings = {"launcher": "statefulset", "fabric": "roce", "kubernetes.gpus_per_node": 2}
    runs.preflight(settings | {"checks": {"rdma-port-state": "off", "rdma-port-count": "off"}})
    with ThreadPoolExecutor() as pool:
        sweeping = pool.submit(runs.sweep)
        claims = allocated(runs)
        sweeping.result()

    beside = [
        ("gpu.nvidia.com", "device-0"),
        ("dra.net", "device-4"),
        ("gpu.nvidia.com", "device-1"),
        ("dra.net", "device-3"),
    ]
    assert claims == [beside] * 2
    assert leftovers(runs.namespace) == []


def test_init_recognises_such_a_cluster(cluster, dra_nodes, namespace, invoke):
    done = invoke("init", "--kubeconfig", cluster.kubeconfig, "--namespace", namespace)
    dra = parse_config(done.stdout, "written").kubernetes.dra
    assert (dra.gpu_class, dra.nic_class) == ("gpu.nvidia.com", "dranet"), done.stderr
