"""What imported output shows of how it was run, what is assumed where it shows nothing, and what the user can add."""

import json

import pytest

from nccl_sweep.components.model.config.nccl_tests import NcclTests
from nccl_sweep.components.readers.runs import load_runs
from nccl_sweep.components.report.curves import curve_labels, curves
from nccl_sweep.components.report.export.table import nccl_tests_table

FLOOR = ["--set", "floors=[{size_bytes: 4M, min_busbw_gb_per_s: 100}]"]


def output(times_us=(100, 200, 400), before="", header="agg iters: 1 validation: 1 graph: 0"):
    rows = [
        f"{size} {size // 4} float sum -1" + f" {time_us} {size / time_us / 1e3:.2f} {size / time_us / 1e3:.2f} 0" * 2
        for size, time_us in zip((1 << 20, 1 << 21, 1 << 22), times_us, strict=True)
    ]
    lines = [
        before,
        "# Collective test starting: all_reduce_perf",
        f"# nThread 1 nGpus 1 minBytes 1048576 maxBytes 4194304 step: 2(factor) warmup iters: 5 iters: 20 {header}",
        *(f"#  Rank {rank} Group 0 Pid 1 on {host} device 0 [0x00] H100" for rank, host in enumerate("ab")),
        "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong",
        *rows,
        "# Out of bounds values : 0 OK",
        "# Avg bus bandwidth    : 10",
    ]
    return "\n".join(lines) + "\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="out.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (output(), None),
        (output(before="$ all_reduce_perf -b 1M -a 1 -z 0 | tee -a 3.log"), None),
        (output(before="+ mpirun -np 2 -x A all_reduce_perf -b 1M \\\n  -z1 --average=3"), "-a 3 -z 1"),
        (output(header="graph: 0\n# Blocking Enabled: wait for completion and barrier after each collective"), "-z 1"),
        (output(header="graph: 0\n# Blocking Enabled: wait after each inner iteration (-m), no barrier"), "-z 2"),
        (output(header="agg iters: 8 graph: 0"), "-m 8"),
    ],
    ids=["plain", "defaults", "command", "blocking", "no barrier", "aggregated"],
)
def test_options_that_change_what_a_time_means_are_in_the_cell_key(saved, text, options):
    (plain,), (run,) = load_runs(saved(output())), load_runs(saved(text))
    (again,) = load_runs(saved(nccl_tests_table(run)))
    assert (run.key(run.measurements[0]) == plain.key(plain.measurements[0])) == (options is None)
    assert {m.timing_options for m in run.measurements + again.measurements} == {options}


def test_the_options_are_read_from_json_and_belong_to_one_run_of_a_log(saved):
    figures = {"time": 9.0, "alg_bw": 1.0, "bus_bw": 1.0, "nwrong": 0}
    row = {"size": 8, "count": 2, "type": "float", "out_of_place": figures}
    (run,) = load_runs(saved(json.dumps({"args": ["all_reduce_perf", "-a", "3"], "env": ["A=1"], "results": [row]})))
    assert (run.measurements[0].timing_options, run.assumed_settings()) == ("-a 3", [])
    runs = load_runs(saved(output(before="$ all_reduce_perf -a 3") + output()))
    assert [run.measurements[0].timing_options for run in runs] == ["-a 3", None]


def test_the_slowest_ranks_time_is_no_regression_against_the_average(invoke, saved):
    slowest = saved(output((200, 400, 800), before="$ all_reduce_perf -a 3"), "slowest.txt")
    done = invoke("analyze", slowest, "--baseline", saved(output()), "--pinned", "--json")
    assert "regression" not in [finding["code"] for finding in json.loads(done.stdout)["findings"]]
    assert "timing option is -a 3 in slowest" in invoke("compare", slowest, saved(output()), "--json").stdout


def test_curves_and_tables_keep_timings_apart(saved):
    eager, graph = load_runs(saved(output() + output((10, 20, 40), header="graph: 2")))
    eager.measurements += graph.measurements
    shown = [curve for curve in curves(eager.measurements) if not curve.first.in_place]
    assert [[m.time_us for m in curve.cells] for curve in shown] == [[100, 200, 400], [10, 20, 40]]
    assert curve_labels(shown) == ["eager", "graph"]
    assert [run.measurements[0].timing for run in load_runs(saved(nccl_tests_table(eager)))] == ["eager", "graph"]


def test_a_verdict_that_rests_on_the_assumption_says_so(invoke, saved):
    path = saved(output())
    judged = invoke("analyze", path, *FLOOR)
    assert judged.returncode == 1
    assert "NCCL's own choice is assumed" in " ".join(judged.stdout.partition("FAIL:")[2].split())
    assert "assumed" not in invoke("analyze", path).stdout  # nothing was judged
    assert "assumed" not in invoke("analyze", path, *FLOOR, "--ran-with", "default").stdout
    other = saved(output((101, 200, 400)), "other.txt")
    for command in (["tune"], ["compare"], ["analyze", "--baseline"]):
        assert "choice is assumed" in invoke(*command, path, other, "--json").stdout


def test_the_user_can_say_what_was_forced(invoke, saved):
    done = invoke("analyze", saved(output()), *FLOOR, "--ran-with", "NCCL_ALGO=Ring NCCL_PROTO=LL -a 3", "--json")
    run = json.loads(done.stdout)
    assert {(m["algorithm"], m["protocol"], m["timing_options"]) for m in run["measurements"]} == {
        ("ring", "ll", "-a 3")
    }
    assert run["verdict"] != "fail"


def test_each_run_can_be_given_its_own_settings(invoke, saved):
    paths = saved(output(), "default.txt"), saved(output((50, 100, 200)), "tree.txt")
    done = invoke("tune", *paths, "--ran-with", "default", "--ran-with", "NCCL_ALGO=Tree", "--json")
    assert json.loads(done.stdout)["variables"] == {"NCCL_ALGO": "allreduce:tree"}
    assert "assumed" not in done.stdout


@pytest.mark.parametrize(
    ("said", "words"),
    [
        (["NCCL_ALGO=Rign"], "choose from"),
        (["HF_TOKEN=hunter2"], "word 1"),
        (["'open"], "quotation"),
        (["NCCL_ALGO=Tree"], "shows NCCL_ALGO=Ring"),
        (["-a 2"], "shows -a 3"),
        (["default", "default"], "given 2 times"),
    ],
)
def test_what_cannot_be_true_is_refused(invoke, saved, said, words):
    path = saved(output(before="$ NCCL_ALGO=Ring all_reduce_perf -a 3"))
    done = invoke("import", path, *(word for text in said for word in ("--ran-with", text)))
    assert (done.returncode, words in done.stderr, "hunter2" in done.stderr) == (2, True, False)


def test_mpirun_may_not_force_a_choice_behind_the_records_back():
    assert NcclTests(mpirun_options="-x NCCL_DEBUG=WARN -x NCCL_ALGO")
    with pytest.raises(ValueError, match=r"sweep\.algorithms"):
        NcclTests(mpirun_options="-x NCCL_ALGO=Ring")
