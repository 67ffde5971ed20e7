import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from benchmarks.mps import private_mps


@pytest.fixture(scope="session", autouse=True)
def _gpu():
    if not shutil.which("nvidia-smi") or subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode:
        pytest.fail("these tests need an NVIDIA GPU", pytrace=False)


@pytest.fixture(scope="session")
def mps():
    """Lets ranks that share the GPU run side by side, and keeps their sockets on loopback."""
    with private_mps() as variables, pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield variables


@pytest.fixture(scope="session")
def sweep(cli, mps, tmp_path_factory):
    """`sweep(name, config)` runs it, and gives the record. NCCL_SWEEP_KEEP names a folder to keep the records in."""

    def run(name, config, status=0):
        folder = tmp_path_factory.mktemp(name)
        (folder / "config.yaml").write_text(json.dumps(config))
        done = cli("run", folder / "config.yaml", "--out", folder)
        if keep := os.environ.get("NCCL_SWEEP_KEEP"):
            shutil.copy(folder / "run.json", Path(keep, f"{name}.json"))
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads((folder / "run.json").read_text())

    return run
