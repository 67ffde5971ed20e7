"""The engine on this machine: real agents and real mpirun, with a program that replays recorded output."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from nccl_sweep.components import steps
from nccl_sweep.components.model.loading import load_config
from nccl_sweep.components.readers.runs import load_runs
from tests.conftest import COMMAND
from tests.support.replaying import HERE, RECORDED_SWEEP, printed_cells, real_output, recorded_cells
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")

AWKWARD = "a b; $(touch pwned) 'q' \"$HOME\" `x`"


@pytest.fixture(scope="module", autouse=True)
def _this_python_first():
    """The replaying program asks PATH for python3, and a version manager's wrapper costs more than the program."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


@pytest.fixture(scope="module", autouse=True)
def _no_gpus():
    """The recording has two ranks, however many GPUs this machine has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


def command(folder, sweep=(), env=(), nccl_tests=(), **more):
    (folder / "reports").mkdir(exist_ok=True)
    config = {
        "sweep": {**RECORDED_SWEEP, "ranks_per_node": 2, **dict(sweep)},
        "nccl_tests": {"folder": str(HERE / "replay"), **dict(nccl_tests)},
        "env": {"REPLAY_REPORTS": str(folder / "reports"), **dict(env)},
        "locate": "never",
        "tuning": {"confirm_s": 0},
        **more,
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    return ["run", str(folder / "config.yaml"), "--out", str(folder)]


def record_in(folder):
    return json.loads((folder / "run.json").read_text())


def reports(folder):
    return [json.loads(path.read_text()) for path in (folder / "reports").iterdir()]


def still_running(folder):
    stats = [Path("/proc", path.stem, "stat") for path in (folder / "reports").iterdir()]
    return [stat for stat in stats if stat.exists() and ") Z " not in stat.read_text()]


def findings(record, *statuses):
    return {f["code"]: f for f in record["findings"] if f["status"] in statuses}


@pytest.fixture
def sweep(tmp_path):
    """The steps up to the sweep, without the cost of a report."""

    def run(verdict, **settings):
        plan, record = tmp_path / "plan.json", tmp_path / "run.json"
        steps.plan(load_config(command(tmp_path, **settings)[1], []), plan)
        steps.preflight(plan, record)
        steps.sweep(plan, record, record)
        assert record_in(tmp_path)["verdict"] == verdict, findings(record_in(tmp_path), "warn", "fail")
        assert not still_running(tmp_path)
        return record_in(tmp_path)

    return run


@pytest.fixture(scope="module")
def healthy(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("healthy")
    arguments = command(
        folder,
        sweep={"collectives": ["all_reduce", "all_gather"], "algorithms": ["default", "tree"], "share_gpu": True},
        env={"TEST_EVERYONES": AWKWARD, "NCCL_TESTS_SPLIT": "MOD 2", "NCCL_TESTS_SPLIT_MASK": "0x7"},
        rank_env=[{"TEST_OWN": "first"}, {"TEST_OWN": AWKWARD}],
        nccl_tests={
            "mpirun_options": "-x 'TEST_API_TOKEN=hush hush' --map-by slot --mca plm_rsh_args '-p 222'",
            "options": ["-z", "1", "-a", AWKWARD],
        },
    )
    result = cli(*arguments, cwd=folder)
    assert result.returncode == 0, result.stdout + result.stderr
    return folder


def test_the_record_matches_the_text(healthy):
    record = record_in(healthy)
    assert (record["engine"], record["backend"], record["ranks"], record["complete"]) == ("nccl-tests", "nccl", 2, True)
    assert len(record["measurements"]) == record["planned_cells"] == 36
    for series in (("all_reduce", "default"), ("all_reduce", "tree"), ("all_gather", "default")):
        assert recorded_cells(record, *series) == printed_cells(real_output("-".join(series)))
    assert (record["software"]["nccl"], record["software"]["nccl_tests"]) == ("2.28.9", "2.19.6")
    assert (healthy / "report.html").exists()


def test_options_that_change_what_a_time_means_are_recorded(healthy):
    assert {m["timing_options"] for m in record_in(healthy)["measurements"]} == {"-z 1"}


def test_what_ran_comes_from_the_tuning_log(healthy):
    cells = record_in(healthy)["measurements"]
    ran = {
        (m["collective"], m["algorithm"], m["size_bytes"]): (m["observed_algorithm"], m["observed_protocol"])
        for m in cells
    }
    assert ran["all_reduce", "tree", 1024] == ("tree", "ll")
    assert ran["all_reduce", "tree", 1 << 20] == ("tree", "simple")
    assert ran["all_gather", "default", 1024] == ("ring", "ll")


def test_the_raw_output_is_kept_and_imports(healthy, tmp_path):
    [kept] = [e for e in record_in(healthy)["evidence"] if e["name"].startswith("NCCL_ALGO=Tree all_reduce_perf")]
    assert real_output("all_reduce-tree").strip() in kept["text"]
    (tmp_path / "kept.txt").write_text(kept["text"])
    [record] = load_runs(tmp_path / "kept.txt")
    assert {m.algorithm for m in record.measurements} == {"tree"}


def test_settings_reach_each_rank_as_text(healthy):
    ranks = reports(healthy)
    assert len(ranks) == 6
    for rank in ranks:
        environment = rank["environment"]
        local_rank = int(environment["OMPI_COMM_WORLD_LOCAL_RANK"])
        assert (environment["TEST_EVERYONES"], environment["TEST_API_TOKEN"]) == (AWKWARD, "hush hush")
        assert environment["TEST_OWN"] == ("first", AWKWARD)[local_rank]
        assert environment["NCCL_HOSTID"].endswith(f"-{local_rank}")
        assert (environment["NCCL_TESTS_DEVICE"], environment["NCCL_SOCKET_IFNAME"]) == ("0", "=lo")
        assert rank["arguments"][:6] + rank["arguments"][-2:] == [
            "-b",
            "1024",
            "-e",
            "1048576",
            "-f",
            "4",
            "-a",
            AWKWARD,
        ]
    assert not (healthy / "pwned").exists()
    assert "hush" not in (healthy / "run.json").read_text()


def test_the_ranks_are_not_split_into_groups(healthy):
    """nccl-tests would then print the figures of a smaller communicator than the record names."""
    assert not [name for rank in reports(healthy) for name in rank["environment"] if "SPLIT" in name]


def test_refused_and_oversized_cells_change_no_verdict(sweep):
    record = sweep("pass", sweep={"algorithms": ["nvls", "default"]}, env={"REPLAY_FAULT": "memory 300000"})
    left = {(m["algorithm"], m["status"], m["size_bytes"]) for m in record["measurements"] if m["status"] != "ok"}
    assert left == {("default", "skipped", 1 << 20)} | {("nvls", "unsupported", 1024 << 2 * n) for n in range(6)}


@pytest.mark.parametrize(
    ("fault", "status", "code"), [("hang", "timeout", "cell-timeout"), ("crash", "error", "rank-crashed")]
)
def test_a_failure_costs_one_size(sweep, fault, status, code):
    record = sweep(
        "fail", sweep={"cell_timeout_s": 3 if fault == "hang" else 120}, env={"REPLAY_FAULT": f"{fault} 16384"}
    )
    assert [m["status"] for m in record["measurements"]] == ["ok"] * 4 + [status] * 2 + ["ok"] * 6
    assert list(findings(record, "fail")) == [code]
    assert fault == "hang" or findings(record, "fail")[code]["device"] == "local rank 1"


def test_a_crash_of_every_rank_blames_no_node(sweep):
    record = sweep("fail", env={"REPLAY_FAULT": "segfault 1048576"})
    [failure] = findings(record, "fail").values()
    assert (failure["code"], failure["node"]) == ("cell-error", None)
    assert "Segmentation fault" in failure["message"]


def test_a_gpu_lost_in_the_sweep_is_not_put_down_to_the_image(sweep):
    record = sweep("fail", env={"REPLAY_FAULT": "lost 262144"})
    assert [m["status"] for m in record["measurements"]] == ["ok"] * 8 + ["error"] * 4
    assert "no CUDA-capable device" in record["measurements"][-1]["reason"]
    assert "cannot-start" not in findings(record, "warn")


def test_wrong_values_that_only_the_footer_shows_fail(sweep):
    record = sweep("fail", env={"REPLAY_FAULT": "bounds"})
    assert {m["wrong"] for m in record["measurements"]} == {None}
    assert list(findings(record, "fail")) == ["wrong-values"]


def test_wrong_values_fail(sweep):
    record = sweep("fail", sweep={"placements": ["in_place"]}, env={"REPLAY_FAULT": "wrong 4096"})
    assert [(m["in_place"], m["wrong"]) for m in record["measurements"][:3]] == [(True, 0), (True, 5), (True, 0)]
    assert "4 KiB" in findings(record, "fail")["wrong-values"]["message"]


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"env": {"REPLAY_FAULT": "alone"}}, "nccl-tests-without-mpi", "ran alone"),
        ({"sweep": {"collectives": ["all_reduce", "reduce"]}}, "cannot-start", "no program reduce_perf in"),
        ({"nccl_tests": {"mpirun": "/absent/mpirun"}}, "cannot-start", "There is no /absent/mpirun"),
        ({"nccl_tests": {"mpirun": "true"}}, "cannot-start", "not a working Open MPI"),
        ({"nccl_tests": {"mpirun_options": "--no-such-option"}}, "cannot-start", "no-such-option"),
    ],
)
def test_a_faulty_image_or_setting_blames_no_hardware(sweep, settings, code, words):
    record = sweep("incomplete", **settings)
    assert record["measurements"] == []
    assert words in findings(record, "warn")[code]["message"]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("options=-g 8", "sweep.ranks_per_node"),
        ("mpirun_options=--map-by node", "--map-by node"),
        ("options=-n '1", "quotation"),
    ],
)
def test_options_that_the_sweep_owns_are_refused(invoke, setting, words):
    result = invoke("plan", "--set", f"nccl_tests.{setting}")
    assert (result.returncode, words in result.stderr) == (2, True), result.stderr


def test_an_interrupt_keeps_the_rows_and_leaves_no_rank(tmp_path):
    with subprocess.Popen([*COMMAND, *command(tmp_path, env={"REPLAY_FAULT": "hang 16384"})]) as process:
        wait_until(
            lambda: (tmp_path / "run.json").exists() and len(record_in(tmp_path)["measurements"]) == 4, "two rows"
        )
        process.send_signal(signal.SIGINT)
    assert (record_in(tmp_path)["verdict"], len(record_in(tmp_path)["measurements"])) == ("incomplete", 4)
    wait_until(lambda: not still_running(tmp_path), "the ranks' end")


def path_without_ssh(folder):
    folder.mkdir()
    (folder / "python3").symlink_to(Path(sys.executable).resolve())
    for name in ("sh", "false", "mpirun", "orted", "prted", "prterun"):
        if found := shutil.which(name):
            (folder / name).symlink_to(found)
    return str(folder)


def run_on_hosts(arguments, environments):
    """One agent for each name, all on loopback. Gives node 0's exit status."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    place = ["--nnodes", str(len(environments)), "--master-addr", "127.0.0.1", "--master-port", str(port)]
    hosts = [
        subprocess.Popen(
            [*COMMAND, *arguments, *place, "--node-rank", str(index)], env={**os.environ, **own, "NODE_NAME": name}
        )
        for index, (name, own) in enumerate(environments.items())
    ]
    first, *others = [host.wait() for host in hosts]
    assert not any(others)
    return first


