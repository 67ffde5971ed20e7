"""Finding the slow or dead node, rail or link, and measuring once more without it."""

import asyncio
import dataclasses
import itertools
from collections.abc import Generator
from statistics import median

from ...core.hardware.topology import GROUP_LABEL, NVLINK_LABEL, tiers
from ...core.locate.blame import Background, blame, over_nvlink
from ...core.locate.pairing import WITHOUT_BLAMED, Layout, Pair, Round, Trial, pair_of
from ...core.locate.search import Outcome, advance, search
from ...core.protocol.updates import Update
from ...core.sweep.grid import grid_cells
from ...core.thresholds.slowdowns import FIXED_TESTS
from ...core.types.cells import Cell, Measurement
from ...core.types.findings import Finding
from ...core.types.formatting import format_size
from ...core.types.registry import new_finding
from ..coordinator.members import Node
from ..coordinator.pair_tests import PairTests, failed
from ..coordinator.workers import Workers

# A quicker test shows latency, which differs with the number of switches between two healthy nodes.
_SHOWS_BANDWIDTH_US = 500.0
_NODE_CODES = ("slow-node", "slow-rail", "dead-node", "dead-rail")


async def locate(workers: Workers) -> None:
    job_spec = workers.job_spec
    always = job_spec.locate == "always" or job_spec.acceptance is not None
    if always and len(workers.nodes) < 2:
        message = "With one node there is no pair to test."
        workers.publish(Update(findings=[new_finding("search", message, fix="")]))
    elif always or (job_spec.locate == "auto" and (workers.search_reason or workers.racks() or _has_odd_pair(workers))):
        hung = any(map(failed, workers.measurements["measurements"]))
        if await find_culprits(workers, None if hung else workers.search_reason):
            await _measure_without_blamed(workers)


def unblamed(workers: Workers) -> list[Node]:
    blamed = {f.node for f in workers.findings if f.code in _NODE_CODES}
    return [node for node in workers.nodes if node.name not in blamed]


async def find_culprits(workers: Workers, slowness: str | None = None) -> bool:
    """Search the nodes that are not yet blamed. Whether any is now; a dead one leaves the job."""
    nodes = unblamed(workers)
    if len(nodes) < 2:
        return False
    # In a rack, NVLink is many times faster than the NICs and hides them, so each is searched by itself.
    racks = workers.racks(nodes)
    inside = await asyncio.gather(*(_search_rack(workers, name, members) for name, members in racks.items()))
    findings = [finding for own in inside for finding in own]
    layout = _layout(workers, nodes)
    findings += await _findings(
        workers, layout, PairTests(workers, bool(racks)), None if racks else slowness, not racks
    )
    findings += _rails_left_out(nodes, layout.rails)
    workers.publish(Update(findings=workers.job_spec.policy.apply(findings)))
    dead = {finding.node for finding in findings if finding.code.startswith("dead-")}
    healthy = unblamed(workers)
    for node in nodes:
        if node.name in dead:
            workers.exclude(node)
    return len(healthy) < len(nodes)


async def _search_rack(workers: Workers, name: str, nodes: list[Node]) -> list[Finding]:
    findings = await _findings(workers, plain_layout(workers, nodes), PairTests(workers), None, True)
    return [over_nvlink(finding, name) for finding in findings if finding.status != "pass"]


async def _findings(
    workers: Workers, layout: Layout, tests: PairTests, slowness: str | None, like_the_sweep: bool
) -> list[Finding]:
    noticed = [pair for pair in _slow_pairs(workers) if like_the_sweep and set(pair) <= set(layout.names)]
    outcome = await run_rounds(workers, search(layout, noticed), tests)
    ends = [(name, f.rail) for f in outcome.faults if f.kind in ("node", "link") for name in f.names]
    ends += [(part.names[0], part.rail) for part in outcome.intermittent if part.recurs and not part.are_groups]
    views = dict(zip(ends, await asyncio.gather(*(tests.view(*end) for end in ends)), strict=True))
    background = Background(slowness=slowness, views=views, failures=tests.failures, findings=workers.findings)
    findings = blame(layout, outcome, background)
    if outcome.usual_gb_per_s and tests.cell.size_bytes / outcome.usual_gb_per_s / 1e3 < _SHOWS_BANDWIDTH_US:
        message = (
            f"Pair tests of {format_size(tests.cell.size_bytes)} show a dead node, but are too short for a slow one."
        )
        too_small = new_finding("search", message, fix="Raise sweep.max_bytes.")
        findings = [finding for finding in findings if finding.code.startswith("dead-")] + [too_small]
    return findings


def _rails_left_out(nodes: list[Node], rails: int) -> list[Finding]:
    if not (larger := [node.name for node in nodes if node.ranks > rails]):
        return []
    smallest = min(nodes, key=lambda node: node.ranks).name
    message = f"Rails from {rails} up were not tested on {len(larger)} nodes, since {smallest} does not have them."
    fix = "Run the nodes that have the same number of ranks by themselves."
    return [new_finding("search", message, fix=fix, nodes=larger)]


