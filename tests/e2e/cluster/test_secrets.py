import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cluster.runs import assert_swept
from tests.support.waiting import wait_until


@pytest.mark.parametrize("launcher", ["job", "mpijob"])
def test_a_secret_reaches_the_workers_through_a_secret_that_goes_with_the_launch(
    runs, cluster, leftovers, operators, launcher
):
    """An MPIJob's agents start through ssh."""
    operators.need(launcher)
    settings = {
        "launcher": launcher,
        "env": {"HF_TOKEN": "hunter2-$$-hunter2"},
        "kubernetes.env": {"API_KEY": "hunter3-hunter3"},
        "command.run": 'echo "$HF_TOKEN"; printf %s "$HF_TOKEN $API_KEY $NCCL_SWEEP_SECRET" | base64',
    }
    runs.preflight(settings)
    with ThreadPoolExecutor() as pool:
        sweeping = pool.submit(runs.sweep)
        wait_until(runs.workers, "the workers", timeout_s=300)
        pods = json.dumps(runs.workers())
        record = sweeping.result()

    assert_swept(record, cluster.nodes[:2])
    expected = f"[HF_TOKEN]\n{base64.b64encode(b'hunter2-$$-hunter2 hunter3-hunter3 ').decode()}\n"
    assert [command.output for command in record.commands] == [expected] * 2
    assert "secretKeyRef" in pods and "hunter" not in pods + runs.record_path.read_text()
    assert leftovers(runs.namespace) == []
