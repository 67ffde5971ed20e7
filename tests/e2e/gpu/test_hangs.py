import os
import signal

import pytest

from tests.support.processes import rank_process
from tests.support.running import findings, started

pytestmark = pytest.mark.gpu


def test_a_stopped_rank_costs_one_cell_and_is_named(mps, tmp_path):
    grid = {"ranks_per_node": 2, "share_gpu": True, "max_bytes": "16M", "cell_timeout_s": 8}
    with started({"sweep": grid, "locate": "never", "tuning": {"confirm_s": 0}}, tmp_path) as run:
        run.wait_for_cells(3)
        os.kill(rank_process(run.processes[0].pid, 1), signal.SIGSTOP)
        record = run.finish(120).record

    statuses = [m["status"] for m in record["measurements"]]
    assert (statuses.count("timeout"), statuses.count("ok")) == (1, record["planned_cells"] - 1), run.output
    assert [(f["code"], f["device"]) for f in findings(record, "fail")] == [("rank-hung", "local rank 1")]
    assert run.exit_status == 1
