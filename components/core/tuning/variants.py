"""A variant against the unchanged settings, size by size."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

from ..sweep.series import judgeable
from ..types.cells import Measurement
from .ranking import ASSUMED_NOISE, sampling_noise

VARIANT = "variant"  # the `purpose` of a variant's measurements, and of the control's


@dataclass(frozen=True, kw_only=True)
class Difference:
    collective: str
    size_bytes: int
    lead: float  # the logarithm of the control's time over the variant's
    outcome: int  # 1 if the variant is faster beyond the noise, -1 if it is slower, else 0
    repeated: bool


def differences(control: Iterable[Measurement], variant: Iterable[Measurement], min_gain: float) -> list[Difference]:
    """Every run of one side must beat every run of the other, and a size counts only if its neighbour agrees."""
    ours, theirs = _by_cell(control), _by_cell(variant)
    found = []
    for series, sizes in theirs.items():
        shared = sorted(sizes.keys() & ours[series].keys())
        outcomes = [_outcome(ours[series][size], sizes[size], min_gain) for size in shared]
        for index, size in enumerate(shared):
            near = outcomes[max(0, index - 1) : index] + outcomes[index + 1 : index + 2]
            found.append(
                Difference(
                    collective=sizes[size][0].collective or "the collective",
                    size_bytes=size,
                    lead=math.log(median(_times(ours[series][size])) / median(_times(sizes[size]))),
                    outcome=outcomes[index] if outcomes[index] in near or not near else 0,
                    repeated=len(sizes[size]) > 1,
                )
            )
    return found


def _by_cell(measurements: Iterable[Measurement]) -> dict[tuple[object, ...], dict[int, list[Measurement]]]:
    cells: dict[tuple[object, ...], dict[int, list[Measurement]]] = defaultdict(lambda: defaultdict(list))
    for m in filter(judgeable, measurements):
        key = m.collective, m.dtype, m.in_place, m.algorithm, m.protocol, m.timing, m.timing_options, m.ranks
        cells[key][m.size_bytes].append(m)
    return cells


def _times(cells: list[Measurement]) -> list[float]:
    return [m.time_us or 0 for m in cells]


def _outcome(control: list[Measurement], variant: list[Measurement], min_gain: float) -> int:
    sampled = sampling_noise(control[0], variant[0])
    noise = max(math.log1p(min_gain), math.log1p(ASSUMED_NOISE) if sampled is None else sampled)
    ours, theirs = _times(control), _times(variant)
    return (math.log(min(ours) / max(theirs)) > noise) - (math.log(min(theirs) / max(ours)) > noise)
