"""What `compile`, `submit` and `schedule` give Argo, against `argo lint` and Argo's definitions."""

import subprocess

import pytest
import yaml

from tests.conftest import ROOT
from tests.support.cluster.argo import ARGO, install_definitions

COMPILED = ROOT / "pipelines" / "compiled"


@pytest.fixture(scope="module")
def argo(cluster, lab):
    install_definitions(cluster)


@pytest.fixture
def command(argo, invoke, cluster, namespace):
    connection = ["--engine", "argo", "--kubeconfig", cluster.kubeconfig, "--namespace", namespace]
    return lambda name, *arguments: invoke(name, *connection, *arguments)


@pytest.fixture
def site_folder(invoke, tmp_path):
    history = ["--set", "history.volume_claim=history", "--pull-secret", "pull", "--cron", "0 2 * * 5-7"]
    assert invoke("compile", "efa-mpijob", *history, "--out", tmp_path).returncode == 0
    return tmp_path


def _lint(paths):
    done = subprocess.run(["argo", "lint", "--offline", *paths], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_argo_lint_and_the_api_server_accept_what_is_compiled(lab, argo, cluster, namespace, site_folder):
    for folder in (COMPILED, site_folder):
        paths = sorted(folder.glob("argo*.yaml"))
        assert len(paths) == 5
        status, said = _lint(paths)
        assert status == 0, said
        for path in paths:
            obj = yaml.safe_load(path.read_text())
            obj["metadata"]["namespace"] = namespace
            assert cluster.api.create(obj, dry_run=True)["metadata"]["uid"]
    (site_folder / "argo.yaml").write_text(
        (COMPILED / "argo.yaml").read_text().replace("depends: plan", "depends: none")
    )
    assert _lint([site_folder / "argo.yaml"])[0] != 0


def test_submit_needs_the_template_and_can_install_it(lab, command, cluster, namespace, tmp_path):
    missing = command("submit")
    assert (missing.returncode, "no WorkflowTemplate nccl-sweep" in missing.stderr) == (2, True)
    done = command("submit", "tcp-job", "--compiled", COMPILED, "--param", "cluster=prod")
    assert done.returncode == 0, done.stderr
    workflow = cluster.api.get(ARGO, "Workflow", done.stdout.strip(), namespace)
    assert workflow["spec"] == {
        "workflowTemplateRef": {"name": "nccl-sweep"},
        "arguments": {"parameters": [{"name": "config", "value": "tcp-job"}, {"name": "cluster", "value": "prod"}]},
    }
    for obj in (workflow, cluster.api.get(ARGO, "WorkflowTemplate", "nccl-sweep", namespace)):
        (tmp_path / f"{obj['kind']}.yaml").write_text(yaml.safe_dump(obj))
    assert _lint(tmp_path.glob("*.yaml"))[0] == 0
    assert command("submit").returncode == 0
    assert len(cluster.api.list(ARGO, "Workflow", namespace)) == 2


def test_a_parameter_that_compile_fixed_is_refused(command, invoke, cluster, namespace, tmp_path):
    assert invoke("compile", "--image", "registry.example/steps:1", "--out", tmp_path).returncode == 0
    done = command("submit", "--compiled", tmp_path, "--param", "steps_image=registry.example/steps:2")
    assert (done.returncode, "steps_image: is fixed" in done.stderr) == (2, True), done.stderr
    assert cluster.api.list(ARGO, "Workflow", namespace) == []


def test_schedule_makes_and_then_updates_one_cron_workflow(command, cluster, namespace):
    assert command("schedule", "--compiled", COMPILED, "--cron", "0 2 * * *", "--param", "nodes=4").stdout.startswith(
        "Created"
    )
    first = cluster.api.get(ARGO, "CronWorkflow", "nccl-sweep", namespace)
    assert command("schedule", "--cron", "0 3 * * *", "--timezone", "Mars/Olympus").returncode == 2
    assert command("schedule", "--cron", "30 3 * * 7", "--timezone", "Europe/Paris").stdout.startswith("Updated")
    (second,) = cluster.api.list(ARGO, "CronWorkflow", namespace)
    spec = second["spec"]
    assert second["metadata"]["uid"] == first["metadata"]["uid"]
    assert (spec["schedules"], spec["timezone"]) == (["30 3 * * 0"], "Europe/Paris")
    assert (spec["concurrencyPolicy"], spec["startingDeadlineSeconds"]) == ("Forbid", 0)
    assert spec["workflowSpec"] == {"workflowTemplateRef": {"name": "nccl-sweep"}}


def test_a_token_replaces_the_kubeconfigs_user_and_works_with_an_endpoint(
    command, invoke, cluster, namespace, tmp_path
):
    (tmp_path / "token").write_text(cluster.token(namespace, "default"))
    refused = command("submit", "--token-file", tmp_path / "token")
    assert (refused.returncode, f"system:serviceaccount:{namespace}:default" in refused.stderr) == (3, True)

    assert command("schedule", "--compiled", COMPILED, "--cron", "0 2 * * *").returncode == 0
    cluster.kubectl(
        "-n", namespace, "create", "role", "start", "--verb=get,create", "--resource=workflows,workflowtemplates"
    )
    cluster.kubectl(
        "-n", namespace, "create", "rolebinding", "start", "--role=start", f"--serviceaccount={namespace}:default"
    )
    settings = cluster.client.configuration
    done = invoke(
        "submit", "--engine", "argo", "--namespace", namespace, "--endpoint", settings.host,
        "--ca-file", settings.ssl_ca_cert, "--token-file", tmp_path / "token",
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
