"""What a run from the shell tells the site about itself."""

import json
import os
import subprocess

import pytest

from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.loading import load_config
from nccl_sweep.components.model.record import write_record
from nccl_sweep.components.runtime import tasks
from tests.support.swept_records import announce, fault, swept


@pytest.fixture
def run(invoke, notified, tmp_path, monkeypatch):
    """Runs the command with a made-up failing sweep, and gives where it pushed."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.yaml").write_text("cluster: prod")
    monkeypatch.setattr("nccl_sweep.components.steps.report", lambda *_: None)
    monkeypatch.setattr(
        "nccl_sweep.components.steps.sweep",
        lambda plan, before, path_for, *_: write_record(record := swept(findings=[fault()]), path_for(record)),
    )

    def start(*arguments):
        notified.received.clear()
        assert invoke("run", *arguments).returncode == 1
        return set(notified.pushes())

    return start


def test_a_run_with_other_settings_leaves_the_nightly_s_metrics(run, tmp_path):
    nightly = run("site.yaml")
    (tmp_path / "copy.yaml").write_text("{cluster: prod, sweep: {max_bytes: 1K}}")
    assert not nightly & (run("site.yaml", "--set", "sweep.max_bytes=1K") | run("copy.yaml"))
    (tmp_path / "site.yaml").write_text("{cluster: prod, sweep: {depth: thorough}}")
    assert run(tmp_path / "site.yaml", "--out", "elsewhere") == nightly


def test_so_does_a_pipeline_with_other_parameters(notified, tmp_path):
    def pushed(**form):
        about = {"pipeline": "sweep", "engine": "argo", "run_id": "r", "default_namespace": "", "deadline_s": 600}
        tasks.plan({"config": "local", **form}, tmp_path / "plan", **about, installation="a")
        notified.received.clear()
        tasks.notify(tmp_path / "plan", tmp_path / "record")
        return set(notified.pushes())

    write_record(swept(), tmp_path / "record")
    assert pushed() == pushed(fail_on="warn", nodes="") and not pushed() & pushed(max_bytes="1K")


def test_the_rerun_command_has_the_same_settings_no_secret_and_another_folder(run, notified, tmp_path):
    overrides = ["sweep.algorithms=[ring, tree]", "env={HF_TOKEN: hush1, NCCL_A: it's $HOME}", "env.PLAIN=hush2"]
    pushed = run("site.yaml", *(word for override in overrides for word in ("--set", override)))
    (message,) = notified.messages()
    assert "hush" not in message
    script = 'nccl-sweep() { printf "%s\\n" "$@"; }; ' + message.partition("Rerun: ")[2]
    environment = os.environ | {"HF_TOKEN": "hush1", "PLAIN": "hush2"}
    _, source, *options = subprocess.check_output(["bash", "-c", script], env=environment, text=True).splitlines()
    assert load_config(source, options[1:-2:2]) == load_config("site.yaml", overrides)
    assert options[-2:] == ["--out", str(tmp_path / "results-rerun")]
    assert run(source, *options) == pushed


def test_a_run_that_cannot_write_its_history_tells_the_site(invoke, notified, tmp_path):
    (tmp_path / "file").touch()
    history = json.dumps(str(tmp_path / "file" / "history"))
    assert invoke("run", "--out", tmp_path / "out", "--set", f"history.url={history}").returncode == 2
    (message,), (metrics,) = notified.messages(), notified.pushes().values()
    assert "without a verdict" in message and f"{tmp_path}/file" in message.partition("Rerun")[0]
    assert 'verdict="incomplete"} 1.0' in metrics and "last_completed" not in metrics


def test_so_does_one_that_lost_its_history_on_the_way(notified):
    announce(Config(), swept(findings=[fault(code="history-unavailable", status="warn")]), None)
    assert "history-unavailable" in notified.messages()[0]


def test_so_does_one_whose_configuration_is_broken(invoke, notified):
    assert invoke("run", "--set", "fabric=myrinet").returncode == 2
    assert "myrinet" in notified.messages()[0]
