"""Measuring a suspected loss or a missed floor again, while the nodes are still held. Analysis draws the verdict."""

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
from ...core.types.findings import Finding
from ...core.types.policy import find_machine
from ..coordinator.members import Node
from ..coordinator.workers import Workers

_ROUNDS = 2  # a suspect stands only if it is slow in the sweep and in both of these
_MOST_STANDING = 12  # one cause slows many curves, and the worst few prove it
_MOST_SUSPECTS = 60
_FOLLOW_UPS = 12  # a part that is slow one time in three comes back twice in these, 19 times in 20
_MOST_FOLLOWED = 2
_RETURNS = 2
_INTERMITTENT_FIX = (
    "Look for a flapping link, a device that overheats, or other load. `locate: always` tests each pair."
)

_Test = Callable[[Sequence[Measurement]], bool | None]


@dataclass(frozen=True)
class _Suspect:
    series: Series
    sizes_bytes: list[int]
    nodes: list[Node] | None  # None is the whole gang
    stands: _Test  # by the best of these repeats
    clear: _Test  # beyond what the samples' scatter explains
    slow_again: _Test  # in one later measurement, about as slow as at first
    words: str


async def confirm_slowdowns(gang: Workers) -> None:
    setting = _setting(gang)
    main = by_series(gang.backend, gang.job_spec.grid.engine, gang.measurements["measurements"])
    standing: list[_Suspect] = []
    cleared: list[_Suspect] = []
    for suspect in islice(_losses(gang, setting, main), _MOST_SUSPECTS):
        if len(standing) < _MOST_STANDING:
            (standing if await _stays_slow(gang, suspect) else cleared).append(suspect)
    for suspect in _missed_floors(gang, main):
        (standing if await _stays_slow(gang, suspect) else cleared).append(suspect)
    reasons = [
        *(suspect.words for suspect in standing if suspect.clear(_repeats(gang, suspect))),
        *await _slow_shapes(gang, setting),
        *await _below_ceiling(gang, main),
    ]
    if reasons:
        gang.trouble = gang.trouble or reasons[0]
        return
    for suspect in [suspect for suspect in cleared if suspect.clear([])][:_MOST_FOLLOWED]:
        if await _keeps_coming_back(gang, suspect):
            return


def _setting(gang: Workers) -> Setting:
    """Without the machine type, which analysis may know by another name; a needless rerun costs only a moment."""
    topology: dict[str, set[str]] = {}
    for node in gang.nodes:
        for label, value in node.labels.items():
            topology.setdefault(label, set()).add(value)
    shared_gpu = gang.backend == "nccl" and gang.job_spec.grid.share_gpu and sum(n.ranks for n in gang.nodes) > 1
    return Setting(span=span_of(topology), shared_gpu=shared_gpu)


def _machine_type(gang: Workers) -> str | None:
    first = gang.nodes[0]
    labelled = first.labels.get("node.kubernetes.io/instance-type")
    return gang.job_spec.policy.machine or labelled or (first.facts.machine_type if first.facts else None)


def _losses(gang: Workers, setting: Setting, main: Mapping[Series, Points]) -> Iterator[_Suspect]:
    reference = gang.job_spec.reference
    fitting = [b for b in reference.baselines if b.series in main and setting.admits(b.setting)]
    own = [baseline for baseline in fitting if baseline.setting.machine_type == _machine_type(gang)]
    by_setting: dict[Setting, list[tuple[Baseline, Points]]] = {}
    for baseline in own or fitting:
        by_setting.setdefault(baseline.setting, []).append((baseline, main[baseline.series]))
    for curves in by_setting.values():
        yield from (_suspect(gang, loss, None) for loss in sweep_slowdowns(curve_tests(curves), reference.min_loss))


def _suspect(gang: Workers, loss: Slowdown, nodes: list[Node] | None) -> _Suspect:
    stands = partial(loss.persists, min_loss=gang.job_spec.reference.min_loss)
    words = f"{loss.series.name} is {loss.fraction:.0%} under its baseline."
    sizes = [slow.cell.size_bytes for slow in loss.clearest()]
    return _Suspect(loss.series, sizes, nodes, stands, loss.clear, loss.returns, words)


def _missed_floors(gang: Workers, main: Mapping[Series, Points]) -> Iterator[_Suspect]:
    scaling = [m for m in gang.measurements["scaling_measurements"] if m.purpose == SCALING]
    curves = {**by_series(gang.backend, gang.job_spec.grid.engine, scaling), **main}
    machine = find_machine(gang.job_spec.policy.machines, _machine_type(gang))
    for limit in gang.job_spec.reference.floors:
        for series, points in curves.items():
            if not applies(limit, series, machine.name if machine else _machine_type(gang)):
                continue
            reading = read_floor(limit, series, points) if series in main or limit.node_count else None
            if reading and not reading.met:
                names = points[reading.size_bytes].nodes
                nodes = [node for node in gang.nodes if node.name in names] or None
                stands = partial(_floor_stands, reading, points)
                words = f"{series.name} misses the site's floor."
                yield _Suspect(series, [reading.size_bytes], nodes, stands, lambda _: True, stands, words)


