"""The phases after the sweep, under the nccl-tests engine. Real mpirun; the program replays recorded output."""

import shutil

import pytest

from tests.support.replaying import HERE, RECORDED_SWEEP

pytestmark = [pytest.mark.netns, pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")]


def test_the_search_runs_pairs_at_the_same_time(hosts):
    config = {
        "sweep": {**RECORDED_SWEEP, "backend": "nccl"},
        "nccl_tests": {"folder": str(HERE / "replay")},
        "locate": "always",
    }
    run = hosts(4).run(config)
    assert run.exit_status == 0, run.output
    pairs = run.record["pair_measurements"]
    assert len({frozenset(m["nodes"]) for m in pairs}) > 2
    assert {(m["status"], m["ranks"], m["observed_algorithm"]) for m in pairs} == {("ok", 2, "ring")}
