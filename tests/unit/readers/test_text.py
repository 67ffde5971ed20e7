"""Layouts and mishaps of the text."""

import re

import pytest

from nccl_sweep.components.model.errors import InputError
from tests.support import nccl_tests_output as outputs
from tests.support.nccl_tests_output import FOOTER, SIZES, figures, opening, preamble, row, run


def codes(record):
    return [finding.code for finding in record.findings]


def test_a_plain_run(read):
    [record] = read(run())
    assert (record.verdict, record.ranks, record.nodes, record.engine) == ("pass", 4, ["a", "b"], "nccl-tests")
    assert [(m.size_bytes, m.in_place) for m in record.measurements] == [(s, p) for s in SIZES for p in (False, True)]
    m = record.measurements[-1]
    assert (m.time_us, m.algbw_gb_per_s, m.busbw_gb_per_s, m.wrong) == (21494.8, 49.95, 74.93, 0)
    assert (m.dtype, m.timing, m.iterations, m.node_count) == ("float32", "eager", 20, 2)


@pytest.mark.parametrize(
    ("header", "line", "cells"),
    [
        pytest.param(
            "#  bytes  N    type      op     time  algbw  busbw      res     time  algbw  busbw      res",
            "  33554432  8388608   float     sum    4.000   8.39  12.58    2e-07    5.000   6.71  10.07    2e-07",
            [(False, 4000, 12.58, 0), (True, 5000, 10.07, 0)],
            id="milliseconds",
        ),
        pytest.param(
            "#  size  count  type  root  time  algbw  busbw  error  time  algbw  busbw  error",
            "  1073741824  268435456  float  0  10000  107.37  107.37  0e+00  20000  53.69  53.69  0e+00",
            [(False, 10000, 107.37, 0), (True, 20000, 53.69, 0)],
            id="root-and-whole-times",
        ),
        pytest.param(
            "#  size  count  type  time  algbw  busbw  error  time  algbw  busbw  error",
            "  0  0  float  0.30  0.00  0.00  N/A  0.26  0.00  0.00  N/A",
            [(False, 0.3, 0, None), (True, 0.26, 0, None)],
            id="no-root-and-a-time-under-one",
        ),
        pytest.param(
            "#   in-place\n#  size  count  type  redop  root  time  algbw  busbw #wrong",
            "  1048576  262144  float  sum  -1  100.0  10.49  15.73  0",
            [(True, 100, 15.73, 0)],
            id="rccl-in-place-only",
        ),
        pytest.param(
            "#  size  count  type  redop  root  time  algbw  busbw  sidebw #wrong  time  algbw  busbw  sidebw #wrong",
            "  1048576  262144  float  sum  -1  100.0  10.49  15.73  40.00  0  200.0  5.24  7.86  41.00  0",
            [(False, 100, 15.73, 0), (True, 200, 7.86, 0)],
            id="side-work",
        ),
        pytest.param(
            "",
            "  1048576  262144  float  sum  -1  100.00  10.49  15.73  0  90.00  120.00  120.00  9.10"
            "  200.00  5.24  7.86  0  190.00  220.00  220.00  4.20  2026-01-02 03:04:05",
            [(False, 100, 15.73, 0), (True, 200, 7.86, 0)],
            id="per-iteration-without-its-header",
        ),
        pytest.param(
            "",
            "| 17179869184 | 4294967296 | float | sum | -1 | 1.6e+07 | 1.05 | 1.58 | 0 "
            "| 1.7e+07 | 1.02 | 1.53 | 1.04858e+06 |",
            [(False, 1.6e7, 1.58, 0), (True, 1.7e7, 1.53, 1048580)],
            id="markdown-and-exponents",
        ),
    ],
)
def test_layouts(read, header, line, cells):
    [record] = read([header, line, *FOOTER])
    assert [(m.in_place, m.time_us, m.busbw_gb_per_s, m.wrong) for m in record.measurements] == cells


