"""False alarms on real runs: unchanged nights into one history, half of them beside a busy loop, and then a slowdown.

    python -m benchmarks.nights link     gloo between two network namespaces; then one link is 15% slower. Needs root.
    python -m benchmarks.nights replay   the same with a small job's replay and no sweep; then the link is 40% slower
    python -m benchmarks.nights local    the sweep of `make run`, which has no link to slow
    python -m benchmarks.nights gpu      NCCL ranks that share one GPU; then the protocol LL is forced

It exits 1 if an unchanged night has a `regression` or a winner in `compare`, or if the slowdown does not fail its run.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import combinations
from pathlib import Path

from benchmarks.mps import private_mps
from nccl_sweep.components.analysis.compare.sides import compare
from nccl_sweep.components.model.record import Record, read_record

Night = Callable[[bool], Path]  # runs one, slowed or not, and gives its folder
_LINK_MBIT_PER_S = 80
_CALLS = [("all_reduce", "1M", 2), ("all_gather", "128K", 8), ("all_reduce", 8, 20)]
_JOB = {
    "ranks": 2,
    "groups": {"all": [[0, 1]]},
    "collectives": [{"collective": name, "size_bytes": size, "calls": n, "groups": "all"} for name, size, n in _CALLS],
}
_COUNTED = ("regression", "too-noisy", "intermittent")


def _run(folder: Path, *arguments: str, variables: dict[str, str] | None = None) -> Path:
    out = Path(tempfile.mkdtemp(prefix="run", dir=folder))
    command = [sys.executable, "-m", "nccl_sweep.pipelines.cli", "run", *arguments, "--out", str(out)]
    with (folder / f"{out.name}.log").open("w") as log:
        subprocess.run(command, env=os.environ | (variables or {}), stdout=log, stderr=log, check=False)
    return out


@contextmanager
def local(folder: Path) -> Iterator[Night]:
    yield lambda _: _run(folder, "--set", f"history.url={folder / 'history'}")


@contextmanager
def link(folder: Path, slowed_to: float = 0.85, **settings: object) -> Iterator[Night]:
    from tests.support.network import Network

    sweep = {"min_bytes": "2K", "max_bytes": "2M", "depth": "quick", "placements": ["in_place"]}
    config = {"cluster": "link", "history": {"url": str(folder / "history")}, "sweep": sweep, **settings}
    network = Network(2, 1, folder)

    def night(slowed: bool) -> Path:
        network.limit(_LINK_MBIT_PER_S * (slowed_to if slowed else 1), host=1)
        return network.run(config).out

    try:
        network.build()
        network.limit(_LINK_MBIT_PER_S)
        yield night
    finally:
        network.remove()


@contextmanager
def gpu(folder: Path) -> Iterator[Night]:
    ranks = {"backend": "nccl", "ranks_per_node": 4, "share_gpu": True}
    cells = {"algorithms": ["default"], "placements": ["in_place"], "min_bytes": "1K", "max_bytes": "32M"}
    config = {
        "cluster": "one-gpu",
        "fabric": "tcp",
        "history": {"url": str(folder / "history")},
        "sweep": ranks | cells,
    }

    def night(slowed: bool) -> Path:
        (folder / "config.yaml").write_text(json.dumps(config | {"env": {"NCCL_PROTO": "LL"} if slowed else {}}))
        return _run(folder, str(folder / "config.yaml"), variables=variables)

    with private_mps() as variables:
        yield night


@contextmanager
def busy_loop(wanted: bool) -> Iterator[None]:
    loop = subprocess.Popen([sys.executable, "-c", "while True: pass"]) if wanted else None
    try:
        yield
    finally:
        if loop:
            loop.kill()
            loop.wait()


def busy_nights(count: int) -> set[int]:
    """Two in three after a quiet first quarter, so that the first of them meets a baseline that has seen none."""
    return set([night for night in range(count // 4, count) if (night - count // 4) % 3 < 2][: count // 2])


def alarms(record: Record) -> dict[str, str]:
    return {finding.code: finding.message for finding in record.findings if finding.status in ("warn", "fail")}


def has_winner(first: Record, second: Record) -> bool:
    """In the conclusion of any collective, also for smaller sizes."""
    comparison = compare({"a": [first], "b": [second]})
    conclusions = [comparison.conclusion, *(panel.conclusion for panel in comparison.panels)]
    return any("cannot be told apart" not in words or "ahead" in words or "at best" in words for words in conclusions)


def measure(night: Night, name: str, slowed: bool = False, busy: bool = False) -> Record:
    started = time.monotonic()
    with busy_loop(busy):
        record = read_record(night(slowed) / "run.json")
    if not record.complete or not record.assessment:
        raise SystemExit(f"{name} did not finish: {alarms(record)}")
    seen = f", could see {loss:.0%}" if (loss := record.assessment.detectable_loss) else ""
    print(
        f"{name}{' (busy)' * busy}: {record.verdict}{seen}, "
        f"{time.monotonic() - started:.0f} s, load {os.getloadavg()[0]:.1f}",
        *(f"\n    {code}: {message}" for code, message in alarms(record).items()),
        flush=True,
    )
    return record


def main() -> None:
    replay = partial(link, slowed_to=0.6, profile="replay", replay={"workload": _JOB})
    setups = {"link": link, "replay": replay, "local": local, "gpu": gpu}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("setup", choices=setups)
    parser.add_argument("--nights", type=int, default=40)
    parser.add_argument("--keep", type=Path, help="a new folder for the runs and their history")
    arguments = parser.parse_args()
    count, busy = arguments.nights, busy_nights(arguments.nights)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch, "nights")).absolute()
        folder.mkdir(parents=True)
        with setups[arguments.setup](folder) as night:
            records = [measure(night, f"night {index + 1}", busy=index in busy) for index in range(count)]
            slowed = None if arguments.setup == "local" else measure(night, "slowed", slowed=True)
    found = Counter(code for record in records for code in alarms(record))
    winners = [has_winner(*pair) for pair in combinations(records, 2)]
    print(f"{count} unchanged nights, {len(busy)} beside a busy loop, on {os.cpu_count()} CPU cores")
    print("  verdicts:", dict(Counter(record.verdict for record in records)))
    print("  nights with", ", ".join(f"{code}: {found[code]}" for code in dict.fromkeys([*_COUNTED, *found])))
    print(f"  `compare` named a winner in {sum(winners)} of {len(winners)} pairs of nights")
    caught = not slowed or any((f.code, f.status) == ("regression", "fail") for f in slowed.findings)
    if slowed:
        print(f"the slowdown {'failed its first run' if caught else 'was MISSED'}")
    sys.exit(bool(found["regression"] or any(winners) or not caught))


if __name__ == "__main__":
    main()
