"""The torch engine against nccl-tests, on one GPU: exactness, wall time and memory.

    python -m benchmarks.against_nccl_tests FOLDER [--parts ...]

FOLDER holds nccl-tests binaries built with MPI. Both sides must load the same NCCL library, which is checked.
"""

import argparse
import json
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median

from benchmarks.contestants import Result, nccl_tests, torch_engine
from benchmarks.mps import private_mps
from nccl_sweep.components.core.sizes import format_size
from nccl_sweep.components.core.tuning_log import choice_environment

MIB = 1 << 20
Key = tuple[str | None, str, str, bool | None, int]  # collective, algorithm, protocol, placement, size
Times = dict[Key, list[float]]

COLLECTIVES = ["all_reduce", "all_gather", "reduce_scatter", "alltoall"]
RING = [("default", "default"), ("ring", "ll"), ("ring", "simple")]
WALL_WORK = {"all_reduce": [*RING, ("tree", "ll"), ("tree", "simple")], "all_gather": RING, "reduce_scatter": RING}


class Trial:
    """Times by side and cell, over the repeats."""

    def __init__(self) -> None:
        self.times: dict[str, Times] = defaultdict(lambda: defaultdict(list))
        self._versions: set[str | None] = set()

    def add(self, side: str, result: Result, choice: tuple[str, str] | None = None) -> Result:
        self._versions.add(result.record.software.nccl)
        if len(self._versions) > 1:
            raise SystemExit(f"The sides load different NCCL libraries ({self._versions}); set LD_LIBRARY_PATH.")
        for m in result.measurements:
            key = (m.collective, *(choice or (m.algorithm, m.protocol)), m.in_place, m.size_bytes)
            self.times[side][key].append(m.time_us or 0)
        return result

    def differences(self, side: str, keys: Iterable[Key]) -> list[float]:
        """Each size's median against nccl-tests' median."""
        return [median(self.times[side][key]) / median(self.times["nccl-tests"][key]) - 1 for key in keys]

    def spread(self, side: str, keys: Iterable[Key]) -> float:
        """The median over cells of the range between repeats, as a share of their median."""
        return median((max(times) - min(times)) / median(times) for times in (self.times[side][key] for key in keys))

    def shared(self, wanted: Callable[[Key], bool] = lambda key: True) -> list[Key]:
        return [key for key in self.times["torch"] if key in self.times["nccl-tests"] and wanted(key)]

    def print_row(self, label: str, keys: list[Key]) -> None:
        ours, floor = self.differences("torch", keys), self.differences("nccl-tests again", keys)
        print(
            f"{label:42} error {median(map(abs, ours)):6.1%} (signed {median(ours):+6.1%})   "
            f"noise floor {median(map(abs, floor)):6.1%}   "
            f"spread {self.spread('torch', keys):5.1%} against {self.spread('nccl-tests', keys):5.1%}"
        )


def exactness(binaries: Path, ranks: int, repeats: int) -> Trial:
    trial = Trial()
    for _ in range(repeats):
        for side in ("nccl-tests", "torch", "nccl-tests again"):
            if side == "torch":
                trial.add(
                    side, torch_engine(ranks, collectives=COLLECTIVES, min_bytes=64, max_bytes="64M", step_factor=4)
                )
                continue
            for collective in COLLECTIVES:
                for options in ("-b 64 -e 256K -f 4 -c 0 -G 3", "-b 1M -e 64M -f 4 -c 0"):
                    trial.add(side, nccl_tests(binaries, collective, ranks, options, {}))
    for large, label in ((True, "1 to 64 MiB"), (False, "below 1 MiB, -G")):
        keys = [key for key in trial.shared() if (key[4] >= MIB) == large]
        for collective in COLLECTIVES:
            trial.print_row(f"{ranks} ranks, {label}, {collective}", [key for key in keys if key[0] == collective])
        trial.print_row(f"{ranks} ranks, {label}, all four", keys)
    return trial


