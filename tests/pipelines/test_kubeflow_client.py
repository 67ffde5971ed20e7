"""`submit` and `schedule` through kfp's real client."""

import socket
from http.server import BaseHTTPRequestHandler

import pytest

from tests.conftest import ROOT
from tests.pipelines.kubeflow_server import TOKEN, kubeflow_server
from tests.pipelines.receiver import serving

COMPILED = ["--compiled", ROOT / "pipelines" / "compiled"]


@pytest.fixture
def server():
    with kubeflow_server() as server:
        yield server


@pytest.fixture
def command(invoke, server, tmp_path):
    (tmp_path / "token").write_text(f"\ufeff{TOKEN}\r\n")
    connection = ["--engine", "kubeflow", "--endpoint", server.url, "--token-file", tmp_path / "token"]
    return lambda name, *arguments: invoke(name, *connection, *arguments)


def test_submit_sends_the_spec_the_form_and_the_account(command, server):
    done = command(
        "submit", "tcp-job", *COMPILED, "--param", "cluster=prod", "--param", "nodes=4", "--namespace", "team"
    )
    (run,), (experiment,) = server.items["runs"], server.items["experiments"]
    assert (done.returncode, done.stdout) == (0, f"{run['run_id']}\n"), done.stderr
    assert run["runtime_config"]["parameters"] == {"config": "tcp-job", "cluster": "prod", "nodes": "4"}
    assert (run["service_account"], run["experiment_id"]) == ("nccl-sweep", experiment["experiment_id"])
    assert experiment["namespace"] == "team"
    assert "enableCache" not in str(run)


def test_submit_takes_the_latest_uploaded_version(command, server):
    assert "has no pipeline named nccl-sweep-preflight" in command("submit", "--pipeline", "preflight").stderr
    server.items["pipelines"] = [{"pipeline_id": "p", "display_name": "nccl-sweep-preflight"}]
    server.items["versions"] = [{"pipeline_version_id": "old"}, {"pipeline_version_id": "new"}]
    assert command("submit", "--pipeline", "preflight").returncode == 0
    assert server.items["runs"][0]["pipeline_version_reference"] == {"pipeline_id": "p", "pipeline_version_id": "new"}


@pytest.mark.parametrize(
    ("state", "failed", "status"),
    [
        ("SUCCEEDED", None, 0),
        ("FAILED", "gate", 1),
        ("FAILED", "plan", 2),
        ("FAILED", "completion-gate", 3),
        ("FAILED", "sweep", 3),
        ("CANCELED", None, 3),
    ],
)
def test_waiting_exits_by_the_verdict(command, server, state, failed, status):
    tasks = [{"display_name": name, "state": "FAILED"} for name in (failed, "exit-handler-1") if failed]
    server.ending = {"state": state, "run_details": {"task_details": tasks}}
    assert command("submit", *COMPILED, "--pipeline", "preflight", "--wait").returncode == status


def test_schedule_makes_and_then_replaces_one_recurring_run(command, server):
    assert command("schedule", *COMPILED, "--cron", "0 2 * * *", "--name", "other").stdout.startswith("Created")
    assert command("schedule", *COMPILED, "--cron", "0 2 * * *").stdout.startswith("Created")
    assert command("schedule", *COMPILED, "--cron", "30 3 * * 7", "--param", "cluster=prod").stdout.startswith(
        "Updated"
    )
    other, recurring = server.items["recurringruns"]
    assert (other["display_name"], recurring["display_name"]) == ("other", "nccl-sweep")
    assert recurring["trigger"] == {"cron_schedule": {"cron": "0 30 3 * * 0"}}
    assert (recurring["max_concurrency"], recurring["no_catchup"], recurring["mode"]) == (1, True, "ENABLE")
    assert (recurring["service_account"], recurring["runtime_config"]["parameters"]) == (
        "nccl-sweep",
        {"cluster": "prod"},
    )

    server.items["runs"] = [{"run_id": "r", "recurring_run_id": recurring["recurring_run_id"], "state": "RUNNING"}]
    refused = command("schedule", *COMPILED, "--cron", "0 4 * * *")
    assert (refused.returncode, "is under way" in refused.stderr) == (3, True)
    assert server.items["recurringruns"] == [other, recurring]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["submit", "--param", "command=x"], "with a name from config, cluster"),
        (["submit", "tcp-job", "--param", "algorithms=rign"], 'the form: algorithms: "rign"'),
        (["submit", "site.yaml"], "give it to `nccl-sweep compile`"),
        (["submit", "--compiled", "nowhere"], "nowhere/kubeflow.yaml: cannot be read"),
        (["submit", "--endpoint", "https://me:pw@127.0.0.1"], "is not a plain address"),
        (["schedule", "--cron", "0 2 * *"], "needs five fields"),
        (["schedule", "--cron", "0 2 * * *", "--name", "n" * 53], "up to 52"),
        (["schedule", "--cron", "0 2 * * *", "--timezone", "Europe/Paris"], "one time zone"),
    ],
)
def test_bad_input_makes_nothing(command, server, arguments, words):
    done = command(*arguments)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert not any(server.items.values())


def test_a_refused_token_is_not_printed(invoke, server, monkeypatch):
    monkeypatch.setenv("NCCL_SWEEP_TOKEN", "wr0ng")
    done = invoke("submit", "--engine", "kubeflow", "--endpoint", server.url, *COMPILED)
    assert (done.returncode, "check the token" in done.stderr, "wr0ng" in done.stderr) == (3, True, False)


def test_a_server_that_is_away(invoke):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = invoke("submit", "--engine", "kubeflow", "--endpoint", f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert (done.returncode, "does not answer" in done.stderr) == (3, True)


class _LoginPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"<html>Log in</html>")

    do_POST = do_GET


@pytest.mark.parametrize(("engine", "status"), [("kubeflow", 3), ("argo", 2)])
def test_a_web_page_is_not_taken_for_a_started_run(invoke, engine, status):
    with serving(_LoginPage) as page:
        done = invoke("submit", "--engine", engine, "--endpoint", page.url, *COMPILED)
    assert (done.returncode, done.stdout, "a web page" in done.stderr) == (status, "", True)


@pytest.mark.parametrize("engine", ["kubeflow", "argo"])
def test_no_server_is_assumed(invoke, engine):
    done = invoke("submit", "--engine", engine)
    assert (done.returncode, "--endpoint" in done.stderr) == (2, True)
