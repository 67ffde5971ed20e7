"""The nccl-tests engine across real pods, in an image without torch. The program replays recorded output."""

import pytest

from tests.cluster.runs import alarms, evidence, explain
from tests.engine.replaying import RECORDED_SWEEP, printed_cells, real_output, recorded_cells


def settings(cluster, launcher):
    return {
        **{f"sweep.{key}": value for key, value in RECORDED_SWEEP.items()},
        "sweep.backend": "nccl",
        "launcher": launcher,
        "kubernetes.image": cluster.images.no_torch,
        "nccl_tests.folder": "/.host/checkout/tests/engine/replay",
        "tuning.confirm_s": 0,
    }


@pytest.mark.parametrize("launcher", ["pods", "mpijob"])
def test_the_record_matches_the_text(runs, cluster, leftovers, operator, launcher):
    """Under `mpijob` the operator's mpirun reaches the workers through sshd, and the engine's runs inside that one."""
    if launcher != "pods":
        operator(launcher, runs.namespace)
    record = runs.run(settings(cluster, launcher))

    assert record.complete, explain(record)
    assert (record.engine, record.ranks, sorted(record.nodes)) == ("nccl-tests", 2, cluster.nodes[:2])
    assert recorded_cells(record.model_dump(), "all_reduce") == printed_cells(real_output("all_reduce-default"))
    assert {m.observed_algorithm for m in record.measurements} == {"ring"}
    assert [m.status for m in record.pair_measurements] == ["ok"]
    assert (record.software.nccl, record.software.transport) == ("2.28.9", "socket")
    assert "# Avg bus bandwidth" in evidence(record, "all_reduce_perf")
    assert not [finding for finding in alarms(record) if finding.code in ("cannot-start", "step-failed")]
    assert leftovers(runs.namespace) == []
