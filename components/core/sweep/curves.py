"""The curve metrics of one curve. None is an average over sizes, which depends on the sizes that were chosen."""

import math
from statistics import median

from .series import Points

_SMALL_BYTES = 4 << 10  # up to here the time is all latency
_FLAT_GAIN = 0.07  # for each doubling of the size; by latency plus size over bandwidth, within about 7% of the limit
# Curves also pause where NCCL changes protocol or adds channels, at sizes that are under both of these.
_PAST_PAUSES_US, _PAST_PAUSES_BYTES = 5000, 1 << 30
_DIP = 0.25
_DIP_FROM_BYTES = 64 << 10
# Healthy clusters dip where NCCL changes protocol or algorithm: in published runs by up to 43% at sizes under
# 2 MiB for each rank, and by 31% above. Under 4 MiB, one late operation makes a dip of any depth.
_ALARM_FROM_BYTES, _PAST_CHANGES_BYTES_PER_RANK = 4 << 20, 2 << 20
_DEEP_AMID_CHANGES, _DEEP, _WIDE_SIZES = 0.75, 0.45, 3


def bandwidths(points: Points) -> dict[int, float]:
    """Bus bandwidth by size. It is 0 for one rank, and is printed as 0.00 for the smallest sizes."""
    return {size: m.busbw_gb_per_s for size, m in points.items() if m.busbw_gb_per_s and m.busbw_gb_per_s > 0}


def latency_floor_us(points: Points) -> float | None:
    size = latency_floor_bytes(points)
    return points[size].time_us if size else None


def latency_floor_bytes(points: Points) -> int | None:
    """Not simply the smallest size, since that one often pays for warming up."""
    times_us = {size: m.time_us for size, m in points.items() if size <= _SMALL_BYTES and m.time_us}
    return min(times_us, key=times_us.__getitem__, default=None)


def plateau_gb_per_s(points: Points) -> float | None:
    """None if the curve was still rising at its largest size."""
    busbw = bandwidths(points)
    largest = max(busbw, default=0)
    smaller = [size for size in busbw if size <= 0.51 * largest]  # sizes are rounded to a multiple of the ranks
    if not smaller or ((points[largest].time_us or 0) < _PAST_PAUSES_US and largest < 0.99 * _PAST_PAUSES_BYTES):
        return None
    before = max(busbw[size] for size in smaller)
    if busbw[largest] > before * (1 + _FLAT_GAIN) ** math.log2(largest / smaller[-1]):
        return None
    top = list(busbw.values())[-3:]
    return median(value for value in top if value >= 0.9 * max(top))


def half_size_bytes(points: Points, plateau: float) -> int | None:
    """None if the sweep began above it."""
    busbw = bandwidths(points)
    size = next(size for size, value in busbw.items() if value >= plateau / 2)
    return size if size > min(busbw) else None


def dips(points: Points) -> dict[int, float]:
    """By size, how far it is under the best smaller size."""
    found, best = {}, 0.0
    for size, value in bandwidths(points).items():
        if size >= _DIP_FROM_BYTES and value < (1 - _DIP) * best:
            found[size] = 1 - value / best
        best = max(best, value)
    return found


def alarming_dips(points: Points, ranks: int | None) -> dict[int, float]:
    """Those that are deeper or wider than healthy clusters show."""
    found = {size: depth for size, depth in dips(points).items() if size >= _ALARM_FROM_BYTES}
    sizes = [size for size in bandwidths(points) if size >= 0.99 * _PAST_CHANGES_BYTES_PER_RANK * (ranks or 8)]
    runs = (sizes[start : start + _WIDE_SIZES] for start in range(len(sizes) - _WIDE_SIZES + 1))
    wide = {size for run in runs if all(size in found for size in run) for size in run}
    return {
        s: depth for s, depth in found.items() if s in wide or depth > (_DEEP if s in sizes else _DEEP_AMID_CHANGES)
    }
