"""The node code runs in other people's images: on Python 3.10, with nothing but torch, and that only in ranks."""

import ast
import io
import os
import shutil
import subprocess
import sys
import zipfile
from datetime import UTC, datetime

import pytest

from nccl_sweep.components.core.protocol.frames import FrameReader
from nccl_sweep.components.launch.manifests.bundle import node_files, node_zip
from nccl_sweep.components.model.loading import load_config
from nccl_sweep.components.model.plan import Plan

with zipfile.ZipFile(io.BytesIO(node_zip())) as archive:
    SOURCES = {name: archive.read(name) for name in archive.namelist() if name.endswith(".py") and "/" in name}
    DATES = {item.date_time for item in archive.infolist()}


def test_it_imports_only_what_travels_with_it():
    for name, source in SOURCES.items():
        allowed = sys.stdlib_module_names | {"pynvml"} | ({"torch"} if "/node/ranks/" in name else set())
        for node in ast.walk(ast.parse(source, name, feature_version=(3, 10))):
            if isinstance(node, ast.Import):
                assert {alias.name.split(".")[0] for alias in node.names} <= allowed, name
            elif isinstance(node, ast.ImportFrom) and not node.level:
                assert node.module.split(".")[0] in allowed, name
            elif isinstance(node, ast.ImportFrom) and node.level == name.count("/") - 1:
                assert node.module.split(".")[0] in ("core", "node", "preflight"), name


def test_it_is_reproducible_and_leaves_room_in_a_config_map():
    assert len(DATES) == 1
    assert len(node_zip()) < 512 << 10


def test_an_agent_runs_on_a_bare_python_3_10(tmp_path):
    python = os.environ.get("NCCL_SWEEP_TEST_PYTHON_3_10") or shutil.which("python3.10")
    if not python or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip("there is no python3.10; NCCL_SWEEP_TEST_PYTHON_3_10 can name one")
    job_spec = node_files(Plan(run_id="r", started_at=datetime.now(UTC), config=load_config()).job_spec(1))["job-spec"]
    (tmp_path / "job-spec").write_bytes(job_spec)
    (tmp_path / "node.zip").write_bytes(node_zip())

    def updates(*arguments):
        done = subprocess.run([python, "-S", "node.zip", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        reader = FrameReader()
        return [update for line in done.stdout.splitlines() for update in reader.feed(line)]

    assert updates("probe", "--job-spec", "job-spec")[0].facts
    place = "--nnodes 1 --node-rank 0 --master-addr 127.0.0.1 --master-port 0"
    said = [
        finding for update in updates("agent", "--job-spec", "job-spec", *place.split()) for finding in update.findings
    ]
    assert "step-failed" not in {finding.code for finding in said}
    modules = [name[:-3].replace("/", ".") for name in SOURCES if "/ranks/" not in name and "__" not in name]
    subprocess.run(
        [python, "-S", "-c", f"import {', '.join(modules)}"], env={"PYTHONPATH": tmp_path / "node.zip"}, check=True
    )
