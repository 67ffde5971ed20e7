"""What a comparison comes to, in plain words, and why it may not be fair."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from statistics import geometric_mean

from ...core.hardware.ceiling import spares_the_wire
from ...core.sweep.series import Series
from ...core.types.cells import UNKNOWN
from ...core.types.formatting import at_sizes, bandwidth, duration, format_size, listed, number
from ...model.comparison import Line, Ratio
from ..labels import scale, unknown_choices

_WORTH_SAYING = 1.1  # for sizes other than the largest
_LEAST_SIZES = 3  # among some thirty sizes, two neighbours lead by chance too often
_SMALL_BYTES = 4 << 10


def compared_size(lines: Sequence[Line]) -> int | None:
    """The largest that every side has."""
    shared = set.intersection(*({ratio.size_bytes for ratio in line.ratios} for line in lines[1:]))
    return max((size for size in shared if all(line.busbw_at(size) for line in lines)), default=None)


def conclude(lines: Sequence[Line]) -> str:
    """By one size, and never by an average over sizes."""
    if not (size := compared_size(lines)):
        return "The runs have no size with a bandwidth in common, so no side can be called faster."
    if len({line.curve.series.node_count for line in lines} - {None}) > 1:
        return _by_scale(lines, size)
    series = lines[0].curve.series
    on = f" on {scale(series)}" if scale(series) and len({scale(line.curve.series) for line in lines}) == 1 else ""
    where = f"for {series.collective or 'this collective'}{on} at {format_size(size)}"
    if len(lines) > 2:
        return " ".join(filter(None, [_ranking(lines, size, where), _latency(lines)]))
    details = [
        _widest(lines, size),
        _reversal(lines, size),
        _latency(lines),
        _shares(lines, size),
        _caution(lines, size),
    ]
    return " ".join(filter(None, [_compare_two(lines, size, where), *details]))


def _ratio(line: Line, size_bytes: int) -> Ratio:
    return next(ratio for ratio in line.ratios if ratio.size_bytes == size_bytes)


def _lead(ratio: float) -> str:
    ratio = max(ratio, 1 / ratio)
    return f"{ratio:.1f} times as fast as" if ratio >= 2 else f"{ratio - 1:.0%} faster than"


def _compare_two(lines: Sequence[Line], size: int, where: str) -> str:
    ratio = _ratio(lines[1], size)
    fast, slow = sorted(lines, key=lambda line: -line.busbw_at(size))
    figures = f"{number(fast.busbw_at(size))} against {bandwidth(slow.busbw_at(size))}"
    if ratio.low <= 1 <= ratio.high:
        return f"{fast.label} and {slow.label} cannot be told apart {where}: {figures}, within the noise between runs."
    return f"{fast.label} is {_lead(ratio.ratio)} {slow.label} {where}: {figures}."


def _caution(lines: Sequence[Line], size: int) -> str | None:
    """Two public runs of one command on one cluster differ by 40%, and neither shows any sign of it."""
    ratio = _ratio(lines[1], size)
    if lines[1].uncertainty == "repeats" or ratio.low <= 1 <= ratio.high or not 0.5 < ratio.ratio < 2:
        return None
    return "One run cannot show how much two launches differ; repeat both sides to be sure."


def _factor(ratio: float) -> str:
    return f"a factor of {ratio:.1f}" if ratio >= 2 else f"{ratio - 1:.0%}"


def _widest(lines: Sequence[Line], size: int) -> str | None:
    """Where the winner's lead is far greater than at the largest size."""
    at_largest = _ratio(lines[1], size)
    sign = 1 if at_largest.ratio > 1 else -1
    widest = max(lines[1].ratios, key=lambda ratio: (ratio.low if sign > 0 else ratio.high) ** sign)
    if at_largest.low <= 1 <= at_largest.high or (widest.ratio / at_largest.ratio) ** sign < 1.5:
        return None
    return f"Its lead is widest at {format_size(widest.size_bytes)}: {_factor(widest.ratio**sign)}."


def _reversal(lines: Sequence[Line], size: int) -> str | None:
    """The longest stretch of smaller sizes at which a side leads that does not lead at the largest."""
    at_largest = _ratio(lines[1], size)
    stretches: list[tuple[Line, list[Ratio]]] = []
    last = None
    for ratio in lines[1].ratios:
        leader = lines[1] if ratio.low > 1 else lines[0] if ratio.high < 1 else None
        if leader and leader is not last:
            stretches.append((leader, []))
        if leader:
            stretches[-1][1].append(ratio)
        last = leader
    winner = lines[1] if at_largest.low > 1 else lines[0] if at_largest.high < 1 else None
    others = [(line, ratios) for line, ratios in stretches if line is not winner and len(ratios) >= _LEAST_SIZES]
    if not others:
        return None
    line, ratios = max(others, key=lambda stretch: len(stretch[1]))
    most = max(max(ratio.ratio, 1 / ratio.ratio) for ratio in ratios)
    if most < _WORTH_SAYING:
        return None
    return f"{line.label} is ahead {at_sizes([ratio.size_bytes for ratio in ratios])}, by up to {_factor(most)}."


