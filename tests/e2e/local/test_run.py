"""The whole command on this machine, with real gloo ranks."""

import json
import os
import signal
import sys
import time

import jsonschema
import pytest

from nccl_sweep.components.core.types.collectives import COLLECTIVES
from tests.conftest import ROOT
from tests.support.processes import alive, descendants, rank_process
from tests.support.running import findings, started

LONG = {"backend": "gloo", "max_bytes": "64K", "dtypes": ["float32", "int32"], "depth": "thorough"}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    grid = {
        "backend": "gloo",
        "ranks_per_node": 3,
        "collectives": list(COLLECTIVES),
        "algorithms": ["ring", "tree", "default"],
        "dtypes": ["float32", "bfloat16", "int8"],
        "min_bytes": "24K",
        "max_bytes": "1024G",
        "step_factor": 1 << 25,  # so the second size is 768 GiB
        "depth": "quick",
    }
    script = 'echo "$NODE_RANK of $NNODES, $NPROC_PER_NODE ranks, $API_TOKEN"'
    config = {
        "cluster": "bench",
        "sweep": grid,
        "env": {"API_TOKEN": "hunter2-hunter2", "NCCL_BUFFSIZE": 4194304},
        "command": {"run": script},
        "training": {"steps": 2, "batch_size": 4},
    }
    with started(config, tmp_path_factory.mktemp("whole")) as run:
        assert run.finish().exit_status == 0, run.output
        return run


def test_every_collective_type_and_placement_is_measured_and_right(whole):
    record = whole.record
    small = [m for m in record["measurements"] if m["size_bytes"] == 24 << 10]
    assert (record["verdict"], record["backend"], record["ranks"]) == ("pass", "gloo", 3)
    assert len(record["measurements"]) == record["planned_cells"] == 2 * len(small) == 2 * 9 * 3
    for m in small:
        assert (m["status"], m["wrong"], m["timing"]) == ("ok", 0, "host"), m
        assert m["time_min_us"] <= m["time_us"] <= m["time_max_us"]
        assert m["slowest_time_us"] >= m["time_us"] and m["slowest_rank"] in (0, 1, 2)
        assert m["iterations"] >= m["samples"] >= 3


def test_the_run_begins_by_saying_how_many_cells_it_has(whole):
    assert f"gloo on 3 ranks: {whole.record['planned_cells']} cells" in whole.output


def test_bandwidths_are_nccl_tests(whole):
    factors = {"all_reduce": 4 / 3, "all_gather": 2 / 3, "reduce_scatter": 2 / 3, "alltoall": 2 / 3}
    for m in whole.record["measurements"]:
        if m["status"] == "ok":
            assert m["algbw_gb_per_s"] == pytest.approx(m["size_bytes"] / m["time_us"] / 1000, rel=1e-4)
            assert m["busbw_gb_per_s"] == pytest.approx(m["algbw_gb_per_s"] * factors.get(m["collective"], 1), rel=1e-4)


def test_what_does_not_fit_is_skipped(whole):
    large = [m for m in whole.record["measurements"] if m["size_bytes"] > 1 << 30]
    assert {(m["status"], m["time_us"], "memory" in m["reason"]) for m in large} == {("skipped", None, True)}


def test_gloo_claims_no_algorithm(whole):
    keys = ("algorithm", "protocol", "observed_algorithm", "observed_protocol")
    assert {tuple(m[key] for key in keys) for m in whole.record["measurements"]} == {("default", "default", None, None)}
    assert whole.record["software"]["nccl"] is None


@pytest.mark.parametrize("name", ["run.json", "report.html", "summary.md", "measurements.csv", "metrics.prom"])
def test_every_output_says_gloo_and_holds_no_secret(whole, name):
    text = (whole.out / name).read_text()
    assert "gloo" in text
    assert "hunter2" not in text


def test_the_record_holds_versions_and_settings_and_fits_its_schema(whole):
    software = whole.record["software"]
    assert software["torch"] and software["nccl_sweep"] and software["python"] == sys.version.split()[0]
    assert software["settings"]["NCCL_BUFFSIZE"] == "4194304"
    assert whole.record["config"]["sweep"]["ranks_per_node"] == 3
    jsonschema.validate(whole.record, json.loads((ROOT / "docs/record.schema.json").read_text()))


