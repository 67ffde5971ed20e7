"""Synthetic records. Every figure here comes from a formula; none is a measurement."""

import random
from datetime import UTC, datetime, timedelta

from nccl_sweep.components.core.hardware.facts import Gpu, NodeFacts, Port
from nccl_sweep.components.core.types.cells import Measurement
from nccl_sweep.components.core.types.collectives import bandwidths_gb_per_s
from nccl_sweep.components.core.types.findings import Finding
from nccl_sweep.components.core.types.software import Software
from nccl_sweep.components.model.record import Record, Site
from nccl_sweep.components.model.verdict import settle

STARTED = datetime(2025, 3, 1, 2, 0, tzinfo=UTC)
SIZES = [8 << power for power in range(31)]
# Latency in microseconds, and bus bandwidth at the plateau in GB/s.
ALGORITHMS = {"ring": (90, 370), "tree": (30, 250)}


def cell(size_bytes=1 << 20, time_us=100.0, collective="all_reduce", ranks=16, **fields):
    algbw, busbw = bandwidths_gb_per_s(collective, size_bytes, time_us, ranks)
    figures = {"time_us": time_us, "algbw_gb_per_s": algbw, "busbw_gb_per_s": busbw, "wrong": 0}
    figures = figures if fields.get("status", "ok") == "ok" else {}
    return Measurement(collective=collective, size_bytes=size_bytes, ranks=ranks, **figures | fields)


def forced(algorithm, time_us, **fields):
    return cell(time_us=time_us, **{"algorithm": algorithm, "observed_algorithm": algorithm} | fields)


def record(measurements=(), findings=(), **fields):
    defaults = {
        "run_id": "synthetic-1", "cluster": "synthetic", "backend": "nccl", "engine": "torch", "ranks": 16,
        "nodes": ["a", "b"], "started_at": STARTED, "finished_at": STARTED + timedelta(minutes=5),
    }  # fmt: skip
    return settle(Record(measurements=list(measurements), findings=list(findings), **defaults | fields))


def sweep(ranks, collectives=("all_reduce",), speed=1.0, seed=0, **fields):
    noise = random.Random(seed)
    cells = []
    for collective in collectives:
        choices = list(ALGORITHMS) if collective == "all_reduce" else ["ring"]
        for size in SIZES:
            bus_bytes = bandwidths_gb_per_s(collective, size, 1.0, ranks)[1]
            times = {name: ALGORITHMS[name][0] + bus_bytes / ALGORITHMS[name][1] / speed for name in choices}
            for asked in ("default", *choices):
                ran = asked if asked != "default" else choices[-1] if size < 256 << 20 else "ring"
                time_us = times[ran] * noise.gauss(1, 0.01)
                spread = {"time_min_us": time_us * 0.97, "time_max_us": time_us * 1.05, "time_stdev_us": time_us / 70}
                logged = {"observed_algorithm": ran, "observed_protocol": "ll" if size < 1 << 20 else "simple"}
                cells.append(
                    cell(size, time_us, collective, ranks, algorithm=asked, timing="graph", **logged | spread | fields)
                )
    return cells


def node_facts(node):
    gpus = [Gpu(index=i, name="H100 (synthetic)", serial=f"{node}-{i}") for i in range(8)]
    port = {"port": 1, "kind": "infiniband", "state": "ACTIVE", "rate_gbit_per_s": 400, "firmware": "28.39.1002"}
    return NodeFacts(node=node, driver="550.90", gpus=gpus, ports=[Port(device=f"mlx5_{i}", **port) for i in range(8)])


def pair_cells(nodes, slow):
    """Two rounds of pairs on eight rails. `slow` maps (node, rail) to its share of the usual speed."""
    noise = random.Random(1)
    rounds = [list(zip(order[::2], order[1::2], strict=False)) for order in (nodes, nodes[1:] + nodes[:1])]
    return [
        cell(256 << 20, 5600 * noise.gauss(1, 0.01) / share, ranks=2, nodes=list(pair), node_count=2, rail=rail)
        for pairs in rounds
        for pair in pairs
        for rail in range(8)
        if (share := min(slow.get((node, rail), 1) for node in pair))
    ]


def large_record(node_count, collectives=("all_reduce",)):
    """Nodes of 8 GPUs: one slow node, one slow rail, and a fault that nine in ten share."""
    nodes = [f"gpu-{index}" for index in range(node_count)]
    slow = {(nodes[-3], rail): 0.7 for rail in range(8)} | {(nodes[1], 4): 0.52}
    findings = [
        Finding(code="slow-rail", status="fail", node=nodes[1], device="mlx5_4", fix="Reseat or replace its cable.",
                message="Rail 4 reaches 52% of its peers.", evidence=["symbol_error grew by 3,000 during the test"]),
        Finding(code="slow-node", status="fail", node=nodes[-3], message="Reaches 70% of its peers.", fix="Drain it."),
        *(Finding(code="pcie-acs", status="warn", node=node, device=f"gpu{gpu}", fix="Turn ACS off in the firmware.",
                  message=f"ACS is on at bridge {index}:{gpu}; expected off.")
          for index, node in enumerate(nodes[: node_count * 9 // 10]) for gpu in range(8)),
        *(Finding(code=f"check-{check}", status="pass" if check else "unknown", node=node, message="Looked at.")
          for node in nodes for check in range(20)),
    ]  # fmt: skip
    return record(
        sweep(8 * node_count, collectives),
        findings,
        nodes=nodes,
        selected_nodes=nodes,
        ranks=8 * node_count,
        site=Site(launcher="job", fabric="infiniband"),
        config={"fabric": "infiniband"},
        software=Software(nccl="2.27.3", transport="ib", gpudirect=True, settings={"NCCL_IB_HCA": "mlx5"}),
        facts=[node_facts(node) for node in nodes],
        pair_measurements=pair_cells(nodes, slow),
        node_measurements=[cell(256 << 20, 1000, ranks=8, nodes=[n], node_count=1, purpose="shapes") for n in nodes],
    )
