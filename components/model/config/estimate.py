"""How many cells a configuration has, and about how long they take, before it is known what the nodes are."""

from itertools import pairwise

from ...core.hardware.dcgm import DIAGNOSTICS_S
from ...core.hardware.fabrics import fabric_named
from ...core.locate.pairing import PLATEAU_BYTES
from ...core.locate.qualifying import PEERS
from ...core.nccl_tests.pacing import nccl_tests_cost_s
from ...core.sweep.grid import Grid, grid_cells, grid_sizes
from ...core.sweep.pacing import DEPTHS, cell_cost_s
from ...core.types.cells import Backend, Cell
from ...core.types.formatting import counted, listed
from . import Config

_ASSUMED_GLOO_GB_PER_S = 0.5
_ASSUMED_GPUS = 8
_START_S = 10.0
_COMMUNICATOR_S = 2.0
_HEALTH_CHECK_S = 30.0


def describe_plan(config: Config, node_count: int | None = None) -> str:
    """Where the backend is left to the nodes, a local plan gives both cases."""
    sweep = config.sweep
    if config.qualifies:
        return _describe_qualifying(config)
    if (workload := config.replay.workload) and config.profile == "replay":
        return f"Replaying {counted(len(workload.collectives), 'distinct call')} of a job of {workload.ranks} ranks."
    if sweep.backend != "auto":
        return _describe(config, sweep.backend, node_count)
    if config.launcher == "local" and sweep.engine in ("auto", "torch"):
        return f"{_describe(config, 'nccl', node_count)}\n{_describe(config, 'gloo', node_count)}"
    return _describe(config, "nccl", node_count)


def _describe_qualifying(config: Config) -> str:
    grid, names = config.sweep.grid(), config.qualify.nodes
    backend: Backend = "gloo" if grid.backend == "gloo" else "nccl"
    gpus = config.kubernetes.gpus_per_node or config.expect.gpus or _ASSUMED_GPUS
    rails = grid.ranks_on_node(gpus if backend == "nccl" else 0, 1 + PEERS)
    rate = fabric_named(config.fabric).assumed_gb_per_s / rails if backend == "nccl" else _ASSUMED_GLOO_GB_PER_S
    size = min(grid_sizes(grid, backend)[-1], PLATEAU_BYTES)
    rounds = max(len(names), 1) + 3  # two candidates are tested at once, and the peers twice with each other
    seconds = _START_S + rounds * rails * (_COMMUNICATOR_S + cell_cost_s(DEPTHS[grid.depth], size, rate))
    seconds += _HEALTH_CHECK_S * (backend == "nccl") + DIAGNOSTICS_S[config.qualify.dcgm_level]
    subject = (
        f"Qualifying {listed(names)}" if names else f"No node has the taint {config.qualify.taint}. Qualifying one"
    )
    return (
        f"{subject} takes about {_duration(seconds)} once the pods run, on {counted(rails, 'rail')} of {rate:.3g} GB/s."
    )


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 180 else f"{seconds / 60:.0f} min"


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
    return (
        f"{backend} on {'' if known else 'an assumed '}{ranks} ranks: {len(cells)} cells at depth {grid.depth}, "
        f"about {_duration(seconds)} if the algorithm bandwidth is {rate:g} GB/s."
    )


def _sweep_s(grid: Grid, cells: list[Cell], algbw_gb_per_s: float) -> float:
    if grid.engine == "nccl-tests":
        return nccl_tests_cost_s(cells, grid.depth, grid.timing == "graph", algbw_gb_per_s)
    communicators = 1 + sum((a.algorithm, a.protocol) != (b.algorithm, b.protocol) for a, b in pairwise(cells))
    cells_s = sum(cell_cost_s(DEPTHS[grid.depth], cell.size_bytes, algbw_gb_per_s) for cell in cells)
    return communicators * _COMMUNICATOR_S + cells_s
