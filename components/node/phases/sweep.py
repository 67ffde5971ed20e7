"""The main sweep, through torch."""

import time
from collections.abc import Sequence

from ...core.cells import Cell, Measurement
from ...core.findings import Finding
from ...core.grid import grid_cells
from ...core.pacing import DEPTHS, cell_cost_s
from ...core.updates import Shape, Update
from ..gang import Gang


def plan_sweep(gang: Gang) -> list[Cell]:
    """The main sweep's cells, now that it is known who takes part. Publishes the gang's shape."""
    grid, ranks = gang.orders.grid, sum(node.ranks for node in gang.nodes)
    cells = grid_cells(grid, gang.backend, ranks)
    shared_gpu = gang.backend == "nccl" and grid.share_gpu and ranks > 1
    names = [node.name for node in gang.nodes]
    shape = Shape(backend=gang.backend, nodes=names, ranks=ranks, planned_cells=len(cells), shared_gpu=shared_gpu)
    gang.publish(Update(shape=shape))
    return cells


async def sweep(gang: Gang) -> None:
    cells = plan_sweep(gang)
    results = await gang.measure(cells, section="measurements", on_result=SweepProgress(gang, cells).advance)
    if len(results) < len(cells):
        gang.complete = False
    if failed := sum(m.status in ("timeout", "error") for m in results):
        gang.trouble = f"{failed} of the sweep's cells hung or failed."
    elif not any(m.status == "ok" for m in results):
        gang.complete = False
        reason = results[0].reason if results else "every size rounds down to nothing on this many ranks"
        fix = "Choose other collectives, algorithms or sizes."
        finding = Finding(code="nothing-measured", status="warn", message=f"No cell could run: {reason}.", fix=fix)
        gang.publish(Update(findings=[finding]))


class SweepProgress:
    """Announces each cell, with the time left by the bandwidth and the pace seen so far."""

    def __init__(self, gang: Gang, cells: Sequence[Cell]) -> None:
        self._gang, self._cells = gang, cells
        self._done = 0
        self._best_gb_per_s = 0.0
        self._started = time.monotonic()
        gang.announce("sweep", 0, len(cells))

    def advance(self, measurement: Measurement) -> None:
        self._done += 1
        self._best_gb_per_s = max(self._best_gb_per_s, measurement.algbw_gb_per_s or 0)
        self._gang.announce("sweep", self._done, len(self._cells), self._left_s())

    def _left_s(self) -> float | None:
        # Small sizes show latency alone, so there is no estimate until one large size has been seen.
        largest = max(cell.size_bytes for cell in self._cells)
        if not self._best_gb_per_s or max(c.size_bytes for c in self._cells[: self._done]) < min(largest, 1 << 24):
            return None
        depth = DEPTHS[self._gang.orders.grid.depth]
        costs_s = [cell_cost_s(depth, cell.size_bytes, self._best_gb_per_s) for cell in self._cells]
        pace = (time.monotonic() - self._started) / sum(costs_s[: self._done])
        return round(pace * sum(costs_s[self._done :]), 1)
