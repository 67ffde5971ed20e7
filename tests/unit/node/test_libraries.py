"""Which NCCL a rank loads, and where its host memory lies. The libraries here are empty stand-ins."""

import os
import subprocess
import sys

import pytest

from nccl_sweep.components.node.ranks.active import beside
from tests.support.native import empty_library

LOAD = "from nccl_sweep.components.node.ranks.libraries import *; load('standin', 2); print(mapped('standin'))"


@pytest.mark.parametrize("case", ["torch's", "wheel's", "preloaded", "linked in"])
def test_the_library_is_the_one_that_the_images_jobs_load(tmp_path, case):
    own, wheel, other = (
        empty_library(tmp_path / name / "libstandin.so.2") for name in ("own", "nvidia/nccl/lib", "other")
    )
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").touch()
    if case != "wheel's":
        links = [] if case == "linked in" else [own, f"-Wl,-rpath,{own.parent}"]
        empty_library(tmp_path / "torch/lib/libtorch_cuda.so", *links)
    variables = os.environ | {"PYTHONPATH": str(tmp_path), "LD_PRELOAD": str(other) * (case == "preloaded")}
    loaded = subprocess.check_output([sys.executable, "-c", LOAD], env=variables, text=True).strip()
    assert loaded == str({"torch's": own, "wheel's": wheel, "preloaded": other, "linked in": None}[case])


@pytest.mark.parametrize("local", [True, False])
def test_the_copy_runs_beside_its_gpu_where_the_cpuset_allows(tmp_path, local):
    allowed = os.sched_getaffinity(0)
    (tmp_path / "local_cpus").write_text(f"00000000,{local << min(allowed):08x}\n")
    with beside(tmp_path):
        assert os.sched_getaffinity(0) == ({min(allowed)} if local else allowed)
    assert os.sched_getaffinity(0) == allowed
