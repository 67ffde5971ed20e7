"""Other people's measurements of the same machine."""

import functools
import re
from collections.abc import Iterator

from pydantic import BaseModel, TypeAdapter

from ...core.hardware.ceiling import algorithm_that_ran
from ...core.sweep.curves import bandwidths, plateau_gb_per_s
from ...core.sweep.series import Points, Series
from ...core.types.policy import Machine
from ...model.assessment import Published
from ...model.config.expect import machine_row, machine_rows
from ...model.config.section import Size
from .standards import Standards

_LARGE_BYTES = 4 << 30  # a curve is at its peak by here


class _Row(BaseModel):
    collective: str
    nodes: int | tuple[int, int]
    size: Size | None = None
    algorithms: list[str] = ["default"]
    busbw_gb_per_s: float
    conditions: str
    source: str
    gpu: str | None = None  # it holds for any machine whose GPUs' name matches
    over_nvlink: bool = False  # between the nodes of one rack

    def covers(self, series: Series) -> bool:
        fewest, most = (self.nodes, self.nodes) if isinstance(self.nodes, int) else self.nodes
        return self.collective == series.collective and fewest <= (series.node_count or 0) <= most


@functools.cache
def published_table() -> dict[str, list[_Row]]:
    rows = {name: row.get("published", []) for name, row in machine_rows().items()}
    return TypeAdapter(dict[str, list[_Row]]).validate_python(rows)


def _has_its_fabric(machine: Machine, standards: Standards) -> bool:
    """A site may have chosen TCP, or have said that its machines have fewer or slower ports."""
    own, usual = standards.policy.expected, machine.expected
    ports = ((own.rdma_ports, usual.rdma_ports), (own.rdma_rate_gbit_per_s, usual.rdma_rate_gbit_per_s))
    return standards.policy.fabric in ("", *machine.fabrics) and not any(a and b and a < b for a, b in ports)


def _rows_for(standards: Standards, series: Series) -> Iterator[_Row]:
    """Those of the machine itself come last."""
    own = standards.machine
    for name, rows in sorted(published_table().items(), key=lambda item: bool(own and own.name == item[0])):
        machine = machine_row(name)
        if not machine or series.ranks != (series.node_count or 0) * (machine.expected.gpus or 0):
            continue
        same = machine == own and (series.node_count == 1 or _has_its_fabric(machine, standards))
        # A log is no yardstick for itself.
        itself = {row.source for row in rows if (row.size, row.busbw_gb_per_s) in standards.imported_figures}
        for row in rows:
            fits = same or (row.gpu and re.search(row.gpu, standards.gpu))
            if fits and row.source not in itself and (standards.one_rack or not row.over_nvlink):
                yield row


def find_published(standards: Standards, series: Series, points: Points) -> Published | None:
    """Only where the collective, the algorithm, the node count, the ranks and the size all match."""
    if series.protocol != "default":
        return None
    rows = [row for row in _rows_for(standards, series) if row.covers(series)]
    ran = [row for row in rows if algorithm_that_ran(series, points) in row.algorithms]
    busbw = bandwidths(points)
    peak = plateau_gb_per_s(points) or (busbw[max(busbw)] if max(busbw, default=0) >= _LARGE_BYTES else None)
    for row in reversed(ran or [row for row in rows if series.algorithm in row.algorithms]):
        if measured := busbw.get(row.size) if row.size else peak:
            return Published(
                busbw_gb_per_s=row.busbw_gb_per_s,
                size_bytes=row.size or max(busbw),
                share=measured / row.busbw_gb_per_s,
                conditions=row.conditions,
                source=row.source,
                over_nvlink=row.over_nvlink,
            )
    return None
