"""Figures and lists, as analysis writes them in sentences."""

from collections.abc import Iterable

from ..core.sweep.series import Series
from ..core.types.cells import UNKNOWN
from ..core.types.formatting import counted


def scale(series: Series) -> str:
    """`16 nodes`; the ranks where the nodes are not known; or nothing."""
    if series.node_count:
        return counted(series.node_count, "node")
    return counted(series.ranks, "rank") if series.ranks else ""


def unknown_choices(series: Series) -> list[str]:
    return [name for name in ("algorithm", "protocol") if getattr(series, name) == UNKNOWN]


def label(series: Series, among: Iterable[Series] = ()) -> str:
    """Its name, with whatever else sets it apart from the others of that name."""
    same_name = [other for other in among if other.name == series.name]
    traits = {
        "node_count": scale(series),
        "dtype": series.dtype,
        "in_place": "in place" if series.in_place else "out of place",
        "timing": series.timing,
        "timing_options": series.timing_options,
        "variant": series.variant,
    }
    apart = [
        words for name, words in traits.items() if any(getattr(o, name) != getattr(series, name) for o in same_name)
    ]
    details = ", ".join(filter(None, [series.forced, *apart]))
    return f"{series.collective or 'the unnamed collective'}{f' ({details})' if details else ''}"


def prominence(series: Series) -> tuple[object, ...]:
    """For sorting: what training depends on most, as NCCL runs it by itself, comes first."""
    return (
        series.variant is not None,
        series.timing_options is not None,
        series.collective != "all_reduce",
        series.algorithm != "default",
        series.protocol != "default",
        series.algorithm != "ring",
        -(series.node_count or 0),
        bool(series.in_place),  # nccl-tests prints out of place first, and that is the column that people quote
    )
