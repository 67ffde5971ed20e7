"""Finding the slow or dead node, rail or link, and measuring once more without it."""

import asyncio
import dataclasses
import itertools
from statistics import median

from ...core.locate.blame import Background, blame
from ...core.locate.intermittent import INVOLVES
from ...core.locate.pairing import WITHOUT_BLAMED, Layout, Pair, Trial, pair_of
from ...core.locate.search import Outcome, advance, search
from ...core.protocol.updates import Update
from ...core.sweep.grid import grid_cells
from ...core.thresholds.slowdowns import FIXED_TESTS
from ...core.types.cells import Cell, Measurement
from ...core.types.findings import Finding
from ...core.types.formatting import format_size
from ..coordinator.members import Node
from ..coordinator.pair_tests import PairTests, failed
from ..coordinator.workers import Workers

_NO_GROUP = "(no group)"
# A quicker test shows latency, which differs with the number of switches between two sound nodes.
_SHOWS_BANDWIDTH_US = 500.0
_NODE_CODES = ("slow-node", "slow-rail", "dead-node", "dead-rail")


async def locate(gang: Workers) -> None:
    sections = gang.job_spec.sections
    always = sections["locate"] == "always" or sections["profile"] == "acceptance"
    if always and len(gang.nodes) < 2:
        message = "With one node there is no pair to test."
        gang.publish(Update(findings=[Finding(code="search", status="unknown", message=message)]))
    elif always or (sections["locate"] == "auto" and (gang.trouble or _has_odd_pair(gang))):
        hung = any(map(failed, gang.measurements["measurements"]))
        if await find_culprits(gang, None if hung else gang.trouble):
            await _measure_without_blamed(gang)


def unblamed(gang: Workers) -> list[Node]:
    blamed = {f.node for f in gang.findings if f.code in _NODE_CODES}
    return [node for node in gang.nodes if node.name not in blamed]


async def find_culprits(gang: Workers, slowness: str | None = None) -> bool:
    """Search the nodes that are not yet blamed. Whether any is now; a dead one leaves the gang."""
    nodes = unblamed(gang)
    if len(nodes) < 2:
        return False
    layout, tests = _layout(gang, nodes), PairTests(gang)
    outcome = await _search(gang, layout, tests)
    ends = [(name, f.rail) for f in outcome.faults if f.kind in ("node", "link") for name in f.names]
    ends += [(part.names[0], part.rail) for part in outcome.unsteady if part.recurs and not part.are_groups]
    views = dict(zip(ends, await asyncio.gather(*(tests.view(*end) for end in ends)), strict=True))
    background = Background(trouble=slowness, views=views, failures=tests.failures, findings=gang.findings)
    findings = blame(layout, outcome, background)
    if outcome.usual_gb_per_s and tests.cell.size_bytes / outcome.usual_gb_per_s / 1e3 < _SHOWS_BANDWIDTH_US:
        message = (
            f"Pair tests of {format_size(tests.cell.size_bytes)} show a dead node, but are too short for a slow one."
        )
        too_small = Finding(code="search", status="unknown", message=message, fix="Raise sweep.max_bytes.")
        findings = [finding for finding in findings if finding.code.startswith("dead-")] + [too_small]
    findings += _rails_left_out(nodes, layout.rails)
    gang.publish(Update(findings=gang.job_spec.policy.apply(findings)))
    dead = {finding.node for finding in findings if finding.code.startswith("dead-")}
    sound = unblamed(gang)
    for node in nodes:
        if node.name in dead:
            gang.exclude(node)
    return len(sound) < len(nodes)


def _rails_left_out(nodes: list[Node], rails: int) -> list[Finding]:
    if not (larger := [node.name for node in nodes if node.ranks > rails]):
        return []
    smallest = min(nodes, key=lambda node: node.ranks).name
    message = f"Rails from {rails} up were not tested on {len(larger)} nodes, since {smallest} does not have them."
    fix = "Run the nodes that have the same number of ranks by themselves."
    evidence = [f"{INVOLVES}{name}" for name in larger]
    return [Finding(code="search", status="unknown", message=message, fix=fix, evidence=evidence)]


def _has_odd_pair(gang: Workers) -> bool:
    """Among the pairs that every run measures. It only starts a search, which blames nobody for one result."""
    return any(map(failed, _fixed_pairs(gang))) or bool(_slow_pairs(gang))


