"""The times that each side of a comparison gave, and the figures that are made of them."""

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from statistics import fmean, median

from benchmarks.contestants import Result

Key = tuple[str | None, str, str, bool | None, int]  # collective, algorithm, protocol, placement, size
Times = dict[Key, list[float]]
TORCH, PEER, AGAIN = "torch", "nccl-tests", "nccl-tests again"


class Trial:
    """Times by side and cell, over the repeats. `keep` is a file that gets them as they come."""

    def __init__(self, keep: Path | None) -> None:
        self.times: dict[str, Times] = defaultdict(lambda: defaultdict(list))
        self._versions: set[str | None] = set()
        self._keep = keep

    def add(self, side: str, result: Result, choice: tuple[str, str] | None = None) -> Result:
        self._versions.add(result.record.software.nccl)
        if len(self._versions) > 1:
            raise SystemExit(f"The sides load different NCCL libraries ({self._versions}); set LD_LIBRARY_PATH.")
        for m in result.measurements:
            key = (m.collective, *(choice or (m.algorithm, m.protocol)), m.in_place, m.size_bytes)
            self.times[side][key].append(m.time_us or 0)
        if self._keep:
            rows = [[name, *key, times] for name, cells in self.times.items() for key, times in cells.items()]
            self._keep.write_text(json.dumps(rows))
        return result

    def shared(self) -> list[Key]:
        return [key for key in self.times[TORCH] if key in self.times[PEER]]

    def differences(self, side: str, keys: Iterable[Key], against: str = PEER) -> list[float]:
        """Of each cell's median."""
        return [median(self.times[side][key]) / median(self.times[against][key]) - 1 for key in keys]

    def spread(self, side: str, keys: Iterable[Key]) -> float:
        """The median over cells of the range between repeats, as a share of their median."""
        return median((max(times) - min(times)) / median(times) for times in (self.times[side][key] for key in keys))

    def floors(self, keys: list[Key]) -> list[float]:
        """The noise floor under every way of halving nccl-tests' runs: how far chance alone moves an error."""
        runs = [self.times[PEER][key] + self.times[AGAIN][key] for key in keys]
        count = len(runs[0])

        def difference(times: list[float], half: tuple[int, ...]) -> float:
            rest = [time for index, time in enumerate(times) if index not in half]
            return abs(median(times[index] for index in half) / median(rest) - 1)

        return [median(difference(times, half) for times in runs) for half in combinations(range(count), count // 2)]

    def row(self, keys: list[Key], against: str = PEER) -> str:
        ours = self.differences(TORCH, keys, against)
        error, floor = median(map(abs, ours)), "-"
        if against == PEER and AGAIN in self.times:
            chance = fmean(other >= error for other in self.floors(keys))
            floor = f"{median(map(abs, self.differences(AGAIN, keys))):5.1%} (by chance {chance:4.0%})"
        return (
            f"error {error:5.1%} (signed {median(ours):+6.1%}, worst {max(ours, key=abs):+6.1%})  noise floor {floor}  "
            f"spread {self.spread(TORCH, keys):5.1%} against {self.spread(against, keys):5.1%}"
        )