def places(folder):
    return {(r["environment"]["OMPI_COMM_WORLD_RANK"], r["environment"]["NODE_NAME"]) for r in reports(folder)}


def test_two_hosts_without_ssh_inside_another_job(tmp_path):
    outer = {"SLURM_JOBID": "7", "SLURM_NODELIST": "elsewhere", "OMPI_UNIVERSE_SIZE": "9", "PMIX_RANK": "5"}
    outer |= {"PATH": path_without_ssh(tmp_path / "bin"), "OMPI_MCA_plm": "isolated"}
    assert run_on_hosts(command(tmp_path, sweep={"ranks_per_node": 1}), {"a": outer, "b": outer}) == 0
    assert recorded_cells(record_in(tmp_path), "all_reduce") == printed_cells(real_output("all_reduce-default"))
    assert places(tmp_path) == {("0", "a"), ("1", "b")}


def test_a_mapping_for_whole_nodes_does_not_put_a_pair_on_one(tmp_path):
    options = {"mpirun_options": "--map-by ppr:2:node --oversubscribe"}
    assert run_on_hosts(command(tmp_path, sweep={"ranks_per_node": 1}, nccl_tests=options), {"a": {}, "b": {}}) == 0
    assert places(tmp_path) == {("0", "a"), ("1", "b")}


DRIVER = """
#include <stdlib.h>
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = atoi(getenv("TEST_GPUS")); return 0; }
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_a_node_whose_gpus_cuda_cannot_use_is_left_out(tmp_path):
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1"], input=DRIVER, text=True, check=True)
    gpus = {"a": "1", "b": "0", "c": "1"}
    hosts = {name: {"LD_LIBRARY_PATH": str(tmp_path), "TEST_GPUS": count} for name, count in gpus.items()}
    assert run_on_hosts(command(tmp_path, sweep={"ranks_per_node": None}), hosts) == 1
    record = record_in(tmp_path)
    assert (record["nodes"], findings(record, "fail")["cannot-start"]["node"]) == (["a", "c"], "b")
    assert recorded_cells(record, "all_reduce") == printed_cells(real_output("all_reduce-default"))
