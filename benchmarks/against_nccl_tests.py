"""The default sweep against nccl-tests at its defaults, on ranks that share one GPU: times, spread and wall time.

    python -m benchmarks.against_nccl_tests FOLDER --ranks 2

FOLDER holds nccl-tests binaries built with MPI. The two take turns, and must load the same release of NCCL.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from statistics import fmean, median

from benchmarks.mps import private_mps
from nccl_sweep.components.core.types.collectives import COLLECTIVES
from nccl_sweep.components.model.record import Record, read_record
from nccl_sweep.components.readers.runs import load_runs

Times = dict[tuple[str, bool, int], list[float]]  # by collective, placement and size: each repeat's
# All ranks' kernels must fit on the GPU at once, or they wait for each other for ever.
_P2P = {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "NCCL_MAX_CTAS": "16", "NCCL_NVLS_ENABLE": "0"}


def timed(command: list[str]) -> tuple[str, float]:
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout, time.perf_counter() - started


def host_of(rank: int) -> str:
    """Ranks that NCCL takes for different hosts talk through sockets."""
    return "host" if "NCCL_MULTI_RANK_GPU_ENABLE" in os.environ else f"host{rank}"


def ours(folder: Path, ranks: int, collectives: list[str], max_bytes: str) -> tuple[list[Record], float]:
    """The whole command: preflight, active tests, sweep with value checks, analysis and report."""
    sweep = {"ranks_per_node": ranks, "share_gpu": True, "algorithms": ["default"], "collectives": collectives}
    hosts = [{"NCCL_HOSTID": host_of(rank)} for rank in range(ranks)]
    (folder / "config.yaml").write_text(json.dumps({"sweep": sweep | {"max_bytes": max_bytes}, "rank_env": hosts}))
    command = [sys.executable, "-m", "nccl_sweep.pipelines.cli", "run", f"{folder}/config.yaml", "--out", str(folder)]
    wall_s = timed(command)[1]
    record = read_record(folder / "run.json")
    # A cell that is dropped would pass for speed. On one rank, those in place move nothing.
    if dropped := [m for m in record.measurements if not m.usable and (ranks > 1 or not m.in_place)]:
        raise SystemExit(f"{len(dropped)} cells were not measured, such as {dropped[0]}")
    return [record], wall_s


def theirs(
    folder: Path, ranks: int, collectives: list[str], max_bytes: str, binaries: Path
) -> tuple[list[Record], float]:
    records, wall_s = [], 0.0
    for collective in collectives:
        command = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "--mca", "btl", "self,vader"]
        for rank in range(ranks):
            command += [*([":"] if rank else []), "-np", "1", "-x", f"NCCL_HOSTID={host_of(rank)}"]
            command += ["-x", "NCCL_TESTS_DEVICE=0", f"{binaries}/{collective}_perf", "-b8", f"-e{max_bytes}", "-f2"]
        output, took_s = timed(command)
        (folder / "output.txt").write_text(output)
        records, wall_s = records + load_runs(folder / "output.txt", collective), wall_s + took_s
    return records, wall_s


def from_itself(runs: list[list[float]]) -> tuple[float, float]:
    """The median difference and the bias between two halves of the repeats, averaged over the ways to halve them."""

    def difference(times: list[float], half: tuple[int, ...]) -> float:
        rest = [time_us for index, time_us in enumerate(times) if index not in half]
        return median(times[index] for index in half) / median(rest) - 1

    halves = combinations(range(len(runs[0])), len(runs[0]) // 2)
    ratios = [[difference(times, half) for times in runs] for half in halves]
    return fmean(median(map(abs, own)) for own in ratios), fmean(abs(median(own)) for own in ratios)


def spread(runs: list[list[float]]) -> float:
    """The median over cells of the range between repeats, as a share of their median."""
    return median((max(times) - min(times)) / median(times) for times in runs)


def print_rows(own: Times, other: Times) -> None:
    print(f"{'':31}{'difference':>16}{'bias':>16}{'spread':>16}    (nccl-tests' own)")
    for large in (False, True):
        for name in (*COLLECTIVES, "all"):
            if keys := [
                key for key in own if key in other and (key[2] >= 1 << 20) == large and name in ("all", key[0])
            ]:
                ratios = [median(own[key]) / median(other[key]) - 1 for key in keys]
                mine, reference = [own[key] for key in keys], [other[key] for key in keys]
                figures = median(map(abs, ratios)), median(ratios), spread(mine)
                pairs = zip(figures, (*from_itself(reference), spread(reference)), strict=True)
                print(f"{name:18}{'from' if large else 'below':>6} 1 MiB ", *(f"{a:7.1%} ({b:5.1%})" for a, b in pairs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binaries", type=Path, metavar="FOLDER")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5, choices=range(2, 13))
    parser.add_argument("--max-bytes", default="128M")
    parser.add_argument("--collectives", nargs="+", default=list(COLLECTIVES))
    parser.add_argument("--p2p", action="store_true", help="through the GPU's memory, not sockets; needs NCCL 2.30")
    parser.add_argument("--keep", type=Path, help="a file for every time that was measured")
    given = parser.parse_args()
    times: dict[str, Times] = defaultdict(lambda: defaultdict(list))
    walls_s, versions = defaultdict(list), set()
    with private_mps() as variables, tempfile.TemporaryDirectory() as name:
        os.environ.update(variables | (_P2P if given.p2p else {}))
        work = Path(name), given.ranks, given.collectives, given.max_bytes
        for side in ("nccl-tests", "nccl-sweep") * given.repeats:
            records, wall_s = ours(*work) if side == "nccl-sweep" else theirs(*work, given.binaries)
            walls_s[side].append(wall_s)
            usable = [m for record in records for m in record.measurements if m.usable]
            # The host sets the pace of small messages, and can change it from one repeat to the next.
            small_us = median(m.time_us for m in usable if m.size_bytes < 1 << 20)
            print(f"{side}: {wall_s:.1f} s; the median cell below 1 MiB takes {small_us:.1f} us", flush=True)
            versions |= {record.software.nccl for record in records}
            if len(versions) > 1:
                raise SystemExit(f"The two load different releases of NCCL ({versions}); name one in LD_PRELOAD.")
            for m in usable:
                times[side][m.collective, m.in_place, m.size_bytes].append(m.time_us)
            if given.keep:
                given.keep.write_text(json.dumps([[s, *key, t] for s, own in times.items() for key, t in own.items()]))
    print_rows(times["nccl-sweep"], times["nccl-tests"])
    for side, own in times.items():
        shortest_us = min(median(own[key]) for key in times["nccl-sweep"] if key in own)
        print(f"{side}: {len(own)} cells in {median(walls_s[side]):.1f} s; the shortest takes {shortest_us:.2f} us")
    print(f"{median(walls_s['nccl-tests']) / median(walls_s['nccl-sweep']):.2f} times sooner")


if __name__ == "__main__":
    main()
