"""The main sweep."""

import time
from collections.abc import Sequence
from itertools import accumulate

from ...core.protocol.updates import Participants, Update
from ...core.sweep.grid import grid_cells
from ...core.sweep.pacing import DEPTHS, cell_cost_s
from ...core.types.cells import Cell, Measurement
from ...core.types.registry import new_finding
from ..coordinator.workers import Workers

_ONE_RANK = "Use more GPUs or nodes, or try NCCL on one GPU with sweep.ranks_per_node: 2 and sweep.share_gpu: true."


def plan_sweep(workers: Workers) -> list[Cell]:
    """The main sweep's cells, now that it is known who takes part. Publishes who does."""
    cells = grid_cells(workers.grid, workers.backend, sum(node.ranks for node in workers.nodes))
    publish_participants(workers, len(cells))
    return cells


def publish_participants(workers: Workers, planned_cells: int) -> None:
    grid, ranks = workers.job_spec.grid, sum(node.ranks for node in workers.nodes)
    shared_gpu = workers.backend == "nccl" and grid.share_gpu and ranks > 1
    names = [node.name for node in workers.nodes]
    participants = Participants(
        backend=workers.backend,
        engine=workers.engine,
        nodes=names,
        ranks=ranks,
        planned_cells=planned_cells,
        shared_gpu=shared_gpu,
    )
    workers.publish(Update(participants=participants))


async def sweep(workers: Workers) -> None:
    cells = plan_sweep(workers)
    results = await workers.measure(cells, section="measurements", on_result=SweepProgress(workers, cells).advance)
    if len(results) < len(cells):
        workers.complete = False
    if failed := sum(m.status in ("timeout", "error") for m in results):
        workers.search_reason = f"{failed} of the sweep's cells hung or failed."
    elif not any(m.status == "ok" for m in results):
        workers.complete = False
        reason = results[0].reason if results else "every size rounds down to nothing on this many ranks"
        alone = sum(node.ranks for node in workers.nodes) == 1
        fix = _ONE_RANK if alone else "Choose other collectives, algorithms or sizes."
        finding = new_finding("nothing-measured", f"No cell could run: {reason}.", fix=fix)
        workers.publish(Update(findings=[finding]))


class SweepProgress:
    """Announces each cell, with the time left by the bandwidth and the pace seen so far."""

    def __init__(self, workers: Workers, cells: Sequence[Cell]) -> None:
        self._workers, self._count = workers, len(cells)
        self._bytes_so_far = list(accumulate((cell.size_bytes for cell in cells), initial=0))
        # Small sizes show latency alone, so there is no estimate until one large size has been seen.
        large = min(max((cell.size_bytes for cell in cells), default=0), 1 << 24)
        self._first_large = next((index for index, cell in enumerate(cells) if cell.size_bytes >= large), 0)
        self._done = 0
        self._best_gb_per_s = 0.0
        self._started = time.monotonic()
        workers.announce("sweep", 0, len(cells))

    def advance(self, measurement: Measurement) -> None:
        self._done += 1
        self._best_gb_per_s = max(self._best_gb_per_s, measurement.algbw_gb_per_s or 0)
        self._workers.announce("sweep", self._done, self._count, self._left_s())

    def _left_s(self) -> float | None:
        if not self._best_gb_per_s or self._done <= self._first_large:
            return None
        spent_s = time.monotonic() - self._started
        return round(spent_s * (self._cost_s(self._count) / self._cost_s(self._done) - 1), 1)

    def _cost_s(self, count: int) -> float:
        """Of the first cells. Cost is linear in size, so their mean size stands for them all."""
        depth = DEPTHS[self._workers.job_spec.grid.depth]
        return count * cell_cost_s(depth, self._bytes_so_far[count] // count, self._best_gb_per_s)
