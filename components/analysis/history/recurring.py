"""Parts that keep coming back slow from run to run, though each run cleared them when it measured again."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

from ...core.locate.intermittent import INTERMITTENT
from ...core.sweep.series import Series
from ...core.thresholds.slowdowns import FALSE_ALARM
from ...core.types.findings import Finding, about
from ...core.types.formatting import at_sizes
from ...core.types.registry import new_finding
from ..labels import label
from .summary import RunSummary

T = TypeVar("T")

_RUNS = 14  # that are looked at, with this one
_LEAST_TIMES = 3
_CHANCE = 0.05  # shared out among all the parts
FIX = "Look for a flapping link, a device that overheats, or other load at these times. `history` shows each run."


def recurring_findings(run: RunSummary, earlier: Sequence[RunSummary]) -> Iterator[Finding]:
    """`earlier` is newest first. Nodes explain a slow sweep, so the sweep is named only where none is."""
    runs = [run, *(other for other in earlier if other.curves)][:_RUNS]
    by_node = list(_recurring(runs, [(set(other.nodes), _slow_nodes(other)) for other in runs]))
    for nodes, times, evidence in by_node:
        yield _finding("It was" if len(nodes) == 1 else "They were", times, evidence, nodes)
    by_cell = [] if by_node else list(_recurring(runs, [(_cells(other), _slow_cells(other)) for other in runs]))
    if by_cell:
        cells, times, evidence = max(by_cell, key=lambda found: (len(found[2]), len(found[0])))
        series = cells[0][0]
        sizes = at_sizes([size for own, size in cells if own == series])
        yield _finding(f"{label(series, run.curves)} {sizes} was", times, evidence, [])


def _finding(subject: str, times: str, evidence: list[str], nodes: list[str]) -> Finding:
    message = f"{subject} slow in {times}, this one too, and each time back at full speed when measured again."
    return new_finding(INTERMITTENT, message, **about(nodes), fix=FIX, evidence=evidence)


def _slow_nodes(run: RunSummary) -> set[str]:
    return {node for nodes in (*run.slow_at_times, *(slowdown.nodes for slowdown in run.cleared)) for node in nodes}


def _cells(run: RunSummary) -> set[tuple[Series, int]]:
    return {(series, size) for series, points in run.curves.items() for size in points}


def _slow_cells(run: RunSummary) -> set[tuple[Series, int]]:
    return {(slowdown.series, size) for slowdown in run.cleared if not slowdown.nodes for size in slowdown.sizes_bytes}


def _recurring(
    runs: Sequence[RunSummary], seen: Sequence[tuple[set[T], set[T]]]
) -> Iterator[tuple[list[T], str, list[str]]]:
    """`seen` has each run's parts and its slow ones. Parts that were slow in the same runs are named together."""
    together: dict[tuple[int, ...], list[T]] = {}
    for part in sorted(seen[0][1], key=str):
        together.setdefault(tuple(i for i, (_, slow) in enumerate(seen) if part in slow), []).append(part)
    for slow_in, parts in together.items():
        tested = max(len(slow_in), sum(parts[0] in measured for measured, _ in seen))
        # Where any part is slow now and then, as on a shared fabric, a part must stand out from that.
        others = [pair for i, pair in enumerate(seen) if i not in slow_in]
        share = sum(len(slow) for _, slow in others) / max(1, sum(len(measured | slow) for measured, slow in others))
        chance = _at_least(len(slow_in), tested, max(share, FALSE_ALARM))
        if len(slow_in) >= _LEAST_TIMES and chance * len(seen[0][0]) <= _CHANCE:
            evidence = [f"slow in run {runs[i].run_id}" for i in slow_in]
            yield parts, f"{len(slow_in)} of the last {tested} runs", evidence


def _at_least(times: int, tries: int, chance: float) -> float:
    return sum(math.comb(tries, k) * chance**k * (1 - chance) ** (tries - k) for k in range(times, tries + 1))
