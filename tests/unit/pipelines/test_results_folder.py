"""A folder holds one whole run, and a run that fails to start costs no result."""

import socket
from pathlib import Path
from unittest import mock

import pytest

from nccl_sweep.components.model.loading import load_config
from nccl_sweep.components.model.record import read_record, write_record
from nccl_sweep.pipelines.in_process import run_flow
from nccl_sweep.pipelines.results_folder import results_folder
from tests.support.swept_records import swept

RESULTS = {"run.json", "report.html", "summary.md", "measurements.csv", "metrics.prom"}


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def earlier(tmp_path):
    write_record(swept(), tmp_path / "run.json")
    for name in (RESULTS - {"run.json"}) | {"acceptance.csv", "notes.txt", f".run.json.{'a' * 32}"}:
        (tmp_path / name).write_text("earlier")
    return files(tmp_path)


def test_runs_that_fail_to_start_leave_the_earlier_result_whole(invoke, tmp_path, earlier):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        place = f"--nnodes 2 --node-rank 0 --master-addr 127.0.0.1 --master-port {taken.getsockname()[1]}"
        for _ in range(2):
            done = invoke("run", "--out", tmp_path, *place.split())
            assert (done.returncode, files(tmp_path)) == (3, earlier)
    assert set(files(tmp_path / "not-started")) == RESULTS
    assert f"Report: {tmp_path}/not-started/report.html" in done.stdout


def test_at_no_time_does_a_folder_mix_two_runs(tmp_path, earlier):
    states = []

    def look(progress):
        record = read_record(tmp_path / "run.json")
        if record.run_id == "run-1":
            states.append("earlier" if files(tmp_path) == earlier else "mixed")
        else:
            states.append(
                "new" if record.measurements and set(files(tmp_path)) == {"run.json", "notes.txt"} else "mixed"
            )

    config = load_config("local", ["sweep={collectives: all_reduce, min_bytes: 1K, max_bytes: 4K}"])
    run_flow(config, tmp_path, on_progress=look)
    assert list(dict.fromkeys(states)) == ["earlier", "new"]
    assert {path.name for path in tmp_path.iterdir()} == RESULTS | {"notes.txt"}


def test_an_interruption_while_the_earlier_run_is_replaced_loses_nothing(tmp_path, earlier):
    record = swept().model_copy(update={"run_id": "new"})
    with results_folder(tmp_path) as results:
        write_record(record, results.record_path)
        with mock.patch.object(Path, "rmdir", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
            results.path_for(record)
        write_record(record, results.path_for(record))
    assert (read_record(tmp_path / "run.json").run_id, (tmp_path / "not-started").exists()) == ("new", False)


def test_two_runs_cannot_write_to_one_folder(invoke, tmp_path):
    with results_folder(tmp_path):
        done = invoke("run", "--out", tmp_path)
    assert done.returncode == 2 and "another run is writing there" in done.stderr
