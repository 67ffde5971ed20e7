"""How often nccl-tests is told to repeat an operation, and so how long it takes."""

from collections.abc import Sequence

from ..types.cells import Cell

# By depth: warm-up and timed iterations. `standard` is what vendors' scripts use.
ITERATIONS = {"quick": (1, 5), "standard": (5, 20), "thorough": (20, 200)}
GRAPH_LAUNCHES = 2

# Round figures, good for an estimate of time and nothing else.
_START_S = 10.0  # mpirun, CUDA and a communicator
_LATENCY_S = 1e-4


def nccl_tests_cost_s(cells: Sequence[Cell], depth: str, graph: bool, algbw_gb_per_s: float) -> float:
    """A start for each series, and at each size both placements, whichever were asked for."""
    warm_up, timed = ITERATIONS[depth]
    operations = warm_up + 2 * (timed * (GRAPH_LAUNCHES if graph else 1) + 2)  # one to synchronise, one to check
    rows = {((cell.collective, cell.dtype, cell.algorithm, cell.protocol), cell.size_bytes) for cell in cells}
    once_s = sum(_LATENCY_S + size_bytes / (algbw_gb_per_s * 1e9) for _, size_bytes in rows)
    return len({series for series, _ in rows}) * _START_S + operations * once_s
