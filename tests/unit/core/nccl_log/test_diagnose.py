import gzip
import json
import random
import tracemalloc

import fsspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nccl_sweep.components.core.nccl_log.diagnosis import diagnose
from nccl_sweep.components.core.nccl_log.scanner import scan_lines
from nccl_sweep.components.core.nccl_log.summary import LogSummary
from nccl_sweep.components.core.types.codec import decode, encode
from tests.support.log_lines import EXAMPLES, alarms, info, start, warn

RETRY, FLUSH, ACS = EXAMPLES["rdma-retry-exceeded"][1], EXAMPLES["rdma-flushed"][0], EXAMPLES["pcie-acs"][0]
PEER_EXITED, WATCHDOG, MEMORY = (EXAMPLES[code][0] for code in ("peer-exited", "watchdog-timeout", "out-of-memory"))


def statuses(lines):
    return [(code, finding.status) for code, finding in alarms(lines).items()]


def test_the_cause_comes_first_wherever_it_is_and_the_rest_is_secondary():
    lines = [*[warn(f"n{n}", PEER_EXITED) for n in range(500)], WATCHDOG, f"[rank9]: {MEMORY}", "NCCL error in: x"]
    found = alarms(lines)
    assert statuses(lines) == [("out-of-memory", "fail"), ("peer-exited", "warn"), ("watchdog-timeout", "warn")]
    assert found["out-of-memory"].message.startswith("First cause")
    assert "line 502, rank 9" in found["out-of-memory"].message
    assert found["peer-exited"].message.startswith("Secondary error after out-of-memory")
    assert "500 lines" in found["peer-exited"].message and len(found["peer-exited"].nodes) == 500
    assert len(found["peer-exited"].evidence) == 3


def test_a_dead_link_names_its_peer_and_device_and_flushes_are_secondary():
    lines = [*start("a"), *start("b", address="192.0.2.2"), warn("a", RETRY), warn("a", FLUSH)]
    assert statuses(lines) == [("rdma-retry-exceeded", "fail"), ("rdma-flushed", "warn")]
    finding = alarms(lines)["rdma-retry-exceeded"]
    assert (finding.node, finding.device) == ("a", "mlx5_1")
    assert "Peer: 192.0.2.2 (b)." in finding.message


def test_the_clock_orders_logs_that_were_joined_end_to_end():
    late, early = warn("a", RETRY, "10:00:40"), warn("b", ACS, "10:00:02")
    assert statuses([late, early]) == [("pcie-acs", "fail"), ("rdma-retry-exceeded", "warn")]


def test_a_port_that_went_down_explains_the_retries():
    down = warn("b", EXAMPLES["rdma-port-error"][0])
    assert statuses([*start("b"), down]) == [("rdma-port-error", "warn")]
    found = alarms([*start("b"), warn("a", RETRY), down])
    assert (found["rdma-port-error"].status, found["rdma-port-error"].device) == ("fail", "mlx5_4")
    assert found["rdma-retry-exceeded"].status == "warn"


def test_secondary_alone_fails_and_says_that_the_cause_is_elsewhere():
    finding = alarms([warn("a", PEER_EXITED)])["peer-exited"]
    assert finding.status == "fail"
    assert "not in this log" in finding.message
    assert "Peer: b." in finding.message


def test_a_device_that_cannot_be_opened_only_warns_if_the_job_goes_on():
    unopened = warn("a", EXAMPLES["rdma-device-inaccessible"][1])
    assert statuses([unopened, *start("a")]) == [("rdma-device-inaccessible", "warn")]


UNKNOWN = "a:70:90 [0] transport/p2p.cc:12 NCCL WARN The bridge is out"
FAILED = "a: Test NCCL failure common.cu:1102 'unhandled system error (run with NCCL_DEBUG=INFO for details) / '"


@pytest.mark.parametrize(
    "lines",
    [
        [warn("a", "NET/IB : Got async event : client reregistration"), UNKNOWN, warn("a", "A later one"), FAILED],
        [UNKNOWN, warn("b", PEER_EXITED)],
        [UNKNOWN, FAILED, "rank 1 exited on signal 9 (Killed)"],
        ["[rank1]: NCCL error in: x.cpp", "[rank1]: Last error:", "[rank1]: The bridge is out"],
        ["ncclInternalError: Internal check failed. Last error: The bridge is out"],
        ["a:70:90 [0] init.cu:12 WARN The bridge is out", FAILED],
        [FAILED[:-1] + "The bridge is out"],
    ],
)
def test_without_a_signature_nccls_own_first_words_are_the_cause(lines):
    first, *others = diagnose(scan_lines(lines))
    assert first.status == "fail" and first.message.startswith('First cause: NCCL warned "The bridge is out"')
    assert not any("NCCL_DEBUG" in (finding.fix or "") for finding in (first, *others))
    if UNKNOWN in lines:
        assert (first.node, "connects the GPUs of a node" in first.message) == ("a", True)


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        ([WATCHDOG, UNKNOWN, "exitcode: -6"], "watchdog-timeout"),
        ([UNKNOWN, "exitcode: -9", warn("b", PEER_EXITED)], "rank-killed"),
        (
            ["[W socket.cpp:1] (a, 1) cannot be retrieved (gai error: -2)", "KeyError: 1", "exitcode: 1"],
            "program-exception",
        ),
        (["[W socket.cpp:1] (a, 1) cannot be retrieved (gai error: -2)"], "name-not-resolved"),
        (["[rank3]: KeyError: 'label'", WATCHDOG], "program-exception"),
        (["NCCL error in: x.cpp", "Last error:", "", "Exception raised from"], "nccl-error"),
        ([*start("a"), "Segmentation fault (core dumped)"], "rank-crashed"),
    ],
)
def test_the_best_hint_is_the_cause(lines, code):
    assert [found for found, status in statuses(lines) if status == "fail"] == [code]