def test_launch_times_are_kept_apart_from_operation_times(read):
    [record] = read([line.replace("   time", "cputime") for line in run()])
    assert {m.timing for m in record.measurements} == {"host"}


@pytest.mark.parametrize(
    ("collective", "hosts", "columns"),
    [
        ("all_reduce", "ab", {"factor": 1}),
        ("sendrecv", "ab", {"factor": 1, "wrong": (0, "N/A")}),
        (None, "ab", {"factor": 1, "wrong": ("N/A", "N/A")}),
        ("sendrecv", "abcd", {"factor": 1, "wrong": ("N/A", "N/A")}),
        ("reduce_scatter", "abcd", {"factor": 0.75, "parts": 4}),
        ("reduce_scatter", "abcd", {"factor": 1, "parts": 4, "columns": "  sum"}),
        ("all_gather", "abcd", {"factor": 0.75, "parts": 4, "columns": "  none  -1"}),
        ("alltoall", "abcd", {"factor": 0.75, "parts": 4, "columns": "  none  -1", "wrong": (0, "N/A")}),
        (None, "abcd", {"factor": 0.75, "parts": 4, "columns": "  none  -1", "wrong": ("N/A", "N/A")}),
        ("broadcast", "abcd", {"factor": 1, "columns": "  none  0"}),
        ("reduce", "abcd", {"factor": 1, "columns": "  sum  0"}),
        (None, "abcd", {"factor": 0.75, "parts": 4, "columns": "  none  0"}),
        (None, "a", {"factor": 0}),
    ],
)
def test_inference(read, collective, hosts, columns):
    [record] = read(run(hosts, **columns))
    assert {m.collective for m in record.measurements} == {collective}
    assert collective or "--collective" in record.findings[-1].fix


def test_the_users_word_names_only_what_is_open(read):
    unnamed = run("ab", factor=1, wrong=("N/A", "N/A"))
    records = read([*run(), *unnamed], "sendrecv")
    assert [record.measurements[0].collective for record in records] == ["all_reduce", "sendrecv"]
    with pytest.raises(InputError, match="holds all_reduce, not broadcast"):
        read(run(), "broadcast")
    with pytest.raises(InputError, match='"allreduce" is not a collective; choose from all_reduce'):
        read(run(), "allreduce")


def test_rank_lines_that_the_figures_contradict_are_not_believed(read):
    [record] = read(run("a"))
    assert (record.ranks, record.nodes, record.measurements[0].collective) == (None, [], "all_reduce")


def test_cycles_stay_in_one_record(read):
    rows = [row(size) for size in SIZES]
    [record] = read([*opening(), *rows, "# Testing 2 cycle.", *rows, *FOOTER])
    assert len(record.measurements) == 12


def test_other_operations_and_roots_are_not_compared_with_the_usual_ones(read):
    lines = [row(1 << 20, columns, factor=1) for columns in ("  sum  0", "  sum  3", "  max  0")]
    [record] = read([*opening(), *lines, *FOOTER])
    assert [m.variant for m in record.measurements[::2]] == [None, "root 3", "redop max"]


def test_a_split_run_has_the_ranks_of_one_group(read):
    lines = [
        line.replace("Group  0", "Group  1") if "Pid   101" in line or "Pid   103" in line else line
        for line in run(factor=1)
    ]
    [record] = read(lines)
    assert (record.ranks, record.nodes, record.measurements[0].variant) == (2, ["a", "b"], "2 groups")


def test_a_command_sets_one_run_and_an_export_all_that_follow(read):
    command = ["$ mpirun -np 4 \\", "  -x NCCL_ALGO=Tree -x NCCL_API_TOKEN=hush -x HOME=/hush \\", "  all_reduce_perf"]
    records = read(["+ export NCCL_PROTO=LL", *command, *run(), *run(), "+ unset NCCL_PROTO", *run()])
    asked = [(record.measurements[0].algorithm, record.measurements[0].protocol) for record in records]
    assert asked == [("tree", "ll"), ("default", "ll"), ("default", "default")]
    assert "hush" not in records[0].model_dump_json()


