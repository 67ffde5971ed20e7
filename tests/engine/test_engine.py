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
from tests.cluster.waiting import wait_until
from tests.conftest import COMMAND
from tests.engine.replaying import HERE, RECORDED_SWEEP, printed_cells, real_output, recorded_cells

pytestmark = pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")

AWKWARD = "a b; $(touch pwned) 'q' \"$HOME\" `x`"


@pytest.fixture(scope="module", autouse=True)
def _this_python_first():
    """The replaying program asks PATH for python3, and a version manager's wrapper costs more than the program."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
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
        env={"TEST_EVERYONES": AWKWARD},
        rank_env=[{"TEST_OWN": "first"}, {"TEST_OWN": AWKWARD}],
        nccl_tests={
            "mpirun_options": "-x 'TEST_API_TOKEN=hush hush' --map-by slot --mca plm_rsh_args '-p 222'",
            "options": ["-a", AWKWARD],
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


def test_what_ran_comes_from_the_tuning_log(healthy):
    cells = record_in(healthy)["measurements"]
    ran = {
        (m["collective"], m["algorithm"], m["size_bytes"]): (m["observed_algorithm"], m["observed_protocol"])
        for m in cells
    }
    assert ran["all_reduce", "tree", 1024] == ("tree", "ll")
    assert ran["all_reduce", "tree", 1 << 20] == ("tree", "simple")
    assert ran["all_gather", "default", 1024] == ("ring", "ll")


def test_the_raw_output_is_kept_and_imports(healthy, read):
    [kept] = [e for e in record_in(healthy)["evidence"] if e["name"].startswith("NCCL_ALGO=Tree all_reduce_perf")]
    assert real_output("all_reduce-tree").strip() in kept["text"]
    [record] = read(kept["text"])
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


def test_two_hosts_without_ssh_inside_another_job(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = [*command(tmp_path, sweep={"ranks_per_node": 1}), "--nnodes", "2", "--master-addr", "127.0.0.1"]
    outer = {"SLURM_JOBID": "7", "SLURM_NODELIST": "elsewhere", "OMPI_UNIVERSE_SIZE": "9", "PMIX_RANK": "5"}
    outer |= {"PATH": path_without_ssh(tmp_path / "bin"), "OMPI_MCA_plm": "isolated"}
    hosts = [
        subprocess.Popen(
            [*COMMAND, *arguments, "--master-port", str(port), "--node-rank", str(index)],
            env={**os.environ, **outer, "NODE_NAME": name},
        )
        for index, name in enumerate("ab")
    ]
    assert [host.wait() for host in hosts] == [0, 0]
    assert recorded_cells(record_in(tmp_path), "all_reduce") == printed_cells(real_output("all_reduce-default"))
    places = {(r["environment"]["OMPI_COMM_WORLD_RANK"], r["environment"]["NODE_NAME"]) for r in reports(tmp_path)}
    assert places == {("0", "a"), ("1", "b")}
