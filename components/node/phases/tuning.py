"""Confirming what beat NCCL's default, and sweeping the variants."""

import dataclasses
import time
from collections import defaultdict

from ...core.protocol.updates import Update
from ...core.sweep.grid import grid_cells
from ...core.sweep.pacing import DEPTHS, cell_cost_s
from ...core.tuning.comparisons import contests, worth_alternating
from ...core.tuning.ranking import DEFAULT, TUNING, Forced, asked
from ...core.tuning.variants import VARIANT, differences
from ...core.types.cells import Cell, Measurement
from ...core.types.software import without_secrets
from ..coordinator.workers import Workers

_ALTERNATIONS = 5


async def tune(gang: Workers) -> None:
    settings = gang.job_spec.sections["tuning"]
    min_gain = settings["min_gain_percent"] / 100
    swept = gang.measurements["measurements"]
    if swept and swept[0].node_count == len(gang.nodes):
        await _alternate(gang, _trials(gang, min_gain, settings["confirm_s"]), settings["confirm_s"])
    await _sweep_variants(gang, settings["variants"], min_gain)


def _trials(gang: Workers, min_gain: float, budget_s: float) -> dict[Forced, list[Cell]]:
    """By choice, the cells to alternate: the largest differences first, as many as should fit in the time."""
    found = contests(gang.measurements["measurements"], [], min_gain)
    duels = [(contest, duel) for contest in found for duel in worth_alternating(contest)]
    depth = DEPTHS[gang.job_spec.grid.depth]
    trials: dict[Forced, set[Cell]] = defaultdict(set)
    for contest, duel in sorted(duels, key=lambda pair: -abs(pair[1].lead)):
        sides = {asked(m): m for m in (duel.default, duel.rival)}
        new = {f: cell for f in sides if (cell := contest.cell(duel.size_bytes, f)) not in trials[f]}
        cost_s = _ALTERNATIONS * sum(cell_cost_s(depth, duel.size_bytes, sides[f].algbw_gb_per_s or 1) for f in new)
        if cost_s <= budget_s:
            budget_s -= cost_s
            for forced, cell in new.items():
                trials[forced].add(cell)
    order = sorted((forced for forced, cells in trials.items() if cells), key=lambda forced: forced != DEFAULT)
    return {forced: sorted(trials[forced], key=lambda c: (c.collective, c.size_bytes)) for forced in order}


async def _alternate(gang: Workers, trials: dict[Forced, list[Cell]], budget_s: float) -> None:
    deadline = time.monotonic() + budget_s
    for done in range(_ALTERNATIONS if trials else 0):
        gang.announce("confirming better settings", done, _ALTERNATIONS)
        # Back and forth, so that a drift favours neither side. Each call forms a fresh communicator.
        for cells in list(trials.values())[:: -1 if done % 2 else 1]:
            if time.monotonic() > deadline:
                return
            results = await gang.measure(cells, section="repeat_measurements", purpose=TUNING)
            if any(m.status in ("timeout", "error") for m in results):
                return


async def _sweep_variants(gang: Workers, variants: dict[str, dict[str, str]], min_gain: float) -> None:
    """A variant that looks faster is swept again. The control comes last, which leaves unchanged ranks behind."""
    if not variants:
        return
    grid = dataclasses.replace(gang.job_spec.grid, combinations=["default"])
    cells = grid_cells(grid, gang.backend, sum(node.ranks for node in gang.nodes))
    first = {name: await _sweep(gang, cells, name, variables) for name, variables in variants.items()}
    control = await _sweep(gang, cells, None, {})
    promising = [name for name in first if any(d.outcome > 0 for d in differences(control, first[name], min_gain))]
    for name in promising:
        await _sweep(gang, cells, name, variants[name])
    if promising:
        await _sweep(gang, cells, None, {})


async def _sweep(gang: Workers, cells: list[Cell], name: str | None, variables: dict[str, str]) -> list[Measurement]:
    def publish(m: Measurement) -> None:
        masked = dataclasses.replace(m, reason=m.reason and without_secrets(m.reason, variables))
        gang.publish(Update(measurements={"variant_measurements": [masked]}))

    gang.announce(f"variant {name or 'default'}")
    return await gang.measure(
        cells, section=None, purpose=VARIANT, variant=name, variables=variables, on_result=publish
    )
