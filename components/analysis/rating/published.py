"""Other people's measurements of the same machine."""

import functools
from importlib.resources import files

import yaml
from pydantic import BaseModel, TypeAdapter

from ...core.hardware.ceiling import algorithm_that_ran
from ...core.sweep.curves import bandwidths, plateau_gb_per_s
from ...core.sweep.series import Points, Series
from ...core.types.policy import Machine
from ...model.assessment import Published
from ...model.config.section import Size
from .standards import Standards


class _Row(BaseModel):
    collective: str
    nodes: int | tuple[int, int]
    size: Size | None = None
    algorithms: list[str] = ["default"]
    busbw_gb_per_s: float
    conditions: str
    source: str

    def covers(self, series: Series) -> bool:
        fewest, most = (self.nodes, self.nodes) if isinstance(self.nodes, int) else self.nodes
        return self.collective == series.collective and fewest <= (series.node_count or 0) <= most


@functools.cache
def published_table() -> dict[str, list[_Row]]:
    text = files("nccl_sweep.configs").joinpath("machines/machines.yaml").read_bytes()
    return TypeAdapter(dict[str, list[_Row]]).validate_python(
        {name: row.get("published", []) for name, row in yaml.safe_load(text).items()}
    )


def _has_its_fabric(machine: Machine, standards: Standards) -> bool:
    """A site may have chosen TCP, or have said that its machines have fewer or slower ports."""
    own, usual = standards.policy.expected, machine.expected
    ports = ((own.rdma_ports, usual.rdma_ports), (own.rdma_rate_gbit_per_s, usual.rdma_rate_gbit_per_s))
    return standards.policy.fabric in ("", *machine.fabrics) and not any(a and b and a < b for a, b in ports)


def find_published(standards: Standards, series: Series, points: Points) -> Published | None:
    """Only where the collective, the algorithm, the node count, the ranks and the size all match."""
    machine = standards.machine
    if not machine or (series.node_count != 1 and not _has_its_fabric(machine, standards)):
        return None
    if series.protocol != "default" or series.ranks != (series.node_count or 0) * (machine.expected.gpus or 0):
        return None
    rows = [row for row in published_table().get(machine.name, []) if row.covers(series)]
    ran = [row for row in rows if algorithm_that_ran(series, points) in row.algorithms]
    busbw = bandwidths(points)
    for row in reversed(ran or [row for row in rows if series.algorithm in row.algorithms]):
        if measured := busbw.get(row.size) if row.size else plateau_gb_per_s(points):
            return Published(
                busbw_gb_per_s=row.busbw_gb_per_s,
                size_bytes=row.size or max(busbw),
                share=measured / row.busbw_gb_per_s,
                conditions=row.conditions,
                source=row.source,
            )
    return None
