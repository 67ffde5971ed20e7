"""What `submit` and `schedule` refuse before a Kubeflow has answered. tests/e2e/kubeflow has them on a real one."""

import socket
from http.server import BaseHTTPRequestHandler

import pytest

from tests.conftest import ROOT
from tests.support.receiver import serving

COMPILED = ["--compiled", ROOT / "pipelines" / "compiled"]


class _Unauthenticated(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.tokens.append(self.headers["Authorization"])
        self.send_error(401)

    do_POST = do_GET


@pytest.fixture
def server():
    with serving(_Unauthenticated) as server:
        server.tokens = []
        yield server


@pytest.fixture
def command(invoke, server):
    return lambda name, *arguments: invoke(name, "--engine", "kubeflow", "--endpoint", server.url, *arguments)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["submit", "--param", "command=x"], "with a name from config, cluster"),
        (["submit", "tcp-job", "--param", "algorithms=rign"], 'parameter algorithms: "rign"'),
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
    assert not server.tokens


def test_a_refused_token_is_not_printed(command, server, tmp_path):
    (tmp_path / "token").write_text("\ufeffwr0ng\r\n")
    done = command("submit", *COMPILED, "--token-file", tmp_path / "token")
    assert set(server.tokens) == {"Bearer wr0ng"}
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
