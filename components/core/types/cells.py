"""A cell is one thing to measure; a measurement is what came of it; the cell key says what may be compared."""

from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

from .codec import NullAs

Backend = Literal["nccl", "gloo"]
Engine = Literal["nccl", "torch", "nccl-tests"]  # nccl: the ranks call libnccl themselves
CellStatus = Literal["ok", "unsupported", "skipped", "timeout", "error"]
# graph: operations replayed from a CUDA graph. eager: launched one by one. host: by the host's clock, for gloo.
Timing = Literal["graph", "eager", "host"]

Splits = list[list[int]]  # of an uneven all-to-all: the bytes that each rank sends to each

# An algorithm or protocol that a record does not give. It is a choice apart, and never stands for `default`.
UNKNOWN = "unknown"
Asked = Annotated[str, NullAs(UNKNOWN)]

# The record's lists of measurements.
Section = Literal[
    "measurements",  # the main sweep
    "node_measurements",  # each node alone
    "pair_measurements",
    "scaling_measurements",  # other node counts, and the job without the blamed nodes
    "variant_measurements",
    "repeat_measurements",  # confirming reruns and soaking
]


@dataclass(frozen=True, kw_only=True)
class Cell:
    collective: str
    size_bytes: int
    dtype: str = "float32"
    in_place: bool = True
    algorithm: str = "default"
    protocol: str = "default"


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """A value that is not known is None. Only a measurement whose status is `ok` has figures."""

    collective: str | None
    size_bytes: int
    dtype: str | None = "float32"
    in_place: bool | None = True
    algorithm: Asked = "default"  # what was asked for; always `default` under gloo, which has no choice
    protocol: Asked = "default"
    observed_algorithm: str | None = None  # what NCCL's log says that it ran
    observed_protocol: str | None = None
    timing: Timing | None = None
    status: CellStatus = "ok"
    reason: str | None = None  # why the status is not `ok`
    time_us: float | None = None  # one operation; docs/measuring.md says how the ranks' times are combined
    algbw_gb_per_s: float | None = None
    busbw_gb_per_s: float | None = None
    wrong: int | None = None  # elements, summed over the ranks; None if not checked
    time_min_us: float | None = None  # the spread is between samples, each of them a batch of operations
    time_max_us: float | None = None
    time_stdev_us: float | None = None
    samples: int | None = None
    iterations: int | None = None  # timed operations in all
    slowest_rank: int | None = None
    slowest_node: str | None = None
    slowest_time_us: float | None = None
    ranks: int | None = None
    node_count: int | None = None
    nodes: list[str] = field(default_factory=list)  # empty when they are the record's nodes
    rail: int | None = None  # set when only this local rank of each node took part
    variant: str | None = None
    purpose: str | None = None  # outside the main sweep: the part of the launch that asked for it
    timing_options: str | None = None  # of nccl-tests, those that change what a time means, such as `-a 3 -z 1`
    cpu_wait: float | None = None  # under gloo: the share of the time in which a rank waited for a CPU; the largest

    @property
    def usable(self) -> bool:
        """Whether its figures may be judged and plotted."""
        return self.status == "ok" and not self.wrong and self.time_us is not None and self.size_bytes > 0

    @property
    def unconfirmed(self) -> bool:
        """Whether an algorithm or protocol was asked for, and NCCL's log does not show that it ran."""
        return self.status == "ok" and (
            self.algorithm not in ("default", UNKNOWN, self.observed_algorithm)
            or self.protocol not in ("default", UNKNOWN, self.observed_protocol)
        )


class CellKey(NamedTuple):
    backend: str | None
    engine: str | None
    node_count: int | None
    ranks: int | None
    variant: str | None
    collective: str | None
    dtype: str | None
    in_place: bool | None
    algorithm: str
    protocol: str
    timing: str | None
    timing_options: str | None
    size_bytes: int


def cell_key(backend: str | None, engine: str | None, m: Measurement) -> CellKey:
    """Two measurements may be compared only if their keys are equal."""
    return CellKey(
        backend, engine, m.node_count, m.ranks, m.variant, m.collective, m.dtype, m.in_place,
        m.algorithm, m.protocol, m.timing, m.timing_options, m.size_bytes,
    )  # fmt: skip
