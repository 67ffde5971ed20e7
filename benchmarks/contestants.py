"""The two sides of the comparison, run the same way: ranks that share one GPU, on one NCCL library."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from nccl_sweep.components.core.types.cells import Measurement
from nccl_sweep.components.model.record import Record, read_record
from nccl_sweep.components.readers.runs import load_runs


@dataclass(frozen=True)
class Result:
    record: Record
    wall_s: float

    @property
    def measurements(self) -> list[Measurement]:
        return [m for m in self.record.measurements if m.usable]


def torch_engine(ranks: int, checks: dict[str, str] | None = None, **sweep: object) -> Result:
    """The whole command: preflight, sweep, analysis and report. It measures nothing again to confirm advice."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.yaml")
        grid = {"backend": "nccl", "ranks_per_node": ranks, "share_gpu": True, "algorithms": ["default"], **sweep}
        config.write_text(
            json.dumps({"sweep": grid, "checks": checks or {}, "locate": "never", "tuning": {"confirm_s": 0}})
        )
        _, wall_s = _timed([sys.executable, "-m", "nccl_sweep.pipelines.cli", "run", str(config), "--out", folder], {})
        record = read_record(Path(folder, "run.json"))
    # A cell that is dropped would pass for speed. On one rank, those in place move nothing.
    if dropped := [m for m in record.measurements if (m.unconfirmed or not m.usable) and (ranks > 1 or not m.in_place)]:
        raise SystemExit(f"{len(dropped)} cells were not measured as asked, such as {dropped[0]}")
    return Result(record, wall_s)


def nccl_tests(binaries: Path, collective: str, ranks: int, options: str, variables: dict[str, str]) -> Result:
    command = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "--mca", "btl", "self,vader"]
    for rank in range(ranks):
        program = [str(binaries / f"{collective}_perf"), *options.split()]
        command += [*([":"] if rank else []), "-np", "1", "-x", f"NCCL_HOSTID=rank{rank}", *program]
    output, wall_s = _timed(command, {"NCCL_TESTS_DEVICE": "0", **variables})
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "output.txt").write_text(output)
        (record,) = load_runs(Path(folder, "output.txt"), collective)
    return Result(record, wall_s)


def _timed(command: list[str], variables: dict[str, str]) -> tuple[str, float]:
    started = time.perf_counter()
    done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout, time.perf_counter() - started