def copy(binaries: Path, repeats: int) -> Trial:
    """nccl-tests reads the host's clock around its launches, so it needs many to hide the cost of the first."""
    trial = Trial()
    for _ in range(repeats):
        for side in ("nccl-tests", "torch", "nccl-tests again"):
            if side == "torch":
                trial.add(side, torch_engine(1, collectives=["all_gather"], min_bytes="1M", max_bytes="1G"))
            else:
                trial.add(side, nccl_tests(binaries, "all_gather", 1, "-b 1M -e 1G -f 2 -c 0 -n 64 -G 40", {}))
    keys = trial.shared()
    trial.print_row("1 rank, 1 MiB to 1 GiB, -G", keys)
    for key, difference in zip(keys, trial.differences("torch", keys), strict=True):
        print(f"  {format_size(key[4]):>8}: {median(trial.times['torch'][key]):8.2f} us, {difference:+.1%}")
    # With room for just one message, every operation uses the same buffers, as in a plain loop.
    (cached,) = torch_engine(1, collectives=["all_gather"], min_bytes="16M", max_bytes="16M").measurements
    print(f"  16 MiB through one pair of buffers: {cached.time_us:.2f} us")
    return trial


def wall_time(binaries: Path, repeats: int) -> Trial:
    trial, walls_s, cells = Trial(), defaultdict(list), {}
    combinations = ["/".join(choice) for choice in WALL_WORK["all_reduce"]]
    for _ in range(repeats):
        loop = [
            trial.add("nccl-tests", nccl_tests(binaries, name, 2, "-b 8 -e 64M -f 2", choice_environment(*pair)), pair)
            for name, pairs in WALL_WORK.items()
            for pair in pairs
        ]
        ours = trial.add(
            "torch", torch_engine(2, collectives=list(WALL_WORK), combinations=combinations, max_bytes="64M")
        )
        for side, results in (("nccl-tests", loop), ("torch", [ours])):
            walls_s[side].append(sum(result.wall_s for result in results))
            cells[side] = sum(len(result.measurements) for result in results)
    for side, walls in walls_s.items():
        print(
            f"{side:10} {cells[side]} cells in {median(walls):.1f} s ({', '.join(f'{s:.1f}' for s in walls)}); "
            f"spread of a cell between repeats {trial.spread(side, trial.shared()):.1%}"
        )
    ratio = median(walls_s["nccl-tests"]) / median(walls_s["torch"])
    print(f"{ratio:.2f} times shorter in all, {ratio * cells['torch'] / cells['nccl-tests']:.2f} times for each cell")
    return trial


def memory() -> None:
    """What grows with the message: the peak of a sweep to 1 GiB, less that of a sweep to 1 KiB."""
    grid = {"collectives": COLLECTIVES, "min_bytes": "1K", "step_factor": 1024, "depth": "quick"}
    base, peak = (_peak_bytes(lambda size=size: torch_engine(2, max_bytes=size, **grid)) for size in ("1K", "1G"))
    print(
        f"GPU memory for each of 2 ranks: {format_size(base // 2)} with messages of 1 KiB, {format_size(peak // 2)} "
        f"with 1 GiB: {(peak - base) / 2 / (1 << 30):.2f} times the largest message"
    )


def _peak_bytes(work: Callable[[], object]) -> int:
    import pynvml

    pynvml.nvmlInit()
    gpu, worker, peak = pynvml.nvmlDeviceGetHandleByIndex(0), threading.Thread(target=work), 0
    idle = pynvml.nvmlDeviceGetMemoryInfo(gpu).used
    worker.start()
    while worker.is_alive():
        peak = max(peak, pynvml.nvmlDeviceGetMemoryInfo(gpu).used)
        worker.join(0.01)
    return int(peak - idle)


def main() -> None:
    parts: dict[str, Callable[[argparse.Namespace], Trial | None]] = {
        "exactness-2": lambda given: exactness(given.binaries, 2, given.repeats),
        "exactness-4": lambda given: exactness(given.binaries, 4, given.repeats),
        "copy": lambda given: copy(given.binaries, given.repeats),
        "wall-time": lambda given: wall_time(given.binaries, given.wall_repeats),
        "memory": lambda given: memory(),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binaries", type=Path, metavar="FOLDER")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--wall-repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for every time that was measured")
    given = parser.parse_args()
    with private_mps() as variables:
        os.environ.update(variables)
        for name in given.parts:
            print(f"\n{name}", flush=True)
            if (trial := parts[name](given)) and given.keep:
                rows = [[side, *key, times] for side, cells in trial.times.items() for key, times in cells.items()]
                (given.keep / f"{name}.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