def _fixed_pairs(gang: Workers) -> list[Measurement]:
    return [m for m in gang.measurements["pair_measurements"] if m.purpose == FIXED_TESTS]


def _slow_pairs(gang: Workers) -> list[Pair]:
    """The slowest first."""
    timed = sorted((m.time_us, pair_of(*m.nodes)) for m in _fixed_pairs(gang) if m.usable and m.time_us)
    if len(timed) < 2 or median(time_us for time_us, _ in timed) < _SHOWS_BANDWIDTH_US:
        return []
    min_loss: float = gang.job_spec.sections["search"]["min_loss_percent"] / 100
    return [pair for time_us, pair in reversed(timed) if timed[len(timed) // 4][0] / time_us < 1 - min_loss]


def _layout(gang: Workers, nodes: list[Node]) -> Layout:
    settings = gang.job_spec.sections["search"]
    label, listed = settings["topology_label"], settings["groups"]
    known = {name: group for group, names in listed.items() for name in names}
    known |= {node.name: node.labels[label] for node in nodes if label in node.labels}
    if (label or listed) and (strays := [node.name for node in nodes if node.name not in known]):
        lack = f"lack the label {label}" if label else "are not in search.groups"
        message = f"{len(strays)} of {len(nodes)} nodes, such as {strays[0]}, {lack}; they count as one group."
        fix = "Give each node its group, or a slow uplink may be blamed on the nodes behind it."
        gang.publish(Update(findings=[Finding(code="search", status="unknown", message=message, fix=fix)]))
    return Layout(
        names=[node.name for node in nodes],
        rails=min(node.ranks for node in nodes),
        group_of={node.name: known.get(node.name, _NO_GROUP) for node in nodes},
        thorough=settings["thorough"],
        min_loss=settings["min_loss_percent"] / 100,
    )


async def _search(gang: Workers, layout: Layout, tests: PairTests) -> Outcome:
    steps, numbers = search(layout, _slow_pairs(gang)), itertools.count(1)
    step: list[Trial] | Outcome = next(steps)
    while not isinstance(step, Outcome):
        gang.announce(f"testing pairs, round {next(numbers)}")
        results = await tests.run(step)
        # In a thread, so that heartbeats go on while thousands of results are weighed.
        step = await asyncio.to_thread(advance, steps, results)
    return step


async def _measure_without_blamed(gang: Workers) -> None:
    nodes = unblamed(gang)
    if (ranks := sum(node.ranks for node in nodes)) < 2:
        return
    gang.announce("without the blamed nodes")
    cells = _telling_cells(gang, ranks)
    results = await gang.measure(cells, nodes, section="scaling_measurements", purpose=WITHOUT_BLAMED)
    if results and all(not failed(m) for m in results) and (usable := [m for m in results if m.usable]):
        largest = max(usable, key=lambda m: (m.collective == usable[0].collective, m.size_bytes))
        message = (
            f"Without the blamed nodes, the other {len(nodes)} get {largest.busbw_gb_per_s or 0:.3g} GB/s in "
            f"{largest.collective} of {format_size(largest.size_bytes)}{_before(gang, largest)}."
        )
        gang.publish(Update(findings=[Finding(code="blame-removed", status="pass", message=message)]))


def _telling_cells(gang: Workers, ranks: int) -> list[Cell]:
    """The top of the sweep's first curve, and the whole of each curve that has a floor."""
    cells = grid_cells(gang.job_spec.grid, gang.backend, ranks)
    first = [c for c in cells if dataclasses.replace(c, size_bytes=cells[0].size_bytes) == cells[0]]
    floored = {(limit.collective, limit.algorithm, "default") for limit in gang.job_spec.reference.floors}
    return [c for c in cells if c in first[-3:] or (c.collective, c.algorithm, c.protocol) in floored]


def _before(gang: Workers, after: Measurement) -> str:
    def kind(m: Measurement) -> tuple[object, ...]:
        # Some collectives round their sizes by the number of ranks.
        return m.collective, m.dtype, m.in_place, m.algorithm, m.protocol, round(m.size_bytes / after.size_bytes, 1)

    before = next((m for m in gang.measurements["measurements"] if m.usable and kind(m) == kind(after)), None)
    if not (before and before.busbw_gb_per_s and after.busbw_gb_per_s):
        return ", which the whole gang did not finish"
    return f"; with them it was {before.busbw_gb_per_s:.3g} ({after.busbw_gb_per_s / before.busbw_gb_per_s - 1:+.0%})"
