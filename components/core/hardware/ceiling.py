"""The most that a node's hardware allows a collective, and which curve says whether the fabric delivers it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from ..sweep.curves import bandwidths, plateau_gb_per_s
from ..sweep.series import Points, Series
from ..types.cells import UNKNOWN
from ..types.policy import Expected, Policy, find_machine
from .fabric_detection import detect_fabric
from .fabrics import fabric_named
from .facts import NodeFacts, Port
from .gpu_links import GpuLink, find_gpu_link, one_node_gb_per_s, pcie_gb_per_s
from .ports import card, fabric_ports

# Healthy fabrics have been published at 91 to 96% of the wire rate; one port at half speed halves a ring.
GOOD_SHARE = 0.75
FAIL_SHARE = 0.5
# A ring through PCIe gets 76% of the link at best (24 GB/s on Gen4 x16), and far less where it crosses CPU sockets.
_PCIE_GOOD_SHARE, _PCIE_FAIL_SHARE = 0.55, 0.25
_BETWEEN_SOCKETS_GB_PER_S = 6  # the slowest link between CPUs that NCCL reckons with
_TREE_FAIL_SHARE = 0.25  # beyond two nodes, a healthy Tree may get only half of what Ring does
_OTHER_FAIL_SHARE = 0.15  # healthy alltoall and sendrecv have been published at 27 and 30% of their ceilings
BEYOND_SHARE = 1.05  # the traffic must have another way, such as NVLink between nodes
_FULL_SHARE = 0.9
_PCIE_PAYLOAD = 0.85  # what is left of an adapter's link after the packets' headers
_USUAL_GPUS = 8
# An operation this long is all bandwidth: a healthy fabric's latency and NCCL's changes of protocol are far shorter.
_LONG_US, _LONG_US_PER_RANK, _LONG_BYTES = 20_000, 100, 1 << 30
_LONG_BYTES_PER_RANK = 2 << 20
_PAUSE_SHARE = 0.3  # of the failing mark; published healthy curves pause at 30% of the wire rate or more
_RING_FROM_BYTES_PER_RANK = 8 << 20  # under this, NCCL may prefer Tree
_RING_COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce")  # the most telling first
_PAYLOAD = {"ll": 0.5, "ll128": 120 / 128}  # these protocols send flags along with the data


@dataclass(frozen=True, kw_only=True)
class Wire:
    """The fabric ports of one node."""

    ports: int
    total_gbit_per_s: float
    gpus: int | None
    source: str
    slots_gb_per_s: float | None = None  # what the adapters' PCIe links carry, where that is less than the ports do
    gpu_link: GpuLink | None = None
    gpu_model: str = ""
    sockets: bool = False  # the site chose TCP, which comes nowhere near the rate of a fast port

    @property
    def gb_per_s(self) -> float:
        return self.slots_gb_per_s or self.total_gbit_per_s / 8

    def __str__(self) -> str:
        rate = f"{self.total_gbit_per_s / self.ports:.4g} Gb/s"
        slots = f", whose PCIe links carry {self.slots_gb_per_s:.3g} GB/s" if self.slots_gb_per_s else ""
        return f"{self.ports} port{'' if self.ports == 1 else 's'} of {rate} on each node{slots}, {self.source}"


def find_wire(
    policy: Policy, machine_type: str | None, facts: Sequence[NodeFacts], gpu_model: str | None = None
) -> Wire | None:
    """The slowest of the swept nodes; or else what the configuration or the machine table says that they have."""
    fabric = detect_fabric(facts, policy)
    machine = find_machine(policy.machines, policy.machine or machine_type)
    table = machine.expected if machine and fabric in ("", *machine.fabrics) else Expected()
    count = policy.expected.rdma_ports or table.rdma_ports
    rate = policy.expected.rdma_rate_gbit_per_s or table.rdma_rate_gbit_per_s
    gpus = max((node.gpu_count or 0 for node in facts), default=0) or policy.expected.gpus or table.gpus
    link = find_gpu_link(facts, gpu_model or policy.expected.gpu_model)
    model = next(filter(None, (gpu_model, policy.expected.gpu_model, table.gpu_model)), "")
    if found := [wire for node in facts if (wire := _node_wire(node, fabric, count, rate, gpus))]:
        return replace(min(found, key=lambda wire: wire.gb_per_s), gpu_link=link, gpu_model=model)
    if not count or not rate:
        return None
    stated = policy.expected.rdma_ports or policy.expected.rdma_rate_gbit_per_s or not machine
    source = "as `expect` states" if stated else f"from the machine table's {machine and machine.name}"
    wire = Wire(
        ports=count,
        total_gbit_per_s=count * rate,
        gpus=gpus,
        source=source,
        gpu_link=link,
        gpu_model=model,
        sockets=fabric == "tcp",
    )
    return wire if stated or not fabric or fabric_named(fabric).port_kind else None


def _node_wire(node: NodeFacts, fabric: str, count: int | None, rate: float | None, gpus: int | None) -> Wire | None:
    ports = [port for port in fabric_ports(node, fabric, count, rate) if port.active]
    if not count and gpus and len(ports) > gpus > 1:  # each GPU gets as many, so the odd ones serve storage
        ports = ports[: len(ports) - len(ports) % gpus]
    rates = [port.rate_gbit_per_s or rate or 0 for port in ports]
    if not rates or not all(rates):
        return None
    cards: dict[str, list[tuple[Port, float]]] = defaultdict(list)
    for port, port_rate in zip(ports, rates, strict=True):
        cards[card(port)].append((port, port_rate))
    carried = sum(min(sum(r for _, r in own) / 8, _slot_gb_per_s(own[0][0], node)) for own in cards.values())
    slots = carried if carried < 0.99 * sum(rates) / 8 else None
    return Wire(
        ports=len(ports), total_gbit_per_s=sum(rates), gpus=gpus, source="as preflight found", slots_gb_per_s=slots
    )


def _slot_gb_per_s(port: Port, node: NodeFacts) -> float:
    """A virtual machine's links are made up."""
    rates = (pcie_gb_per_s(d) for d in node.pci or [] if d.address == port.pci_address and not node.host.virtual)
    return (next(rates, None) or math.inf) * _PCIE_PAYLOAD


