"""Which places in the queue count. tests/e2e/cluster/test_turns.py has the queue on a real API server."""

from types import SimpleNamespace

import pytest

from nccl_sweep.components.launch.monitor import turns


def place(run, created, deadline_s):
    metadata = {"labels": {"nccl-sweep/run": run}, "annotations": {"nccl-sweep/nodes": "a"}}
    return {
        "metadata": metadata | {"name": run, "creationTimestamp": f"2026-01-01T{created}Z"},
        "spec": {"activeDeadlineSeconds": deadline_s},
    }


@pytest.mark.parametrize(("deadline_s", "ours"), [(130, True), (3700, False)], ids=["killed", "renewed"])
def test_the_place_of_a_killed_run_lapses_though_its_job_is_still_there(deadline_s, ours):
    """Kubernetes does not count the deadline of a Job that Kueue keeps suspended."""
    earlier, own = place("earlier", "01:00:00", deadline_s), place("own", "02:00:00", 130)
    api = SimpleNamespace(items=lambda *_, **__: [earlier, own])

    assert turns._wait(api, own, 0, [].append) == ours
