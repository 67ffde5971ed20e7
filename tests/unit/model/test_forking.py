import multiprocessing
import os
import subprocess
import sys

import pytest

from nccl_sweep.components.model.record import read_record
from nccl_sweep.components.report.pages.run import run_page
from nccl_sweep.components.report.render.html import page_html
from tests.conftest import ROOT

KILLED = """
import os
from nccl_sweep.components.model.forking import forked_pool
with forked_pool(1) as pool:
    print(pool.submit(os.getppid).result() == os.getpid(), flush=True)
    os.kill(os.getpid(), 9)
"""


def test_a_worker_ends_with_a_parent_that_is_killed():
    done = subprocess.run([sys.executable, "-c", KILLED], capture_output=True, timeout=60)  # it would hold the pipe
    assert (done.returncode, done.stdout) == (-9, b"True\n")


@pytest.mark.parametrize("allowed", [0, 1])
def test_a_report_is_the_same_under_a_limit_on_processes(monkeypatch, allowed):
    page, fork, forks = run_page(read_record(ROOT / "docs/example/run.json")), os.fork, []
    whole = page_html(page)

    def limited():
        forks.append(1)
        if len(forks) > allowed:
            raise BlockingIOError
        return fork()

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr(os, "fork", limited)
    assert (page_html(page), len(forks)) == (whole, allowed + 1)
    for worker in multiprocessing.active_children():
        worker.join(30)
    assert not multiprocessing.active_children()
