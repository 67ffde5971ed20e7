"""Post-mortems and workloads, from dumps, logs and answers of RAS that are written by hand."""

import json
import os
import pickle
import time

import pytest

from nccl_sweep.components.analysis.jobs.workload import extract_workload
from nccl_sweep.components.readers.coll_log import read_calls
from nccl_sweep.components.readers.flight_recorder import read_dumps
from tests.support.dumps import write_dump

GROUPS = {"0": range(4), "a": [0, 1], "b": [2, 3], "c": [1, 2]}
STEP = [("0", "all_reduce", 1024, True)] * 3
WAITS = ("0", "all_reduce", 1024, False)


def p2p(operation, done=False):
    return "0", operation, 8, done


@pytest.fixture
def diagnosed(tmp_path, invoke):
    def diagnose(*endings):
        for rank, ending in enumerate(endings):
            if ending is not None:
                write_dump(tmp_path, rank, GROUPS, [*STEP, *ending])
        done = invoke("diagnose", tmp_path, "--json")
        findings = json.loads(done.stdout)["findings"]
        return done.returncode, *((f["code"], f["rank"]) for f in findings if f["status"] == "fail")

    return diagnose


@pytest.mark.parametrize(
    ("endings", "expected"),
    [
        (([], [], [], []), (0,)),
        (([WAITS],) * 4, (1, ("collective-stuck", None))),
        (([WAITS], [WAITS], [WAITS], []), (1, ("rank-absent", 3))),
        (([WAITS], [WAITS], [WAITS], None), (1, ("rank-no-dump", 3))),
        (([WAITS], None, [WAITS], []), (1, ("rank-absent", 3))),
        (([WAITS], None, None, None), (3,)),
        (([], [], [], None), (3,)),
        # The first rank is not presumed to be right.
        (([("0", "all_reduce", 8, False)], [WAITS], [WAITS], [WAITS]), (1, ("rank-mismatch", 0))),
        (([("a", "broadcast", 8, False)], [("a", "all_reduce", 8, False)], [], []), (1, ("rank-mismatch", None))),
        ([[("0", "all_to_all", 8 * rank, True)] for rank in range(4)], (0,)),
        # Dumps of a job that runs, taken at different times.
        (([*STEP, WAITS], [], STEP[:1], STEP), (0,)),
        # Ranks 2 and 3 have queued the job's collective behind that of their own group.
        (([WAITS], [WAITS], *[[("b", "all_reduce", 8, False), WAITS]] * 2), (1, ("collective-stuck", None))),
        (([WAITS], [("c", "all_reduce", 8, False)], [("b", "all_reduce", 8, False)], []), (1, ("rank-absent", 3))),
        (([WAITS], [("c", "all_reduce", 8, False)], [WAITS], [WAITS]), (1, ("collective-order", None))),
        (([WAITS], [("c", "recv 0<-1", 8, False)], [], [WAITS]), (1, ("rank-absent", 2))),
        (([WAITS], STEP[:1], STEP[:1], STEP[:1]), (1, ("collective-stuck", None))),
        (([(*WAITS[:3], "started")], [WAITS], *[[(*WAITS[:3], "started")]] * 2), (1, ("rank-absent", 1))),
        (([p2p("send 0->1", True)], [p2p("recv 1<-0"), p2p("+send 1->2")], [], []), (1, ("rank-absent", 2))),
        (([], [p2p("recv 1<-0"), p2p("send 1->2", True)], [p2p("recv 2<-1", True)], []), (1, ("rank-absent", 0))),
        (([p2p("recv 0<-1")], [p2p("recv 1<-0")], [], []), (1, ("collective-order", None))),
        (([p2p("recv 0<-1")], [("0", "send 1->0", 9, False)], [], []), (1, ("rank-mismatch", None))),
        (
            [[p2p(f"send {r}->{(r + 1) % 4}"), p2p(f"+recv {r}<-{(r - 1) % 4}")] for r in range(4)],
            (1, ("collective-stuck", None)),
        ),
    ],
)
def test_who_is_named(diagnosed, endings, expected):
    assert diagnosed(*endings) == expected