def _ports_gb_per_s(wire: Wire, series: Series) -> float | None:
    """NCCL uses the NICs next to the GPUs that take part, so fewer ranks get fewer."""
    if not series.node_count or series.node_count < 2 or not series.ranks:
        return None
    used = min(1, series.ranks / series.node_count / (wire.gpus or min(wire.ports, _USUAL_GPUS)))
    return wire.gb_per_s * max(used, 1 / wire.ports)


def _link_inside(wire: Wire, series: Series) -> GpuLink | None:
    """A rank alone on its node uses no NVLink."""
    several = (series.ranks or 0) > (series.node_count or 0)
    return wire.gpu_link if wire.gpu_link and (several or wire.gpu_link.name == "PCIe") else None


def wire_rate_gb_per_s(wire: Wire, series: Series) -> float | None:
    """What a ring can carry: the least of a node's ports, their PCIe links, and the link between two of its GPUs."""
    rate, link = _ports_gb_per_s(wire, series), _link_inside(wire, series)
    return rate and min(rate, link.gb_per_s if link else rate) * _PAYLOAD.get(series.protocol, 1)


def describe_limit(wire: Wire, series: Series) -> str:
    link = _link_inside(wire, series)
    if link and link.gb_per_s < (_ports_gb_per_s(wire, series) or 0):
        return f"each GPU's {link.name}, which carries less than the {wire}"
    return str(wire)


def ceiling_gb_per_s(wire: Wire, series: Series, algorithm: str) -> float | None:
    """In bus bandwidth. `algorithm` is what ran, or `default` if that is not known."""
    ceiling, link = _ports_ceiling(wire, series, algorithm), _link_inside(wire, series)
    return ceiling and min(ceiling, link.gb_per_s if link else ceiling) * _PAYLOAD.get(series.protocol, 1)


