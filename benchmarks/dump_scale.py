"""Time and memory of `nccl-sweep diagnose` on synthetic dumps of 1,024 ranks with 2,000 entries each.

python -m benchmarks.dump_scale
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.dumps import write_dump

RANKS, ENTRIES, CULPRIT = 1024, 2000, 613


def main() -> None:
    groups = {"0": range(RANKS), **{f"tp{node}": range(8 * node, 8 * node + 8) for node in range(RANKS // 8)}}
    with TemporaryDirectory() as folder:
        for rank in range(RANKS):
            calls = [
                (f"tp{rank // 8}" if n % 4 else "0", "all_reduce", 4096 * (1 + n % 4), True) for n in range(ENTRIES)
            ]
            write_dump(Path(folder), rank, groups, calls + [("0", "all_reduce", 4096, False)] * (rank != CULPRIT))
        started = time.perf_counter()
        command = [sys.executable, "-m", "nccl_sweep.pipelines.cli", "diagnose", folder, "--json"]
        output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        took_s = time.perf_counter() - started
    assert json.loads(output)["findings"][0]["rank"] == CULPRIT
    memory_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    print(f"{took_s:.0f} s and {memory_mb:.0f} MB in the largest process; the targets are 60 s and 2,000 MB")


if __name__ == "__main__":
    main()