def _ranking(lines: Sequence[Line], size: int, where: str) -> str:
    ranked = sorted(lines, key=lambda line: -line.busbw_at(size))
    margin = geometric_mean(_ratio(line, size).high / _ratio(line, size).ratio for line in lines[1:])
    best = ranked[0].busbw_at(size)
    level = [line for line in ranked if line.busbw_at(size) * margin >= best]
    rest = ranked[len(level) :]
    names = listed(line.label for line in level[:-1]) + f" and {level[-1].label}"
    span = f"{number(level[-1].busbw_at(size))} to {bandwidth(best)}"
    if not rest:
        return f"{names} cannot be told apart {where}: {span}, within the noise between runs."
    behind = listed(
        f"{line.label} gets {bandwidth(line.busbw_at(size))} ({line.busbw_at(size) / best:.0%})" for line in rest
    )
    if len(level) == 1:
        return f"{level[0].label} is the fastest {where}, with {bandwidth(best)}; {behind}."
    return f"{names} are the fastest {where}, level at {span}; {behind}."


def _latency(lines: Sequence[Line]) -> str | None:
    floors = sorted((line.curve.latency_floor_us, line.label) for line in lines if line.curve.latency_floor_us)
    if len(floors) < len(lines) or floors[-1][0] < _WORTH_SAYING * floors[0][0]:
        return None
    small = [[ratio for ratio in line.ratios if ratio.size_bytes <= _SMALL_BYTES] for line in lines[1:]]
    if not any(2 * sum(not ratio.low <= 1 <= ratio.high for ratio in ratios) > len(ratios) for ratios in small):
        return None
    (least, quickest), (most, slowest) = floors[0], floors[-1]
    return f"Small messages take at best {duration(least)} on {quickest} and {duration(most)} on {slowest}."


def _shares(lines: Sequence[Line], size: int) -> str | None:
    yardsticks = [(line, *line.curve.ceiling.yardstick) for line in lines if line.curve.ceiling]
    shares = [f"{line.label} gets {line.busbw_at(size) / most:.0%} of its {name}" for line, name, most, _ in yardsticks]
    return f"At {format_size(size)}, {' and '.join(shares)}." if len(shares) == len(lines) else None


def _by_scale(lines: Sequence[Line], size: int) -> str:
    ordered = sorted(lines, key=lambda line: line.curve.series.node_count or 0)
    counts = [line.curve.series.node_count for line in ordered]
    named = len(set(counts)) < len(counts) or None in counts
    steps = (
        f"{bandwidth(line.busbw_at(size))} on {line.label if named else scale(line.curve.series)}" for line in ordered
    )
    floors = [line.curve.latency_floor_us or 0 for line in (ordered[0], ordered[-1])]
    latency = f" The latency floor goes from {number(floors[0])} to {duration(floors[1])}." if all(floors) else ""
    name = lines[0].curve.series.collective or "the collective"
    odd = "".join(
        f" {scale(line.curve.series)} is out of line, slower than {scale(larger.curve.series)}."
        for line, larger in pairwise(ordered)
        if not named and 0 < line.busbw_at(size) < 0.8 * larger.busbw_at(size)
    )
    return (
        "The runs differ in node count, so this shows scaling, and not which side is faster: at "
        f"{format_size(size)}, {name} gets {listed(steps, 12)}.{odd}{latency}"
    )


_TRAITS: dict[str, Callable[[Series], object]] = {
    "collective": lambda series: series.collective,
    "node count": lambda series: series.node_count,
    "number of ranks on each node": lambda series: (
        series.ranks and series.node_count and series.ranks // series.node_count
    ),
    "backend": lambda series: series.backend,
    "engine": lambda series: series.engine,
    "timing method": lambda series: series.timing,
    "timing option": lambda series: series.timing_options or "none",
    "element type": lambda series: series.dtype,
    "placement": lambda series: {True: "in place", False: "out of place", None: None}[series.in_place],
    "variant": lambda series: series.variant or "none",
}


def unlike(lines: Sequence[Line]) -> Iterator[str]:
    for name, trait in _TRAITS.items():
        values = {line.side: trait(line.curve.series) for line in lines}
        if len(set(values.values()) - {None}) > 1:
            each = listed(f"{value or 'not known'} in {side}" for side, value in values.items())
            yield f"Not like for like: the {name} is {each}."
        elif name in ("collective", "node count") and (unknown := [s for s, value in values.items() if value is None]):
            yield f"The {name} of {listed(unknown)} is not known, so the runs may not be like for like."
    for name in ("algorithm", "protocol"):
        if unknown := [line.side for line in lines if name in unknown_choices(line.curve.series)]:
            yield f"The {name} of {listed(unknown)} is not known, so the runs may not be like for like."
    if forced := [f"{line.side} ({line.curve.series.forced})" for line in lines if _was_forced(line.curve.series)]:
        yield f"NCCL was not left to choose in {listed(forced)}, so this is not what a job would get by default."
    if rising := [
        line.side for line in lines if line.curve.peak_busbw_gb_per_s and not line.curve.plateau_busbw_gb_per_s
    ]:
        yield f"The sweep of {listed(rising)} stopped before a plateau showed; larger sizes may change the picture."
    if any(_may_pass_the_wire(line.curve.series) for line in lines):
        yield "On two nodes, all_reduce by Tree or NVLS can pass the wire rate; only Ring shows what the wire carried."


def _was_forced(series: Series) -> bool:
    return bool({series.algorithm, series.protocol} - {"default", UNKNOWN})


def _may_pass_the_wire(series: Series) -> bool:
    return series.backend != "gloo" and series.algorithm != "ring" and spares_the_wire(series)
