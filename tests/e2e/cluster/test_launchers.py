"""Every launcher takes a real gloo sweep through real pods, under its own operator."""

import subprocess
from pathlib import Path

import pytest
import yaml

from nccl_sweep.components.launch.manifests.render import render
from nccl_sweep.components.model.errors import CannotComplete
from nccl_sweep.components.model.loading import load_config
from tests.support.cluster.crds import CRD
from tests.support.cluster.runs import HASTY, assert_cut_short, assert_swept, evidence, only
from tests.support.objects import pod_templates
from tests.support.waiting import wait_until

PRESETS = [
    "infiniband-pytorchjob", "roce-jobset", "trainjob", "efa-mpijob", "efa-mpijob-v1alpha2", "tcpxo-pods",
    "infiniband-statefulset", "tcp-job", "auto-job",
]  # fmt: skip
UNDER_AN_OPERATOR = ["pytorchjob", "jobset", "trainjob", "mpijob", "mpijob-v1alpha2"]


@pytest.fixture
def scheduler_plugins_groups(lab, define):
    """The definition, from the module that mpi-operator depends on."""
    module = ["go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/scheduler-plugins"]
    folder = Path(
        subprocess.check_output(module, cwd=Path(__file__).parents[2] / "support/tools/mpi-operator", text=True).strip()
    )
    define(yaml.safe_load((folder / "config/crd/bases/scheduling.x-k8s.io_podgroups.yaml").read_text()))


@pytest.mark.parametrize("preset", PRESETS)
def test_the_server_accepts_a_preset_under_every_fabric(
    cluster, namespace, operators, scheduler_plugins_groups, preset
):
    """With strict validation and the webhooks. A CRD keeps some mistakes to itself, so its pods are tried as pods."""
    operators.need(load_config(preset).launcher)
    variants = [
        [],
        ["fabric=tcp", "kubernetes.queue=gpus", "nodes={min: 2, max: 4}"],
        ["fabric=infiniband", "kubernetes.rdma.host_devices=true", "kubernetes.gang_scheduler=scheduler-plugins"],
        ["fabric=roce", "kubernetes.gang_scheduler=volcano", "kubernetes.queue=gpus", "nodes=1"],
        ["fabric=efa", "kubernetes.node_names=[a, b]", "kubernetes.group_by=[rack]"],
        ["fabric=tcpxo"],
        ["fabric=gib", "kubernetes.dra={gpu_class: gpu.nvidia.com, nic_class: dranet}"],
        ["fabric=tcpxo", "kubernetes.host_network=true", "kubernetes.privileged=true"],
    ]
    for overrides in variants:
        objects = render(load_config(preset, overrides), namespace)
        templates = list(pod_templates(objects))
        assert templates
        for obj in objects:
            if obj["kind"] == "TrainingRuntime":  # a TrainJob's webhook looks for it, under the same name each time
                cluster.kubectl("apply", "--server-side", "-f", "-", stdin=yaml.safe_dump(obj))
            elif "volcano" not in obj["apiVersion"]:  # which test_queues.py tries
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


@pytest.mark.parametrize("launcher", UNDER_AN_OPERATOR)
def test_an_operator_runs_the_sweep(runs, cluster, leftovers, operators, launcher):
    operators.need(launcher)
    # Under MPI the agents start outside the container's own process tree, and must still have its variables.
    record = runs.run({"launcher": launcher, "kubernetes.env": {"NCCL_IB_TC": "a b $(HOME) 'c'"}})

    assert_swept(record, cluster.nodes[:2])
    assert [facts.settings["NCCL_IB_TC"] for facts in record.facts if facts.in_sweep] == ["a b $(HOME) 'c'"] * 2
    assert leftovers(runs.namespace) == []


@pytest.mark.parametrize("launcher", UNDER_AN_OPERATOR)
def test_a_worker_deleted_under_an_operator_is_named(runs, leftovers, operators, launcher):
    def delete_the_second():
        name = "-worker-0" if launcher == "pytorchjob" else "-1"
        pod = next(p for p in runs.workers() if p["spec"].get("hostname", p["metadata"]["name"]).endswith(name))
        runs.cluster.api.delete(pod)
        return pod["spec"]["nodeName"]

    operators.need(launcher)

    record, node = runs.disturbed(delete_the_second, {"launcher": launcher})

    assert_cut_short(record, "pod-deleted", node)
    assert leftovers(runs.namespace) == []


@pytest.mark.parametrize("launcher", ["mpijob", "mpijob-v1alpha2"])
def test_an_mpijob_on_the_host_network_with_its_launcher_beside_a_worker(runs, cluster, nodes, operators, launcher):
    """Open MPI starts a process by itself, with no ssh, for a host that has one of its own addresses."""
    operators.need(launcher)
    for node in cluster.nodes[:2]:
        nodes.set_labels(node, {"pool": "two"})
    settings = {"kubernetes.host_network": True, "kubernetes.node_selector": {"pool": "two"}}

    record = runs.run(settings | {"launcher": launcher, "timeouts.run_s": 120, "kubernetes.waits.start_s": 60})

    assert_swept(record, cluster.nodes[:2])


def test_an_operator_that_is_too_old_is_named(runs, cluster, operators, request):
    """The definition is made to lack a field, as that of mpi-operator 0.4 does."""
    operators.need("mpijob")
    crd = cluster.api.get(*CRD, "mpijobs.kubeflow.org")
    whole = cluster.api.refresh(crd)["spec"]["versions"]
    request.addfinalizer(lambda: cluster.api.patch(crd, {"spec": {"versions": whole}}))
    (version,) = crd["spec"]["versions"]
    del version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["launcherCreationPolicy"]
    cluster.api.patch(crd, {"spec": {"versions": [version]}})

    def refused():
        try:
            runs.plan({"launcher": "mpijob"})
        except CannotComplete as error:
            return str(error)
        return None

    message = wait_until(refused, "the server to take up the definition")

    assert "mpi-operator 0.5.0 or later" in message and "launcherCreationPolicy" in message


@pytest.mark.parametrize("launcher", ["mpijob", "mpijob-v1alpha2"])
def test_an_mpijob_asks_again_for_fewer(runs, cluster, operators, make_namespace, leftovers, launcher):
    operators.need(launcher)
    runs.occupy(cluster.nodes[0], make_namespace())

    record = runs.run(HASTY | {"launcher": launcher}, nodes=3)

    assert_swept(record, cluster.nodes[1:3])
    assert only(record, "node-busy").node == cluster.nodes[0]
    assert leftovers(runs.namespace) == []
