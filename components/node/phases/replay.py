"""Replaying a job's own collectives, and trying other settings on that mix."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median

from ...core.protocol.updates import Update
from ...core.types.cells import Cell, Measurement, Splits
from ...core.types.collectives import COLLECTIVES, nccl_has, round_size
from ...core.types.registry import new_finding
from ...core.types.workloads import JobCall, Replayed, StepTime, Workload
from ..coordinator.process_group import Member
from ..coordinator.workers import Workers
from .sweep import publish_participants

_PASSES = 3
Forced = Mapping[str, list[str]]  # by collective, its algorithm and protocol


@dataclass(frozen=True)
class _Item:
    call: JobCall
    groups: list[list[int]]
    splits: Splits | None

    def cell(self, forced: Forced) -> Cell:
        call, ranks = self.call, len(self.groups[0])
        algorithm, protocol = forced.get(call.collective, ("default", "default"))
        size = (
            max(map(sum, [*self.splits, *zip(*self.splits, strict=True)])) + 16 * ranks
            if self.splits
            else call.size_bytes
        )
        return Cell(
            collective=call.collective,
            size_bytes=round_size(call.collective, size, call.dtype, ranks) or 16 * ranks,
            dtype=call.dtype,
            in_place=COLLECTIVES[call.collective].in_place[0],
            algorithm=algorithm,
            protocol=protocol,
        )


async def replay(workers: Workers) -> None:
    if (workload := workers.job_spec.replay) is None:
        return
    if workers.job_spec.only_replay:
        publish_participants(workers, 0)
    ranks = sum(node.ranks for node in workers.nodes)
    items = _items(workload, ranks)
    if not items or (ranks < workload.ranks and not workers.job_spec.scale_replay):
        _give_up(workers, f"The job has {workload.ranks:,} ranks, and the replay got {ranks:,}.")
        return
    passes = []
    for done in range(_PASSES):
        workers.announce("replay", done, _PASSES)
        passes.append(await _measure(workers, items, {}, publish=True))
        if not (step_us := _step_us(items, passes[-1])):
            break
    middle = [
        sorted(own, key=lambda m: m.time_us or 0)[len(own) // 2] if step_us else own[-1]
        for own in zip(*passes, strict=True)
    ]
    workers.publish(Update(workload=list(map(_replayed, items, middle))))
    if not step_us:
        _give_up(workers, "Some of the job's calls could not be measured, so a step's time is not known.")
        return
    workers.publish(Update(step_times=[StepTime(name="default", times_us=[_step_us(items, own) for own in passes])]))
    if workers.job_spec.tuning.confirm_s:
        await _tune(workers, items, middle)


def _give_up(workers: Workers, message: str) -> None:
    workers.complete = False
    workers.publish(Update(findings=[new_finding("replay-incomplete", message)]))


def _items(workload: Workload, ranks: int) -> list[_Item]:
    """Each group keeps the ranks that there are. Of groups that are then uneven, the largest stand for all."""
    items = []
    for call in workload.collectives:
        kept = [sorted(rank for rank in group if rank < ranks) for group in workload.groups[call.groups]]
        if (size := max(map(len, kept))) > 1:
            sent, received = call.sent_bytes[:size], call.received_bytes[:size]
            # A recorder has only each rank's totals, so what a rank sends is divided as the others receive.
            splits = (
                [[own * part // sum(received) // 16 * 16 for part in received] for own in sent]
                if any(received)
                else None
            )
            items.append(_Item(call, [group for group in kept if len(group) == size], splits))
    return items


async def _measure(
    workers: Workers, items: list[_Item], forced: Forced, variant: str | None = None, publish: bool = False
) -> list[Measurement]:
    """One for each item."""
    members = [Member(node, rank) for node in workers.nodes for rank in range(node.ranks)]
    results: dict[tuple[str, Cell], Measurement] = {}
    for name, groups in {item.call.groups: item.groups for item in items}.items():
        own = {item.cell(forced): item.splits for item in items if item.call.groups == name}
        cells = sorted(own, key=lambda cell: (cell.algorithm, cell.protocol, cell.collective, cell.size_bytes))
        measured = await workers.measure(
            cells,
            section="scaling_measurements" if publish else None,
            purpose="replay",
            variant=variant,
            variables=workers.job_spec.tuning.variants.get(variant or ""),
            group=workers.side_by_side([[members[rank] for rank in group] for group in groups]),
            splits={cell: splits for cell, splits in own.items() if splits},
        )
        results |= {(name, cell): m for cell, m in zip(cells, measured, strict=False)}
    unreached = Measurement(collective=None, size_bytes=0, status="skipped")
    return [results.get((item.call.groups, item.cell(forced)), unreached) for item in items]


def _step_us(items: list[_Item], results: list[Measurement]) -> float:
    """On the rank that communicates most; 0 unless every call has a time."""
    by_rank: Counter[int] = Counter()
    for item, m in zip(items, results, strict=True):
        by_rank.update(dict.fromkeys((r for group in item.groups for r in group), item.call.calls * (m.time_us or 0)))
    return max(by_rank.values()) if all(m.usable for m in results) else 0.0


def _replayed(item: _Item, m: Measurement) -> Replayed:
    return Replayed(
        collective=item.call.collective,
        size_bytes=item.call.size_bytes,
        dtype=item.call.dtype,
        ranks=len(item.groups[0]),
        calls=item.call.calls,
        time_us=m.time_us if m.usable else None,
        groups=item.call.groups,
        side_by_side=len(item.groups),
        node_count=m.node_count,
        uneven=bool(item.splits),
        algorithm=m.observed_algorithm,
        busbw_gb_per_s=m.busbw_gb_per_s if m.usable else None,
    )


async def _tune(workers: Workers, items: list[_Item], default: list[Measurement]) -> None:
    """The best forced choice of each collective, and each variant. What looks faster is alternated with the default."""
    settings = workers.job_spec.tuning
    enough = 1 - settings.min_gain_percent / 100
    forced: dict[str, list[str]] = {}
    # Forcing LL128 can corrupt data, and three passes cannot show that it does not.
    choices = [c for c in workers.job_spec.grid.choices() if c != ("default", "default") and c[1] != "ll128"]
    for collective in dict.fromkeys(item.call.collective for item in items) if workers.backend == "nccl" else ():
        own = [item for item in items if item.call.collective == collective]
        best_us = enough * _step_us(own, [default[items.index(item)] for item in own])
        for choice in (list(choice) for choice in choices if nccl_has(collective, *choice)):
            workers.announce(f"replay: {collective} as {'/'.join(choice)}")
            if 0 < (step_us := _step_us(own, await _measure(workers, own, {collective: choice}))) < best_us:
                best_us, forced[collective] = step_us, choice
    trials = [StepTime(name="forced", times_us=[], forced=forced)] * bool(forced)
    for trial in [*trials, *(StepTime(name=name, times_us=[]) for name in settings.variants)]:
        for done in range(_PASSES):
            workers.announce(f"replay: {trial.name}", done, _PASSES)
            variant = None if trial.forced else trial.name
            trial.times_us.append(_step_us(items, await _measure(workers, items, trial.forced, variant)))
            trial.alternated_us.append(_step_us(items, await _measure(workers, items, {})))
            if not 0 < median(trial.times_us) < enough * median(trial.alternated_us):
                break
        workers.publish(Update(step_times=[trial]))
