"""How many cells a configuration has, and about how long they take, before it is known what the nodes are."""

from itertools import pairwise

from ...core.hardware.fabrics import fabric_named
from ...core.nccl_tests.pacing import nccl_tests_cost_s
from ...core.sweep.grid import Grid, grid_cells
from ...core.sweep.pacing import DEPTHS, cell_cost_s
from ...core.types.cells import Backend, Cell
from . import Config

_ASSUMED_GLOO_GB_PER_S = 0.5
_ASSUMED_GPUS = 8
_START_S = 10.0
_COMMUNICATOR_S = 2.0


def describe_plan(config: Config, node_count: int | None = None) -> str:
    """Where the backend is left to the nodes, a local plan gives both cases."""
    sweep = config.sweep
    if sweep.backend != "auto":
        return _describe(config, sweep.backend, node_count)
    if config.launcher == "local" and sweep.engine in ("auto", "torch"):
        return f"{_describe(config, 'nccl', node_count)}\n{_describe(config, 'gloo', node_count)}"
    return _describe(config, "nccl", node_count)


def _describe(config: Config, backend: Backend, node_count: int | None) -> str:
    grid, local = config.sweep.grid(), config.launcher == "local"
    counted = node_count or config.nodes.max or (local and config.nodes.min == 1)
    known = counted and (grid.ranks_per_node or backend == "gloo")
    node_count = node_count or config.nodes.max or max(config.nodes.min, 1 if local else 2)
    ranks = node_count * grid.ranks_on_node(_ASSUMED_GPUS if backend == "nccl" else 0, node_count)
    cells = grid_cells(grid, backend, ranks)
    fabric = fabric_named(None if local and node_count == 1 else config.fabric)
    rate = fabric.assumed_gb_per_s if backend == "nccl" else _ASSUMED_GLOO_GB_PER_S
    seconds = _START_S + _sweep_s(grid, cells, rate)
    duration = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
    return (
        f"{backend} on {'' if known else 'an assumed '}{ranks} ranks: {len(cells)} cells at depth {grid.depth}, "
        f"about {duration} if the algorithm bandwidth is {rate:g} GB/s."
    )


def _sweep_s(grid: Grid, cells: list[Cell], algbw_gb_per_s: float) -> float:
    if grid.engine == "nccl-tests":
        return nccl_tests_cost_s(cells, grid.depth, grid.timing == "graph", algbw_gb_per_s)
    communicators = 1 + sum((a.algorithm, a.protocol) != (b.algorithm, b.protocol) for a, b in pairwise(cells))
    cells_s = sum(cell_cost_s(DEPTHS[grid.depth], cell.size_bytes, algbw_gb_per_s) for cell in cells)
    return communicators * _COMMUNICATOR_S + cells_s