def test_a_crash_keeps_its_rows_and_says_where(read):
    failure = "b: Test NCCL failure common.cu:401 'remote process exited or there was a network error / '"
    crashed, whole = read([*opening(), row(1024), preamble(2048) + failure, *run()])
    assert (crashed.verdict, crashed.complete, len(crashed.measurements)) == ("fail", False, 2)
    assert "stopped at 2 KiB" in crashed.findings[0].message
    assert whole.verdict == "pass"


def test_wrong_values_fail_in_either_layout(read):
    [counted] = read(run(wrong=(0, 7)))
    assert counted.verdict == "fail"
    assert "21 wrong elements at 1 KiB, 1 MiB, 1 GiB" in counted.findings[0].message
    [old] = read([row(1 << 20, "  sum", wrong=("3e-01", "2e-07")), "# Out of bounds values : 1 FAILED", FOOTER[1]])
    assert (codes(old), [m.wrong for m in old.measurements]) == (["wrong-values"], [None, None])


def test_numbers_of_other_lines_do_not_complete_a_row(read):
    [record] = read([*opening(), preamble(1 << 20), "load 1.00 5.00 15.00 3", row(2 << 20), *FOOTER])
    assert {m.size_bytes for m in record.measurements} == {2 << 20}
    assert codes(record) == ["rows-unreadable"]


def test_a_build_that_marks_each_print_with_its_place(read):
    parts = [preamble(1 << 20), figures(1 << 20, 50), figures(1 << 20, 60)]
    [record] = read([*opening(), "".join(f"BenchTime(), common.cu:561, {part}" for part in parts), *FOOTER])
    assert [m.time_us for m in record.measurements] == [50, 60]


def test_a_host_name_that_begins_with_digits_does_not_join_a_count(read):
    debug = "7f3a:100:100 [0] NCCL INFO AllReduce: opCount 0"
    lines = [preamble(1 << 20) + debug, figures(1 << 20, 50, wrong=12) + debug, figures(1 << 20, 60) + debug]
    [record] = read([*opening(["7f3a"] * 4), *lines, *FOOTER])
    assert [m.wrong for m in record.measurements] == [12, 0]


def test_processes_that_ran_alone(read):
    pairs = list(zip(run("a", factor=0), run("b", factor=0), strict=True))
    labelled = read([f"{rank}: {line}" for pair in pairs for rank, line in enumerate(pair)])
    assert [(record.nodes, len(record.measurements)) for record in labelled] == [(["a"], 6), (["b"], 6)]
    mixed = read([line for pair in pairs for line in pair])
    assert "nccl-tests-without-mpi" in codes(mixed[-1])


def test_an_endless_run_is_refused(read):
    with pytest.raises(InputError, match="line 20001: one run has over 20,000 rows"):
        read([outputs.row(8)] * 20_001)


def numbered(lines, prefix="{}:"):
    return [prefix.format(number) + line for number, line in enumerate(lines, 1)]


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(lambda lines: [re.sub(" +", "\t", line) for line in lines], id="tabs"),
        pytest.param(numbered, id="grep-n"),
        pytest.param(lambda lines: ["--", *numbered(lines, "{}0-")], id="grep-n-context"),
        pytest.param(lambda lines: numbered(lines, "job.out:{}:"), id="grep-Hn"),
        pytest.param(lambda lines: numbered(f"0: {line}" for line in lines), id="grep-n-of-srun-label"),
    ],
)
def test_tabs_and_line_numbers_change_nothing(read, saved):
    lines = ["+ export NCCL_ALGO=Tree", *run(), "+ unset NCCL_ALGO", *run(wrong=(0, 7))]
    assert read(saved(lines)) == read(lines)