def test_calls_that_have_just_begun_are_not_stuck_and_other_pickles_are_passed_over(diagnosed, tmp_path):
    (tmp_path / "checkpoint_2.pkl").write_bytes(pickle.dumps({"weights": [1]}))
    for rank in range(4):
        write_dump(tmp_path, rank, GROUPS, [*STEP, *[WAITS] * (rank < 3)], start_ns=time.time_ns() - 10**8)
    assert diagnosed() == (3,)


EXIT = "socketProgress: Connection closed by remote peer gpu-7<49647>\n"
SIGNAL = "Observed flight recorder dump signal from another rank via TCPStore.\n"
ECC = "h:7:1 [0] enqueue.cc:1 NCCL WARN Cuda failure 'uncorrectable ECC error encountered'\n"


@pytest.mark.parametrize(
    ("dumped", "log", "named"),
    [
        ((0, 1, 3), EXIT + SIGNAL, [("rank-no-dump", 2)]),
        ((0, 1, 3), EXIT, []),
        ((0, 1, 3), SIGNAL, []),
        ((0, 1, 3), ECC + EXIT + SIGNAL, []),
        ((0, 3), EXIT + SIGNAL, []),
        (range(4), EXIT + SIGNAL, []),
    ],
)
def test_dumps_that_a_peers_exit_set_off_need_not_be_old(diagnosed, tmp_path, dumped, log, named):
    for rank in dumped:  # rank 3 is a little behind, and not to blame
        write_dump(tmp_path, rank, GROUPS, [*STEP, *[WAITS] * (rank < 3)], start_ns=time.time_ns() - 10**9)
    assert diagnosed() == (3,)
    (tmp_path / "job.log").write_text(log)
    assert [(code, rank) for code, rank in diagnosed()[1:] if rank is not None] == named


@pytest.mark.parametrize(
    ("age_s", "timeout_s", "expected"),
    [(5, 600, (3,)), (5, 4, (1, ("rank-absent", 3))), (40, 600, (1, ("rank-absent", 3)))],
)
@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_the_seconds_that_a_dump_takes_to_write_are_no_hang(diagnosed, tmp_path, backend, age_s, timeout_s, expected):
    for rank in range(4):
        calls = [*STEP, *[WAITS] * (rank < 3)]
        write_dump(tmp_path, rank, GROUPS, calls, time.time_ns() - age_s * 10**9, backend, timeout_s)
    assert diagnosed() == expected


@pytest.mark.parametrize(
    ("first", "others", "soon"),  # which of the last calls rank 0 and the other ranks have marked as ended
    [([False], [True], 0), ([False, True], [True, True], 0), ([False, True], [False, True], 0), ([False], [False], 3)],
)
def test_gloo_may_not_yet_have_marked_a_call_that_has_ended(diagnosed, tmp_path, first, others, soon):
    for age_s, expected in ((0, (soon,)), (5, (soon,)), (600, (1, ("collective-stuck", None)))):
        for rank in range(4):
            calls = [*STEP, *((*WAITS[:3], ended) for ended in (others if rank else first))]
            write_dump(tmp_path, rank, GROUPS, calls, time.time_ns() - age_s * 10**9 - 10**8, "gloo")
        assert diagnosed() == expected


def test_a_dump_that_is_cut_off_or_from_an_earlier_attempt_is_no_dump(diagnosed, tmp_path):
    write_dump(tmp_path, 1, GROUPS, STEP * 9, start_ns=10**17)
    assert diagnosed([WAITS], None, [WAITS], [WAITS]) == (1, ("rank-no-dump", 1))
    os.truncate(tmp_path / "nccl_trace_rank_1", 100)
    assert diagnosed() == (1, ("rank-no-dump", 1))


