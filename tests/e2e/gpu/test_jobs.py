"""Real torch jobs of four ranks on NCCL, which share the GPU. Five are made to hang, and three are replayed."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.torch_jobs import HANGS, assert_names_rank_2, run_job

pytestmark = pytest.mark.gpu

STEPS = {
    "ddp": {("all_reduce", 4, 2)},
    "fsdp": {("all_gather", 4, 8), ("reduce_scatter", 4, 4)},
    "experts": {("all_reduce", 2, 2), ("alltoall", 4, 1)},
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """All at once, since they mostly wait."""
    folder = tmp_path_factory.mktemp("jobs")

    def run(what):
        (folder / what / "watchdog").mkdir(parents=True)
        variables = {
            "BACKEND": "nccl",
            "NCCL_SOCKET_IFNAME": "lo",
            "NCCL_IB_DISABLE": "1",
            "NCCL_DEBUG": "INFO",
            "NCCL_DEBUG_SUBSYS": "COLL",
            "NCCL_DEBUG_FILE": f"{folder}/{what}/coll.%p",
            "TORCH_FR_DUMP_TEMP_FILE": f"{folder}/{what}/watchdog/trace_rank_",
            "CUDA_MPS_PIPE_DIRECTORY": str(
                folder
            ),  # none: under MPS, a rank that is killed can take other jobs with it
        }
        run_job(what, folder / what, variables=lambda rank: variables | {"NCCL_HOSTID": f"rank{rank}"})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, [*HANGS, *STEPS]))
    return folder


@pytest.mark.parametrize("dumps", ["watchdog", "pickle", "json"])
@pytest.mark.parametrize("what", HANGS)
def test_the_rank_that_hung_the_job_is_named(jobs, what, dumps, invoke):
    done = invoke("diagnose", jobs / what / dumps, *(jobs / what).glob("*.log"), "--json")
    assert_names_rank_2(json.loads(done.stdout), what)


@pytest.mark.parametrize("dumps", ["pickle", "json"])
@pytest.mark.parametrize("what", STEPS)
def test_a_healthy_job_blames_nobody(jobs, what, dumps, invoke):
    done = invoke("diagnose", jobs / what / dumps)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(("what", "source"), [("ddp", "coll.*"), ("fsdp", "json"), ("experts", "pickle")])
def test_a_job_is_replayed_on_nccl(jobs, what, source, cli, mps, tmp_path):
    (tmp_path / "logs").mkdir()
    for path in (jobs / what).glob(source):
        (shutil.copytree if path.is_dir() else shutil.copy)(path, tmp_path / "logs" / path.name)
    sharing = "sweep={ranks_per_node: 4, share_gpu: true, algorithms: [default]}"
    done = cli("replay", tmp_path / "logs", "--out", tmp_path / "out", "--set", sharing)
    assert done.returncode == 0, done.stdout + done.stderr
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert {(c["collective"], c["ranks"], c["calls"]) for c in record["workload"] if c["time_us"] > 0} == STEPS[what]
    assert (record["backend"], record["engine"]) == ("nccl", "nccl")
