"""Running rounds of pair tests on the job."""

import asyncio
import contextlib
import dataclasses
from collections import defaultdict, deque
from collections.abc import Sequence
from statistics import median

from ...core.hardware.facts import Gpu
from ...core.hardware.topology import MNNVL, NVLINK_OFF
from ...core.locate.blame import RailView
from ...core.locate.pairing import ACROSS, PLATEAU_BYTES, QUIET, RETEST, Pair, Round, Trial, in_turn
from ...core.protocol.updates import Update
from ...core.sweep.grid import grid_sizes
from ...core.types.cells import Cell, Measurement
from ...core.types.collectives import round_size
from ..agent.traffic import Watch, log_sizes, logged_nics, look
from .workers import Workers

_LONG_ENOUGH_US = 200_000  # on a slower link, a message that takes this long is on the plateau too
_TIMEOUT_S = 30.0  # two ranks connect in seconds; the sweep's own limit allows for thousands
_SLOWEST_BYTES_PER_S = 20e6
_ALL_WATCHED = 16  # among so few nodes the survey alone may decide, so it is watched too
_MOST_RECORDED = 12_000  # the results must fit through node 0's log


def failed(m: Measurement) -> bool:
    return m.status in ("timeout", "error") or bool(m.wrong)


def plateau_cell(workers: Workers) -> Cell:
    """An all-reduce that is large enough to show bandwidth, and never larger than the sweep's largest."""
    sizes = grid_sizes(workers.job_spec.grid, workers.backend)
    swept = workers.measurements["measurements"]
    long = [m.size_bytes for m in swept if m.usable and (m.time_us or 0) >= _LONG_ENOUGH_US and m.size_bytes >= 1 << 22]
    size = min(sizes[-1], PLATEAU_BYTES, *long)
    return Cell(collective="all_reduce", size_bytes=max(4, round_size("all_reduce", size, "float32", 1)))


def _by_pair(trials: Sequence[Trial]) -> list[list[Trial]]:
    """Each pair starts on another rail, or all would crowd one rail's switches. Only a test of uplinks is meant to."""
    by_pair: dict[Pair, deque[Trial]] = defaultdict(deque)
    for trial in trials:
        by_pair[trial.pair].append(trial)
    for place, own in enumerate(by_pair.values()):
        own.rotate(0 if own[0].purpose == ACROSS else place)
    return [list(own) for own in by_pair.values()]


class PairTests:
    def __init__(self, workers: Workers, nvlink_off: bool = False) -> None:
        self._workers = workers
        self._variant = NVLINK_OFF if nvlink_off else None  # in fresh ranks, since NCCL reads the variable once
        self._nodes = {node.name: node for node in workers.nodes}
        # Ring, since on two nodes NCCL may choose an algorithm that hides a slow wire.
        self.cell = dataclasses.replace(
            plateau_cell(workers), algorithm="ring" if workers.backend == "nccl" else "default"
        )
        self.failures: dict[Trial, str] = {}
        self._watches: dict[tuple[str, int], Watch] = defaultdict(Watch)
        self._log_sizes: dict[str, list[int]] = {}
        self._rail_locks: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        # A very slow link must not be taken for a dead one.
        slow_s = self.cell.size_bytes / _SLOWEST_BYTES_PER_S
        self._timeout_s = min(workers.job_spec.grid.cell_timeout_s, _TIMEOUT_S + slow_s)

    async def run(self, trials: Sequence[Trial]) -> Round:
        """The pairs at once, and each pair's rails in turn, since ranks may share a NIC. Quiet tests come last."""
        self._log_sizes = self._log_sizes or await self._workers.on_nodes(log_sizes)
        measured: dict[Trial, Measurement] = {}
        tasks: list[asyncio.Task[None]] = []
        last = set(in_turn(trials))
        try:
            for quiet in (False, True):
                pairs = _by_pair([trial for trial in trials if (trial in last) == quiet])
                tasks = [asyncio.create_task(self._run_pair(own, measured, quiet)) for own in pairs]
                await asyncio.gather(*tasks)
        finally:  # a lost node or the deadline ends the round, and what it measured is kept
            for task in tasks:
                task.cancel()
            self._publish([measured[trial] for trial in trials if trial in measured])
        return {t: 0.0 if failed(m) else m.busbw_gb_per_s or 0.0 for t, m in measured.items() if m.usable or failed(m)}

    async def view(self, name: str, rail: int) -> RailView:
        node, on_gpus = self._nodes[name], self._workers.backend == "nccl"
        logged = await self._workers.on_nodes(logged_nics, rail, self._log_sizes.get(name, []), nodes=[node])
        gpu = Gpu(index=rail % max(1, node.gpus)).label if on_gpus else None
        return self._watches[name, rail].view(gpu, logged.get(name, []), self.cell.size_bytes)

    async def _run_pair(self, trials: list[Trial], measured: dict[Trial, Measurement], quiet: bool) -> None:
        async def run(trial: Trial, watched: bool) -> None:
            nodes = [self._nodes[name] for name in trial.pair]
            before = await self._workers.on_nodes(look, nodes=nodes) if watched else {}
            async with self._rail_locks[trial.rail] if quiet else contextlib.nullcontext():
                measured[trial] = await self._measure(trial)
            for name, after in (await self._workers.on_nodes(look, nodes=nodes) if watched else {}).items():
                self._watches[name, trial.rail].add(before.get(name, after), after)

        for index, trial in enumerate(trials):
            if trial in measured and failed(measured[trial]):
                continue
            await run(trial, watched=trial.purpose in (RETEST, QUIET) or len(self._nodes) <= _ALL_WATCHED)
            if index and all(failed(measured[last]) for last in trials[index - 1 : index + 1]):
                # The node may be dead, and each further rail would cost a time limit of its own. Those that work are
                # measured again in turn: it may be one dead NIC of two rails, and the others share theirs too.
                await asyncio.gather(*(run(rest, False) for rest in trials[index + 1 :] if rest not in measured))

    async def _measure(self, trial: Trial) -> Measurement:
        nodes = sorted((self._nodes[name] for name in trial.pair), key=lambda node: node.index)
        cell = self.cell
        (m,) = await self._workers.measure(
            [cell],
            nodes,
            section=None,
            rail=trial.rail,
            purpose=trial.purpose,
            timeout_s=self._timeout_s,
            variant=self._variant,
            variables={MNNVL: "0"} if self._variant else None,
        )
        if m.status == "unsupported" and cell.algorithm != "default":  # some clouds forbid NCCL_ALGO
            self.cell = dataclasses.replace(cell, algorithm="default")
            return await self._measure(trial)
        if failed(m):
            self.failures[trial] = m.reason or "wrong values"
        return m

    def _publish(self, measurements: list[Measurement]) -> None:
        """A thorough search of many nodes has millions of results. Past a limit, only the telling ones are kept."""
        if len(self._workers.measurements["pair_measurements"]) > _MOST_RECORDED:
            usual = median([m.busbw_gb_per_s or 0 for m in measurements] or [0])
            telling = [
                m for m in measurements if m.purpose in (RETEST, QUIET) or (m.busbw_gb_per_s or 0) <= 0.8 * usual
            ]
            measurements = telling[: _MOST_RECORDED // 100]
        self._workers.publish(Update(measurements={"pair_measurements": measurements}))