def test_a_log_at_info_level_is_never_asked_for_again():
    assert "NCCL_DEBUG" not in alarms([info("a", "init.cc:766 -> 3")])["nccl-error"].fix


@pytest.mark.parametrize("later", [start("a"), ["# Avg bus bandwidth : 380"], ["step 1"] * 50])
def test_a_launcher_that_had_to_wait_for_ssh_is_healthy(later):
    assert alarms([EXAMPLES["ssh-failed"][0], *later]) == {}


@pytest.mark.parametrize(
    ("lines", "status"),
    [(["hello world"], 3), ([*start("a")[:-1], UNKNOWN], 3), ([UNKNOWN, *start("a")], 0), (start("a", "Socket"), 0)],
)
def test_not_knowing_is_no_pass(invoke, tmp_path, lines, status):
    (tmp_path / "job.log").write_text("\n".join(lines))
    assert invoke("diagnose", tmp_path / "job.log").returncode == status


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "zip"])
def test_a_compressed_log_is_opened_by_its_suffix(invoke, tmp_path, suffix):
    path = tmp_path / f"job.log.{suffix}"
    with fsspec.open(path, "wt", compression="infer") as file:
        file.write("\n".join([*start("a"), warn("a", RETRY)]))
    assert "rdma-retry-exceeded" in invoke("diagnose", path).stdout
    (tmp_path / "renamed.log").write_bytes(path.read_bytes())
    path.write_bytes(path.read_bytes()[:-30])
    assert [invoke("diagnose", bad).returncode for bad in (path, tmp_path / "renamed.log")] == [2, 2]


def test_sockets_count_only_between_nodes():
    assert alarms(start("a", "Socket", nodes=1) + start("b", "Socket", nodes=1)) == {}
    old = [line for line in start("a", "Socket", nodes=1) if "nNodes" not in line]
    assert alarms(old) == {}
    assert list(alarms(old + [line.replace("a:", "b:") for line in old])) == ["socket-fallback"]
    hca = info("b", "NCCL_IB_HCA set by environment to mlx5_*")
    finding = alarms([*start("a"), hca, *start("b", "Socket")])["socket-fallback"]
    assert finding.node == "b"
    assert "NCCL_IB_HCA=mlx5_*" in finding.message


@pytest.mark.parametrize(
    ("lines", "transport"),
    [
        (["NET/gIB : Using [0]mlx5_0:1/RoCE", "Using network gIB"], "roce"),
        (["NET/IB : Using [0]mlx5_0:1/IB/SHARP [1]mlx5_1:1/RoCE", "Using network IBext_v8"], "ib"),
        (["NET/OFI Selected provider is efa, fabric is efa-direct (found 32 nics)", "Using network Libfabric"], "efa"),
        (["NET/OFI Selected Provider is tcp (found 1 nics)", "Using network AWS Libfabric"], "socket"),
        (["Channel 00/0 : 0[0] -> 8[0] [send] via NET/NCCL RDMA Plugin v9/0/GDRDMA"], "ib"),
        (["Using network FasTrak"], "tcpxo"),
        (["Using network GPUDirectTCPX_v7"], "tcpx"),
        (["Using network UCX"], "ucx"),
    ],
)
def test_transports(lines, transport):
    assert scan_lines([info("a", line) for line in lines]).transport == transport


def test_each_rank_has_its_own_list_of_nics_and_merged_ones_are_opened():
    summary = scan_lines(
        [
            info("a", "NET/IB : Using [0]={[0] mlx5_0:1/IB, [1] mlx5_1:1/IB} [1]mlx5_2:1/IB [RO]; OOB eth0:x<0>", 0),
            info("a", "NET/IB : Using [0]mlx5_6:1/IB [1]mlx5_7:1/IB [RO]; OOB eth0:x<0>", 1),
            info("a", "NET/IB : Made virtual device [2] name=mlx5_6+mlx5_7 speed=400000 ndevs=2", 1),
            info("a", "Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/0/GDRDMA", 0),
            "    1024   256   float   sum   -1" + info("a", "Channel 00/0 : 1[1] -> 9[1] [send] via NET/IB/2(0)", 1),
        ]
    )
    assert summary.hosts["a"].nics == {"0": ["mlx5_0", "mlx5_1"], "1": ["mlx5_6", "mlx5_7"]}


