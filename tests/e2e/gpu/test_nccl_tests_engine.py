"""Real nccl-tests under real mpirun, with several ranks on one GPU. NCCL_TESTS_DIR holds binaries built with MPI."""

import os
import re
from pathlib import Path

import pytest

from tests.support.replaying import printed_cells, recorded_cells

pytestmark = pytest.mark.gpu

COLLECTIVES = ["all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "alltoall", "sendrecv"]


@pytest.fixture(scope="module")
def engine(sweep):
    folder = os.environ.get("NCCL_TESTS_DIR")
    if not folder:
        pytest.skip("NCCL_TESTS_DIR does not name a folder of nccl-tests binaries")

    def run(name, **settings):
        settings = {"engine": "nccl-tests", "share_gpu": True, "max_bytes": "8M", "step_factor": 8, **settings}
        config = {"sweep": settings, "nccl_tests": {"folder": folder}, "locate": "never", "tuning": {"confirm_s": 0}}
        record = sweep(f"nccl-tests-{name}", config)
        if keep := os.environ.get("NCCL_SWEEP_KEEP"):
            for index, evidence in enumerate(raw_outputs(record)):
                Path(keep, f"nccl-tests-{name}-{index}.txt").write_text(evidence["text"])
        return record

    return run


def raw_outputs(record):
    return [evidence for evidence in record["evidence"] if "_perf " in evidence["name"]]


def assert_matches_text(record):
    compared = 0
    for evidence in raw_outputs(record):
        asked = dict(re.findall(r"NCCL_(ALGO|PROTO)=(\w+)", evidence["name"]))
        choice = [asked.get(name, "default").lower() for name in ("ALGO", "PROTO")]
        cells = recorded_cells(record, re.search(r"(\w+)_perf", evidence["name"])[1], *choice)
        assert cells == printed_cells(evidence["text"]), evidence["name"]
        compared += len(cells)
    assert compared == sum(m["status"] == "ok" for m in record["measurements"]) > 0
    assert len(record["measurements"]) == record["planned_cells"]


def test_every_collective_on_two_ranks(engine):
    record = engine("collectives", collectives=COLLECTIVES, algorithms=["default"], ranks_per_node=2, timing="graph")
    assert_matches_text(record)
    assert {(m["status"], m["timing"], m["ranks"]) for m in record["measurements"]} == {("ok", "graph", 2)}
    for m in record["measurements"]:
        assert bool(m["observed_algorithm"]) == (m["collective"] not in ("alltoall", "sendrecv")), m
    assert all(record["software"][name] for name in ("nccl", "nccl_tests", "gpu"))


def test_algorithms_and_protocols_on_three_ranks(engine):
    choices = {"algorithms": ["ring", "tree", "nvls"], "protocols": ["ll", "simple"]}
    record = engine("choices", collectives=["all_reduce", "all_gather"], ranks_per_node=3, timing="eager", **choices)
    assert_matches_text(record)
    for m in record["measurements"]:
        if m["algorithm"] == "nvls":
            assert m["status"] == "unsupported", m
        else:
            assert (m["observed_algorithm"], m["observed_protocol"], m["wrong"]) == (m["algorithm"], m["protocol"], 0)