@pytest.mark.parametrize("kind", ["code", "memory", "other"])
def test_a_dump_is_only_data(tmp_path, invoke, kind):
    mark = tmp_path / "ran"
    data = {
        "code": b"\x80\x02cos\nmkdir\n(V" + bytes(mark) + b"\ntR.",
        "memory": b"\x80\x02}r\xff\xff\xff\x7f.",
        "other": pickle.dumps([1, 2]),
    }
    (tmp_path / "trace_0").write_bytes(data[kind])
    done = invoke("diagnose", tmp_path / "trace_0")
    assert (done.returncode, mark.exists(), "is not a whole flight-recorder dump" in done.stderr) == (2, False, True)


BEHIND = """Job summary
===========

#0-0 (1f) MISMATCH
  Communicator ranks have different AllReduce operation counts
  3 ranks have launched up to operation {0}
  Rank 2 has launched up to operation {1} -- GPU 2 managed by process 77 on node 10.0.0.2
"""
DEAD = """Job summary

DEAD
  1 job process is considered dead (unreachable via the RAS network)
  Process 77 on node 10.0.0.2 managing GPU 2

#0-0 (1f) INCOMPLETE
  The missing rank: 2
"""
KILLED = """Job summary

    0         1         1         3         4         3   RUNNING  INCOMPLETE,ERROR

INCOMPLETE
  Process 77 on node 10.0.0.2 managing GPU 2

#0-0 (1f) INCOMPLETE
  Missing communicator data from 1 rank
  Rank 2 -- GPU 2 managed by process 77 on node 10.0.0.2
"""


def ras_json(counts, missing=()):
    def process(rank):
        return {"rank": rank, "host": "10.0.0.2", "pid": rank, "status": {"unresponsive": True}}

    ranks = [process(rank) | {"collective_counts": {"AllReduce": count}} for rank, count in enumerate(counts)]
    return json.dumps({"communicators": [{"ranks": ranks, "missing_ranks": list(map(process, missing))}]})


@pytest.mark.parametrize(
    ("text", "status", "code"),
    [
        (DEAD, 1, "rank-unresponsive"),
        (KILLED, 1, "rank-unresponsive"),
        (BEHIND.format(9, 8), 3, "rank-absent"),
        (BEHIND.format(9, 8) * 2, 1, "rank-absent"),
        (BEHIND.format(9, 8) + BEHIND.format(90, 89), 3, None),
        (ras_json([5, 5], [2]), 1, "rank-unresponsive"),
        (ras_json([5, 5, 4]) * 2, 1, "rank-absent"),
        (f"$ ncclras -f json\n{ras_json([5, 5, 4])}\n" * 2, 1, "rank-absent"),
        (DEAD.replace("\n", " \r\n"), 1, "rank-unresponsive"),
    ],
)
def test_ras(tmp_path, invoke, text, status, code):
    (tmp_path / "ras.txt").write_text(text)
    (tmp_path / "job.log").write_text("gpu-7:77:77 [2] NCCL INFO Bootstrap: Using eth0:10.0.0.2<0>")
    done = invoke("diagnose", tmp_path, "--json")
    named = [(f["code"], f["rank"], f["node"]) for f in json.loads(done.stdout)["findings"] if f["node"]]
    assert (done.returncode, named) == (status, [(code, 2, "gpu-7")] * bool(code))


@pytest.mark.parametrize(("gpus", "node"), [(4, "gpu-7"), (8, "10.0.0.2")])  # with 8, rank 2 is a subgroup's
def test_a_rank_of_ras_is_on_the_host_that_the_log_gives_it(tmp_path, invoke, gpus, node):
    summary = f"summary\n(total)   per node  per process    (total)  (total)\n  2  {gpus // 2}  1  {gpus}  {gpus}\n"
    (tmp_path / "ras.txt").write_text(KILLED.replace("summary", summary))
    (tmp_path / "job.log").write_text("[rank2]: gpu-7:77:77 [2] NCCL INFO comm 0x1 rank 2 nranks 4")
    assert json.loads(invoke("diagnose", tmp_path, "--json").stdout)["next_command"].endswith(f"job --node {node}")