def test_the_command_and_the_training_check_are_carried(whole):
    (command,) = whole.record["commands"]
    assert (command["exit_status"], command["output"]) == (0, "0 of 1, 3 ranks, [API_TOKEN]\n")
    assert whole.record["training"]["ranks"] == 3 and whole.record["training"]["samples_per_s"] > 0


def test_one_wrong_element_fails_the_run(tmp_path):
    config = {
        "sweep": {"backend": "gloo", "min_bytes": "2K", "max_bytes": "8K", "depth": "quick"},
        "env": {"PYTHONPATH": str(ROOT / "tests/support/corrupting")},
        "command": {"run": ["sleep", "60"], "timeout_s": 0.1},
    }
    with started(config, tmp_path) as run:
        record = run.finish().record

    assert (run.exit_status, record["verdict"]) == (1, "fail")
    assert [m["wrong"] for m in record["measurements"]] == [0, 1, 0]
    wrong, command = findings(record, "fail")
    assert (wrong["code"], wrong["node"]) == ("wrong-values", None)
    assert "local rank 1: 1 wrong" in wrong["evidence"][0]
    assert (command["code"], record["commands"][0]["exit_status"]) == ("command-failed", None)


def test_an_interrupted_run_gives_a_report_marked_incomplete(tmp_path):
    with started({"sweep": LONG}, tmp_path) as run:
        run.wait_for_cells(2)
        children = descendants(run.processes[0].pid)
        run.processes[0].send_signal(signal.SIGINT)
        record = run.finish().record

    assert (run.exit_status, record["verdict"]) == (3, "incomplete")
    assert 2 <= len(record["measurements"]) < record["planned_cells"]
    assert [finding["code"] for finding in findings(record, "warn")] == ["interrupted"]
    assert "incomplete" in (tmp_path / "report.html").read_text().lower()
    assert not any(map(alive, children))


def test_a_run_killed_outright_leaves_its_cells_and_no_process(tmp_path):
    with started({"sweep": LONG}, tmp_path) as run:
        run.wait_for_cells(2)
        children = descendants(run.processes[0].pid)
        os.kill(rank_process(run.processes[0].pid, 0), signal.SIGSTOP)
    deadline = time.monotonic() + 60
    while any(map(alive, children)):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert run.record["verdict"] == "incomplete" and len(run.record["measurements"]) >= 2


def test_without_torch_the_run_says_so_without_secrets_and_blames_nobody(tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(\"No module named 'torch' at hunter2-hunter2\")")
    with started({"env": {"PYTHONPATH": str(tmp_path), "API_TOKEN": "hunter2-hunter2"}}, tmp_path) as run:
        record = run.finish().record

    (finding,) = findings(record, "warn")
    assert (run.exit_status, finding["code"]) == (3, "cannot-start")
    assert "No module named 'torch' at [API_TOKEN]" in finding["message"]
    assert "hunter2" not in json.dumps(record)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--nnodes 2", "needs --node-rank (0 to 1) and --master-addr"),
        ("--nnodes 2 --node-rank 2 --master-addr 127.0.0.1", "ranks count from 0"),
        ("--nnodes 2 --node-rank 1 --master-addr localhost:29500", "a port as --master-port"),
        ("--nnodes 2 --node-rank 1 --master-addr .localhost", "is not a host name"),
        ("--set nodes=4", "start the command on each host"),
        ("tcp-job --nnodes 2", "--nnodes is for launcher: local"),
        ("--out /dev/null/results", "cannot be written"),
    ],
)
def test_bad_usage_is_refused_before_any_work(invoke, arguments, words):
    done = invoke("run", *arguments.split())
    assert done.returncode == 2
    assert words in done.stderr


def test_plan_counts_cells_and_estimates_time(invoke):
    done = invoke("plan", "--set", "sweep={backend: nccl, ranks_per_node: 4, min_bytes: 1K, max_bytes: 1M}")
    assert done.stdout.startswith("nccl on 4 ranks: 66 cells at depth standard, about ")


def test_plan_says_when_the_number_of_ranks_is_a_guess(invoke):
    assert invoke("plan").stdout.startswith("nccl on an assumed 8 ranks: ")