def _ports_ceiling(wire: Wire, series: Series, algorithm: str) -> float | None:
    rate, nodes, ranks = _ports_gb_per_s(wire, series), series.node_count, series.ranks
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


# broken: so slow that the run fails. rising: the sweep stopped before its plateau. not-ring: fast, but by an
# algorithm that spares the wire. pcie: slower than the links, as healthy nodes without NVLink often are.
# full: not by Ring, but too fast to hide a slow port.
Outcome = Literal["good", "full", "slow", "broken", "rising", "not-ring", "pcie", "beyond"]


@dataclass(frozen=True, kw_only=True)
class FabricReading:
    series: Series
    size_bytes: int  # the largest
    busbw_gb_per_s: float
    wire_gb_per_s: float
    fail_share: float
    outcome: Outcome

    @property
    def share(self) -> float:
        return self.busbw_gb_per_s / self.wire_gb_per_s

    def stays_broken(self, points: Points, again_us: float) -> bool:
        first = points[self.size_bytes]
        return (first.busbw_gb_per_s or 0) * (first.time_us or 0) / again_us < self.fail_share * self.wire_gb_per_s


def read_fabric(wire: Wire, curves: Mapping[Series, Points]) -> FabricReading | None:
    """By Ring, whose bus bandwidth is the speed of its slowest link. Failing that, by NCCL's own choice."""
    fit = [
        series
        for series, points in curves.items()
        if series.collective in _RING_COLLECTIVES
        and series.algorithm in ("ring", "default")
        and series.protocol in ("default", "simple", "ll128")
        and bandwidths(points)
    ]
    fit.sort(
        key=lambda s: (
            s.protocol == "ll128",
            not _is_ring(s, curves[s]),
            _RING_COLLECTIVES.index(s.collective or ""),
            bool(s.in_place),
        )
    )
    readings = [reading for series in fit if (reading := _read_ring(wire, series, curves[series]))]
    told = (reading for reading in readings if reading.outcome != "rising")  # a hang may have cut one curve short
    if not readings:
        return _read_others(wire, curves)
    first = next(told, readings[0])
    # Jobs get NCCL's own choice, so a healthy Ring does not excuse one that is slower than any healthy Tree.
    own = (r for r in readings if r.series.collective == first.series.collective and not r.series.forced)
    broken = (reading for reading in own if reading.outcome == "broken" and reading.share < _TREE_FAIL_SHARE)
    return first if first.outcome == "broken" else next(broken, first)


def _read_ring(wire: Wire, series: Series, points: Points) -> FabricReading | None:
    if not (rate := wire_rate_gb_per_s(wire, series)):
        return None
    plateau, largest = plateau_gb_per_s(points), max(bandwidths(points))
    busbw = plateau or max(bandwidths(points).values())
    good_share, fail_share = _marks(wire, series, points, rate)
    long = _is_long(series, points) or _rises_to_under(series, points, fail_share * rate)
    outcome: Outcome
    if busbw < good_share * rate and not plateau and not long:
        large = largest >= 0.99 * max(_LONG_BYTES, 2 * _RING_FROM_BYTES_PER_RANK * (series.ranks or 0))
        outcome = "slow" if large and busbw < fail_share * rate else "rising"
    elif busbw < fail_share * rate:
        no_pause = busbw < _PAUSE_SHARE * fail_share * rate and _outlasts_latency(series, points)
        outcome = "broken" if long or no_pause or largest >= 0.99 * _LONG_BYTES else "slow"
    elif busbw < good_share * rate:
        outcome = "pcie" if _through_pcie(wire, series) else "slow"
    elif not _is_ring(series, points) and (busbw > BEYOND_SHARE * rate or spares_the_wire(series)):
        outcome = "full" if busbw >= _full_gb_per_s(wire, series, rate) else "not-ring"
    else:
        outcome = "beyond" if busbw > BEYOND_SHARE * rate else "good"
    return FabricReading(
        series=series,
        size_bytes=largest,
        busbw_gb_per_s=busbw,
        wire_gb_per_s=rate,
        fail_share=fail_share,
        outcome=outcome,
    )


