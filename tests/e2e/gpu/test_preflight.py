import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.gpu

NVML_CHECKS = {
    "gpu-count", "gpu-model", "gpu-driver", "gpu-lost", "gpu-ecc", "gpu-row-remap", "gpu-slowdown", "gpu-temperature",
    "nvlink-state", "nvlink-fabric", "gpu-mig", "gpu-processes",
}  # fmt: skip
SHORT = {"algorithms": ["default"], "min_bytes": "1M", "max_bytes": "1M"}


def statuses(record):
    return {finding["code"]: finding["status"] for finding in record["findings"]}


def alarms(record):
    return [finding for finding in record["findings"] if finding["status"] in ("warn", "fail")]


@pytest.fixture(scope="module")
def at_rest(cli):
    return json.loads(cli("preflight", "--json").stdout)


def test_every_nvml_check_passes_or_says_unknown(at_rest):
    assert statuses(at_rest).keys() >= NVML_CHECKS
    assert alarms(at_rest) == []


def test_the_facts_are_those_of_nvidia_smi(at_rest):
    query = ["nvidia-smi", "--query-gpu=name,uuid,driver_version,pci.bus_id", "--format=csv,noheader"]
    name, uuid, driver, bus = subprocess.check_output(query, text=True).splitlines()[0].split(", ")
    (facts,) = at_rest["facts"]
    gpu = facts["gpus"][0]
    assert (gpu["name"], gpu["uuid"], facts["driver"]) == (name, uuid, driver)
    assert gpu["pci_address"] == bus[4:].lower()
    assert 0 < gpu["temperature_c"] < 100


def test_more_gpus_than_there_are_fails(cli):
    done = cli("preflight", "--set", "expect.gpus=99", "--json")
    assert (done.returncode, statuses(json.loads(done.stdout))["gpu-count"]) == (1, "fail")


def test_another_process_is_seen(cli, monkeypatch):
    monkeypatch.delenv("CUDA_MPS_PIPE_DIRECTORY", raising=False)  # NVML would show only the MPS server
    hold = "import sys, torch; x = torch.ones(1, device='cuda'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        query = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
        listed = subprocess.check_output(query, text=True).strip()
        record = json.loads(cli("preflight", "--json").stdout)
    if not listed:
        pytest.skip("this sandbox hides processes from nvidia-smi too")
    assert statuses(record)["gpu-processes"] == "warn"


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_active_tests_run_and_raise_no_alarm(sweep, ranks):
    grid = {**SHORT, "collectives": ["all_gather"], "ranks_per_node": ranks, "share_gpu": ranks > 1}
    record = sweep(f"health-check-{ranks}", {"sweep": grid})
    (facts,) = record["facts"]
    gpu = facts["gpus"][0]
    assert alarms(record) == []
    assert statuses(record).keys() >= {"gpu-matmul", "gpu-copy"} | NVML_CHECKS
    assert gpu["matmul_tflop_per_s"] > 1
    assert 1 < gpu["copy_gb_per_s"] < 1000
    assert (record["software"]["driver"], record["software"]["gpu"]) == (facts["driver"], gpu["name"])
    assert record["software"]["nccl"].startswith(facts["nccl"])


def test_gpus_that_the_ranks_cannot_use_are_a_finding(sweep):
    record = sweep("gpus-unused", {"sweep": SHORT, "env": {"CUDA_VISIBLE_DEVICES": ""}}, status=1)
    assert (record["backend"], statuses(record)["gpu-unused"]) == ("gloo", "fail")
