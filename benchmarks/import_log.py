"""The memory and time that `import` takes for a large log: python -m benchmarks.import_log [--size 1G]

Both logs are made from output that was recorded on a GPU: one run among NCCL's debug lines, and run after run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from nccl_sweep.components.core.types.formatting import format_size, parse_size

RECORDED = Path(__file__).parent.parent / "tests/data/recorded"
LIMIT_MB = 200


def one_run(table: list[str], debug: str, size_bytes: int) -> Iterator[str]:
    for line in table:
        yield line
        for _ in range(size_bytes // len(table) // len(debug) + 1):
            yield debug


def many_runs(table: list[str], debug: str, size_bytes: int) -> Iterator[str]:
    run = "".join([*table[:7], debug * 8, *table[7:]])
    for _ in range(size_bytes // len(run) + 1):
        yield run


def measure(log: Path) -> tuple[int, float, float]:
    """Records, seconds and peak megabytes."""
    started = time.monotonic()
    command = [sys.executable, "-m", "nccl_sweep.pipelines.cli", "import", str(log), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        records = sum(b'"verdict":"pass"' in line for line in process.stdout)
        _, _, usage = os.wait4(process.pid, 0)
    return records, time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=parse_size, default="1G")
    size_bytes = parser.parse_args().size
    table = (RECORDED / "all_reduce-default.txt").read_text().splitlines(keepends=True)
    debug = (RECORDED / "all_reduce-default.nccl").read_text()
    met = True
    for make in (one_run, many_runs):
        with tempfile.NamedTemporaryFile("w") as log:
            log.writelines(make(table, debug, size_bytes))
            log.flush()
            records, time_s, peak_mb = measure(Path(log.name))
            print(f"{make.__name__}: {format_size(log.tell())}, {records:,} records, {time_s:.0f} s, {peak_mb:.0f} MB")
        met &= records > 0 and peak_mb < LIMIT_MB
    sys.exit(0 if met else f"missed: every log must import in under {LIMIT_MB} MB")


if __name__ == "__main__":
    main()
