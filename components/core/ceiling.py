"""The most that a node's NICs allow a collective, and which curve says whether the fabric delivers it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ..preflight.policy import Expected, Policy, find_machine
from .curves import bandwidths, plateau_gb_per_s
from .fabric import RDMA_FABRICS, fabric_ports
from .facts import NodeFacts
from .series import Points, Series

# Healthy fabrics have been published at 91 to 96% of the wire rate; one port at half speed halves a ring.
GOOD_SHARE = 0.75
BEYOND_SHARE = 1.05  # the traffic must have another way, such as NVLink between nodes
_RING_COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce")  # the most telling first
_PAYLOAD = {"ll": 0.5, "ll128": 120 / 128}  # these protocols send flags along with the data


@dataclass(frozen=True, kw_only=True)
class Wire:
    """The fabric ports of one node."""

    ports: int
    total_gbit_per_s: float
    gpus: int | None
    source: str

    def __str__(self) -> str:
        rate = f"{self.total_gbit_per_s / self.ports:.4g} Gb/s"
        return f"{self.ports} port{'' if self.ports == 1 else 's'} of {rate} on each node, {self.source}"


def find_wire(policy: Policy, machine_type: str | None, facts: Sequence[NodeFacts]) -> Wire | None:
    """The slowest of the swept nodes; or else what the configuration or the machine table says that they have."""
    machine = find_machine(policy.machines, policy.machine or machine_type)
    table = machine.expected if machine and policy.fabric in ("", *machine.fabrics) else Expected()
    count = policy.expected.rdma_ports or table.rdma_ports
    rate = policy.expected.rdma_rate_gbit_per_s or table.rdma_rate_gbit_per_s
    gpus = max((node.gpu_count or 0 for node in facts), default=0) or policy.expected.gpus or table.gpus
    found = []
    for node in facts:
        rates = [p.rate_gbit_per_s or rate or 0 for p in fabric_ports(node, policy.fabric, count, rate) if p.active]
        if rates and all(rates):
            found.append(Wire(ports=len(rates), total_gbit_per_s=sum(rates), gpus=gpus, source="as preflight found"))
    if found:
        return min(found, key=lambda wire: wire.total_gbit_per_s)
    if not count or not rate:
        return None
    stated = policy.expected.rdma_ports or policy.expected.rdma_rate_gbit_per_s or not machine
    source = "as `expect` states" if stated else f"from the machine table's {machine and machine.name}"
    usable = stated or policy.fabric in ("", *RDMA_FABRICS)
    return Wire(ports=count, total_gbit_per_s=count * rate, gpus=gpus, source=source) if usable else None


def wire_rate_gb_per_s(wire: Wire, series: Series) -> float | None:
    """What one node can send. NCCL uses the NICs next to the GPUs that take part, so fewer ranks get fewer."""
    if not series.node_count or series.node_count < 2 or not series.ranks:
        return None
    used = min(1, series.ranks / series.node_count / wire.gpus) if wire.gpus else 1
    return wire.total_gbit_per_s / 8 * max(used, 1 / wire.ports) * _PAYLOAD.get(series.protocol, 1)


def ceiling_gb_per_s(wire: Wire, series: Series, algorithm: str) -> float | None:
    """In bus bandwidth. `algorithm` is what ran, or `default` if that is not known."""
    rate, nodes, ranks = wire_rate_gb_per_s(wire, series), series.node_count, series.ranks
    if not rate or not nodes or not ranks:
        return None
    if series.collective == "alltoall":  # all but the parts for a rank's own node cross the wire
        return rate * nodes / ranks * (ranks - 1) / (ranks - ranks / nodes)
    if series.collective == "sendrecv":  # one rank of each node sends to the next node, through its own NICs
        return rate * max(nodes / ranks, 1 / wire.ports)
    if series.collective not in _RING_COLLECTIVES:
        return None
    if algorithm == "ring" or series.collective in ("broadcast", "reduce"):
        return rate
    if algorithm == "default" and (nodes > 2 or series.collective != "all_reduce"):
        return rate  # NCCL's usual choice for these at large sizes is Ring
    if series.collective == "all_reduce" and algorithm in ("collnetdirect", "collnetchain", "nvls"):
        return rate * 2 * (ranks - 1) / ranks  # the switches reduce, so a node sends the buffer once
    return rate * (ranks - 1) / ranks * nodes / (nodes - 1)  # a node's GPUs combine first, then cross as one


def algorithm_that_ran(series: Series, points: Points) -> str:
    return points[max(points)].observed_algorithm or series.algorithm


@dataclass(frozen=True, kw_only=True)
class FabricReading:
    series: Series
    busbw_gb_per_s: float
    wire_gb_per_s: float
    # rising: the sweep stopped before its plateau. not-ring: fast, but by an algorithm that spares the wire.
    outcome: Literal["good", "slow", "rising", "not-ring", "beyond"]

    @property
    def share(self) -> float:
        return self.busbw_gb_per_s / self.wire_gb_per_s


def read_fabric(wire: Wire, curves: Mapping[Series, Points]) -> FabricReading | None:
    """By Ring, whose bus bandwidth is the speed of its slowest link. Failing that, by NCCL's own choice."""
    fit = [
        series
        for series, points in curves.items()
        if series.collective in _RING_COLLECTIVES
        and series.algorithm in ("ring", "default")
        and series.protocol in ("default", "simple")
        and bandwidths(points)
    ]
    fit.sort(key=lambda s: (not _is_ring(s, curves[s]), _RING_COLLECTIVES.index(s.collective or ""), bool(s.in_place)))
    if not fit or not (rate := wire_rate_gb_per_s(wire, fit[0])):
        return None
    series, points = fit[0], curves[fit[0]]
    plateau = plateau_gb_per_s(points)
    busbw = plateau or max(bandwidths(points).values())
    outcome: Literal["good", "slow", "rising", "not-ring", "beyond"]
    if busbw < GOOD_SHARE * rate:
        outcome = "slow" if plateau else "rising"
    elif not _is_ring(series, points) and (busbw > BEYOND_SHARE * rate or spares_the_wire(series)):
        outcome = "not-ring"
    else:
        outcome = "beyond" if busbw > BEYOND_SHARE * rate else "good"
    return FabricReading(series=series, busbw_gb_per_s=busbw, wire_gb_per_s=rate, outcome=outcome)


def spares_the_wire(series: Series) -> bool:
    """Whether NCCL, left to choose, can show nearly twice what the wire carries."""
    return series.collective == "all_reduce" and series.node_count == 2 and (series.ranks or 0) > 2


def _is_ring(series: Series, points: Points) -> bool:
    return algorithm_that_ran(series, points) == "ring" or series.collective in ("broadcast", "reduce")
