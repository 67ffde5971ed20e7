"""What a platform team installs and reviews. NCCL_SWEEP_REGENERATE=1 rewrites the chart."""

import os

import pytest
import yaml

from nccl_sweep.components.model.loading import preset_names
from nccl_sweep.pipelines.chart import chart_files
from tests.conftest import ROOT

CHART = ROOT / "chart"


def test_the_chart_is_current():
    files = chart_files()
    for name, text in files.items():
        if os.environ.get("NCCL_SWEEP_REGENERATE"):
            (CHART / name).parent.mkdir(exist_ok=True)
            (CHART / name).write_text(text)
        assert (CHART / name).read_text() == text, "run this test with NCCL_SWEEP_REGENERATE=1"
    present = {str(path.relative_to(CHART)) for path in CHART.rglob("*.*")}
    assert present - files.keys() == {"values.yaml", "templates/_config.tpl"}


def objects(folder):
    names = yaml.safe_load((folder / "kustomization.yaml").read_text())["resources"]
    found = (obj for name in names for obj in yaml.load_all((folder / name).read_text(), yaml.CSafeLoader))
    return {(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]): obj for obj in found}


def test_two_installations_share_no_object_and_their_steps_go_where_they_are_told(invoke, tmp_path):
    steps = "steps={labels: {team: a}, node_selector: {pool: cpu}, tolerations: [{key: k, tolerationSeconds: 5}]}"
    for name in ("h100", "b200"):
        options = ["--engine=argo", f"--name={name}", "--cron=0 2 * * *", "--qualify-cron=*/5 * * * *", "--set", steps]
        assert invoke("compile", *options, "--out", tmp_path / name).returncode == 0
    first, second = objects(tmp_path / "h100"), objects(tmp_path / "b200")
    assert len(first) == len(second) > 15 and first.keys().isdisjoint(second)
    spec = first["WorkflowTemplate", "kubeflow", "h100"]["spec"]
    assert (spec["podMetadata"]["labels"]["team"], spec["nodeSelector"]) == ("a", {"pool": "cpu"})
    assert spec["tolerations"] == [{"key": "k", "tolerationSeconds": 5}]

    (tmp_path / "h100/mine.yaml").write_text((tmp_path / "h100/argo.yaml").read_text())
    assert (
        invoke("compile", "--engine=kubeflow", "--name=h100", "--set", steps, "--out", tmp_path / "h100").returncode
        == 0
    )
    assert [path.name for path in tmp_path.glob("h100/[am]*.yaml")] == ["mine.yaml"]
    assert all(word in (tmp_path / "h100/kubeflow.yaml").read_text() for word in ("team: a", "pool: cpu", "key: k"))


@pytest.mark.parametrize(
    "option", ["--set=history.url=/data/runs", "--set=profile=qualify", "--name=A_b", "--engine=argo"]
)
def test_what_cannot_work_is_refused_and_nothing_is_lost(invoke, tmp_path, option):
    (tmp_path / "kustomization.yaml").write_text("mine")
    assert invoke("compile", option, "--out", tmp_path).returncode == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_plan_needs_no_cluster(invoke, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    done = invoke("plan", "auto-job", "-n", "gpu-tests")
    assert (done.returncode, "cells at depth" in done.stdout, "No cluster was asked" in done.stdout) == (0, True, True)


@pytest.mark.parametrize("preset", sorted(set(preset_names()) - {"local"}))
def test_a_review_is_short_and_shows_every_pod(invoke, preset):
    text = invoke(
        "review", preset, "--set", "env.HF_TOKEN=hf_0123456789abcdefghij", "--set=kubernetes.network_policy=true"
    ).stdout
    rows = {line.split("|")[1].strip(): line for line in text.partition("## Rights")[0].splitlines() if "| " in line}
    assert rows.keys() - {"Pod"} == {"step", "preflight", "worker", *["launcher"] * ("mpi" in preset)}
    assert "privileged" in rows["preflight"] and "/sys (read-only)" in rows["preflight"]
    assert "API token" not in rows["worker"] and "readOnlyRootFilesystem" in rows["step"]
    assert len(text) < 50_000 and "hf_0123" not in text and "kind: NetworkPolicy" in text and "networkpolicies" in text
