import pytest

from nccl_sweep.components.core.nccl_log.diagnosis import diagnose
from nccl_sweep.components.core.nccl_log.scanner import scan_lines
from nccl_sweep.components.core.nccl_log.signatures import BY_CODE, signature_code
from tests.support.log_lines import EXAMPLES, PREFIXES, alarms, info, start, warn


def test_every_signature_has_an_example():
    assert list(EXAMPLES) == list(BY_CODE)


@pytest.mark.parametrize("code", EXAMPLES)
def test_a_signature_is_recognised_behind_every_prefix_and_without_any(code):
    role = BY_CODE[code].role
    for text in EXAMPLES[code]:
        # These are not NCCL's own lines.
        foreign = role in ("startup", "ending", "exception", "vague")
        for prefix in PREFIXES:
            for line, node in ((text, None), (warn("gpu-1.example", text), "gpu-1.example"))[: 1 if foreign else 2]:
                ending = "ChildFailedError" if role == "exception" else "more"
                finding, _ = diagnose(scan_lines(["start", prefix + line, ending]))
                assert (finding.code, finding.node) == (code, node), prefix + line
                assert finding.status == {"notice": "warn", "harmless": "unknown"}.get(role, "fail")
                assert "line 2" in finding.message
                assert text in finding.evidence[0]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_sockets_and_gpudirect_are_recognised_behind_every_prefix(prefix):
    def found(lines):
        return {code: (f.status, f.node) for code, f in alarms([prefix + line for line in lines]).items()}

    assert found(start("a", "Socket")) == {"socket-fallback": ("warn", "a")}
    assert found(start("a", suffix="")) == {"gdr-disabled": ("warn", "a")}
    for text in (
        "NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'",
        "GPU Direct RDMA Disabled for GPU 1 / HCA 0 (",
    ):
        assert found([info("a", text)]) == {"gdr-disabled": ("warn", "a")}
        assert found([info("a", text), *start("a")]) == {}
    assert found(["Using network Socket", "comm 0x1 rank 0 nRanks 2 nNodes 2"]) == {"socket-fallback": ("warn", None)}
    assert list(found(["          RDMAV_FORK_SAFE"])) == ["efa-fork-unsafe"]


@pytest.mark.parametrize(
    "line",
    [
        info("a", "NET/OFI Setting RDMAV_FORK_SAFE environment variable to 1"),
        "+ mpirun -x RDMAV_FORK_SAFE=1 -x RDMAV_FORK_SAFE",
        info("a", "NET/Plugin : No plugin found (libnccl-net.so), using internal implementation"),
        info("a", "Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_0:1, retrying 1/34"),
        info("a", "socketPollConnect: connect to 192.0.2.2<4> returned Connection refused, retrying (1/34)"),
        info("a", "Allocated 9637892 bytes of shared memory in /dev/shm/nccl-Ab12Cd"),
        info("a", "[Service thread] Connection closed by localRank 3"),
        info("a", "NET/IB: Got completion from peer a with status=0 opcode=12 len=4"),
        warn("a", "NCCL/NET (shim) mismatch recommended: NCCL_ALGO=Ring (expected unset)"),
        warn("a", "NET/IB : Got async event : client reregistration"),
        "cp: error writing '/data/x': No space left on device",
        "Using network Socket",
        info("a", "misc/socket.cc:47 -> 3"),
        "[W socket.cpp:663] [c10d] The client socket has failed to connect to [a]:29500 (errno: 99 - Cannot assign)",
        "ValueError: caught, and the job goes on",
        "Registering a handler for SIGSEGV",
        "# Out of bounds values : 0 OK",
    ],
)
def test_harmless_lines_raise_no_alarm(line):
    assert alarms([line]) == {}
    assert signature_code(line) is None


def test_a_fault_outranks_a_refusal_which_outranks_secondary():
    secondary, refusal, fault = (EXAMPLES[code][0] for code in ("peer-exited", "unsupported-algorithm", "cuda-error"))
    assert signature_code(secondary) == "peer-exited"
    assert signature_code(f"{secondary}\nNCCL error in: x.cpp\nLast error:\n{refusal}") == "unsupported-algorithm"
    assert signature_code(f"{refusal}\n{fault}") == "cuda-error"
    assert signature_code("") is None


def test_a_line_pasted_with_no_break_spaces_is_recognised():
    summary = scan_lines(["Duplicate GPU detected".replace(" ", "\N{NO-BREAK SPACE}")])
    assert list(summary.hosts[""].sightings) == ["duplicate-gpu"]
