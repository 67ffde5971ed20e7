"""Real torch jobs of four ranks on NCCL, which share the GPU, are made to hang."""

import json

import pytest

from tests.support.torch_jobs import HANGS, assert_names_rank_2, run_job

pytestmark = pytest.mark.gpu


def sharing(rank):
    return {"BACKEND": "nccl", "NCCL_HOSTID": f"rank{rank}", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}


@pytest.mark.parametrize("what", HANGS)
def test_the_rank_that_hung_the_job_is_named(what, tmp_path, invoke):
    assert_names_rank_2(
        json.loads(invoke("diagnose", run_job(what, tmp_path, variables=sharing), "--json").stdout), what
    )


def test_a_healthy_job_blames_nobody(tmp_path, invoke):
    assert invoke("diagnose", run_job("ddp", tmp_path, variables=sharing) / "pickle").returncode == 0
