"""An interruption keeps what was measured, exits 3 on every host, and blames nobody."""

import contextlib
import os
import pty
import resource
import signal
import subprocess
import sys
import time

import pytest

from tests.support.processes import descendants, with_role
from tests.support.running import started_on_two_hosts

LONG = {"sweep": {"depth": "thorough", "ranks_per_node": 1, "backend": "gloo"}}
RESULTS = {"run.json", "report.html", "summary.md", "measurements.csv", "metrics.prom"}


def send(number, pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def assert_ended_in_order(run):
    assert [process.returncode for process in run.finish(120).processes] == [3, 3], run.output
    record = run.record
    assert {path.name for path in run.out.iterdir()} == RESULTS
    assert record["measurements"] and {m["status"] for m in record["measurements"]} == {"ok"}
    said = [(f["code"], f["node"]) for f in record["findings"] if f["status"] in ("warn", "fail")]
    assert ("interrupted", None) in said and not {code for code, _ in said} & {"node-lost", "step-failed"}
    assert record["verdict"] == "incomplete" and "Traceback" not in run.output


def test_a_terminal_that_hangs_up(tmp_path):
    ours, theirs = pty.openpty()
    with started_on_two_hosts(LONG, tmp_path, stdout=theirs, stderr=theirs) as run:
        os.close(theirs)
        while not run.record["measurements"]:
            os.read(ours, 1 << 16)
        os.close(ours)
        for _ in range(2):  # from the kernel, and from the shell
            run.processes[0].send_signal(signal.SIGHUP)
            time.sleep(0.05)
        assert_ended_in_order(run)


def test_sigterm_to_every_process_with_a_rank_first(tmp_path):
    with started_on_two_hosts(LONG, tmp_path) as run:
        run.wait_for_cells(2)
        everything = [pid for process in run.processes for pid in (*descendants(process.pid), process.pid)]
        send(signal.SIGTERM, with_role(run.processes[1].pid, "rank"))
        time.sleep(1)
        send(signal.SIGTERM, everything)
        assert_ended_in_order(run)


def test_sigterm_to_every_process_during_the_site_s_command(tmp_path):
    sweep = {"collectives": "all_reduce", "min_bytes": "1K", "max_bytes": "1K", "ranks_per_node": 1}
    with started_on_two_hosts({"sweep": sweep, "command": {"run": ["sleep", "600"]}}, tmp_path) as run:
        while len(commands := [pid for process in run.processes for pid in with_role(process.pid, "sleep")]) < 2:
            assert run.processes[0].poll() is None, run.output
            time.sleep(0.1)
        send(signal.SIGTERM, commands)
        time.sleep(0.5)
        send(signal.SIGTERM, [pid for process in run.processes for pid in (*descendants(process.pid), process.pid)])
        assert_ended_in_order(run)


def test_sigterm_to_another_host_alone(tmp_path):
    with started_on_two_hosts(LONG, tmp_path) as run:
        run.wait_for_cells(2)
        run.processes[1].terminate()
        assert_ended_in_order(run)


def test_the_other_hosts_say_that_node_0_was_killed(tmp_path):
    with started_on_two_hosts(LONG, tmp_path) as run:
        run.wait_for_cells(2)
        run.processes[0].kill()
        assert run.finish(120).processes[1].returncode == 3
        assert "node 0" in (tmp_path / "host1.log").read_text()


def test_under_nohup_a_hang_up_ends_nothing():
    code = (
        "import signal; from nccl_sweep.components.interrupts import *; signal.signal(signal.SIGHUP, signal.SIG_IGN)\n"
        "with interrupted_by_sigterm(): signal.raise_signal(signal.SIGHUP)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("command", ["run", "preflight"])
def test_an_interruption_before_anything_has_started(invoke, monkeypatch, tmp_path, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nccl_sweep.components.steps.plan", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    done = invoke(command)
    assert done.returncode == 3 and "interrupted" in done.stderr


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / "run.json").write_text("old")
    code = "import pathlib, nccl_sweep.components.model.files as f; f.write_text(pathlib.Path('run.json'), 'x' * 9999)"
    done = subprocess.run(
        [sys.executable, "-B", "-c", code],
        cwd=tmp_path,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert b"cannot be written" in done.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("run.json", "old")]
