import signal
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.receiver import receiver

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "nccl_sweep.pipelines.cli"]

# A shell starts background jobs with SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_open_alerts(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / f"state-{uuid4().hex}"))


@pytest.fixture(scope="session")
def shared():
    """Other people's samples and schemas, which are kept beside the checkout and not in it."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip(f"the third-party samples are not in {folder}")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Runs the command in a process of its own."""

    def run(*arguments, **options):
        return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)

    return run


@pytest.fixture
def invoke(capsys):
    """Runs the command in this process, which is far cheaper. Gives what `cli` gives."""
    from nccl_sweep.pipelines.cli.app import main

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return subprocess.CompletedProcess(arguments, ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def notified(monkeypatch):
    """A server at the addresses that the site's Secret would hold."""
    with receiver() as server:
        for name, value in server.secret.items():
            monkeypatch.setenv(name, value)
        yield server
