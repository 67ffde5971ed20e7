"""Confirming what beat NCCL's default, and sweeping the variants."""

import dataclasses
import time
from collections import defaultdict

from ...core.protocol.updates import Update
from ...core.sweep.grid import grid_cells
from ...core.sweep.pacing import DEPTHS, cell_cost_s
from ...core.tuning.comparisons import VARIANT, choice_comparisons, differences, worth_alternating
from ...core.tuning.ranking import DEFAULT, TUNING, Forced, asked
from ...core.types.cells import Cell, Measurement
from ...core.types.software import without_secrets
from ..coordinator.workers import Workers

_ALTERNATIONS = 5


async def tune(workers: Workers) -> None:
    settings = workers.job_spec.tuning
    min_gain = settings.min_gain_percent / 100
    swept = workers.measurements["measurements"]
    if swept and swept[0].node_count == len(workers.nodes):
        await _alternate(workers, _trials(workers, min_gain, settings.confirm_s), settings.confirm_s)
    await _sweep_variants(workers, settings.variants, min_gain)


def _trials(workers: Workers, min_gain: float, budget_s: float) -> dict[Forced, list[Cell]]:
    """By choice, the cells to alternate: the largest differences first, as many as should fit in the time."""
    found = choice_comparisons(workers.measurements["measurements"], [], min_gain)
    matchups = [(comparison, matchup) for comparison in found for matchup in worth_alternating(comparison)]
    depth = DEPTHS[workers.job_spec.grid.depth]
    trials: dict[Forced, set[Cell]] = defaultdict(set)
    for comparison, matchup in sorted(matchups, key=lambda pair: -abs(pair[1].lead)):
        sides = {asked(m): m for m in (matchup.default, matchup.candidate)}
        new = {f: cell for f in sides if (cell := comparison.cell(matchup.size_bytes, f)) not in trials[f]}
        cost_s = _ALTERNATIONS * sum(cell_cost_s(depth, matchup.size_bytes, sides[f].algbw_gb_per_s or 1) for f in new)
        if cost_s <= budget_s:
            budget_s -= cost_s
            for forced, cell in new.items():
                trials[forced].add(cell)
    order = sorted((forced for forced, cells in trials.items() if cells), key=lambda forced: forced != DEFAULT)
    return {forced: sorted(trials[forced], key=lambda c: (c.collective, c.size_bytes)) for forced in order}


async def _alternate(workers: Workers, trials: dict[Forced, list[Cell]], budget_s: float) -> None:
    deadline = time.monotonic() + budget_s
    for done in range(_ALTERNATIONS if trials else 0):
        workers.announce("confirming better settings", done, _ALTERNATIONS)
        # Back and forth, so that a drift favours neither side. Each call forms a fresh communicator.
        for cells in list(trials.values())[:: -1 if done % 2 else 1]:
            if time.monotonic() > deadline:
                return
            results = await workers.measure(cells, section="repeat_measurements", purpose=TUNING)
            if any(m.status in ("timeout", "error") for m in results):
                return


async def _sweep_variants(workers: Workers, variants: dict[str, dict[str, str]], min_gain: float) -> None:
    """A variant that looks faster is swept again. The control comes last, which leaves unchanged ranks behind."""
    if not variants:
        return
    grid = dataclasses.replace(workers.grid, combinations=["default"])
    cells = grid_cells(grid, workers.backend, sum(node.ranks for node in workers.nodes))
    first = {name: await _sweep(workers, cells, name, variables) for name, variables in variants.items()}
    control = await _sweep(workers, cells, None, {})
    promising = [name for name in first if any(d.outcome > 0 for d in differences(control, first[name], min_gain))]
    for name in promising:
        await _sweep(workers, cells, name, variants[name])
    if promising:
        await _sweep(workers, cells, None, {})


async def _sweep(workers: Workers, cells: list[Cell], name: str | None, variables: dict[str, str]) -> list[Measurement]:
    def publish(m: Measurement) -> None:
        masked = dataclasses.replace(m, reason=m.reason and without_secrets(m.reason, variables))
        workers.publish(Update(measurements={"variant_measurements": [masked]}))

    workers.announce(f"variant {name or 'default'}")
    return await workers.measure(
        cells, section=None, purpose=VARIANT, variant=name, variables=variables, on_result=publish
    )
