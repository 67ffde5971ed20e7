"""Tests that are the same every night, however many nodes are free; and the smaller node counts."""

import asyncio
from collections.abc import Sequence

from ...core.sweep.grid import grid_cells, grid_sizes
from ...core.thresholds.slowdowns import FIXED_TESTS, SCALING, fixed_tests_of
from ...core.types.cells import Cell, Section
from ...core.types.collectives import round_size
from ..coordinator.members import Node
from ..coordinator.workers import Workers

_FIXED_TEST_BYTES = 1 << 30  # near the plateau of the fastest fabrics, and still over in a moment


async def run_fixed_tests(workers: Workers) -> None:
    """After a hang the search tests nodes and pairs itself, with longer timeouts."""
    if len(workers.nodes) < 2 or any(m.status in ("timeout", "error") for m in workers.measurements["measurements"]):
        return
    measured = {m.nodes[0] for m in fixed_tests_of(workers.measurements["node_measurements"])}
    alone = [[node] for node in workers.nodes if node.ranks > 1 and node.name not in measured]
    workers.announce("each node and pair")
    await _measure_at_once(workers, alone, "default", "node_measurements")
    # Ring, since on two nodes NCCL would choose an algorithm that hides a slow wire.
    algorithm = "ring" if workers.backend == "nccl" else "default"
    places = _by_place(workers.nodes)
    pairs = [nodes[start : start + 2] for nodes in places for start in range(0, len(nodes) - 1, 2)]
    odd_ones = [nodes[-2:] for nodes in places if len(nodes) % 2 and len(nodes) > 1]
    # Of three, the middle one is in both of those pairs. Were it slow, no pair would stand out without the third.
    third_sides = [nodes[::2] for nodes in places if len(nodes) == 3]
    for groups in (pairs, odd_ones, third_sides):
        await _measure_at_once(workers, groups, algorithm, "pair_measurements")
    await _sweep_node_counts(workers)


def _by_place(nodes: Sequence[Node]) -> list[list[Node]]:
    """A pair that crossed racks tonight would look slower than its history, through no fault of either node."""
    places: dict[frozenset[tuple[str, str]], list[Node]] = {}
    for node in nodes:
        places.setdefault(frozenset(node.labels.items()), []).append(node)
    return list(places.values()) if len(places) < len(nodes) else [list(nodes)]


async def _measure_at_once(
    workers: Workers, groups: Sequence[Sequence[Node]], algorithm: str, section: Section
) -> None:
    grid = workers.job_spec.grid
    largest = max(
        [size for size in grid_sizes(grid, workers.backend) if size <= _FIXED_TEST_BYTES] or [_FIXED_TEST_BYTES]
    )
    if size := round_size("all_reduce", largest, "float32", 1):
        cell = Cell(collective="all_reduce", size_bytes=size, algorithm=algorithm)
        await asyncio.gather(
            *(workers.measure([cell], group, section=section, purpose=FIXED_TESTS) for group in groups)
        )


async def _sweep_node_counts(workers: Workers) -> None:
    """One after another, so that they do not compete for the switches."""
    asked = workers.job_spec.grid.node_counts
    counts = [1 << power for power in range(1, len(workers.nodes).bit_length())] if asked == "doubling" else asked
    counts = sorted({count for count in counts if count < len(workers.nodes)})
    for done, count in enumerate(counts):
        workers.announce("other node counts", done, len(counts))
        nodes = workers.nodes[:count]
        cells = grid_cells(workers.grid, workers.backend, sum(node.ranks for node in nodes))
        if len(await workers.measure(cells, nodes, section="scaling_measurements", purpose=SCALING)) < len(cells):
            workers.complete = False