def _floor_stands(reading: Reading, points: Points, repeats: Sequence[Measurement]) -> bool | None:
    times_us = [m.time_us for m in repeats if m.time_us and m.size_bytes == reading.size_bytes]
    return not read_again(reading, points, min(times_us)).met if times_us else None


def _repeats(gang: Workers, suspect: _Suspect) -> list[Measurement]:
    names = [node.name for node in suspect.nodes or gang.nodes]
    return repeats_of(suspect.series, gang.measurements["repeat_measurements"], names)


async def _measure_again(gang: Workers, suspect: _Suspect, purpose: str) -> list[Measurement]:
    gang.announce("measuring again")
    cells = [suspect.series.cell(size) for size in suspect.sizes_bytes]
    return await gang.measure(cells, suspect.nodes, section="repeat_measurements", purpose=purpose)


async def _still_slow(gang: Workers, suspect: _Suspect) -> bool:
    await _measure_again(gang, suspect, CONFIRM)
    return bool(suspect.stands(_repeats(gang, suspect)))


async def _stays_slow(gang: Workers, suspect: _Suspect) -> bool:
    for _ in range(_ROUNDS):
        if not await _still_slow(gang, suspect):
            return False
    return True


async def _keeps_coming_back(gang: Workers, suspect: _Suspect) -> bool:
    """One good time shows that the hardware can be fast, and not that it always is."""
    returns = 0
    for done in range(1, _FOLLOW_UPS + 1):
        cells = await _measure_again(gang, suspect, FOLLOW_UP)
        if not all(map(judgeable, cells)):
            return False
        returns += bool(suspect.slow_again(cells))
        if returns == _RETURNS:
            message = (
                f"At times, {suspect.words} It was back at full speed when measured again, "
                f"and slow in {returns} of {done} more measurements."
            )
            finding = Finding(code=INTERMITTENT, status="warn", message=message, fix=_INTERMITTENT_FIX)
            gang.publish(Update(findings=gang.job_spec.policy.apply([finding])))
            return True
    return False


async def _slow_shapes(gang: Workers, setting: Setting) -> list[str]:
    reference = gang.job_spec.reference
    shapes = [m for name in ("node_measurements", "pair_measurements") for m in fixed_tests_of(gang.measurements[name])]
    baselines = [baseline for baseline in reference.node_baselines if setting.admits(baseline.setting)]
    losses = fixed_test_slowdowns(baselines, shapes, reference.min_loss)
    slow = {name for loss in losses for name in loss.nodes}
    by_name = {node.name: node for node in gang.nodes}
    sound = [node for node in gang.nodes if node.name not in slow]
    trials = [(loss, team) for loss in losses for team in _teams([by_name[name] for name in loss.nodes], sound)]
    for _ in range(_ROUNDS):
        trials = [trial for batch in _disjoint(trials) for trial in await _slow_trials(gang, batch)]
    clear = [team for loss, team in trials if loss.clear(_repeats(gang, _suspect(gang, loss, team)))]
    return [f"{' with '.join(node.name for node in team)} is under its own baseline." for team in clear]


def _teams(suspects: list[Node], sound: list[Node]) -> Iterator[list[Node]]:
    """Each node of a slow pair gets a sound partner from its own rack, which tells the two apart."""
    near = [node for node in sound if node.labels == suspects[0].labels]
    if len(suspects) == 1 or not near:
        yield suspects
        return
    for suspect, partner in zip(suspects, cycle(near)):
        sound.remove(partner)
        sound.append(partner)  # so that the next pair gets other partners, and can be measured at the same time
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


async def _slow_trials(gang: Workers, batch: Sequence[_Trial]) -> list[_Trial]:
    slow = await asyncio.gather(*(_still_slow(gang, _suspect(gang, loss, team)) for loss, team in batch))
    return [trial for trial, still in zip(batch, slow, strict=True) if still]


async def _below_ceiling(gang: Workers, main: Mapping[Series, Points]) -> list[str]:
    if gang.backend == "gloo" or gang.job_spec.grid.share_gpu:
        return []
    wire = find_wire(gang.job_spec.policy, _machine_type(gang), [node.facts for node in gang.nodes if node.facts])
    reading = read_fabric(wire, main) if wire else None
    if not reading or reading.outcome not in ("slow", "broken"):
        return []
    if reading.outcome == "broken":  # it fails the run, unless it recovers
        gang.announce("measuring again")
        await gang.measure([reading.series.cell(reading.size_bytes)], section="repeat_measurements", purpose=CONFIRM)
    return [f"{reading.series.name} gets {reading.share:.0%} of the wire rate."]
