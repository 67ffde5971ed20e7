"""The `sweep` section of the configuration."""

from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from ...core.sweep.grid import DepthName, Grid, grid_sizes
from ...core.types.cells import Backend, Engine
from ...core.types.collectives import COLLECTIVES, Algorithm, Collective, Dtype, Protocol, nccl_has, round_size
from .section import Section, Size, Words


def _combination(text: str) -> str:
    algorithm, _, protocol = text.partition("/")
    if algorithm not in get_args(Algorithm) or protocol not in ("", *get_args(Protocol)):
        raise ValueError(
            f"is not ALGORITHM/PROTOCOL; choose from {', '.join(get_args(Algorithm))}, "
            f"and from {', '.join(get_args(Protocol))}"
        )
    return text


class Sweep(Section):
    engine: Engine | Literal["auto"] = "auto"
    """What measures: calls to libnccl, torch.distributed, or the image's nccl-tests binaries. `auto` calls libnccl,
    and uses torch on CPUs and where NCCL is linked into it."""
    backend: Backend | Literal["auto"] = "auto"
    """`auto` is NCCL where there are GPUs, and gloo on CPUs where there are none."""
    collectives: Annotated[list[Collective], Words, Field(min_length=1)] = ["all_reduce"]
    """The collectives to sweep."""
    algorithms: Annotated[list[Algorithm], Words, Field(min_length=1)] = ["default", "ring", "tree"]
    """`default` is NCCL's own choice. Combinations that NCCL does not have are left out."""
    protocols: Annotated[list[Protocol], Words, Field(min_length=1)] = ["default"]
    """Forcing `ll128` skips NCCL's safety check, and can corrupt data on some hardware."""
    combinations: Annotated[list[Annotated[str, AfterValidator(_combination)]], Words] = []
    """Only these, instead of every algorithm by every protocol: `[default, ring/simple, tree/ll]`."""
    dtypes: Annotated[list[Dtype], Words, Field(min_length=1)] = ["float32"]
    """The element types."""
    placements: Annotated[list[Literal["out_of_place", "in_place"]], Words, Field(min_length=1)] = [
        "out_of_place",
        "in_place",
    ]
    """Which to measure where the engine offers both. A collective that has only one is measured in that one."""
    min_bytes: Size = 8
    """The smallest size, as nccl-tests writes sizes: 8, 64K, 2G."""
    max_bytes: Size | None = None
    """The largest size. By default 8G on GPUs and 4M on CPUs."""
    step_factor: Annotated[int, Field(ge=2, le=1 << 30)] = 2
    """Each size is this many times the last."""
    node_counts: list[Annotated[int, Field(ge=1)]] | Literal["doubling"] = []
    """Smaller node counts to sweep as well, in the same launch. `doubling` is 2, 4, 8 and so on."""
    ranks_per_node: Annotated[int, Field(ge=1, le=128)] | None = None
    """By default one for each GPU. On CPUs, two on a single machine and otherwise one."""
    share_gpu: bool = False
    """Let several ranks share a GPU. It exercises NCCL, and says nothing about a fabric."""
    depth: DepthName = "standard"
    """How stable each cell's estimate must be before the sweep moves on."""
    timing: Literal["eager", "graph"] = "eager"
    """`eager` launches each call, as nccl-tests does by default. `graph` replays a CUDA graph."""
    cell_timeout_s: Annotated[float, Field(gt=0, le=86400)] = 120
    """How long ranks may be silent in one cell before it counts as a hang."""

    @model_validator(mode="after")
    def _has_cells(self) -> Self:
        if self.max_bytes and self.min_bytes > self.max_bytes:
            raise ValueError(f"min_bytes ({self.min_bytes}) is above max_bytes ({self.max_bytes}); swap them")
        grid = self.grid()
        largest = grid_sizes(grid, "gloo" if self.backend == "gloo" else "nccl")[-1]
        if not any(nccl_has(name, *choice) for name in self.collectives for choice in grid.choices()):
            name, asked = self.collectives[0], ", ".join(map("/".join, grid.choices()))
            raise ValueError(
                f"NCCL has no {' or '.join(self.collectives)} as {asked}; add `default` to algorithms and protocols "
                f"(the algorithms of {name} are {', '.join(('default', *COLLECTIVES[name].algorithms))})"
            )
        if not any(round_size(name, largest, dtype, 1) for name in self.collectives for dtype in self.dtypes):
            raise ValueError(f"every size up to {largest} bytes rounds down to nothing; raise max_bytes")
        return self

    @property
    def likely_engine(self) -> Engine:
        """For the record, until the nodes have said which they use."""
        return self.engine if self.engine != "auto" else "torch" if self.backend == "gloo" else "nccl"

    def grid(self) -> Grid:
        return Grid(**self.model_dump())
