"""The manual's commands and examples that need no cluster."""

import re
import runpy
import shlex
import socket

import pytest
import yaml

from nccl_sweep.components.model.loading import parse_config
from nccl_sweep.pipelines import kubeflow
from tests.conftest import ROOT

PAGES = {name: (ROOT / "docs" / f"{name}.md").read_text() for name in ("kubeflow", "argo", "scheduling", "permissions")}


def _commands(page):
    lines = re.findall(r"^nccl-sweep (.+)", PAGES[page].replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line) for line in lines if "--engine argo" not in line]


def _block(page, language):
    return re.search(f"```{language}\n(.*?)```", PAGES[page], re.DOTALL)[1]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_from_compiling_to_a_schedule_and_a_pipeline_of_ones_own(invoke, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        for words in _commands("kubeflow") + _commands("scheduling"):
            done = invoke(*(endpoint if word.startswith("https://") else word for word in words))
            assert done.returncode == 0 if words[0] == "compile" else "does not answer" in done.stderr, done.stderr

    (tmp_path / "example.py").write_text(_block("kubeflow", "python"))
    spec = yaml.safe_load(kubeflow.to_yaml(runpy.run_path("example.py")["train_on_healthy_nodes"]))
    assert spec["root"]["dag"]["tasks"].keys() == {"plan", "preflight", "gate"}


@pytest.mark.parametrize("page", ["argo", "permissions"])
def test_compiling(invoke, tmp_path, page):
    (words,) = _commands(page)
    assert invoke(*words).returncode == 0
    written = {path.name for path in (tmp_path / "deploy").iterdir()}
    assert written >= {"kubeflow.yaml", "argo.yaml", "rbac.yaml"}
    assert "argo-cron.yaml" not in written


def test_the_notify_section():
    assert parse_config(_block("scheduling", "yaml"), "the example").notify.run_url.endswith("/#/runs/details/{run}")
