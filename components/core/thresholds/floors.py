"""Holding a curve to the site's own floors."""

from dataclasses import dataclass

from ..sweep.curves import bandwidths, latency_floor_bytes, plateau_gb_per_s
from ..sweep.series import Points, Series
from .reference import Limit


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What one curve gave where a floor applies."""

    limit: Limit
    series: Series
    size_bytes: int
    value: float  # in the limit's unit

    @property
    def met(self) -> bool:
        if self.limit.max_time_us:
            return self.value <= self.limit.max_time_us
        return self.value >= (self.limit.min_busbw_gb_per_s or 0)


def applies(limit: Limit, series: Series, machine_type: str | None) -> bool:
    return (
        (limit.collective, limit.algorithm, "default") == (series.collective, series.algorithm, series.protocol)
        and limit.node_count in (None, series.node_count)
        and limit.machine in (None, machine_type)
    )


def read_floor(limit: Limit, series: Series, points: Points) -> Reading | None:
    """None if the sweep lacks the size, or stopped under the floor while it was still rising."""
    busbw = bandwidths(points)
    values = {size: m.time_us for size, m in points.items() if m.time_us} if limit.max_time_us else busbw
    if not values:
        return None
    if limit.size_bytes:
        size = min(values, key=lambda size: abs(size - (limit.size_bytes or 0)))
        near = abs(size - limit.size_bytes) <= 0.01 * limit.size_bytes  # sizes are rounded to a multiple of the ranks
        return Reading(limit=limit, series=series, size_bytes=size, value=values[size]) if near else None
    if limit.max_time_us:
        size = latency_floor_bytes(points) or min(values)
        return Reading(limit=limit, series=series, size_bytes=size, value=values[size])
    plateau = plateau_gb_per_s(points)
    size = max(list(busbw)[-3:], key=busbw.__getitem__)
    reading = Reading(limit=limit, series=series, size_bytes=size, value=plateau or busbw[size])
    return reading if plateau or reading.met else None


def read_again(reading: Reading, points: Points, best_us: float) -> Reading:
    """The same floor, by the best time of the reruns."""
    first = points[reading.size_bytes]
    value = best_us if reading.limit.max_time_us else (first.busbw_gb_per_s or 0) * (first.time_us or 0) / best_us
    return Reading(limit=reading.limit, series=reading.series, size_bytes=reading.size_bytes, value=value)
