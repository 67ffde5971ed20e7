"""A round on one real gloo rank: what it runs, and that its check still sees a fault."""

import os
import subprocess
import sys
import time
from itertools import pairwise

import pytest
import torch.distributed as dist

from nccl_sweep.components.node.ranks import through_torch
from nccl_sweep.components.node.ranks.cell import check_and_sample, cpu_wait, sample, try_once
from nccl_sweep.components.node.ranks.device import Rank, prepare

SIZE, EIGHTH = 1 << 20, 1 << 17


@pytest.fixture
def rank(tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_DEBUG_FILE", str(tmp_path / "absent"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    prepare(rank := Rank(local_rank=0), "gloo", "torch", False, 1)
    yield rank
    dist.destroy_process_group()


def one_round(rank, collective, in_place, arena_bytes, warm_up_bytes):
    cell = {"collective": collective, "size_bytes": SIZE, "in_place": in_place}
    return check_and_sample(rank, cell, arena_bytes, "host", 1, 3, warm_up_bytes)


@pytest.mark.parametrize("arena_bytes", [2 * SIZE, 8 * SIZE])
@pytest.mark.parametrize(("warm_up_bytes", "sizes"), [(None, [SIZE] * 4), (EIGHTH, [EIGHTH, SIZE, SIZE, SIZE])])
@pytest.mark.parametrize(("faulty_bytes", "wrong"), [(SIZE, 1), (EIGHTH, 0)])
def test_the_checked_operation_has_the_cells_size(
    rank, monkeypatch, arena_bytes, warm_up_bytes, sizes, faulty_bytes, wrong
):
    healthy, seen = dist.all_reduce, []

    def faulty(tensor):
        healthy(tensor)
        seen.append(tensor.nbytes)
        tensor[7] += tensor.nbytes == faulty_bytes

    monkeypatch.setattr(dist, "all_reduce", faulty)
    result = one_round(rank, "all_reduce", True, arena_bytes, warm_up_bytes)
    assert (seen, len(result["times_us"]), result["wrong"]) == (sizes, 3, wrong)


@pytest.mark.parametrize("arena_bytes", [2 * SIZE, 8 * SIZE])
@pytest.mark.parametrize(
    ("collective", "in_place"),
    [("all_gather", False), ("all_gather", True), ("reduce_scatter", False), ("alltoall", False)],
)
def test_a_smaller_warm_up_changes_no_values(rank, collective, in_place, arena_bytes):
    assert one_round(rank, collective, in_place, arena_bytes, EIGHTH)["wrong"] == 0


def test_a_warm_up_cannot_stand_in_for_the_checked_operation(rank, monkeypatch):
    healthy = through_torch.CALLS["all_gather"]
    monkeypatch.setitem(
        through_torch.CALLS, "all_gather", lambda out, source: out.nbytes == SIZE or healthy(out, source)
    )
    assert one_round(rank, "all_gather", False, 2 * SIZE, EIGHTH)["wrong"] == SIZE // 4


@pytest.mark.parametrize("collective", ["broadcast", "reduce", "sendrecv"])
def test_a_late_rank_is_waited_for_before_the_warm_up_of_every_round(rank, monkeypatch, collective):
    seen = []
    for name in (collective, "all_reduce"):
        monkeypatch.setitem(through_torch.CALLS, name, lambda *_, name=name: seen.append(name))
    cell = {"collective": collective, "size_bytes": SIZE, "in_place": True}
    try_once(rank, cell, 8 * SIZE)
    one_round(rank, collective, True, 8 * SIZE, None)
    sample(rank, 1, rounds=1)
    assert seen == [collective, "all_reduce", *["all_reduce", *[collective] * 4] * 2]


@pytest.mark.parametrize("in_place", [False, True])
def test_each_operation_of_a_round_has_buffers_of_its_own(rank, monkeypatch, in_place):
    seen = []
    monkeypatch.setitem(through_torch.CALLS, "all_gather", lambda *both: seen.extend({t.data_ptr() for t in both}))
    one_round(rank, "all_gather", in_place, 16 * SIZE, None)
    assert len(seen) == (4 if in_place else 8)
    assert min(after - before for before, after in pairwise(sorted(seen))) >= SIZE


def test_a_rank_that_shares_its_cpu_with_busy_loops_says_that_it_waited(rank, monkeypatch):
    def spin(_):
        started = time.thread_time()
        while time.thread_time() < started + 0.02:
            pass

    monkeypatch.setattr(dist, "all_reduce", spin)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        one_round(rank, "all_reduce", True, 8 * SIZE, None)
    finally:
        os.sched_setaffinity(0, allowed)
        for loop in loops:
            loop.kill()
            loop.wait()
    assert cpu_wait(rank) > 0.4
