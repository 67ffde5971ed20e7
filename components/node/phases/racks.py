"""Where each node is, and each NVLink domain by itself."""

import asyncio

from ...core.hardware.topology import GROUP_LABEL, MNNVL, NVLINK_LABEL
from ...core.locate.pairing import RACK
from ...core.protocol.updates import Update
from ...core.sweep.grid import grid_sizes
from ...core.types.cells import Cell
from ...core.types.collectives import round_size
from ..coordinator.members import Node
from ..coordinator.pair_tests import failed
from ..coordinator.workers import Workers

_RACK_BYTES = 8 << 30  # the size that vendors publish
_TRIES = 3


async def place_nodes(workers: Workers) -> None:
    """What the configuration says goes first, then NVML, then the node's labels."""
    search = workers.job_spec.search
    for node in workers.nodes:
        gpus = node.facts.gpus if node.facts and workers.backend == "nccl" else None
        if domain := next((gpu.nvlink_domain for gpu in gpus or [] if gpu.nvlink_domain), None):
            node.labels[NVLINK_LABEL] = domain
        elif workers.backend != "nccl":
            node.labels.pop(NVLINK_LABEL, None)
        for label, listed in ((GROUP_LABEL, search.groups), (NVLINK_LABEL, search.nvlink_domains)):
            if place := next((place for place, names in listed.items() if node.name in names), None):
                node.labels[label] = place
    if not workers.racks() or workers.software.settings.get(MNNVL) == "0":
        for node in workers.nodes:
            node.labels.pop(NVLINK_LABEL, None)
    labels = (NVLINK_LABEL, GROUP_LABEL, *workers.job_spec.tier_labels)  # the nearest first
    places = {node.name: {key: node.labels[key] for key in labels if key in node.labels} for node in workers.nodes}
    workers.publish(Update(places={name: place for name, place in places.items() if place}))


async def measure_racks(workers: Workers) -> None:
    """All at once, since they share no link. Analysis judges the best try of each."""
    grid = workers.job_spec.grid
    size = max([size for size in grid_sizes(grid, workers.backend) if size <= _RACK_BYTES] or [_RACK_BYTES])
    cell = Cell(collective="all_reduce", size_bytes=max(4, round_size("all_reduce", size, "float32", 1)))

    async def measure(nodes: list[Node]) -> None:
        for _ in range(_TRIES):
            if any(map(failed, await workers.measure([cell], nodes, section="scaling_measurements", purpose=RACK))):
                return

    if racks := workers.racks():
        workers.announce("each rack")
        await asyncio.gather(*map(measure, racks.values()))
