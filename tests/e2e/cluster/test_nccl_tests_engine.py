"""The nccl-tests engine across real pods, in an image without torch. The program replays recorded output."""

import json

import pytest

from tests.support.cluster.runs import alarms, evidence, explain, only
from tests.support.replaying import RECORDED_SWEEP, printed_cells, real_output, recorded_cells


def settings(cluster, launcher):
    return {
        **{f"sweep.{key}": value for key, value in RECORDED_SWEEP.items()},
        "sweep.backend": "nccl",
        "launcher": launcher,
        "kubernetes.image": cluster.images.no_torch,
        "nccl_tests.folder": "/.host/checkout/tests/support/replay",
        "tuning.confirm_s": 0,
    }


def what_the_ranks_told(record):
    lines = evidence(record, "all_reduce_perf").splitlines()
    told = [json.loads(line.removeprefix("# replay ")) for line in lines if line.startswith("# replay ")]
    return sorted(told, key=lambda one: one["rank"])


@pytest.mark.parametrize(
    ("launcher", "daemons"),
    [("pods", ["orted"]), ("mpijob", ["orted", "orted by ssh"]), ("mpijob-v1alpha2", ["orted", "orted"])],
    ids=["pods", "mpijob", "mpijob-v1alpha2"],
)
def test_the_record_matches_the_text(runs, cluster, leftovers, operators, launcher, daemons):
    """An MPIJob's mpirun reaches the workers through sshd or `kubectl exec`, and the engine's runs inside that one."""
    operators.need(launcher)
    variables = {
        "env": {"REPLAY_TELL": "NODE_NAME SITE RANKS EXTRA", "RANKS": "c d"},
        "kubernetes.env": {"SITE": "a b"},
        "nccl_tests.mpirun_options": "-x EXTRA=e",
    }
    record = runs.run(settings(cluster, launcher) | variables)

    assert record.complete, explain(record)
    assert (record.engine, record.ranks, sorted(record.nodes)) == ("nccl-tests", 2, cluster.nodes[:2])
    assert recorded_cells(record.model_dump(), "all_reduce") == printed_cells(real_output("all_reduce-default"))
    assert {m.observed_algorithm for m in record.measurements} == {"ring"}
    assert [m.status for m in record.pair_measurements] == ["ok"]
    assert (record.software.nccl, record.software.transport) == ("2.28.9", "socket")
    assert "# Avg bus bandwidth" in evidence(record, "all_reduce_perf")
    assert not [finding for finding in alarms(record) if finding.code in ("cannot-start", "step-failed")]
    told = what_the_ranks_told(record)
    assert [(one["NODE_NAME"], one["SITE"], one["RANKS"], one["EXTRA"]) for one in told] == [
        (node, "a b", "c d", "e") for node in record.nodes
    ]
    assert [[name for name in one["ancestors"] if name.startswith("orted")] for one in told] == [daemons] * 2
    assert leftovers(runs.namespace) == []


@pytest.mark.parametrize("launcher", ["mpijob", "mpijob-v1alpha2"])
def test_an_mpijob_in_an_image_without_python(runs, cluster, lab, leftovers, operators, launcher):
    operators.need(launcher)
    record = runs.run(settings(cluster, launcher) | {"kubernetes.image": cluster.images.no_python})

    assert record.verdict == "incomplete"
    assert f"{cluster.images.no_python} has no python3" in only(record, "image-incomplete").message
    assert leftovers(runs.namespace) == []
