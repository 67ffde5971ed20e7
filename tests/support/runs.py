"""Made-up runs for tests and benchmarks. None of these figures is a measurement."""

import math
from datetime import UTC, datetime, timedelta

from nccl_sweep.components.analysis.analyze import prepare
from nccl_sweep.components.core.hardware.facts import Gpu, NodeFacts, Port
from nccl_sweep.components.core.types.cells import Measurement
from nccl_sweep.components.core.types.collectives import COLLECTIVES, bandwidths_gb_per_s
from nccl_sweep.components.model.plan import Plan
from nccl_sweep.components.model.record import Record

MIB, GIB = 1 << 20, 1 << 30
SIZES = [8 << power for power in range(31)]  # 8 B to 8 GiB
FIRST_NIGHT = datetime(2025, 1, 1, 2, tzinfo=UTC)


def cell(size, busbw=380.0, *, nodes=4, slower=1.0, collective="all_reduce", names=(), **fields):
    """Takes 30 us, plus the time to move `size` at `busbw`."""
    ranks = 8 * nodes
    time_us = (30 + size * COLLECTIVES[collective].bus_factor(ranks) / busbw / 1e3) * slower
    algbw, bus = bandwidths_gb_per_s(collective, size, time_us, ranks)
    figures = {"time_us": time_us, "algbw_gb_per_s": algbw, "busbw_gb_per_s": bus}
    shape = {"ranks": ranks, "node_count": nodes, "nodes": list(names)}
    return Measurement(collective=collective, size_bytes=size, timing="graph", **figures, **shape, **fields)


def sweep(busbw=380.0, *, sizes=SIZES, loss=None, rng=None, **fields):
    """`loss` is the lost share of the bandwidth, by size. `rng` adds 2% of noise at each size and 1% to the whole."""
    whole = rng.gauss(0, 0.01) if rng else 0

    def slower(size):
        return math.exp(whole + (rng.gauss(0, 0.02) if rng else 0)) / (1 - (loss or {}).get(size, 0))

    return [cell(size, busbw, slower=slower(size), **fields) for size in sizes]


def run(night=0, measurements=None, **fields):
    measurements = sweep() if measurements is None else measurements
    nodes = [f"n{index}" for index in range(measurements[0].node_count if measurements else 4)]
    defaults = {
        "run_id": f"night-{night}",
        "started_at": FIRST_NIGHT + timedelta(days=night),
        "cluster": "prod",
        "backend": "nccl",
        "engine": "torch",
        "ranks": 8 * len(nodes),
        "nodes": nodes,
    }
    return Record(**defaults | fields, measurements=measurements)


def node_facts(node, ports=8, rate=400.0, driver="570.1", firmware="28.41.1000"):
    return NodeFacts(
        node=node,
        driver=driver,
        gpus=[Gpu(index=index) for index in range(8)],
        ports=[
            Port(device=f"mlx5_{i}", port=1, kind="infiniband", state="ACTIVE", rate_gbit_per_s=rate, firmware=firmware)
            for i in range(ports)
        ],
    )


def on_infiniband(measurements, night=0, **facts):
    record = run(night, measurements, site={"fabric": "infiniband"})
    record.facts = [node_facts(node, **facts) for node in record.nodes]
    return record


def found(record, code):
    return [finding for finding in record.findings if finding.code == code]


def prepared(config):
    return prepare(Plan(run_id="r", started_at=FIRST_NIGHT, config=config))
