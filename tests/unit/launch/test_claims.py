"""What workers claim through DRA, and what they get on GKE's gIB."""

import json
from dataclasses import replace

import pytest

from nccl_sweep.components.kube.dra import ALIGNMENTS, Offer
from nccl_sweep.components.kube.nodes import DRA_NICS, Node
from nccl_sweep.components.launch.manifests.claims import claim_objects
from nccl_sweep.components.launch.manifests.launchers import LAUNCHERS
from nccl_sweep.components.launch.manifests.placement import hardware_of
from nccl_sweep.components.launch.manifests.render import example_launch
from nccl_sweep.components.launch.manifests.template import image
from nccl_sweep.components.model.loading import load_config
from tests.support.objects import rendered, worker, workers

ROOT, SOCKET = ALIGNMENTS
H100 = Offer([{ROOT: n} for n in range(8)], [{ROOT: n} for n in range(8)], "dranet")
P4D = Offer([{ROOT: n // 2} for n in range(8)], [{ROOT: n} for n in range(4)], "efa.networking.k8s.aws")
GB200 = Offer([{ROOT: n, SOCKET: n // 2} for n in range(4)], [{ROOT: 9, SOCKET: n // 4} for n in range(8)], "dranet")


def launch_on(offer, *overrides, labels=(), plugin=()):
    counts = {"nvidia.com/gpu": len(offer.gpus), DRA_NICS: len(offer.nics), **dict(plugin)}
    node = Node(name="a", labels=dict(labels), ready=True, taints=[], capacity=counts, allocatable=counts, offer=offer)
    config = load_config("auto-job", overrides)
    return replace(example_launch(config, "x", None), hardware=hardware_of([node, replace(node, name="b")], config))


@pytest.mark.parametrize(
    ("offer", "gpus", "counts", "ties"),
    [
        (H100, 8, [8, 8], []),
        (H100, 2, [1, 1, 1, 1], [ROOT] * 2),
        (P4D, 4, [2, 1, 2, 1], [ROOT] * 2),
        (GB200, 2, [2, 4], [SOCKET]),
        (replace(GB200, gpus=[{ROOT: 1}] * 4), 2, [2, 4], []),
    ],
)
def test_nics_are_tied_to_gpus_only_where_the_hardware_allows(offer, gpus, counts, ties):
    claims = [
        obj["spec"]["spec"]["devices"] for obj in claim_objects(launch_on(offer, f"kubernetes.gpus_per_node={gpus}"))
    ]
    assert [request["exactly"]["count"] for claim in claims for request in claim["requests"]] == counts
    assert [tie["matchAttribute"] for claim in claims for tie in claim.get("constraints", [])] == ties


def test_nics_that_a_device_plugin_offers_are_not_claimed_too():
    assert [obj["metadata"]["name"] for obj in claim_objects(launch_on(H100, plugin={"rdma/ib": 9}))] == ["x-gpus"]


@pytest.mark.parametrize(
    ("imex", "overrides", "made"), [(True, [], True), (False, [], False), (True, ["env.NCCL_MNNVL_ENABLE=0"], False)]
)
def test_racks_get_a_compute_domain(imex, overrides, made):
    launch = launch_on(replace(GB200, imex=imex), *overrides, labels={"nvidia.com/gpu.clique": "u.1"})
    assert ("ComputeDomain" in [obj["kind"] for obj in claim_objects(launch)]) == made


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_every_launchers_workers_use_the_claims(launcher):
    dra = "kubernetes.dra={gpu_class: gpu.nvidia.com, nic_class: dranet, compute_domain: true}"
    for template in workers(rendered(f"launcher={launcher}", dra, preset="auto-job")):
        assert [claim["name"] for claim in template["spec"]["resourceClaims"]] == ["gpus", "nics", "imex"]
        assert template["spec"]["containers"][0]["resources"] == {
            "claims": [{"name": n} for n in ("gpus", "nics", "imex")]
        }


def test_arm_nodes_get_an_image_that_is_built_for_them():
    assert image(launch_on(P4D, labels={"kubernetes.io/arch": "arm64"})).startswith("nvcr.io")
    assert image(launch_on(P4D)).startswith("public.ecr.aws")


def test_a4x_gets_gib_and_a_network_for_each_gpu():
    template, container = worker("machine=a4x", preset="auto-job")
    interfaces = json.loads(template["metadata"]["annotations"]["networking.gke.io/interfaces"])
    assert [tuple(one.values()) for one in interfaces] == [
        ("eth0", "default"),
        *((f"eth{n + 2}", f"rdma-{n}") for n in range(4)),
    ]
    assert "set_nccl_env.sh" in container["command"][2] and container["resources"]["limits"] == {"nvidia.com/gpu": "4"}
