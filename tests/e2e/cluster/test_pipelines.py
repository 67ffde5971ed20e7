"""The compiled pipelines under the real Argo controller, with the account and rights of rbac.yaml."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.conftest import ROOT
from tests.support.cluster import seaweedfs
from tests.support.cluster.argo import ARGO, HARDENED, Argo, Run
from tests.support.cluster.site import Site
from tests.support.waiting import wait_until

PARAMETERS = {"min_bytes": "64K", "max_bytes": "256K", "collectives": "all_reduce"}
LARGE = {"min_bytes": "64K", "max_bytes": "64M"}
STEPS = ["plan", "preflight", "sweep", "analyze", "report", "notify", "gate", "cleanup"]


def test_three_nodes_to_a_report_in_s3_under_a_non_root_executor_and_a_read_only_root(site, s3):
    history = {"url": f"s3://{site.bucket}/history", "endpoint": s3, "secret": "history"}
    site.install(controller=HARDENED, history=history)
    keys = {"AWS_ACCESS_KEY_ID": "writer", "AWS_SECRET_ACCESS_KEY": "writer-secret"}
    site.secret("history", keys | {"AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"})

    done, run = site.submit("--wait", cluster="prod", nodes=3, **PARAMETERS)
    assert run.exit_codes() == dict.fromkeys(STEPS, 0), run.describe()
    assert (done.returncode, "has the verdict pass" in done.stderr) == (0, True), site.artifact(run, "summary")
    assert run.pod("sweep")["spec"]["initContainers"][0]["securityContext"]["runAsUser"] == 8737
    assert run.pod("sweep")["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
    record = json.loads(site.artifact(run, "record"))
    assert (record["run_id"], record["cluster"], len(record["nodes"])) == (run.name, "prod", 3)
    assert {m["size_bytes"] >> 10 for m in record["measurements"] if m["busbw_gb_per_s"]} == {64, 128, 256}
    assert "all_reduce" in site.artifact(run, "measurements")
    assert json.loads(site.artifact(run, "headline"))["nodes_swept"] == 3
    page = site.argo.serve()(run, "report", "report")
    assert (page.headers["Content-Type"].split(";")[0], "<svg" in page.text) == ("text/html", True)
    assert (site.left(), site.server.messages()) == ([], [])
    assert site.server.pushes()

    other = record | {"cluster": "spare", "run_id": "other"}
    (stored,) = site.store.glob(f"{site.bucket}/history/prod/*.json")
    site.store.pipe_file(stored.replace("/prod/", "/spare/").replace(run.name, "other"), json.dumps(other).encode())
    done, comparing = site.submit("--wait", "--pipeline", "compare", clusters="prod, spare")
    assert done.returncode == 0, comparing.describe()
    assert all(name in site.artifact(comparing, "report", "compare") for name in ("prod", "spare"))


def test_a_failing_sweep_has_a_report_and_one_message_however_often_it_is_retried(site):
    floors = [{"size_bytes": "256K", "min_busbw_gb_per_s": 5000}]
    site.install(floors=floors, notify={"run_url": "https://ui.example/{run}"})
    done, run = site.submit("--wait", cluster="prod", nodes=3, **PARAMETERS)
    assert run.exit_codes() == dict.fromkeys(STEPS, 0) | {"gate": 1}, run.describe()
    assert (done.returncode, "has the verdict fail" in done.stderr) == (1, True)
    assert "below-floor" in site.artifact(run, "report")
    assert "Job" in site.artifact(run, "evidence")
    texts = [*map(run.log, STEPS), *(site.store.cat_file(key).decode() for key in site.store.find(site.bucket))]
    assert not any("T0PSECRET" in text for text in texts)

    first = run.step("cleanup")["startedAt"]
    site.argo_cli("retry", run.name)
    assert run.wait().step("cleanup")["startedAt"] > first
    (message,) = site.server.messages()
    assert all(part in message for part in ("New on prod: fail", "below-floor", f"https://ui.example/{run.name}"))
    assert f"submit nccl-sweep-site --engine argo --namespace {site.argo.namespace} --param cluster=prod" in message
    assert site.left() == []


def test_a_step_that_is_killed_and_retried_replaces_its_own_workers(site, lab):
    retry = {"retryStrategy": {"limit": "1", "retryPolicy": "Always"}}
    site.install(controller={"workflowDefaults": {"spec": {"templateDefaults": retry}}}, launcher="statefulset")
    _, run = site.submit(**PARAMETERS)
    wait_until(lambda: len(site.worker_pods()) == len(site.cluster.nodes), run.describe, 400)
    pod = run.pod("sweep")
    (main,) = (status for status in pod["status"]["containerStatuses"] if status["name"] == "main")
    kill = ["ctr", "-n", "k8s.io", "tasks", "kill", "--all", "--signal", "KILL", main["containerID"].split("/")[-1]]
    lab.on_node(pod["spec"]["nodeName"], *kill)

    assert run.wait().status()["phase"] == "Succeeded", run.describe()
    assert [node["templateName"] for node in run.steps()].count("sweep") == 2
    assert sorted(json.loads(site.artifact(run, "record"))["nodes"]) == site.cluster.nodes
    assert (site.left(), site.server.messages()) == ([], [])


def test_a_schedule_fires_twice_without_overlap_and_a_stop_mid_sweep_leaves_nothing(site, limit_link):
    site.install()
    assert site.command("schedule", "--cron", "* * * * *", nodes=2, **PARAMETERS).returncode == 0
    (first,) = wait_until(site.argo.runs, "the first start")
    # Held up until a start has been due, and with a longer sweep for the next, which is to be stopped.
    site.argo_cli("suspend", first.name)
    assert site.command("schedule", "--cron", "* * * * *", nodes=3, **LARGE).stdout.startswith("Updated")
    log = site.argo.folder / "argo.log"
    wait_until(lambda: "ConcurrencyPolicy: Forbid" in log.read_text(), "a start to be left out")
    site.argo_cli("resume", first.name)
    assert first.wait().status()["phase"] == "Succeeded", first.describe()

    (second,) = wait_until(lambda: site.argo.runs()[1:], "the second start")
    site.argo_cli("cron", "suspend", "nccl-sweep")
    created = site.cluster.api.get(ARGO, "Workflow", second.name, site.argo.namespace)["metadata"]["creationTimestamp"]
    assert created >= first.status()["finishedAt"]

    for node in site.cluster.nodes:
        limit_link(node, 50)  # so that the sweep would take many minutes
    site.await_measuring(second)
    site.argo_cli("stop", second.name)
    codes = second.wait().exit_codes()
    assert (codes["cleanup"], "analyze" in codes) == (0, False), second.describe()
    assert site.worker_pods() == site.left() == []
    (message,) = site.server.messages()
    assert ("ended without a verdict" in message, second.name in message) == (True, True)


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"algorithms": "rign"}, 'parameter algorithms: "rign" is not allowed'),
        ({"config": "no-such-site"}, '"no-such-site" is neither a preset nor a ConfigMap'),
    ],
)
def test_a_bad_form_fails_in_plan_and_the_exit_step_breaks_the_silence(site, form, words):
    site.install()
    done, run = site.submit("--wait", cluster="prod", **form)
    assert (done.returncode, run.exit_codes()) == (2, {"plan": 2, "cleanup": 0}), run.describe()
    assert (words in run.log("plan"), "Traceback" in run.log("plan")) == (True, False)
    (message,) = site.server.messages()
    assert "on prod: the run ended without a verdict" in message


def test_a_run_whose_step_stays_pending_ends_at_its_deadline(site):
    site.install("--image", site.image, "--deadline-s", "60", history={"volume_claim": "never-made"})

    def resync():
        """With nothing happening in a run, Argo looks at it every 20 minutes. A change makes it look at once."""
        wait_until(lambda: any(run.step("plan") for run in site.argo.runs()), "the first step")
        time.sleep(61)
        site.argo.kubectl("annotate", "workflows", "--all", "test.nccl-sweep/resync=now")

    with ThreadPoolExecutor() as pool:
        pool.submit(resync)
        done, run = site.submit("--wait")
    assert (done.returncode, run.exit_codes()["cleanup"]) == (3, 0), run.describe()
    (message,) = site.server.messages()
    assert "ended without a verdict" in message


def test_kubeflows_deadline_step_ends_with_the_other_steps_or_ends_their_run(site):
    """Kubeflow runs its tasks as an Argo workflow with no deadline, like these two."""
    site.install("--image", site.image, "--service-account", "default")

    def start(name, deadline_s, **other):
        form = {"config": "nccl-sweep-site", "cluster": name, "namespace": ""}
        call = f"tasks.deadline({deadline_s}, {form}, run_id='{name}', default_namespace='{site.workers}')"
        watchdog = {
            "image": site.image,
            "command": ["python3", "-c", f"from nccl_sweep.components.runtime import tasks; {call}"],
            "env": [{"name": "NCCL_SWEEP_WORKFLOW", "value": name}],
            "volumeMounts": [{"name": "notify", "mountPath": "/etc/nccl-sweep/notify"}],
        }
        templates = [
            {"name": "deadline", "container": watchdog},
            {"name": "other", "container": {"image": site.image, "command": ["sleep", "25"]}, **other},
            {"name": "main", "dag": {"tasks": [{"name": step, "template": step} for step in ("deadline", "other")]}},
        ]
        volumes = [{"name": "notify", "secret": {"secretName": "nccl-sweep-notify"}}]
        spec = {"entrypoint": "main", "templates": templates, "volumes": volumes}
        workflow = {"apiVersion": ARGO, "kind": "Workflow", "metadata": {"name": name}, "spec": spec}
        site.cluster.api.create(workflow, site.argo.namespace)
        return Run(site.argo, name)

    healthy, stuck = start("healthy", 3600), start("stuck", 50, nodeSelector={"no-such": "node"})
    assert healthy.wait().exit_codes() == {"deadline": 0, "other": 0}, healthy.describe()
    assert healthy.step("deadline")["finishedAt"] >= healthy.step("other")["finishedAt"]
    assert stuck.wait().step("other")["phase"] == "Failed", stuck.describe()
    (message,) = site.server.messages()
    assert "on stuck: the run ended without a verdict" in message


def test_a_failing_preflight_has_a_report_and_labels_its_node(site, cluster, nodes):
    node = cluster.nodes[0]
    site.install(expect={"rdma_ports": 8}, fabric="infiniband", notify={"label_nodes": True})
    done, run = site.submit("--wait", "--pipeline", "preflight", node_selector=f"kubernetes.io/hostname={node}")
    assert done.returncode == 1, run.describe()
    assert node in site.artifact(run, "report")
    assert [name for name in cluster.nodes if "nccl-sweep/blamed" in cluster.node(name)["metadata"]["labels"]] == [node]
    assert site.left() == []


def test_the_committed_files_need_only_the_steps_image(cluster, lab, s3, invoke, tmp_path):
    """And here a workers' image, since the lab cannot pull the preset's."""
    bucket = f"b{uuid4().hex[:12]}"
    (store := seaweedfs.client(s3)).mkdir(bucket)
    with cluster.namespace(name="kubeflow") as steps, Argo(cluster, steps, tmp_path, s3, bucket) as argo:
        site = Site(cluster, argo, None, invoke, None, store, bucket)
        site.folder = ROOT / "pipelines" / "compiled"
        argo.start()
        try:
            cluster.kubectl("apply", "-f", site.folder / "rbac.yaml", "-f", site.folder / "argo-preflight.yaml")
            images = {"steps_image": site.image, "worker_image": cluster.images.worker}
            done, run = site.submit("--wait", "--pipeline", "preflight", **images)
            assert done.returncode == 0, run.describe()
            assert len(json.loads(site.artifact(run, "record"))["facts"]) == len(cluster.nodes)
        finally:
            site.uninstall()