def test_no_secret_or_control_character_is_kept():
    lines = [
        info("a", "NCCL_UPLOAD_TOKEN set by environment to hunter2"),
        info("a", "NCCL_BUFFSIZE set by environment to 8388608."),
        f"+ HF_TOKEN=hunter2 get https://me:hunter2@example.test \x07\x1b]0;title {MEMORY}",
    ]
    summary = scan_lines(lines)
    kept = json.dumps([summary, diagnose(summary)], default=encode)
    assert "hunter2" not in kept
    assert "\\u00" not in kept
    assert summary.software().settings == {"NCCL_BUFFSIZE": "8388608"}


def test_memory_does_not_grow_with_the_log_and_line_numbers_stay_right():
    filler = "step 100 loss 2.5 " * 60
    tracemalloc.start()
    summary = scan_lines(MEMORY if number == 19_999 else f"{filler}{number}" for number in range(1, 20_001))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2_000_000  # of 21 MB
    assert (summary.lines, summary.hosts[""].sightings["out-of-memory"].first_line) == (20_000, 19_999)


POOL = [*start("a"), *start("b", "Socket"), *(warn("c", text) for texts in EXAMPLES.values() for text in texts)]


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(POOL), st.integers(0, 200), st.text("a1 :[]/\x1b\0é", max_size=9)), max_size=30),
    st.data(),
)
def test_torn_lines_are_read_and_the_parts_of_a_log_add_up_to_the_whole(pieces, data):
    lines = [(line[:cut] + noise).replace("\n", "") for line, cut, noise in pieces]
    split = data.draw(st.integers(0, len(lines)))
    whole, merged = scan_lines(lines), LogSummary()
    for part in (lines[:split], lines[split:]):
        merged.add(decode(LogSummary, json.loads(json.dumps(scan_lines(part), default=encode))))

    def counts(summary):
        return {
            (name, code): seen.count for name, host in summary.hosts.items() for code, seen in host.sightings.items()
        }

    assert (merged.lines, counts(merged), merged.transport) == (whole.lines, counts(whole), whole.transport)
    assert diagnose(whole)[-1].code == "transport"


def test_the_command_reads_files_as_people_save_them(invoke, cli, tmp_path):
    text = "\n".join([*start("a"), "époque 1", warn("a", RETRY)])
    (tmp_path / "plain.log").write_text(text)
    (tmp_path / "windows.log.gz").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")))
    plain = invoke("diagnose", tmp_path / "plain.log", "--json")
    assert plain.returncode == 1
    assert json.loads(plain.stdout) | {"findings": None} == {
        "findings": None, "nccl": "2.27.7", "transport": "ib", "net_plugin": None, "tuner": None, "gpudirect": True,
        "settings": {}, "node_count": 2, "nics": ["mlx5_1"], "lines": 9, "dumps": 0,
        "next_command": "nccl-sweep run auto-job --set=locate=always",
    }  # fmt: skip
    assert invoke("diagnose", tmp_path / "windows.log.gz", "--json").stdout == plain.stdout
    piped = cli("diagnose", "-", input=text)
    assert piped.returncode == 1
    assert all(words in piped.stdout for words in ("transport ib", "FAIL    rdma-retry-exceeded", "Fix:", RETRY))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot be read"),
        (b"", "is empty"),
        (b"\xff\xfea\0", "UTF-8"),
        (random.Random(1).randbytes(999), "UTF-8"),
    ],
    ids=range(4),
)
def test_bad_input(invoke, tmp_path, content, words):
    if content is not None:
        (tmp_path / "job.log").write_bytes(content)
    result = invoke("diagnose", tmp_path / "job.log")
    assert (result.returncode, result.stdout) == (2, "")
    assert "job.log" in result.stderr
    assert words in result.stderr


def test_public_debug_logs(shared, invoke):
    folder = shared / "samples/nccl-logs"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        result = json.loads(invoke("diagnose", folder / name, "--json").stdout)
        codes = [finding["code"] for finding in result["findings"] if finding["status"] in ("warn", "fail")]
        assert codes == ([] if expected["healthy"] else [expected["cause"]]), name
        assert result["transport"] == expected["transport"], name


def test_of_the_public_benchmark_logs_only_the_crash_and_the_wrong_values_fail(shared):
    paths = [path for path in (shared / "samples/nccl-tests").iterdir() if path.suffix in (".log", ".out", ".txt")]
    found = {path.name: alarms(path.read_text(errors="replace").splitlines()) for path in paths}
    failed = {name: code for name, codes in found.items() for code in codes if codes[code].status == "fail"}
    assert failed == {"crash-before-table.out": "cuda-error", "alps-wrong-values-4node.out": "wrong-values"}
