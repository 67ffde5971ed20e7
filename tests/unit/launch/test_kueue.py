"""Reading Kueue's reasons. The messages follow the format strings of its scheduler and its workload controller."""

import pytest

from nccl_sweep.components.launch.monitor.kueue import Pending, Workloads

MAIN = "couldn't assign flavors to pod set main: "
OTHER_NODES = "flavor old doesn't match node affinity"
IN_USE = "insufficient unused quota for nvidia.com/gpu in flavor spot, 8 more needed"


def too_large(before, asked, capacity, resource="nvidia.com/gpu"):
    return (
        f"insufficient quota for {resource} in flavor new, previously considered podsets requests ({before}) "
        f"+ current podset request ({asked}) > maximum capacity ({capacity})"
    )


@pytest.mark.parametrize(
    ("message", "final", "fitting"),
    [
        ("LocalQueue nigthly doesn't exist", True, 0),
        (f"{MAIN}resource rdma/ib unavailable in ClusterQueue", True, 0),
        (f"{MAIN}{OTHER_NODES}, untolerated taint {{spot true NoSchedule <nil>}} in flavor spot", True, 0),
        (f"{MAIN}{OTHER_NODES}, {too_large(0, 48, 20)}", True, 2),
        (f"{MAIN}{too_large(8, 40, 16)}, {too_large(8, 40, 32)}", True, 4),
        (MAIN + too_large(0, "1536Gi", "1Ti", "memory"), True, 4),
        (f"{MAIN}insufficient quota for cpu in flavor new, request > maximum capacity (6 > 3500m)", True, 3),
        (f"{MAIN}{too_large(0, 48, 16)}, {IN_USE}", False, 2),
        ("LocalQueue nightly is inactive", False, 0),
        ("words that a later Kueue may use", False, 0),
    ],
)
def test_which_reasons_waiting_cannot_change(message, final, fitting):
    pending = Pending(message, since=float("-inf"))

    assert (pending.is_final, pending.pods_that_fit(6)) == (final, fitting)
    assert not Pending(message).is_final


def workload(owner, **reasons):
    conditions = [{"type": kind, "status": "True", "reason": why, "message": "m"} for kind, why in reasons.items()]
    return {"metadata": {"ownerReferences": [{"name": owner}]}, "status": {"conditions": conditions}}


def test_only_the_eviction_of_our_admitted_workload_counts():
    workloads = Workloads("ours")
    workloads.see(workload("theirs", Admitted="Admitted", Evicted="Preempted"), False)
    workloads.see(workload("ours-deadline", Admitted="Admitted", Evicted="Preempted"), False)
    workloads.see(workload("ours", Evicted="AdmissionCheck"), False)
    assert workloads.eviction is None

    workloads.see(workload("ours", Admitted="Admitted"), False)
    workloads.see(workload("ours", Evicted="Preempted"), False)

    assert workloads.eviction.code == "preempted"
