"""Shapes that are the same every night, however many nodes are free; and the smaller node counts."""

import asyncio
from collections.abc import Sequence

from ...core.sweep.grid import grid_cells, grid_sizes
from ...core.thresholds.slowdowns import FIXED_TESTS, SCALING, fixed_tests_of
from ...core.types.cells import Cell, Section
from ...core.types.collectives import round_size
from ..coordinator.members import Node
from ..coordinator.workers import Workers

_SHAPE_BYTES = 1 << 30  # near the plateau of the fastest fabrics, and still over in a moment


async def measure_shapes(gang: Workers) -> None:
    """After a hang the search tests nodes and pairs itself, with more patience than a hung shape would deserve."""
    if len(gang.nodes) < 2 or any(m.status in ("timeout", "error") for m in gang.measurements["measurements"]):
        return
    measured = {m.nodes[0] for m in fixed_tests_of(gang.measurements["node_measurements"])}
    alone = [[node] for node in gang.nodes if node.ranks > 1 and node.name not in measured]
    gang.announce("each node and pair")
    await _measure_at_once(gang, alone, "default", "node_measurements")
    # Ring, since on two nodes NCCL would choose an algorithm that hides a slow wire.
    algorithm = "ring" if gang.backend == "nccl" else "default"
    places = _by_place(gang.nodes)
    pairs = [nodes[start : start + 2] for nodes in places for start in range(0, len(nodes) - 1, 2)]
    odd_ones = [nodes[-2:] for nodes in places if len(nodes) % 2 and len(nodes) > 1]
    # Of three, the middle one is in both of those pairs. Were it slow, no pair would stand out without the third.
    third_sides = [nodes[::2] for nodes in places if len(nodes) == 3]
    for teams in (pairs, odd_ones, third_sides):
        await _measure_at_once(gang, teams, algorithm, "pair_measurements")
    await _sweep_node_counts(gang)


def _by_place(nodes: Sequence[Node]) -> list[list[Node]]:
    """A pair that crossed racks tonight would look slower than its history, through no fault of either node."""
    places: dict[frozenset[tuple[str, str]], list[Node]] = {}
    for node in nodes:
        places.setdefault(frozenset(node.labels.items()), []).append(node)
    return list(places.values())


async def _measure_at_once(gang: Workers, teams: Sequence[Sequence[Node]], algorithm: str, section: Section) -> None:
    grid = gang.job_spec.grid
    largest = max([size for size in grid_sizes(grid, gang.backend) if size <= _SHAPE_BYTES] or [_SHAPE_BYTES])
    if size := round_size("all_reduce", largest, "float32", 1):
        cell = Cell(collective="all_reduce", size_bytes=size, algorithm=algorithm)
        await asyncio.gather(*(gang.measure([cell], team, section=section, purpose=FIXED_TESTS) for team in teams))


async def _sweep_node_counts(gang: Workers) -> None:
    """One after another, so that they do not compete for the switches."""
    asked = gang.job_spec.grid.node_counts
    counts = [1 << power for power in range(1, len(gang.nodes).bit_length())] if asked == "doubling" else asked
    counts = sorted({count for count in counts if count < len(gang.nodes)})
    for done, count in enumerate(counts):
        gang.announce("other node counts", done, len(counts))
        nodes = gang.nodes[:count]
        cells = grid_cells(gang.job_spec.grid, gang.backend, sum(node.ranks for node in nodes))
        if len(await gang.measure(cells, nodes, section="scaling_measurements", purpose=SCALING)) < len(cells):
            gang.complete = False
