"""Time, memory and page size of analysis and report, on synthetic records of 100 and 1,000 nodes of 8 GPUs.

    python -m benchmarks.report_scale

The records come from a formula (tests/support/report_records.py): they have a real run's size, and measure no hardware.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

NODE_COUNTS = (100, 1000)
MOST_SECONDS, MOST_MEMORY_MB, MOST_PAGE_MB = 15, 1000, 5


def write_synthetic(node_count: int, path: Path) -> None:
    from nccl_sweep.components.core.types.collectives import COLLECTIVES
    from nccl_sweep.components.model.record import write_record
    from tests.support.report_records import large_record

    write_record(large_record(node_count, tuple(COLLECTIVES)), path)


def analyze_and_report(path: Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak MB, imports included. The record goes through a file, as between steps."""
    started = time.perf_counter()
    from nccl_sweep.components.analysis.analyze import analyze
    from nccl_sweep.components.model.record import read_record, write_record
    from nccl_sweep.components.report.files import write_report

    write_record(analyze(read_record(path)), path)
    write_report(read_record(path), path.parent)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> int:
    print("Synthetic records: seven collectives, two rounds of pairs on 8 rails, about 27 findings for each node.")
    print(f"{'nodes':>6} {'record MB':>10} {'wall s':>7} {'CPU s':>6} {'memory MB':>10} {'page MB':>8}")
    met = True
    # A fresh process for each task, so that no peak of memory carries over.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool, TemporaryDirectory() as folder:
        for node_count in NODE_COUNTS:
            path = Path(folder, str(node_count), "run.json")
            pool.submit(write_synthetic, node_count, path).result()
            wall_s, cpu_s, memory_mb = pool.submit(analyze_and_report, path).result()
            record_mb, page_mb = (file.stat().st_size / 1e6 for file in (path, path.with_name("report.html")))
            print(f"{node_count:6} {record_mb:10.1f} {wall_s:7.1f} {cpu_s:6.1f} {memory_mb:10.0f} {page_mb:8.2f}")
            met &= wall_s < MOST_SECONDS and memory_mb < MOST_MEMORY_MB and page_mb < MOST_PAGE_MB
    print(f"Under {MOST_SECONDS} s, {MOST_MEMORY_MB} MB and a page of {MOST_PAGE_MB} MB: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
