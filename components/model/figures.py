"""Figures that nothing can have measured, and that would break or mislead the judging."""

from collections.abc import Mapping
from typing import Any

from .errors import InputError
from .record import SECTIONS, Record

# The least and the most of each, besides 0, which nccl-tests prints. They are far beyond any real figure.
_TIME_US, _RATE_GB_PER_S, _RANKS = (1e-9, 1e18), (1e-18, 1e18), (1, 10**7)
_RANGES: dict[str, tuple[float, float]] = {
    "size_bytes": (1, 1 << 64),
    "time_us": _TIME_US,
    "time_min_us": _TIME_US,
    "time_max_us": _TIME_US,
    "time_stdev_us": (0, 1e18),
    "algbw_gb_per_s": _RATE_GB_PER_S,
    "busbw_gb_per_s": _RATE_GB_PER_S,
    "cpu_wait": (0, 1),
    "calls": (1, 1 << 64),
    "wrong": (1, 1 << 64),
    "ranks": _RANKS,
    "node_count": _RANKS,
}


def check_figures(record: Record, source: str, place: str = "") -> Record:
    """For what a user hands in. A run's own steps read their record without this, so that nothing stops them."""
    _check({"ranks": record.ranks}, source, place)
    for index, call in enumerate(record.workload):
        _check(vars(call), source, f"{place}workload.{index}.")
    for index, step in enumerate(record.step_times):
        if not step.times_us:
            raise InputError(f"{source}: {place}step_times.{index}: has no times; give the file as it was written")
        for time_us in step.times_us:
            _check({"time_us": time_us}, source, f"{place}step_times.{index}.")
    for section in SECTIONS:
        for index, measurement in enumerate(record.section(section)):
            _check(vars(measurement), source, f"{place}{section}.{index}.")
    for index, group in enumerate(record.other_groups):
        check_figures(group, source, f"{place}other_groups.{index}.")
    return record


def _check(figures: Mapping[str, Any], source: str, place: str) -> None:
    for name, (least, most) in _RANGES.items():
        if (value := figures.get(name)) and not least <= value <= most:
            raise InputError(
                f"{source}: {place}{name}: {value!s:.30} is outside what can be measured, {least:g} to {most:g}; "
                "correct it, or give the file as it was written"
            )
