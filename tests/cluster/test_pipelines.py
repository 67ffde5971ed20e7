"""The compiled pipelines as real pods, under the account and rights of rbac.yaml."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import yaml

from nccl_sweep.pipelines.compiling import compiled_files, installation
from nccl_sweep.pipelines.installation import file_name
from tests.cluster.engines.argo import run_template
from tests.cluster.engines.kubeflow import run_spec
from tests.cluster.engines.pods import Run
from tests.pipelines.receiver import receiver

# An image built from containers/steps.Containerfile and loaded on the nodes; see containers/README.md.
BUILT_IMAGE = os.environ.get("NCCL_SWEEP_TEST_STEPS_IMAGE")
DRIVERS = {"kubeflow": run_spec, "argo": run_template}
FORM = {"nodes": "2", "min_bytes": "64K", "max_bytes": "256K", "collectives": "all_reduce"}
STEPS = ["plan", "preflight", "sweep", "analyze", "report", "notify"]


@pytest.fixture
def site(cluster, lab, make_namespace, tmp_path):
    """Does what a platform engineer does: compiles a site's file, applies rbac.yaml, and makes the Secret."""
    steps, workers = make_namespace(), make_namespace("baseline")
    cluster_wide = []

    def install(**settings):
        kubernetes = {"image": cluster.images.worker, "kubeconfig": "/only/on/a/workstation"}
        config = {
            "launcher": "job",
            "locate": "never",
            "sweep": {"depth": "quick", "backend": "gloo"},
            "kubernetes": kubernetes,
            **settings,
        }
        (tmp_path / "site.yaml").write_text(yaml.safe_dump(config))
        image = BUILT_IMAGE or cluster.images.steps
        files = compiled_files(
            installation(str(tmp_path / "site.yaml"), image=image, namespace=steps, worker_namespaces=[workers])
        )
        cluster.kubectl("apply", "-f", "-", stdin=files["rbac.yaml"])
        cluster_wide.extend(o for o in yaml.safe_load_all(files["rbac.yaml"]) if o["kind"].startswith("Cluster"))
        secret = {"metadata": {"name": "nccl-sweep-notify"}, "stringData": server.secret}
        cluster.api.create({"apiVersion": "v1", "kind": "Secret", **secret}, steps)

        def start(engine, pipeline="sweep", **form):
            path = tmp_path / file_name(engine, pipeline)
            path.write_text(files[path.name])
            return DRIVERS[engine](path, Run(cluster, steps, tmp_path), form)

        return start

    def make_claim(name):
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(0o777)
        terms = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        volume = {**terms, "capacity": {"storage": "1Gi"}, "hostPath": {"path": str(tmp_path / name)}}
        claim = {**terms, "resources": {"requests": {"storage": "1Gi"}}, "volumeName": steps}
        cluster_wide.append(
            cluster.api.create(
                {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": steps}, "spec": volume}
            )
        )
        cluster.api.create(
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": claim}, steps
        )
        return tmp_path / name

    def left():
        return cluster.leftovers(workers, [f"{kind}/nccl-sweep-{steps}-workers" for kind in ("Role", "RoleBinding")])

    with receiver(lab.address) as server:
        yield SimpleNamespace(install=install, make_claim=make_claim, server=server, left=left, namespace=steps)
    for obj in cluster_wide:
        cluster.api.delete(obj)


@pytest.fixture
def on_both_engines(cluster, nodes):
    """Runs both at once, each on two nodes of its own: much of a run is waiting for pods."""
    for engine, pair in zip(DRIVERS, (cluster.nodes[:2], cluster.nodes[2:4]), strict=True):
        for node in pair:
            nodes.set_labels(node, {"engine": engine})

    def sweep(start):
        def on(engine):
            return start(engine, cluster=f"on-{engine}", node_selector=f"engine={engine}", **FORM)

        with ThreadPoolExecutor() as pool:
            return dict(zip(DRIVERS, pool.map(on, DRIVERS), strict=True))

    return sweep


def test_both_engines_take_a_sweep_to_its_report_and_compare_the_two_from_the_history(site, on_both_engines):
    history = site.make_claim("history")
    start = site.install(history={"volume_claim": "history"})
    for engine, run in on_both_engines(start).items():
        assert set(run.exit_codes.values()) == {0}, run
        assert [task for task in run.exit_codes if task != "completion-gate"] == [*STEPS, "gate", "cleanup"]
        record = json.loads(run.text("report", "record"))
        assert record["verdict"] in ("pass", "warn")
        assert (record["run_id"], record["cluster"], len(record["nodes"])) == (run.id, f"on-{engine}", 2)
        assert {m["size_bytes"] >> 10 for m in record["measurements"] if m["busbw_gb_per_s"]} == {64, 128, 256}
        assert "<svg" in run.text("report", "report")
        assert engine in run.text("report", "summary")
        assert "all_reduce" in run.text("report", "measurements")
        assert json.loads(run.text("report", "headline"))["nodes_swept"] == 2
    assert site.left() == []
    assert site.server.messages() == []
    assert len(site.server.pushes()) == 4
    assert any(history.rglob("*.json*"))
    for engine in DRIVERS:
        run = start(engine, "compare", clusters="on-kubeflow, on-argo")
        assert run.exit_codes == {"compare": 0}, run
        assert all(name in run.text("compare", "report") for name in ("on-kubeflow", "on-argo"))


def test_a_failing_sweep_has_a_report_fails_the_gate_and_is_cleaned_up(site, on_both_engines):
    start = site.install(
        floors=[{"size_bytes": "256K", "min_busbw_gb_per_s": 5000}], notify={"run_url": "https://ui.example/{run}"}
    )
    for engine, run in on_both_engines(start).items():
        assert {task: code for task, code in run.exit_codes.items() if code} == {"gate": 1}, run
        assert list(run.exit_codes)[-1] == "cleanup"
        assert json.loads(run.text("report", "record"))["verdict"] == "fail"
        assert "below-floor" in run.text("report", "report")
        assert "Job" in run.text("report", "evidence")
        (message,) = (text for text in site.server.messages() if run.id in text)  # and none from the exit step
        assert all(part in message for part in (f"on-{engine}: fail", "below-floor", f"https://ui.example/{run.id}"))
        rerun = f"nccl-sweep submit nccl-sweep-site --engine {engine} --namespace {site.namespace} --param cluster=on-"
        assert rerun in message
        artifacts = [path.read_text() for path in run.artifacts.values() if path.exists()]
        assert not any("T0PSECRET" in text for text in (*run.logs.values(), *artifacts))
    assert site.left() == []


@pytest.mark.parametrize(
    ("engine", "form", "words"),
    [
        ("kubeflow", {"algorithms": "rign"}, 'the form: algorithms: "rign" is not allowed'),
        ("argo", {"config": "no-such-site"}, '"no-such-site" is neither a preset nor a ConfigMap'),
    ],
)
def test_a_bad_form_fails_in_plan_and_the_exit_step_breaks_the_silence(site, engine, form, words):
    run = site.install()(engine, cluster="prod", **form)
    assert run.exit_codes == {"plan": 2, "cleanup": 0}, run
    assert words in run.logs["plan"]
    assert "Traceback" not in run.logs["plan"]
    (message,) = site.server.messages()
    assert "on prod: the run ended without a verdict" in message


def test_a_failing_preflight_has_a_report_and_labels_its_node(site, cluster, nodes):
    node = cluster.nodes[0]
    start = site.install(expect={"rdma_ports": 8}, fabric="infiniband", notify={"label_nodes": True})
    run = start("argo", "preflight", node_selector=f"kubernetes.io/hostname={node}")
    assert {task: code for task, code in run.exit_codes.items() if code} == {"gate": 1}, run
    assert node in run.text("report", "report")
    assert [name for name in cluster.nodes if "nccl-sweep/blamed" in cluster.node(name)["metadata"]["labels"]] == [node]
    assert site.left() == []