def _has_odd_pair(workers: Workers) -> bool:
    """Among the pairs that every run measures. It only starts a search, which blames nobody for one result."""
    return any(map(failed, _fixed_pairs(workers))) or bool(_slow_pairs(workers))


def _fixed_pairs(workers: Workers) -> list[Measurement]:
    return [m for m in workers.measurements["pair_measurements"] if m.purpose == FIXED_TESTS]


def _slow_pairs(workers: Workers) -> list[Pair]:
    """The slowest first."""
    timed = sorted((m.time_us, pair_of(*m.nodes)) for m in _fixed_pairs(workers) if m.usable and m.time_us)
    if len(timed) < 2 or median(time_us for time_us, _ in timed) < _SHOWS_BANDWIDTH_US:
        return []
    min_slowdown = workers.job_spec.search.min_loss_percent / 100
    return [pair for time_us, pair in reversed(timed) if timed[len(timed) // 4][0] / time_us < 1 - min_slowdown]


def plain_layout(workers: Workers, nodes: list[Node]) -> Layout:
    settings = workers.job_spec.search
    return Layout(
        names=[node.name for node in nodes],
        rails=min(node.ranks for node in nodes),
        thorough=settings.thorough,
        min_slowdown=settings.min_loss_percent / 100,
    )


def _layout(workers: Workers, nodes: list[Node]) -> Layout:
    """Where nothing else says how the network is built, a rack's nodes are taken to share their switches."""
    labels = [GROUP_LABEL] if workers.job_spec.search.groups else workers.job_spec.tier_labels
    labels = labels or [NVLINK_LABEL] * bool(workers.racks(nodes))
    if labels and (strays := [node.name for node in nodes if labels[0] not in node.labels]):
        lack = "are not in search.groups" if labels == [GROUP_LABEL] else f"lack the label {labels[0]}"
        message = f"{len(strays)} of {len(nodes)} nodes, such as {strays[0]}, {lack}; they count as one group."
        fix = "Give each node its group, or a slow uplink may be blamed on the nodes behind it."
        workers.publish(Update(findings=[new_finding("search", message, fix=fix)]))
    nearest, *wider = tiers({node.name: node.labels for node in nodes}, labels) or [{}]
    return dataclasses.replace(plain_layout(workers, nodes), group_of=nearest, wider=wider)


async def run_rounds(workers: Workers, steps: Generator[list[Trial], Round, Outcome], tests: PairTests) -> Outcome:
    numbers = itertools.count(1)
    step: list[Trial] | Outcome = next(steps)
    while not isinstance(step, Outcome):
        workers.announce(f"testing pairs, round {next(numbers)}")
        results = await tests.run(step)
        # In a thread, so that heartbeats go on while thousands of results are weighed.
        step = await asyncio.to_thread(advance, steps, results)
    return step


async def _measure_without_blamed(workers: Workers) -> None:
    nodes = unblamed(workers)
    if (ranks := sum(node.ranks for node in nodes)) < 2:
        return
    workers.announce("without the blamed nodes")
    cells = _telling_cells(workers, ranks)
    results = await workers.measure(cells, nodes, section="scaling_measurements", purpose=WITHOUT_BLAMED)
    if results and all(not failed(m) for m in results) and (usable := [m for m in results if m.usable]):
        largest = max(usable, key=lambda m: (m.collective == usable[0].collective, m.size_bytes))
        message = (
            f"Without the blamed nodes, the other {len(nodes)} get {largest.busbw_gb_per_s or 0:.3g} GB/s in "
            f"{largest.collective} of {format_size(largest.size_bytes)}{_before(workers, largest)}."
        )
        workers.publish(Update(findings=[new_finding("blame-removed", message)]))


def _telling_cells(workers: Workers, ranks: int) -> list[Cell]:
    """The top of the sweep's first curve, and the whole of each curve that has a floor."""
    cells = grid_cells(workers.grid, workers.backend, ranks)
    first = [c for c in cells if dataclasses.replace(c, size_bytes=cells[0].size_bytes) == cells[0]]
    floored = {(limit.collective, limit.algorithm, "default") for limit in workers.job_spec.reference.floors}
    return [c for c in cells if c in first[-3:] or (c.collective, c.algorithm, c.protocol) in floored]


def _before(workers: Workers, after: Measurement) -> str:
    def kind(m: Measurement) -> tuple[object, ...]:
        # Some collectives round their sizes by the number of ranks.
        return m.collective, m.dtype, m.in_place, m.algorithm, m.protocol, round(m.size_bytes / after.size_bytes, 1)

    before = next((m for m in workers.measurements["measurements"] if m.usable and kind(m) == kind(after)), None)
    if not (before and before.busbw_gb_per_s and after.busbw_gb_per_s):
        return ", which the whole job did not finish"
    return f"; with them it was {before.busbw_gb_per_s:.3g} ({after.busbw_gb_per_s / before.busbw_gb_per_s - 1:+.0%})"
