"""Which of nccl-tests' programs can have printed a table that does not say."""

from collections.abc import Callable
from dataclasses import dataclass

from ..core.nccl_tests.output import Run
from ..core.nccl_tests.rows import TYPES, Row


@dataclass(frozen=True)
class _Marks:
    reduces: bool | None  # the redop column names an operation; None if releases differ
    rooted: bool
    split: bool  # count is one rank's part of size
    bus_factor: Callable[[int], float]
    checks_in_place: bool = True
    once_unscaled: bool = False  # early releases printed the bus bandwidth in both columns


def _share(ranks: int) -> float:
    return (ranks - 1) / ranks


_MARKS = {
    "all_reduce": _Marks(True, False, False, lambda ranks: 2 * _share(ranks)),
    "all_gather": _Marks(False, False, True, _share, once_unscaled=True),
    "reduce_scatter": _Marks(True, False, True, _share, once_unscaled=True),
    "broadcast": _Marks(False, True, False, lambda ranks: 1),
    "reduce": _Marks(True, True, False, lambda ranks: 1),
    "alltoall": _Marks(False, False, True, _share, checks_in_place=False),
    "sendrecv": _Marks(None, False, False, lambda ranks: 1, checks_in_place=False),
    "gather": _Marks(False, True, True, _share),
    "scatter": _Marks(False, True, True, _share),
    "hypercube": _Marks(False, False, True, lambda ranks: 1),
}


def possible_collectives(run: Run, ranks: int | None) -> list[str]:
    rows = [row for row in run.rows if row.size_bytes and row.count]
    if not rows or rows[0].redop == "N/A":  # how `nccl-sweep table` shows a collective that is not known
        return list(_MARKS)
    row = max(rows, key=lambda row: next(iter(row.figures.values())).algbw_gb_per_s or 0)
    names = [name for name, marks in _MARKS.items() if _fits(marks, row, ranks)]
    if run.layout and row.redop is None and row.root is None:
        # While each program had its own header, alltoall's had an empty redop column and all_gather's had none.
        names = [name for name in names if name != ("all_gather" if run.layout.redop else "alltoall")]
    if row.redop and row.root is None:
        names = [name for name in names if name != "sendrecv"]  # it had no redop column then
    if row.redop == "none":
        names = [name for name in names if name != "hypercube"]  # it leaves the column empty
    return names


def _fits(marks: _Marks, row: Row, ranks: int | None) -> bool:
    if marks.reduces not in (None, row.redop not in (None, "none")):
        return False
    if marks.rooted != (row.root not in (None, -1)):
        return False
    checked = {in_place: figures.check is not None for in_place, figures in row.figures.items() if figures.check_shown}
    old_layout = row.root is None or row.redop is None  # which printed an error even where none was looked for
    if checked.get(False) and checked.get(True) is False and marks.checks_in_place:
        return False
    if checked.get(True) and not marks.checks_in_place and not old_layout:
        return False
    parts = round(row.size_bytes / row.count / TYPES[row.type][1]) if row.type in TYPES else 1
    if parts > 1:
        factors = (marks.bus_factor(parts), *([1] if old_layout and marks.once_unscaled else []))
        return marks.split and any(_ratio_fits(row, factor, factor) for factor in factors)
    if marks.split:
        return ranks in (None, 1) and _ratio_fits(row, marks.bus_factor(1), marks.bus_factor(1))
    return _ratio_fits(row, marks.bus_factor(ranks or 1), marks.bus_factor(ranks or 1 << 20))


def _ratio_fits(row: Row, lowest: float, highest: float) -> bool:
    figures = next(iter(row.figures.values()))
    algbw, busbw = figures.algbw_gb_per_s, figures.busbw_gb_per_s
    if algbw is None or busbw is None:
        return True
    rounding = 0.016 + 0.001 * algbw
    return lowest * algbw - rounding <= busbw <= highest * algbw + rounding
