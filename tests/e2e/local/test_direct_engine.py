"""The engine that calls libnccl, against stand-ins for CUDA and NCCL. tests/e2e/gpu has it on the real ones."""

import json
import os

import pytest

from nccl_sweep.components.core.types.collectives import COLLECTIVES
from tests.support.native import build, empty_library

SWEEP = {"min_bytes": "1K", "max_bytes": "64K", "step_factor": 8, "depth": "quick", "algorithms": ["default"]}


@pytest.fixture(scope="module")
def sweep(cli, tmp_path_factory):
    libraries = tmp_path_factory.mktemp("libraries")
    preload = [build("cuda.c", libraries / "libcuda.so.1"), build("nccl.c", libraries / "libnccl.so.2")]
    (libraries / "torch.py").write_text("raise ImportError('this image has no torch')")

    def run(status=0, env=(), **settings):
        folder = tmp_path_factory.mktemp("run")
        variables = {"LD_PRELOAD": " ".join(preload), "PYTHONPATH": str(libraries), "STAND_IN_FOLDER": str(folder)}
        config = {
            "sweep": SWEEP | settings,
            "env": variables | dict(env),
            "locate": "never",
            "tuning": {"confirm_s": 0},
        }
        config["checks"] = {"gpu-matmul": "off", "gpu-copy": "off"}
        (folder / "config.yaml").write_text(json.dumps(config))
        done = cli("run", folder / "config.yaml", "--out", folder, env=os.environ | {"LD_LIBRARY_PATH": str(libraries)})
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads((folder / "run.json").read_text())

    return run


def test_every_collective_is_measured_in_both_placements_without_torch(sweep):
    record = sweep(collectives=list(COLLECTIVES))
    assert (record["backend"], record["engine"], record["software"]["nccl"]) == ("nccl", "nccl", "2.27.7")
    assert len(record["measurements"]) == record["planned_cells"] == 7 * 2 * 3
    for m in record["measurements"]:
        unchecked = m["in_place"] and m["collective"] in ("alltoall", "sendrecv")
        assert (m["status"], m["timing"], m["wrong"]) == ("ok", "eager", None if unchecked else 0), m
        assert m["observed_algorithm"] == (None if m["collective"] in ("alltoall", "sendrecv") else "ring"), m


def test_later_communicators_keep_the_plugin_and_the_variables_that_it_set(sweep):
    record = sweep(combinations=["tree/ll", "nvls", "ring", "default"], placements=["in_place"])
    ran = {
        (m["algorithm"], m["status"], m["observed_algorithm"], m["observed_protocol"]) for m in record["measurements"]
    }
    assert ran == {
        ("tree", "ok", "tree", "ll"),
        ("nvls", "unsupported", None, None),
        ("ring", "ok", "ring", "simple"),
        ("default", "ok", "ring", "simple"),
    }


def test_a_communicator_that_falls_back_to_sockets_gives_no_figures(sweep):
    record = sweep(1, {"STAND_IN_UNLOAD": "1"}, algorithms=["tree", "ring"], placements=["in_place"])
    assert [m["status"] for m in record["measurements"]][:4] == ["ok", "ok", "ok", "error"]
    assert "changed its network between communicators: StandIn, then Socket" in record["measurements"][3]["reason"]


def test_a_plugin_finds_the_cuda_runtime_of_a_wheel(sweep, tmp_path):
    runtime = empty_library(tmp_path / "nvidia/cuda_runtime/lib/libcudart.so.13")
    plugin = empty_library(tmp_path / "libnccl-net.so", runtime)
    (tmp_path / "torch.py").touch()
    record = sweep(env={"STAND_IN_PLUGIN": str(plugin), "PYTHONPATH": str(tmp_path)})
    assert {m["observed_protocol"] for m in record["measurements"]} == {"simple"}  # as the plugin sets it


def test_ranks_run_without_graph_registration_and_blocking_waits(sweep, tmp_path):
    copy = "import shutil; shutil.copyfile('/proc/self/environ', __file__ + '.env')"
    (tmp_path / "sitecustomize.py").write_text(copy)
    (tmp_path / "torch.py").touch()
    sweep(env={"TORCH_NCCL_BLOCKING_WAIT": "1", "PYTHONPATH": str(tmp_path)}, ranks_per_node=1)
    variables = (tmp_path / "sitecustomize.py.env").read_text().split("\0")
    assert {"NCCL_GRAPH_REGISTER=0", "TORCH_NCCL_BLOCKING_WAIT=0"} <= set(variables)


def test_one_wrong_element_fails_the_run(sweep):
    record = sweep(1, {"STAND_IN_CORRUPT": "8192"}, collectives=["all_reduce", "broadcast"])
    assert {(m["size_bytes"], m["wrong"]) for m in record["measurements"]} == {(1024, 0), (8192, 1), (65536, 0)}


def test_an_asynchronous_error_costs_one_cell(sweep):
    record = sweep(1, {"STAND_IN_BREAK": "8192"}, placements=["in_place"])
    assert [m["status"] for m in record["measurements"]] == ["ok", "error", "ok"]
    assert "rank 1" in record["measurements"][1]["reason"] and "NCCL error" in record["measurements"][1]["reason"]


def test_what_the_sites_checker_enforces_is_left_out(sweep, tmp_path):
    (tmp_path / "policy.txtpb").write_text("""
        env_var { check_policy: POLICY_ENFORCED  name: "NCCL_PROTO"  value: "Simple" }
        # env_var { check_policy: POLICY_ENFORCED name: "NCCL_PROTO" value: "LL" }
        env_var {
          name: "NCCL_ALGO"
          check_policy: POLICY_RECOMMENDED
        }""")
    policy = {"NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE": str(tmp_path / "policy.txtpb")}
    record = sweep(env=policy, algorithms=["ring"], protocols=["ll", "simple"])
    refused = {(m["protocol"], m["reason"]) for m in record["measurements"] if "checker" in (m["reason"] or "")}
    assert refused == {("ll", "the site's configuration checker enforces NCCL_PROTO=Simple")}