def _full_gb_per_s(wire: Wire, series: Series, rate: float) -> float:
    """On two nodes, a port at half speed keeps Tree and NVLS under the wire rate."""
    if not spares_the_wire(series) or series.algorithm != "default":
        return math.inf
    most = min(ceiling_gb_per_s(wire, series, "tree") or math.inf, one_node_gb_per_s(wire.gpu_model) or math.inf)
    return max(_FULL_SHARE * most, BEYOND_SHARE * rate)


def _marks(wire: Wire, series: Series, points: Points, rate: float) -> tuple[float, float]:
    """The shares of the wire rate from which a curve is good, and under which it fails."""
    good, fail = GOOD_SHARE, FAIL_SHARE
    if wire.gpu_link and wire.gpu_link.name == "PCIe":
        good = min(good, _PCIE_GOOD_SHARE * wire.gpu_link.gb_per_s / rate)
        fail *= good / GOOD_SHARE
    if _through_pcie(wire, series):
        fail = max(_PCIE_FAIL_SHARE, FAIL_SHARE * min(1, _BETWEEN_SOCKETS_GB_PER_S / rate))
    if series.collective == "all_reduce" and (series.node_count or 0) > 2:
        algorithm = algorithm_that_ran(series, points)
        small = max(points) < _RING_FROM_BYTES_PER_RANK * (series.ranks or 0)
        if "tree" in algorithm or (algorithm == "default" and small):
            fail = min(fail, _TREE_FAIL_SHARE)
    return good, 0 if wire.sockets else fail


def _through_pcie(wire: Wire, series: Series) -> bool:
    return bool(wire.gpu_link and wire.gpu_link.name == "PCIe" and (series.ranks or 0) > (series.node_count or 0))


def _is_long(series: Series, points: Points) -> bool:
    return _outlasts_latency(series, points, _LONG_US)


def _outlasts_latency(series: Series, points: Points, least_us: float = 0) -> bool:
    return (points[max(bandwidths(points))].time_us or 0) >= max(least_us, _LONG_US_PER_RANK * (series.ranks or 0))


def _rises_to_under(series: Series, points: Points, mark_gb_per_s: float) -> bool:
    """On thousands of ranks, latency keeps a curve rising. The time that more bytes add shows where it is going."""
    top = list(bandwidths(points).items())[-3:]
    if len(top) < 3 or top[-1][0] < 0.99 * max(_LONG_BYTES, _LONG_BYTES_PER_RANK * (series.ranks or 0)):
        return False
    steps = [(points[size].time_us or 0, busbw) for size, busbw in top]
    return steps[-1][0] >= _LONG_US and all(
        after * after_us - before * before_us < mark_gb_per_s * (after_us - before_us)
        for (before_us, before), (after_us, after) in pairwise(steps)
    )


def _read_others(wire: Wire, curves: Mapping[Series, Points]) -> FabricReading | None:
    """Other curves cannot show that a fabric is good, but the best of them can show that it is broken."""
    readings = []
    for series, points in curves.items():
        ceiling = ceiling_gb_per_s(wire, series, algorithm_that_ran(series, points))
        if ceiling and bandwidths(points) and _is_long(series, points) and series.protocol not in ("ll", UNKNOWN):
            reading = FabricReading(
                series=series,
                size_bytes=max(bandwidths(points)),
                busbw_gb_per_s=max(bandwidths(points).values()),
                wire_gb_per_s=min(ceiling, wire_rate_gb_per_s(wire, series) or ceiling),
                fail_share=_OTHER_FAIL_SHARE / (2 if _through_pcie(wire, series) else 1),
                outcome="broken",
            )
            readings.append(reading)
    best = max(readings, key=lambda reading: reading.share, default=None)
    return best if best and best.share < best.fail_share and not wire.sockets else None


def spares_the_wire(series: Series) -> bool:
    """Whether NCCL, left to choose, can show nearly twice what the wire carries."""
    return series.collective == "all_reduce" and series.node_count == 2 and (series.ranks or 0) > 2


def _is_ring(series: Series, points: Points) -> bool:
    return algorithm_that_ran(series, points) == "ring" or series.collective in ("broadcast", "reduce")
