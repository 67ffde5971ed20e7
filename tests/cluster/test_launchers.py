"""Every launcher takes a real gloo sweep through real pods. The five operators are played by stand-ins."""

import pytest

from nccl_sweep.components.launch.render import render
from nccl_sweep.components.model.loading import load_config
from tests.cluster.runs import HASTY, assert_cut_short, assert_swept, evidence, only
from tests.launch.objects import pod_templates

# These come first, so that the garbage collector has found their kinds by the time that the operators run.
PRESETS = {
    "infiniband-pytorchjob": ["pytorchjob"],
    "roce-jobset": ["jobset"],
    "trainjob": ["trainjob", "trainingruntime"],
    "efa-mpijob-v1alpha2": ["mpijob-v1alpha2"],
    "efa-mpijob": ["mpijob"],
    "tcpxo-pods": [],
    "infiniband-statefulset": [],
    "tcp-job": [],
}


@pytest.mark.parametrize("preset", PRESETS)
def test_the_server_accepts_a_preset_under_every_fabric(cluster, namespace, crds, preset):
    """With strict field validation. A CRD keeps some mistakes to itself, so its pods are also tried as pods."""
    crds.install(*PRESETS[preset], "podgroup-volcano", "podgroup-scheduler-plugins")
    variants = [
        [],
        ["fabric=tcp", "kubernetes.queue=gpus", "nodes={min: 2, max: 4}"],
        ["fabric=infiniband", "kubernetes.rdma.host_devices=true", "kubernetes.gang_scheduler=scheduler-plugins"],
        ["fabric=roce", "kubernetes.gang_scheduler=volcano", "kubernetes.queue=gpus", "nodes=1"],
        ["fabric=efa", "kubernetes.node_names=[a, b]", "kubernetes.group_by=[rack]"],
        ["fabric=tcpxo"],
        ["fabric=tcpxo", "kubernetes.host_network=true", "kubernetes.privileged=true"],
    ]
    for overrides in variants:
        objects = render(load_config(preset, overrides), namespace)
        templates = list(pod_templates(objects))
        assert templates
        for obj in objects:
            assert cluster.api.create(obj, dry_run=True)["kind"] == obj["kind"]
        for template in templates:
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | {"name": "trial"}}
            cluster.api.create(pod | {"spec": template["spec"]}, namespace, dry_run=True)


@pytest.mark.parametrize(("launcher", "rate_mbit_per_s"), [("job", 100), ("pods", 200), ("statefulset", 140)])
def test_three_nodes_from_preflight_to_report(runs, cluster, leftovers, limit_link, launcher, rate_mbit_per_s):
    limit_link(cluster.nodes[1], rate_mbit_per_s)
    with runs.command({"launcher": launcher, "sweep.min_bytes": "2M", "sweep.max_bytes": "2M"}, nodes=3) as process:
        output, _ = process.communicate()

    assert process.returncode == 0, output
    record = runs.record()
    assert_swept(record, cluster.nodes[:3])
    assert record.ranks == 3
    assert sorted(facts.node for facts in record.facts) == sorted(record.selected_nodes) == cluster.nodes[:3]
    assert record.software.image == cluster.images.worker
    # In a ring every node sends at the bus bandwidth, so the slowest link sets it.
    busbw_mbit_per_s = max(m.busbw_gb_per_s or 0 for m in record.measurements) * 8000
    print(f"{launcher}: {busbw_mbit_per_s:.1f} Mbit/s on a link of {rate_mbit_per_s}")
    assert 0.6 * rate_mbit_per_s < busbw_mbit_per_s < 1.05 * rate_mbit_per_s
    assert "<svg" in (runs.folder / "report.html").read_text()
    assert "kind: Service" in evidence(record, "Kubernetes objects")
    assert leftovers(runs.namespace) == []


@pytest.mark.parametrize("launcher", ["pytorchjob", "jobset", "trainjob", "mpijob"])
def test_an_operator_runs_the_sweep(runs, cluster, leftovers, operator, launcher):
    operator(launcher, runs.namespace)
    # Under MPI the agents start outside the container's own process tree, and must still have its variables.
    record = runs.run({"launcher": launcher, "kubernetes.env": {"NCCL_IB_TC": "a b $(HOME) 'c'"}})

    assert_swept(record, cluster.nodes[:2])
    assert [facts.settings["NCCL_IB_TC"] for facts in record.facts if facts.in_sweep] == ["a b $(HOME) 'c'"] * 2
    assert leftovers(runs.namespace) == []


def test_a_worker_deleted_under_mpirun(runs, leftovers, operator):
    operator("mpijob", runs.namespace)

    record, node = runs.disturbed(lambda: runs.delete_worker(1), {"launcher": "mpijob"})

    assert_cut_short(record, "pod-deleted", node)
    assert leftovers(runs.namespace) == []


def test_mpijob_v1alpha2_runs_the_sweep_after_asking_again_for_fewer(
    runs, cluster, operator, make_namespace, leftovers
):
    operator("mpijob-v1alpha2", runs.namespace)
    runs.occupy(cluster.nodes[0], make_namespace())

    record = runs.run(HASTY | {"launcher": "mpijob-v1alpha2"}, nodes=3)

    assert_swept(record, cluster.nodes[1:3])
    assert only(record, "node-busy").node == cluster.nodes[0]
    assert leftovers(runs.namespace) == []
