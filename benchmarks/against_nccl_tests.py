"""The torch engine against nccl-tests, on one GPU: exactness, wall time and memory.

    python -m benchmarks.against_nccl_tests FOLDER [--parts ...]

FOLDER holds nccl-tests binaries built with MPI. Both sides must load the same NCCL library, which is checked.
"""

import argparse
import os
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.contestants import nccl_tests, torch_engine
from benchmarks.mps import private_mps
from benchmarks.trial import AGAIN, PEER, TORCH, Trial
from nccl_sweep.components.core.nccl_log.tuning_log import choice_environment
from nccl_sweep.components.core.types.formatting import format_size

MIB = 1 << 20
SMALL, LARGE = "-b 64 -e 256K -f 4 -c 0 -G 3", "-b 1M -e 64M -f 4 -c 0"
LONG_GRAPHS = "nccl-tests, long graphs"  # its time includes launching each graph, which weighs less in a long one
COLLECTIVES = ["all_reduce", "all_gather", "reduce_scatter", "alltoall"]
RING = [("default", "default"), ("ring", "ll"), ("ring", "simple")]
WALL_WORK = {"all_reduce": [*RING, ("tree", "ll"), ("tree", "simple")], "all_gather": RING, "reduce_scatter": RING}


def exactness(trial: Trial, binaries: Path, ranks: int, repeats: int) -> None:
    def peer(side: str, *option_sets: str) -> None:
        for collective, options in product(COLLECTIVES, option_sets):
            trial.add(side, nccl_tests(binaries, collective, ranks, options, {}))

    for _ in range(repeats):
        peer(PEER, SMALL, LARGE)
        trial.add(TORCH, torch_engine(ranks, collectives=COLLECTIVES, min_bytes=64, max_bytes="64M", step_factor=4))
        peer(AGAIN, SMALL, LARGE)
        peer(LONG_GRAPHS, f"{SMALL} -n 256")
    rows = [(True, PEER, "1 to 64 MiB"), (False, PEER, "below 1 MiB, -G"), (False, LONG_GRAPHS, "the same, -n 256")]
    for large, against, label in rows:
        keys = [key for key in trial.shared() if (key[4] >= MIB) == large]
        for collective in COLLECTIVES:
            print(f"{label:17}{collective:15}", trial.row([key for key in keys if key[0] == collective], against))
        print(f"{label:17}{'all four':15}", trial.row(keys, against))


def copy(trial: Trial, binaries: Path, repeats: int) -> None:
    """nccl-tests reads the host's clock around its launches, so it needs many to hide the cost of the first."""
    for _ in range(repeats):
        for side in (PEER, TORCH, AGAIN):
            if side == TORCH:
                trial.add(side, torch_engine(1, collectives=["all_gather"], min_bytes="1M", max_bytes="1G"))
            else:
                trial.add(side, nccl_tests(binaries, "all_gather", 1, "-b 1M -e 1G -f 2 -c 0 -n 64 -G 40", {}))
    keys = trial.shared()
    print("1 MiB to 1 GiB, -G", trial.row(keys))
    for key, difference in zip(keys, trial.differences(TORCH, keys), strict=True):
        print(f"  {format_size(key[4]):>8}: {median(trial.times[TORCH][key]):8.2f} us, {difference:+.1%}")
    # With room for just one message, every operation uses the same buffers, as in a plain loop.
    (cached,) = torch_engine(1, collectives=["all_gather"], min_bytes="16M", max_bytes="16M").measurements
    print(f"  16 MiB through one pair of buffers: {cached.time_us:.2f} us")


def wall_time(trial: Trial, binaries: Path, repeats: int) -> None:
    walls_s, cells = defaultdict(list), {}
    combinations = ["/".join(choice) for choice in WALL_WORK["all_reduce"]]
    for _ in range(repeats):
        loop = [
            trial.add(PEER, nccl_tests(binaries, name, 2, "-b 8 -e 64M -f 2", choice_environment(*pair)), pair)
            for name, pairs in WALL_WORK.items()
            for pair in pairs
        ]
        ours = trial.add(
            TORCH, torch_engine(2, collectives=list(WALL_WORK), combinations=combinations, max_bytes="64M")
        )
        for side, results in ((PEER, loop), (TORCH, [ours])):
            walls_s[side].append(sum(result.wall_s for result in results))
            cells[side] = sum(len(result.measurements) for result in results)
    keys = trial.shared()
    large = [key for key in keys if key[4] >= MIB]
    for side, walls in walls_s.items():
        print(
            f"{side:10} {cells[side]} cells in {median(walls):.1f} s ({', '.join(f'{s:.1f}' for s in walls)}); "
            f"spread of a cell between repeats {trial.spread(side, keys):.1%}, "
            f"from 1 MiB up {trial.spread(side, large):.1%}"
        )
    print("from 1 MiB up:", trial.row(large))
    print("below 1 MiB:  ", trial.row([key for key in keys if key not in large]))
    ratio = median(walls_s[PEER]) / median(walls_s[TORCH])
    print(f"{ratio:.2f} times shorter in all, {ratio * cells[TORCH] / cells[PEER]:.2f} times for each cell")


def memory() -> None:
    """What grows with the message: the peak of a sweep to 1 GiB, less that of a sweep to 1 KiB."""
    grid = {"collectives": COLLECTIVES, "min_bytes": "1K", "step_factor": 1024, "depth": "quick"}
    grid["checks"] = {"gpu-matmul": "off", "gpu-copy": "off"}  # or their memory would be the smaller sweep's peak
    base, peak = (_peak_bytes(lambda size=size: torch_engine(2, max_bytes=size, **grid)) for size in ("1K", "1G"))
    print(
        f"GPU memory for each of 2 ranks: {format_size(base // 2)} with messages of 1 KiB, {format_size(peak // 2)} "
        f"with 1 GiB: {(peak - base) / 2 / (1 << 30):.2f} times the largest message"
    )


def _peak_bytes(work: Callable[[], object]) -> int:
    import pynvml

    pynvml.nvmlInit()
    gpu, peak = pynvml.nvmlDeviceGetHandleByIndex(0), 0
    idle = pynvml.nvmlDeviceGetMemoryInfo(gpu).used
    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        while wait([working], timeout=0.01).not_done:
            peak = max(peak, pynvml.nvmlDeviceGetMemoryInfo(gpu).used)
    working.result()
    return int(peak - idle)


def main() -> None:
    parts: dict[str, Callable[[Trial], None]] = {
        "exactness-2": lambda trial: exactness(trial, given.binaries, 2, given.repeats),
        "exactness-4": lambda trial: exactness(trial, given.binaries, 4, given.repeats),
        "copy": lambda trial: copy(trial, given.binaries, given.repeats),
        "wall-time": lambda trial: wall_time(trial, given.binaries, given.wall_repeats),
        "memory": lambda trial: memory(),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binaries", type=Path, metavar="FOLDER")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--wall-repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for every time that was measured")
    given = parser.parse_args()
    if given.keep:
        given.keep.mkdir(parents=True, exist_ok=True)
    with private_mps() as variables:
        os.environ.update(variables)
        for name in given.parts:
            print(f"\n{name}", flush=True)
            parts[name](Trial(given.keep and given.keep / f"{name}.json"))


if __name__ == "__main__":
    main()
