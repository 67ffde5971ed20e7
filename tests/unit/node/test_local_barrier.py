"""The barrier before a timed loop."""

import os
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nccl_sweep.components.node.ranks.local_barrier import current_cpu, local_barrier


def test_no_rank_leaves_the_local_barrier_before_all_have_come(tmp_path):
    turns = []

    def rank(place):
        wait = local_barrier(tmp_path / "barrier", place, 3)
        for turn in range(6):
            time.sleep(0.01 * (turn % 3 == place))
            turns.append(turn)
            wait()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(rank, range(3)))
    assert turns == sorted([*range(6)] * 3)


def test_it_works_on_a_file_system_without_fallocate(tmp_path):
    mounted = ["unshare", "--mount", "sh", "-c", 'mount -t ramfs none "$0" && "$@"', tmp_path]
    if subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a ramfs")
    script = f"from {local_barrier.__module__} import *; local_barrier(Path({str(tmp_path)!r}, 'file'), 0, 1)()"
    assert subprocess.run([*mounted, sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(("place", "cpu_count", "moves"), [(1, 2, True), (0, 2, False), (1, 1, False)])
def test_the_second_rank_on_a_cpu_moves_if_another_is_free_and_stays_unbound(tmp_path, place, cpu_count, moves):
    if len(allowed := sorted(os.sched_getaffinity(0))[:cpu_count]) < cpu_count:
        pytest.skip("this machine has one CPU")
    arrivals = [0 if other == place else 1000 for other in range(2)]  # the other rank is always there first
    (tmp_path / "barrier").write_bytes(struct.pack("4q", *arrivals, allowed[0], allowed[0]))
    wait = local_barrier(tmp_path / "barrier", place, 2)

    def has_moved(_):
        os.sched_setaffinity(0, allowed[:1])
        os.sched_setaffinity(0, allowed)
        wait()
        cpu = current_cpu()
        assert os.sched_getaffinity(0) == set(allowed)
        return cpu != allowed[0]

    with ThreadPoolExecutor(1) as pool:  # a thread's affinity ends with it
        assert list(pool.map(has_moved, range(40))).count(moves) > 30  # the kernel may move it too
