"""The collectives, with nccl-tests' definitions of size and bandwidth, and the choices that NCCL has for each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .cells import Cell

Collective = Literal["all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "alltoall", "sendrecv"]
Algorithm = Literal["default", "ring", "tree", "nvls", "nvlstree", "collnetdirect", "collnetchain", "pat"]
Protocol = Literal["default", "ll", "ll128", "simple"]
Dtype = Literal["float32", "float16", "bfloat16", "float64", "int8", "uint8", "int32", "int64"]

ELEMENT_BYTES = {
    "float32": 4, "float16": 2, "bfloat16": 2, "float64": 8, "int8": 1, "uint8": 1, "int32": 4, "int64": 8,
}  # fmt: skip

# As NCCL_ALGO and NCCL_PROTO spell them.
NCCL_NAMES = {
    "ring": "Ring", "tree": "Tree", "nvls": "NVLS", "nvlstree": "NVLSTree", "collnetdirect": "CollNetDirect",
    "collnetchain": "CollNetChain", "pat": "PAT", "ll": "LL", "ll128": "LL128", "simple": "Simple",
}  # fmt: skip

# The first NCCL release that knows each name. Up to 2.23 an unknown name is ignored without a word.
ALGORITHM_SINCE = {
    "collnetdirect": (2, 14), "collnetchain": (2, 14), "nvls": (2, 17), "nvlstree": (2, 18), "pat": (2, 23),
}  # fmt: skip


@dataclass(frozen=True)
class Traits:
    nccl_function: str | None  # its name in NCCL_ALGO and in the tuning log; None if built from sends and receives
    algorithms: tuple[str, ...]
    bus_factor: Callable[[int], float]  # bus bandwidth over algorithm bandwidth, by rank count
    split: bool  # the size is the sum of one part for each rank
    in_place: tuple[bool, ...]  # the placements that torch offers

    @property
    def rooted(self) -> bool:
        return self.nccl_function in ("Broadcast", "Reduce")

    @property
    def waits_for_all(self) -> bool:
        """Whether no rank leaves it before every rank has entered, however small the message."""
        return self.split or self.nccl_function == "AllReduce"


_GATHERING = ("ring", "nvls", "collnetdirect", "pat")
_REDUCING = ("ring", "tree", "nvls", "nvlstree", "collnetdirect", "collnetchain")

COLLECTIVES: dict[str, Traits] = {
    "all_reduce": Traits("AllReduce", _REDUCING, lambda n: 2 * (n - 1) / n, split=False, in_place=(True,)),
    "all_gather": Traits("AllGather", _GATHERING, lambda n: (n - 1) / n, split=True, in_place=(False, True)),
    "reduce_scatter": Traits("ReduceScatter", _GATHERING, lambda n: (n - 1) / n, split=True, in_place=(False, True)),
    "broadcast": Traits("Broadcast", ("ring",), lambda n: 1.0, split=False, in_place=(True,)),
    "reduce": Traits("Reduce", ("ring",), lambda n: 1.0, split=False, in_place=(True,)),
    "alltoall": Traits(None, (), lambda n: (n - 1) / n, split=True, in_place=(False,)),
    "sendrecv": Traits(None, (), lambda n: 1.0, split=False, in_place=(False,)),
}


def nccl_has(collective: str, algorithm: str, protocol: str) -> bool:
    """Whether some release of NCCL, on some hardware, runs this combination."""
    traits = COLLECTIVES[collective]
    if algorithm != "default" and algorithm not in traits.algorithms:
        return False
    if protocol in ("ll", "ll128"):
        return bool(traits.algorithms) and algorithm in ("default", "ring", "tree")
    return protocol == "default" or bool(traits.algorithms)


def has_defined_result(cell: Cell) -> bool:
    """In place, sends and receives overwrite what has not been sent yet. nccl-tests times them too, unchecked."""
    return not cell.in_place or COLLECTIVES[cell.collective].nccl_function is not None


def round_size(collective: str, size_bytes: int, dtype: str, ranks: int) -> int:
    """The size that really moves: whole elements, and each rank's part a multiple of 16 bytes. May be 0."""
    unit = 16 * ranks if COLLECTIVES[collective].split else ELEMENT_BYTES[dtype]
    return size_bytes // unit * unit


def bandwidths_gb_per_s(collective: str, size_bytes: int, time_us: float, ranks: int) -> tuple[float, float]:
    """Algorithm bandwidth and bus bandwidth."""
    algbw = size_bytes / time_us / 1e3
    return algbw, algbw * COLLECTIVES[collective].bus_factor(ranks)


def footprint_bytes(cell: Cell, ranks: int) -> int:
    """The memory that one operation touches on a rank."""
    if cell.in_place:
        return cell.size_bytes
    return cell.size_bytes + cell.size_bytes // (ranks if cell.collective in ("all_gather", "reduce_scatter") else 1)
