"""GB200 racks whose bandwidths are made up, under node 0's real phases and the real analysis."""

import asyncio
import random
from datetime import UTC, datetime
from pathlib import Path

from nccl_sweep.components.analysis.analyze import analyze
from nccl_sweep.components.core.hardware.facts import Gpu, NodeFacts
from nccl_sweep.components.core.protocol.updates import Participants, Update
from nccl_sweep.components.core.types.cells import Measurement
from nccl_sweep.components.core.types.collectives import bandwidths_gb_per_s
from nccl_sweep.components.core.types.software import Software
from nccl_sweep.components.model.loading import parse_config
from nccl_sweep.components.model.plan import Plan
from nccl_sweep.components.model.recorder import Recorder, new_record
from nccl_sweep.components.node.coordinator.members import Node
from nccl_sweep.components.node.coordinator.workers import Workers
from nccl_sweep.components.node.phases import locate, racks

RACK_GB_PER_S, NVLINK_GB_PER_S, NIC_GB_PER_S = 850, 600, 47


class Racks(Workers):
    """`nvlink` and `nics` give the share of its speed that a node has, and `uplinks` that of a rack."""

    def __init__(self, sizes, seed=1, settings=()):
        expect = ["expect.rdma_ports=4", "expect.rdma_rate_gbit_per_s=400", "sweep.min_bytes=8G", *settings]
        plan = Plan(run_id="racks", started_at=datetime.now(UTC), config=parse_config("", "test", expect))
        self.rack = {f"r{rack}n{node}": rack for rack, size in enumerate(sizes) for node in range(size)}
        nodes = [
            Node(index=i, name=name, address="", gpus=4, ranks=4, channel=None) for i, name in enumerate(self.rack)
        ]
        for node in nodes:
            node.facts = NodeFacts(node=node.name, gpus=[Gpu(index=0, nvlink_domain=f"u{self.rack[node.name]}.1")])
        self._recorder = Recorder(new_record(plan), Path())
        self.record, self._recorder.save = self._recorder.record, lambda: None
        super().__init__(plan.job_spec(1), nodes, self._recorder.apply)
        self.nvlink, self.nics, self.uplinks, self._rng = {}, {}, {}, random.Random(seed)

    async def on_nodes(self, *_, **__):
        return {}

    async def measure(self, cells, nodes=None, *, section, rail=None, purpose=None, variant=None, variables=None, **_):
        names = [node.name for node in nodes or self.nodes]
        spanned = {self.rack[name] for name in names}
        speed = min(self.nvlink.get(name, 1) for name in names) * (RACK_GB_PER_S if rail is None else NVLINK_GB_PER_S)
        if len(spanned) > 1 or variables:
            shares = [self.nics.get(name, 1) for name in names]
            shares += [self.uplinks.get(rack, 1) for rack in spanned if len(spanned) > 1]
            speed = min(shares) * NIC_GB_PER_S * (1 if rail is not None else 8)
        ranks, size = len(names) * (4 if rail is None else 1), cells[0].size_bytes
        time_us = bandwidths_gb_per_s("all_reduce", size, 1, ranks)[1] / speed * self._rng.lognormvariate(0, 0.02)
        algbw, busbw = bandwidths_gb_per_s("all_reduce", size, time_us, ranks)
        where = {"ranks": ranks, "node_count": len(names), "nodes": names, "rail": rail}
        figures = {"time_us": time_us, "algbw_gb_per_s": algbw, "busbw_gb_per_s": busbw}
        m = Measurement(collective="all_reduce", size_bytes=size, purpose=purpose, variant=variant, **where, **figures)
        self.publish(Update(measurements={section: [m]} if section else {}))
        return [m]

    def run(self):
        async def phases():
            await racks.place_nodes(self)
            await self.measure([locate._telling_cells(self, 8)[0]], section="measurements")
            await racks.measure_racks(self)
            await locate.locate(self)

        everyone = Participants(
            backend="nccl", engine="nccl", nodes=list(self.rack), ranks=4 * len(self.rack), planned_cells=1
        )
        self.publish(Update(participants=everyone, software=Software(gpu="NVIDIA GB200"), complete=True))
        asyncio.run(phases())
        return analyze(self.record)
