"""Acceptance, after the search: the absolute floors, and then a long load on the nodes that are still in."""

import asyncio
import time
from collections.abc import Iterator
from statistics import median

from ...core.locate.acceptance import Heat, best_alone, best_by_rail, sag, second_chances
from ...core.locate.pairing import FLOOR, SOAK
from ...core.protocol.job_spec import Acceptance
from ...core.protocol.updates import Update
from ...core.types.cells import Cell, Measurement
from ...core.types.findings import Finding
from ...core.types.registry import new_finding
from ...preflight.counters import judge_growth
from ..agent.traffic import look
from ..coordinator.members import Node
from ..coordinator.pair_tests import PairTests, failed, plateau_cell
from ..coordinator.workers import Workers
from .locate import find_culprits, unblamed

_TRIES = 2  # for a node under a floor, after its first result
_SLICE_S = 20.0  # between looks at the temperatures
_LEAST_SLICES, _MOST_SLICES = 6, 120
_MOST_SOAKS = 3
_LARGEST_ALONE_BYTES = 4 << 30  # NVLink needs far larger messages than a NIC to reach its plateau


async def soak(workers: Workers) -> None:
    settings = workers.job_spec.acceptance
    if settings is None:
        return
    await _hold_nodes_to(workers, settings.min_node_busbw_gb_per_s)
    await _hold_rails_to(workers, settings.min_rail_busbw_gb_per_s)
    for left in reversed(range(_MOST_SOAKS if settings.soak_s else 0)):
        nodes = unblamed(workers)
        if sum(node.ranks for node in nodes) < 2:
            return
        verdict = await _soak(workers, nodes, settings)
        # The search runs while the nodes are still hot. If it names some, the others start afresh without them.
        if verdict.status == "pass" or not await find_culprits(workers) or not left:
            workers.publish(Update(findings=[verdict]))
            return


async def _hold_nodes_to(workers: Workers, floor_gb_per_s: float | None) -> None:
    if not floor_gb_per_s:
        return
    swept = [m.size_bytes for m in workers.measurements["measurements"] if m.size_bytes <= _LARGEST_ALONE_BYTES]
    cell = Cell(collective="all_reduce", size_bytes=max([plateau_cell(workers).size_bytes, *swept]) // 4 * 4)

    def under() -> list[Node]:
        best = best_alone(workers.measurements["node_measurements"])
        return [node for node in workers.nodes if node.ranks > 1 and best.get(node.name, 0) < floor_gb_per_s]

    for _ in range(_TRIES):
        await asyncio.gather(
            *(workers.measure([cell], [n], section="node_measurements", purpose=FLOOR) for n in under())
        )
    best = best_alone(workers.measurements["node_measurements"])
    findings = [_below(n.name, None, best[n.name], floor_gb_per_s) for n in under() if n.name in best]
    workers.publish(Update(findings=findings))


async def _hold_rails_to(workers: Workers, floor_gb_per_s: float | None) -> None:
    if not floor_gb_per_s:
        return
    names, tests = {node.name for node in unblamed(workers)}, PairTests(workers, nvlink_off=bool(workers.racks()))

    def best() -> dict[str, dict[int, float]]:
        return {n: rails for n, rails in best_by_rail(workers.measurements["pair_measurements"]).items() if n in names}

    for _ in range(_TRIES):
        await tests.run(second_chances(best(), floor_gb_per_s))
    under = [(name, rail, value) for name, rails in best().items() for rail, value in rails.items()]
    findings = [_below(name, rail, value, floor_gb_per_s) for name, rail, value in under if value < floor_gb_per_s]
    workers.publish(Update(findings=findings))


def _below(name: str, rail: int | None, gb_per_s: float, floor_gb_per_s: float) -> Finding:
    where = "By itself it" if rail is None else "With its best partner, this rail"
    return new_finding(
        "node-below-floor",
        f"{where} gets {gb_per_s:.3g} GB/s at best; acceptance asks for {floor_gb_per_s:g}.",
        node=name,
        device=None if rail is None else f"rail {rail}",
    )


async def _soak(workers: Workers, nodes: list[Node], settings: Acceptance) -> Finding:
    soak_s, heat = settings.soak_s, Heat(settings.max_temperature_c)
    slice_s = max(min(_SLICE_S, soak_s / _LEAST_SLICES), soak_s / _MOST_SLICES)
    cell, repeats = plateau_cell(workers), 1
    first = last = await workers.on_nodes(look, nodes=nodes)
    slices: list[Measurement] = []
    started = time.monotonic()
    while (begun_s := time.monotonic() - started) < soak_s or len(slices) < _LEAST_SLICES:
        workers.announce("soak", min(int(begun_s), int(soak_s)), int(soak_s), max(0, soak_s - begun_s))
        slices.append(await _slice(workers, nodes, [cell] * repeats))
        took_s = time.monotonic() - started - begun_s
        repeats = max(1, min(8 * repeats, round(repeats * slice_s / took_s)))
        last = await workers.on_nodes(look, nodes=nodes)
        for name, snapshot in last.items():
            heat.add(name, snapshot)
        if not slices[-1].usable:
            break
    findings = list(heat.findings())
    for node in nodes:
        if node.facts and node.name in first and node.name in last:
            findings += judge_growth(node.facts, first[node.name], last[node.name], workers.job_spec.policy)
    workers.publish(Update(findings=[*findings, *_unread_temperatures(nodes, heat)]))
    return _verdict(slices, time.monotonic() - started, heat, settings.max_soak_loss_percent / 100)


async def _slice(workers: Workers, nodes: list[Node], cells: list[Cell]) -> Measurement:
    """Its median cell stands for it, or the first that failed. Short operations are measured deeply, to keep the
    links busy for most of the time."""
    quick = any(m.usable and (m.time_us or 0) < 25_000 for m in workers.measurements["repeat_measurements"][-1:])
    results = await workers.measure(cells, nodes, section=None, purpose=SOAK, depth="thorough" if quick else None)
    middle = sorted(results, key=lambda m: m.time_us or 0)[len(results) // 2]
    kept = next(filter(failed, results), middle)
    workers.publish(Update(measurements={"repeat_measurements": [kept]}))
    return kept


def _unread_temperatures(nodes: list[Node], heat: Heat) -> Iterator[Finding]:
    read = {name for name, _ in heat.hottest_c}
    for node in nodes if heat.limit_c else ():
        if node.name not in read:
            message = "No GPU's temperature could be read, so acceptance.max_temperature_c was not applied."
            yield new_finding("soak-hot", message, status="unknown", node=node.name)


def _verdict(slices: list[Measurement], took_s: float, heat: Heat, max_slowdown: float) -> Finding:
    if not (last := slices[-1]).usable:
        message = f"The soak stopped after {took_s:.0f} s: {last.reason or 'wrong values'}."
        return new_finding("soak-failed", message, status="fail" if failed(last) else "unknown")
    levels = [m.busbw_gb_per_s or 0.0 for m in slices]
    if (slowdown := sag(levels)) > max_slowdown:
        message = f"Bandwidth sagged by {slowdown:.0%} in a soak of {took_s:.0f} s; the limit is {max_slowdown:.0%}."
        return new_finding("soak-sag", message)
    hottest = f" The hottest GPU reached {max(heat.hottest_c.values())} °C." if heat.hottest_c else ""
    message = (
        f"{last.node_count} nodes held {median(levels):.3g} GB/s for {took_s:.0f} s, and sagged by {slowdown:.0%}."
    )
    return new_finding("soak", message + hottest)
