"""Real NCCL with a network plugin of our own. NCCL_SWEEP_TEST_NCCL may name the file of a second release of NCCL."""

import os

import pytest

from tests.support.native import build

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(("engine", "second"), [("nccl", False), ("torch", False), ("nccl", True)])
def test_every_communicator_has_the_plugin_and_the_variables_that_it_set(sweep, tmp_path, engine, second):
    env = {"NCCL_NET_PLUGIN": build("net_plugin.c", tmp_path / "libnccl-net-tiny.so")}
    if second:
        env["LD_PRELOAD"] = os.environ.get("NCCL_SWEEP_TEST_NCCL") or pytest.skip("NCCL_SWEEP_TEST_NCCL is not set")
    grid = {"engine": engine, "ranks_per_node": 2, "share_gpu": True, "min_bytes": 64, "max_bytes": 64}
    grid["combinations"] = ["tree/ll", "ring", "default"]
    record = sweep(f"plugin-{engine}-{second}", {"sweep": grid, "env": env, "tuning": {"confirm_s": 0}})
    # At 64 bytes NCCL itself would choose LL.
    ran = {(m["algorithm"], m["status"], m["observed_protocol"]) for m in record["measurements"]}
    assert ran == {("tree", "ok", "ll"), ("ring", "ok", "simple"), ("default", "ok", "simple")}
    assert record["software"]["transport"] == "tiny"
    assert not second or record["software"]["nccl_library"] == env["LD_PRELOAD"]