def test_ras_names_no_rank_that_waits_and_no_rank_by_its_number_in_a_subgroup(tmp_path, invoke):
    def group(**counts):
        ranks = enumerate(counts.items())
        return {"ranks": [{"rank": n, "host": h, "pid": 1, "collective_counts": {"A": c}} for n, (h, c) in ranks]}

    groups = [group(a=5, b=5), group(c=5, d=4), group(a=2, c=1), group(b=2, d=1)]
    (tmp_path / "ras.json").write_text(json.dumps({"communicators": groups}) * 2)
    assert [(f["node"], f["rank"]) for f in json.loads(invoke("diagnose", tmp_path, "--json").stdout)["findings"]] == [
        ("d", None)
    ]


def test_every_stage_of_a_pipeline_is_replayed(tmp_path):
    for rank in range(4):
        step = [
            p2p(f"{name} {rank}->{peer}", True)
            for name, peer in (("recv", rank - 1), ("send", rank + 1))
            if 0 <= peer < 4
        ]
        write_dump(tmp_path, rank, {"0": range(4)}, [*step, STEP[0]] * 4)
    groups = extract_workload(read_dumps(sorted(tmp_path.iterdir()))[0]).groups.values()
    assert sorted(group for own in groups for group in own if len(group) == 2) == [[0, 1], [1, 2], [2, 3]]


def described(workload):
    return {(c.collective, c.size_bytes, c.calls, str(workload.groups[c.groups])) for c in workload.collectives}


@pytest.mark.parametrize("recorded", [range(4), [0]])
def test_a_step_is_found_among_layers_start_up_and_a_hang(tmp_path, recorded):
    groups = {"0": range(4), "a": [0, 1], "b": [2, 3]}
    for rank in recorded:
        step = [("ab"[rank // 2], "_all_gather_base", 64, True)] * 6 + [("0", "all_reduce", 512, True)]
        write_dump(tmp_path, rank, groups, [("0", "broadcast", 9, True), *step * 5, *step[:2]])
    assert described(extract_workload(read_dumps(sorted(tmp_path.iterdir()))[0])) == {
        ("all_gather", 128, 6, "[[0, 1], [2, 3]]"),
        ("all_reduce", 1024, 1, "[[0, 1, 2, 3]]"),
    }


@pytest.mark.parametrize(("buffers", "buckets"), [([0] * 12, 1), ([0, 1, 2] * 4, 3), ([*range(9), *[10, 11] * 3], 1)])
def test_buckets_of_one_size_in_a_log_are_told_apart_by_their_buffers(tmp_path, buffers, buckets):
    call = "AllReduce: opCount 0 sendbuff 0x{0} recvbuff 0x{0} count 8 datatype 7 op 0 root 0 comm 0xa [nranks=2]"
    (tmp_path / "log").write_text("".join(f"h:7:9 [0] NCCL INFO {call.format(n)}\n" for n in buffers))
    assert described(extract_workload(read_calls([tmp_path / "log"]))) == {("all_reduce", 32, buckets, "[[0, 1]]")}


def test_a_log_of_coll(tmp_path):
    def line(pid, name, count, communicator, ranks, root=0):
        call = f"opCount 0 sendbuff 0x1 recvbuff (nil) count {count} datatype 9 op 0 root {root} comm {communicator}"
        return f"gpu-1:{pid}:9 [0] NCCL INFO {name}: {call} [nranks={ranks}] stream 0x3\n"

    step = [("AllGather", 50, "0xa", 2)] * 9 + [("ReduceScatter", 10, "0xb", 2)]
    step += [(name, 8, "0xc", 4, peer) for peer in range(4) for name in ("Send", "Recv")]
    text = "".join(line(pid, *call) for call in step * 3 for pid in (7, 8))
    (tmp_path / "log").write_text(text.replace("INFO All", "\x1b[32mINFO\x1b[0m\N{NO-BREAK SPACE}All"))
    assert described(extract_workload(read_calls([tmp_path / "log"]))) == {
        ("all_gather", 200, 9, "[[0, 1], [2, 3]]"),
        ("reduce_scatter", 40, 1, "[[0, 2], [1, 3]]"),
        ("alltoall", 64, 1, "[[0, 1, 2, 3]]"),
    }
