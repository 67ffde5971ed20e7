"""Measuring a suspected slowdown or a missed floor again, while the nodes are still held. Analysis judges it."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice

from ...core.hardware.ceiling import find_wire, read_fabric
from ...core.locate.intermittent import INTERMITTENT
from ...core.protocol.updates import Update
from ...core.sweep.series import Points, Series, by_series, judgeable
from ...core.thresholds.floors import Reading, applies, read_again, read_floor
from ...core.thresholds.reference import Baseline, Setting, span_of
from ...core.thresholds.slowdowns import (
    CONFIRM,
    FOLLOW_UP,
    SCALING,
    Slowdown,
    curve_tests,
    fixed_test_slowdowns,
    fixed_tests_of,
    repeats_of,
    sweep_slowdowns,
)
from ...core.types.cells import Measurement
from ...core.types.policy import find_machine
from ...core.types.registry import new_finding
from ..coordinator.members import Node
from ..coordinator.workers import Workers

_ROUNDS = 2  # a suspect stands only if it is slow in the sweep and in both of these
_MOST_STANDING = 12  # one cause slows many curves, and the worst few prove it
_MOST_SUSPECTS = 60
_FOLLOW_UPS = 12  # a part that is slow one time in three comes back twice in these, 19 times in 20
_MOST_FOLLOWED = 2
_RETURNS = 2


_Test = Callable[[Sequence[Measurement]], bool | None]


@dataclass(frozen=True)
class _Suspect:
    series: Series
    sizes_bytes: list[int]
    nodes: list[Node] | None  # None is the whole job
    stands: _Test  # by the best of these repeats
    clear: _Test  # beyond what the samples' scatter explains
    slow_again: _Test  # in one later measurement, about as slow as at first
    words: str


async def confirm_slowdowns(workers: Workers) -> None:
    setting = _setting(workers)
    main = by_series(workers.backend, workers.engine, workers.measurements["measurements"])
    standing: list[_Suspect] = []
    cleared: list[_Suspect] = []
    for suspect in islice(_losses(workers, setting, main), _MOST_SUSPECTS):
        if len(standing) < _MOST_STANDING:
            (standing if await _stays_slow(workers, suspect) else cleared).append(suspect)
    for suspect in _missed_floors(workers, main):
        (standing if await _stays_slow(workers, suspect) else cleared).append(suspect)
    reasons = [
        *(suspect.words for suspect in standing if suspect.clear(_repeats(workers, suspect))),
        *await _slow_fixed_tests(workers, setting),
        *await _below_ceiling(workers, main),
    ]
    if reasons:
        workers.search_reason = workers.search_reason or reasons[0]
        return
    for suspect in [suspect for suspect in cleared if suspect.clear([])][:_MOST_FOLLOWED]:
        if await _keeps_coming_back(workers, suspect):
            return


def _setting(workers: Workers) -> Setting:
    """Without the machine type, which analysis may know by another name; a needless rerun costs only a moment."""
    topology: dict[str, set[str]] = {}
    for node in workers.nodes:
        for label, value in node.labels.items():
            topology.setdefault(label, set()).add(value)
    shared_gpu = (
        workers.backend == "nccl" and workers.job_spec.grid.share_gpu and sum(n.ranks for n in workers.nodes) > 1
    )
    return Setting(span=span_of(topology), shared_gpu=shared_gpu)


def _machine_type(workers: Workers) -> str | None:
    first = workers.nodes[0]
    labelled = first.labels.get("node.kubernetes.io/instance-type")
    return workers.job_spec.policy.machine or labelled or (first.facts.machine_type if first.facts else None)


def _losses(workers: Workers, setting: Setting, main: Mapping[Series, Points]) -> Iterator[_Suspect]:
    reference = workers.job_spec.reference
    fitting = [b for b in reference.baselines if b.series in main and setting.admits(b.setting)]
    own = [baseline for baseline in fitting if baseline.setting.machine_type == _machine_type(workers)]
    by_setting: dict[Setting, list[tuple[Baseline, Points]]] = {}
    for baseline in own or fitting:
        by_setting.setdefault(baseline.setting, []).append((baseline, main[baseline.series]))
    for curves in by_setting.values():
        yield from (
            _suspect(workers, slowdown, None)
            for slowdown in sweep_slowdowns(curve_tests(curves), reference.min_slowdown)
        )


def _suspect(workers: Workers, slowdown: Slowdown, nodes: list[Node] | None) -> _Suspect:
    stands = partial(slowdown.persists, min_slowdown=workers.job_spec.reference.min_slowdown)
    words = f"{slowdown.series.name} is {slowdown.fraction:.0%} under its baseline."
    sizes = [slow.cell.size_bytes for slow in slowdown.clearest()]
    return _Suspect(slowdown.series, sizes, nodes, stands, slowdown.clear, slowdown.returns, words)


def _missed_floors(workers: Workers, main: Mapping[Series, Points]) -> Iterator[_Suspect]:
    scaling = [m for m in workers.measurements["scaling_measurements"] if m.purpose == SCALING]
    curves = {**by_series(workers.backend, workers.engine, scaling), **main}
    machine = find_machine(workers.job_spec.policy.machines, _machine_type(workers))
    for limit in workers.job_spec.reference.floors:
        for series, points in curves.items():
            if not applies(limit, series, machine.name if machine else _machine_type(workers)):
                continue
            reading = read_floor(limit, series, points) if series in main or limit.node_count else None
            if reading and not reading.met:
                names = points[reading.size_bytes].nodes
                nodes = [node for node in workers.nodes if node.name in names] or None
                stands = partial(_floor_stands, reading, points)
                words = f"{series.name} misses the site's floor."
                yield _Suspect(series, [reading.size_bytes], nodes, stands, lambda _: True, stands, words)


def _floor_stands(reading: Reading, points: Points, repeats: Sequence[Measurement]) -> bool | None:
    times_us = [m.time_us for m in repeats if m.time_us and m.size_bytes == reading.size_bytes]
    return not read_again(reading, points, min(times_us)).met if times_us else None


def _repeats(workers: Workers, suspect: _Suspect) -> list[Measurement]:
    names = [node.name for node in suspect.nodes or workers.nodes]
    return repeats_of(suspect.series, workers.measurements["repeat_measurements"], names)


async def _measure_again(workers: Workers, suspect: _Suspect, purpose: str) -> list[Measurement]:
    workers.announce("measuring again")
    cells = [suspect.series.cell(size) for size in suspect.sizes_bytes]
    return await workers.measure(cells, suspect.nodes, section="repeat_measurements", purpose=purpose)


async def _still_slow(workers: Workers, suspect: _Suspect) -> bool:
    await _measure_again(workers, suspect, CONFIRM)
    return bool(suspect.stands(_repeats(workers, suspect)))


async def _stays_slow(workers: Workers, suspect: _Suspect) -> bool:
    for _ in range(_ROUNDS):
        if not await _still_slow(workers, suspect):
            return False
    return True


async def _keeps_coming_back(workers: Workers, suspect: _Suspect) -> bool:
    """One good time shows that the hardware can be fast, and not that it always is."""
    returns = 0
    for done in range(1, _FOLLOW_UPS + 1):
        cells = await _measure_again(workers, suspect, FOLLOW_UP)
        if not all(map(judgeable, cells)):
            return False
        returns += bool(suspect.slow_again(cells))
        if returns == _RETURNS:
            message = (
                f"At times, {suspect.words} It was back at full speed when measured again, "
                f"and slow in {returns} of {done} more measurements."
            )
            finding = new_finding(INTERMITTENT, message)
            workers.publish(Update(findings=workers.job_spec.policy.apply([finding])))
            return True
    return False


async def _slow_fixed_tests(workers: Workers, setting: Setting) -> list[str]:
    reference = workers.job_spec.reference
    fixed = [
        m for name in ("node_measurements", "pair_measurements") for m in fixed_tests_of(workers.measurements[name])
    ]
    baselines = [baseline for baseline in reference.node_baselines if setting.admits(baseline.setting)]
    slowdowns = fixed_test_slowdowns(baselines, fixed, reference.min_slowdown)
    slow = {name for slowdown in slowdowns for name in slowdown.nodes}
    by_name = {node.name: node for node in workers.nodes}
    healthy = [node for node in workers.nodes if node.name not in slow]
    trials = [
        (slowdown, group)
        for slowdown in slowdowns
        for group in _groups([by_name[name] for name in slowdown.nodes], healthy)
    ]
    for _ in range(_ROUNDS):
        trials = [trial for batch in _disjoint(trials) for trial in await _slow_trials(workers, batch)]
    clear = [
        group for slowdown, group in trials if slowdown.clear(_repeats(workers, _suspect(workers, slowdown, group)))
    ]
    return [f"{' with '.join(node.name for node in group)} is under its own baseline." for group in clear]


def _groups(suspects: list[Node], healthy: list[Node]) -> Iterator[list[Node]]:
    """Each node of a slow pair gets a healthy partner from its own rack, which tells the two apart."""
    near = [node for node in healthy if node.labels == suspects[0].labels]
    if len(suspects) == 1 or not near:
        yield suspects
        return
    for suspect, partner in zip(suspects, cycle(near)):
        healthy.remove(partner)
        healthy.append(partner)  # so that the next pair gets other partners, and can be measured at the same time
        yield sorted([suspect, partner], key=lambda node: node.index)


_Trial = tuple[Slowdown, list[Node]]


def _disjoint(trials: Sequence[_Trial]) -> list[list[_Trial]]:
    batches: list[tuple[set[Node], list[_Trial]]] = []
    for trial in trials:
        free = next((batch for batch in batches if batch[0].isdisjoint(trial[1])), None)
        if free is None:
            batches.append(free := (set(), []))
        free[0].update(trial[1])
        free[1].append(trial)
    return [batch for _, batch in batches]


async def _slow_trials(workers: Workers, batch: Sequence[_Trial]) -> list[_Trial]:
    slow = await asyncio.gather(
        *(_still_slow(workers, _suspect(workers, slowdown, group)) for slowdown, group in batch)
    )
    return [trial for trial, still in zip(batch, slow, strict=True) if still]


async def _below_ceiling(workers: Workers, main: Mapping[Series, Points]) -> list[str]:
    if workers.backend == "gloo" or workers.job_spec.grid.share_gpu:
        return []
    wire = find_wire(
        workers.job_spec.policy, _machine_type(workers), [node.facts for node in workers.nodes if node.facts]
    )
    reading = read_fabric(wire, main) if wire else None
    if not reading or reading.outcome not in ("slow", "broken"):
        return []
    if reading.outcome == "broken":  # it fails the run, unless it recovers
        workers.announce("measuring again")
        await workers.measure([reading.series.cell(reading.size_bytes)], section="repeat_measurements", purpose=CONFIRM)
    return [f"{reading.series.name} gets {reading.share:.0%} of the wire rate."]
