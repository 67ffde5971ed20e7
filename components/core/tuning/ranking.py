"""Whether one algorithm and protocol is faster than another. The report, tuning advice and node 0 all ask here."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median, stdev
from typing import NamedTuple

from ..sweep.series import Series, judgeable, series_of
from ..types.cells import Measurement
from ..types.collectives import NCCL_NAMES

TUNING = "tuning"  # the `purpose` of the alternated measurements
LEAST_ALTERNATIONS = 3
# Where nothing shows the noise: one nccl-tests command, run twice, has differed by about this much.
ASSUMED_NOISE = 0.10
_MEDIAN_TO_TWO_STDEVS = 2 * 1.4826
_CLEAR_SHARE = 0.9  # of all pairings of alternated times, those that one side must take


class Forced(NamedTuple):
    algorithm: str
    protocol: str

    @property
    def name(self) -> str:
        return "/".join(NCCL_NAMES.get(word, word) for word in self if word != "default")


DEFAULT = Forced("default", "default")


def asked(m: Measurement) -> Forced:
    return Forced(m.algorithm, m.protocol)


def ran(m: Measurement) -> Forced:
    return Forced(m.observed_algorithm or m.algorithm, m.observed_protocol or m.protocol)


def fell_back(m: Measurement) -> bool:
    """Whether NCCL's log shows something other than what was asked for. Such a cell never carries the asked name."""
    return any(wanted in NCCL_NAMES and wanted != seen for wanted, seen in zip(asked(m), ran(m), strict=True))


@dataclass(frozen=True, kw_only=True)
class Margin:
    """Of a candidate over another, at one size. Leads are logarithms of the other's time over the candidate's.

    An outcome is 1 for a win, -1 for a slowdown and otherwise 0. A win must be clear, a slowdown only likely.
    """

    lead: float
    noise: float  # what the lead must exceed
    swept_outcome: int
    alternated_lead: float | None = None
    alternated_outcome: int = 0

    @property
    def alternated(self) -> bool:
        return self.alternated_lead is not None

    @property
    def outcome(self) -> int:
        return self.alternated_outcome if self.alternated else self.swept_outcome

    @property
    def best_known_lead(self) -> float:
        return self.lead if self.alternated_lead is None else self.alternated_lead


class Ranking:
    """Cells that differ only in size, algorithm and protocol. Those in which NCCL ran the same thing count as one."""

    def __init__(self, cells: Iterable[Measurement], alternated: Iterable[Measurement], min_gain: float) -> None:
        self.by_size: dict[int, dict[Forced, list[Measurement]]] = {}
        for m in sorted(cells, key=lambda m: m.size_bytes):
            self.by_size.setdefault(m.size_bytes, {}).setdefault(ran(m), []).append(m)
        self._alternated: dict[tuple[int, Forced], list[float]] = defaultdict(list)
        for m in alternated:
            self._alternated[m.size_bytes, asked(m)].append(m.time_us or 0)
        self._spreads: dict[Forced, dict[int, float]] = defaultdict(dict)  # two standard deviations of log(time)
        for size, choices in self.by_size.items():
            for choice, same in choices.items():
                self._spreads[choice][size] = 2 * stdev(_logs(same)) if len(same) > 1 else 0.0
        self._least = math.log1p(min_gain)
        # Cells in which NCCL ran the same thing differ by noise alone, and by more than one cell's samples do.
        alike = (_logs(same) for choices in self.by_size.values() for same in choices.values())
        gaps = [abs(first - second) for logs in alike for first, second in pairwise(logs)]
        self._between_cells = _MEDIAN_TO_TWO_STDEVS * median(gaps) if len(gaps) >= 3 else None

    def margin(self, size_bytes: int, candidate: Forced, other: Forced) -> Margin:
        """Both are named by what NCCL ran."""
        ours, theirs = (self.by_size[size_bytes][choice] for choice in (candidate, other))
        known = [noise for noise in (self._between_cells, sampling_noise(ours[0], theirs[0])) if noise is not None]
        usual = max(self._least, *(known or [math.log1p(ASSUMED_NOISE)]))
        noise = max(usual, self._spread(size_bytes, candidate), self._spread(size_bytes, other))
        lead = median(_logs(theirs)) - median(_logs(ours))
        swept = Margin(lead=lead, noise=noise, swept_outcome=(lead > noise) - (lead < -usual))
        ours_us, theirs_us = self._alternated_us(ours), self._alternated_us(theirs)
        if min(len(ours_us), len(theirs_us)) < LEAST_ALTERNATIONS:
            return swept
        later = math.log(median(theirs_us) / median(ours_us))
        taken = fmean(our < their for our in ours_us for their in theirs_us)
        outcome = (later > self._least and taken >= _CLEAR_SHARE) - (later < -self._least and taken <= 0.25)
        return dataclasses.replace(swept, alternated_lead=later, alternated_outcome=outcome)

    def _spread(self, size_bytes: int, choice: Forced) -> float:
        """Between its repeats. A few can agree by luck, so a size is taken for no steadier than those near it."""
        spreads = self._spreads[choice]
        place = list(spreads).index(size_bytes)
        return max(spreads[size_bytes], median(list(spreads.values())[max(0, place - 2) : place + 3]))

    def _alternated_us(self, cells: Sequence[Measurement]) -> list[float]:
        return [time_us for key in {(m.size_bytes, asked(m)) for m in cells} for time_us in self._alternated[key]]


def family_of(m: Measurement) -> Series:
    """The series that it would be in, had NCCL been left to choose."""
    return dataclasses.replace(series_of(None, None, m), algorithm="default", protocol="default")


def rankings(swept: Iterable[Measurement], repeats: Iterable[Measurement], min_gain: float) -> dict[Series, Ranking]:
    """By family. `repeats` may hold the sweep's alternated measurements."""
    cells, alternated = _by_family(swept), _by_family(m for m in repeats if m.purpose == TUNING)
    return {family: Ranking(own, alternated.get(family, []), min_gain) for family, own in cells.items()}


def _by_family(measurements: Iterable[Measurement]) -> dict[Series, list[Measurement]]:
    found = defaultdict(list)
    for m in measurements:
        if judgeable(m) and not fell_back(m):
            found[family_of(m)].append(m)
    return found


def _logs(cells: Iterable[Measurement]) -> list[float]:
    return [math.log(m.time_us or 0) for m in cells]


def sampling_noise(*cells: Measurement) -> float | None:
    """Two standard errors of the ratio of their times. None if a cell does not give its spread."""
    if any(m.time_stdev_us is None for m in cells):
        return None
    return 2 * math.hypot(*((m.time_stdev_us or 0) / (m.time_us or 1) / math.sqrt(m.samples or 1) for m in cells))
