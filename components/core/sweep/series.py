"""A series is a cell key without its size: one curve of a sweep."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..types.cells import Cell, Measurement, cell_key
from ..types.collectives import NCCL_NAMES

Points = dict[int, Measurement]  # by size, smallest first


@dataclass(frozen=True, kw_only=True)
class Series:
    backend: str | None = None
    engine: str | None = None
    node_count: int | None = None
    ranks: int | None = None
    variant: str | None = None
    collective: str | None = None
    dtype: str | None = None
    in_place: bool | None = None
    algorithm: str = "default"
    protocol: str = "default"
    timing: str | None = None
    timing_options: str | None = None

    @property
    def forced(self) -> str:
        """`Ring/LL`, `Tree`, or nothing where NCCL chose."""
        return "/".join(NCCL_NAMES.get(name, name) for name in (self.algorithm, self.protocol) if name != "default")

    @property
    def name(self) -> str:
        return f"{self.collective or 'the unnamed collective'}{f' ({self.forced})' if self.forced else ''}"

    def cell(self, size_bytes: int) -> Cell:
        return Cell(
            collective=self.collective or "all_reduce",
            size_bytes=size_bytes,
            dtype=self.dtype or "float32",
            in_place=bool(self.in_place),
            algorithm=self.algorithm,
            protocol=self.protocol,
        )


def series_of(backend: str | None, engine: str | None, measurement: Measurement) -> Series:
    fields = cell_key(backend, engine, measurement)._asdict()
    del fields["size_bytes"]
    return Series(**fields)


def by_series(backend: str | None, engine: str | None, measurements: Iterable[Measurement]) -> dict[Series, Points]:
    """The measurements that may be judged. Of several of one cell, the median one stands for them."""
    grouped: dict[tuple[object, ...], dict[int, list[Measurement]]] = {}
    for m in measurements:
        if judgeable(m):
            grouped.setdefault(cell_key(backend, engine, m)[:-1], {}).setdefault(m.size_bytes, []).append(m)
    curves = [{size: _middle(sizes[size]) for size in sorted(sizes)} for sizes in grouped.values()]
    return {series_of(backend, engine, next(iter(points.values()))): points for points in curves}


def judgeable(m: Measurement) -> bool:
    return m.usable and m.size_bytes > 0 and (m.time_us or 0) > 0


def times_us(points: Points) -> dict[int, float]:
    return {size: m.time_us for size, m in points.items() if m.time_us}


def _middle(repeats: list[Measurement]) -> Measurement:
    return repeats[0] if len(repeats) == 1 else sorted(repeats, key=lambda m: m.time_us or 0)[(len(repeats) - 1) // 2]
