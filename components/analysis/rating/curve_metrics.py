"""Describing each curve of a run: its curve metrics, its ceiling, and a published figure beside it."""

from ...core.hardware.ceiling import (
    BEYOND_SHARE,
    Wire,
    algorithm_that_ran,
    ceiling_gb_per_s,
    describe_limit,
    wire_rate_gb_per_s,
)
from ...core.sweep import curves
from ...core.sweep.series import Points, Series, by_series
from ...core.thresholds.slowdowns import SCALING
from ...core.types.cells import UNKNOWN
from ...core.types.collectives import NCCL_NAMES
from ...core.types.formatting import bandwidth
from ...model.assessment import Ceiling, Curve, Dip
from ...model.record import Record
from ..labels import label, prominence
from .published import find_published
from .standards import Standards


def swept_curves(group: Record) -> tuple[dict[Series, Points], dict[Series, Points]]:
    """Of the main sweep, and of the smaller node counts."""
    scaling = [m for m in group.scaling_measurements if m.purpose in (SCALING, None)]
    main = by_series(group.backend, group.engine, group.measurements)
    smaller = by_series(group.backend, group.engine, scaling)
    return (
        {series: main[series] for series in sorted(main, key=prominence)},
        {series: smaller[series] for series in sorted(smaller, key=prominence) if series not in main},
    )


def describe_curve(series: Series, points: Points, standards: Standards, among: list[Series]) -> Curve:
    busbw, plateau = curves.bandwidths(points), curves.plateau_gb_per_s(points)
    peak_size = max(busbw, key=busbw.__getitem__, default=None)
    best = plateau or max(busbw.values(), default=None)
    return Curve(
        series=series,
        label=label(series, among),
        latency_floor_us=curves.latency_floor_us(points),
        peak_busbw_gb_per_s=busbw[peak_size] if peak_size else None,
        peak_size_bytes=peak_size,
        plateau_busbw_gb_per_s=plateau,
        half_size_bytes=curves.half_size_bytes(points, plateau) if plateau else None,
        dips=[Dip(size_bytes=s, busbw_gb_per_s=busbw[s], depth=depth) for s, depth in curves.dips(points).items()],
        ceiling=_ceiling(standards.wire, series, points, best) if standards.wire and best else None,
        published=find_published(standards, series, points),
    )


def _ceiling(wire: Wire, series: Series, points: Points, busbw: float) -> Ceiling | None:
    algorithm = algorithm_that_ran(series, points)
    if algorithm == UNKNOWN or series.protocol == UNKNOWN:
        return None
    ceiling, wire_rate = ceiling_gb_per_s(wire, series, algorithm), wire_rate_gb_per_s(wire, series)
    if ceiling and algorithm == "default" and busbw > BEYOND_SHARE * ceiling:
        ceiling = ceiling_gb_per_s(wire, series, "nvls")  # then it was not Ring that NCCL chose
    if not ceiling or not wire_rate or busbw > BEYOND_SHARE * ceiling:
        return None
    note, spares = None, ceiling > BEYOND_SHARE * wire_rate
    if spares:
        name = f"{NCCL_NAMES[algorithm]} combines" if algorithm in NCCL_NAMES else "Tree and NVLS combine"
        note = (
            f"{name} data inside each node before it crosses the wire, so bus bandwidth can pass the wire rate of "
            f"{bandwidth(wire_rate)}, until NVLink limits it. Judge the fabric by Ring."
        )
    elif series.collective == "sendrecv":
        note = "NCCL gives one pair of ranks few channels, so sendrecv often stays far below the wire rate."
    return Ceiling(
        busbw_gb_per_s=ceiling,
        source=describe_limit(wire, series),
        share=busbw / ceiling,
        note=note,
        wire_gb_per_s=wire_rate if spares else None,
    )
