"""From the sweep's settings to its cells."""

from dataclasses import dataclass
from itertools import product
from typing import Literal

from ..types.cells import Backend, Cell, Engine
from ..types.collectives import COLLECTIVES, nccl_has, round_size

DepthName = Literal["quick", "standard", "thorough"]

# NCCL needs gibibytes to reach its plateau on a fast fabric; on CPUs the default is a short demonstration.
DEFAULT_MAX_BYTES = {"nccl": 8 << 30, "gloo": 4 << 20}


@dataclass(frozen=True, kw_only=True)
class Grid:
    """The `sweep` section of the configuration, where each field is described."""

    engine: Engine | Literal["auto"]
    backend: Backend | Literal["auto"]
    collectives: list[str]
    algorithms: list[str]
    protocols: list[str]
    combinations: list[str]
    dtypes: list[str]
    placements: list[str]
    min_bytes: int
    max_bytes: int | None
    step_factor: int
    node_counts: list[int] | Literal["doubling"]
    ranks_per_node: int | None
    share_gpu: bool
    depth: DepthName
    timing: Literal["graph", "eager"]
    cell_timeout_s: float

    @property
    def wanted_engine(self) -> str:
        return "torch" if self.backend == "gloo" else self.engine

    def choices(self) -> list[tuple[str, str]]:
        """Each algorithm and protocol to ask for."""
        listed = [(algorithm, protocol) for algorithm, _, protocol in (c.partition("/") for c in self.combinations)]
        return [(a, p or "default") for a, p in listed] or list(product(self.algorithms, self.protocols))

    def ranks_on_node(self, gpus: int, node_count: int) -> int:
        return self.ranks_per_node or gpus or (2 if node_count == 1 else 1)


def grid_sizes(grid: Grid, backend: Backend) -> list[int]:
    largest = grid.max_bytes or max(DEFAULT_MAX_BYTES[backend], grid.min_bytes)
    sizes = [grid.min_bytes]
    while sizes[-1] * grid.step_factor <= largest:
        sizes.append(sizes[-1] * grid.step_factor)
    return sizes


def grid_cells(grid: Grid, backend: Backend, ranks: int) -> list[Cell]:
    """Every cell, those of one algorithm and protocol together, since they share a communicator."""
    has_choices = backend == "nccl" and ranks > 1  # on one rank NCCL only copies
    choices = grid.choices() if has_choices else [("default", "default")]
    cells = [
        Cell(collective=name, size_bytes=size, dtype=dtype, in_place=in_place, algorithm=algorithm, protocol=protocol)
        for (algorithm, protocol), name, dtype in product(choices, grid.collectives, grid.dtypes)
        if nccl_has(name, algorithm, protocol)
        for in_place in _placements(grid, backend, name)
        for asked in grid_sizes(grid, backend)
        if (size := round_size(name, asked, dtype, ranks))
    ]
    return list(dict.fromkeys(cells))  # two sizes may round to one


def _placements(grid: Grid, backend: Backend, collective: str) -> list[bool]:
    offered = COLLECTIVES[collective].in_place if grid.engine == "torch" or backend == "gloo" else (False, True)
    wanted = [in_place for in_place in offered if ("in_place" if in_place else "out_of_place") in grid.placements]
    return wanted or list(offered)
