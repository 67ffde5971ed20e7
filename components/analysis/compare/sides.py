"""Two or more clusters or configurations, side by side."""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from statistics import median

from ...core.sweep.curves import bandwidths, latency_floor_us
from ...core.sweep.series import Points, Series
from ...core.thresholds.noise import CellBaseline, roughness
from ...core.types.cells import Measurement
from ...core.types.collectives import COLLECTIVES
from ...core.types.formatting import listed
from ...model.comparison import Comparison, Difference, Line, Panel, Point, Ratio, Scaling, ScalingPoint, Side
from ...model.errors import InputError
from ...model.record import Record
from ..history.summary import RunSummary, environment
from ..labels import prominence, scale
from ..rating.assumptions import assumption_warnings
from ..rating.curve_metrics import describe_curve, swept_curves
from ..rating.standards import Standards, standards_of
from .conclusions import compared_size, conclude, unlike
from .margins import margin_of, usual_times
from .replays import compare_replays, unlike_replays

_REPEATS = 5  # of a cluster's stored runs
_LOOK_BACK = 50
_LONG = 20  # characters


@dataclass(frozen=True)
class _Side:
    name: str
    records: Sequence[Record]
    curves: dict[Series, list[Points]]  # one for each run
    standards: dict[Series, Standards]


def latest_alike(newest_first: Iterable[Record]) -> list[Record]:
    """A cluster as it is now: its latest sweep, and a few before it that were made the same way."""
    runs = ((record, RunSummary.of(record)) for record in islice(newest_first, _LOOK_BACK))
    measured = ((record, other) for record, other in runs if other.curves)
    for latest, now in measured:
        alike = (
            record
            for record, other in measured
            if (other.setting, other.environment, other.unhealthy) == (now.setting, now.environment, now.unhealthy)
            and other.replay.keys() == now.replay.keys()
        )
        return [latest, *islice(alike, _REPEATS - 1)]
    return []


def compare(named: Mapping[str, Sequence[Record]]) -> Comparison:
    """The first side is the reference. A side's runs are taken as repeats where they hold the same cells."""
    replayed = all(record.step_times for records in named.values() for record in records)
    unlike_jobs = unlike_replays(named) if replayed else ""
    if unlike_jobs and not all(any(record.measurements for record in records) for records in named.values()):
        raise InputError(unlike_jobs)
    replayed &= not unlike_jobs
    sides = [_side(name, records, replayed) for name, records in named.items()]
    conclusion, replay = compare_replays(named) if replayed else ("", [])
    collectives = _collectives(sides)
    panels = [panel for collective in collectives if (panel := _panel(sides, collective))]
    warnings = [words for panel in panels for words in unlike(panel.lines)]
    if panels:
        shown = {line.side for line in panels[0].lines}
        warnings += [f"{s.name} has no {panels[0].title}, and is left out of it." for s in sides if s.name not in shown]
    elif not replayed:
        panels = [_make_panel("different collectives", None, [(side, next(iter(side.curves))) for side in sides])]
        panels[0].conclusion = "The runs have no collective in common, so no side can be called faster."
        warnings = list(unlike(panels[0].lines))
    warnings += [f"Only the sweeps are compared. {unlike_jobs}."] if unlike_jobs else []
    return Comparison(
        conclusion=conclusion or panels[0].conclusion,
        replay=replay,
        warnings=list(dict.fromkeys([*warnings, *_conditions(sides)])),
        sides=[
            Side(
                name=side.name,
                run_ids=[record.run_id for record in side.records],
                shared_gpu=any(record.site.shared_gpu for record in side.records),
                backend=side.records[0].backend,
            )
            for side in sides
        ],
        panels=panels,
        scaling=[scaling for collective in collectives for scaling in _scalings(sides, collective)],
        differences=_differences(sides),
    )


def _side(name: str, records: Sequence[Record], replayed: bool) -> _Side:
    curves: dict[Series, list[Points]] = {}
    standards: dict[Series, Standards] = {}
    for record in records:  # of a mixed selection, the first group
        main, smaller = swept_curves(record)
        held_to = standards_of(record)
        for series, points in (main | smaller).items():
            curves.setdefault(series, []).append(points)
            standards.setdefault(series, held_to)
    if not curves and not replayed:
        raise InputError(f"{name}: has no measurement to compare; leave it out, or see why with `nccl-sweep analyze`")
    return _Side(name, records, {series: curves[series] for series in sorted(curves, key=prominence)}, standards)


def _collectives(sides: Sequence[_Side]) -> list[str | None]:
    """Those that most sides have come first."""
    names = dict.fromkeys(series.collective for side in sides for series in side.curves)
    return sorted(names, key=lambda name: -sum(any(s.collective == name for s in side.curves) for side in sides))


def _nearest_default(side: _Side, collective: str | None) -> list[Series]:
    """The series with NCCL's own choices; where the side has none, with the first choice that it forced."""
    own = [series for series in side.curves if series.collective == collective]
    return [series for series in own if (series.forced, series.variant) == (own[0].forced, own[0].variant)]


def _panel(sides: Sequence[_Side], collective: str | None) -> Panel | None:
    offers = [(side, offer) for side in sides if (offer := _nearest_default(side, collective))]
    if len(offers) < 2:
        return None
    # Narrow every side to what all of them have, where there is such a thing: the largest node count first.
    for trait in ("node_count", "ranks", "dtype", "in_place", "timing", "timing_options"):
        for wanted in (getattr(series, trait) for series in offers[0][1]):
            narrowed = [(side, [s for s in offer if getattr(s, trait) == wanted]) for side, offer in offers]
            if all(offer for _, offer in narrowed):
                offers = narrowed
                break
    chosen = [(side, offer[0]) for side, offer in offers]
    scales = {scale(series) for _, series in chosen}
    on = f" on {scale(chosen[0][1])}" if len(scales) == 1 and "" not in scales else ""
    return _make_panel(f"{collective or 'the unnamed collective'}{on}", collective, chosen)


def _make_panel(title: str, collective: str | None, chosen: Sequence[tuple[_Side, Series]]) -> Panel:
    by_size = [usual_times(side.curves[series]) for side, series in chosen]
    lines = []
    for index, (side, series) in enumerate(chosen):
        points = _median_points(side.curves[series])
        fewest_runs = min(len(s.curves[own]) for s, own in (chosen[0], chosen[index]))
        lines.append(
            Line(
                side=side.name,
                label=_line_label(side.name, series, [other for _, other in chosen]),
                runs=len(side.curves[series]),
                curve=describe_curve(series, points, side.standards[series], []),
                points=[
                    Point(size_bytes=size, time_us=m.time_us or 0, busbw_gb_per_s=m.busbw_gb_per_s)
                    for size, m in points.items()
                ],
                ratios=list(_ratios(chosen[0][1], by_size[0], series, by_size[index])) if index else [],
                uncertainty="repeats" if fewest_runs > 1 else "assumed",
            )
        )
    return Panel(
        title=title, collective=collective, conclusion=conclude(lines), size_bytes=compared_size(lines), lines=lines
    )


def _line_label(name: str, series: Series, among: Sequence[Series]) -> str:
    traits = (lambda s: s.collective or "unnamed", lambda s: s.forced or "default", scale)
    apart = [words for trait in traits if len({*map(trait, among)} - {""}) > 1 and (words := trait(series))]
    apart = [words for words in apart if _bare(words) not in name.lower()]
    return f"{name} ({', '.join(apart)})" if apart else name


def _bare(words: str) -> str:
    """`Ring/Simple` and `8 nodes` as a file's name would have them."""
    return words.lower().partition("/")[0].replace(" ", "").removesuffix("s")


def _median_points(runs: Sequence[Points]) -> Points:
    def middle(repeats: list[Measurement]) -> Measurement:
        time_us, first = median(m.time_us or 0 for m in repeats), repeats[0]
        busbw = first.busbw_gb_per_s and first.busbw_gb_per_s * ((first.time_us or 0) / time_us)
        return dataclasses.replace(first, time_us=time_us, busbw_gb_per_s=busbw)

    return {size: middle([run[size] for run in runs if size in run]) for size in sorted(set().union(*runs))}


def _bus_factor(series: Series) -> float | None:
    traits = COLLECTIVES.get(series.collective or "")
    return traits.bus_factor(series.ranks) if traits and series.ranks else None


def _ratios(reference: Series, theirs: list[CellBaseline], series: Series, ours: list[CellBaseline]) -> Iterator[Ratio]:
    """Of bus bandwidth, worked out from the times, which are printed with more digits at small sizes."""
    if reference.collective != series.collective:
        return
    factors = _bus_factor(series), _bus_factor(reference)
    bus = factors[0] / factors[1] if factors[0] and factors[1] else 1.0
    nearest = ((own, min(theirs, key=lambda usual: abs(usual.size_bytes - own.size_bytes))) for own in ours)
    # Sizes are rounded to the ranks.
    pairs = [(own, other) for own, other in nearest if abs(other.size_bytes - own.size_bytes) <= 0.01 * own.size_bytes]
    ratios = [bus * (own.size_bytes / own.time_us) / (other.size_bytes / other.time_us) for own, other in pairs]
    jumps = roughness(list(map(math.log, ratios)), [min(own.time_us, other.time_us) for own, other in pairs])
    for pair, ratio, rough in zip(pairs, ratios, jumps, strict=True):
        single = min(usual.runs for usual in pair) == 1
        margin = margin_of(pair, rough if single else 0)
        yield Ratio(size_bytes=pair[0].size_bytes, ratio=ratio, low=ratio / margin, high=ratio * margin)


def _scalings(sides: Sequence[_Side], collective: str | None) -> Iterator[Scaling]:
    by_side: dict[str, dict[int, Points]] = {}
    for side in sides:
        for series in _nearest_default(side, collective):
            if series.node_count:
                by_side.setdefault(side.name, {}).setdefault(series.node_count, _median_points(side.curves[series]))
    counts = [count for by_count in by_side.values() for count in by_count]
    if len(counts) == len(set(counts)) == len(by_side):
        by_side = {"all runs": {count: points for by_count in by_side.values() for count, points in by_count.items()}}
    curves = [bandwidths(points) for by_count in by_side.values() for points in by_count.values()]
    if len(set(counts)) < 2 or not all(curves):
        return
    size = min(map(max, curves))
    for name, by_count in by_side.items():
        scaled = [
            ScalingPoint(node_count=count, busbw_gb_per_s=busbw, latency_floor_us=latency_floor_us(points))
            for count, points in sorted(by_count.items())
            for own_size, busbw in bandwidths(points).items()
            if abs(own_size - size) <= 0.01 * size
        ]
        yield Scaling(label=name, collective=collective, size_bytes=size, points=scaled)


def _conditions(sides: Sequence[_Side]) -> Iterator[str]:
    for side in sides:
        if any(record.site.shared_gpu for record in side.records):
            yield f"In {side.name} the ranks shared a GPU, which says nothing about a fabric."
        if failed := {f.code: None for record in side.records for f in record.findings if f.status == "fail"}:
            yield f"{side.name} failed its own run ({listed(failed)}), so it may not show that side at its best."
        if any(record.other_groups for record in side.records):
            yield f"{side.name} swept several groups of nodes; only the first is compared."
    unsure = [side for side in sides if any(record.assumed_settings() for record in side.records)]
    subject = f"The output of {listed(side.name for side in unsure)}"
    yield from assumption_warnings((record for side in unsure for record in side.records), subject)
    if len({span for side in sides if (span := RunSummary.of(side.records[0]).setting.span) is not None}) > 1:
        yield "The runs span different parts of their topology, and crossing more switches costs speed."


def _traits(record: Record) -> dict[str, str | None]:
    wire = standards_of(record).wire
    return {
        "run": Path(record.source).name if record.source else record.run_id,
        "machine type": record.site.machine_type,
        "fabric": record.site.fabric,
        "NICs": str(wire) if wire else None,
        "nodes": str(len(record.nodes)) if record.nodes else None,
        "ranks": str(record.ranks) if record.ranks else None,
        "backend": record.backend,
        "engine": record.engine,
        "topology": listed(f"{len(values)} of {name}" for name, values in record.site.topology.items()) or None,
        **environment(record),
    }


def _differences(sides: Sequence[_Side]) -> list[Difference]:
    traits = [[_traits(record) for record in side.records] for side in sides]
    names = dict.fromkeys(name for of_side in traits for of_run in of_side for name in of_run)
    rows = [
        Difference(
            what=name,
            values=[listed(dict.fromkeys(filter(None, (run.get(name) for run in runs)))) or None for runs in traits],
        )
        for name in names
    ]
    return [row for row in rows if len(set(row.values)) > 1]


def side_names(paths: Sequence[Path], runs: Sequence[Sequence[Record]]) -> list[str]:
    """The first of these that tells them all apart: the cluster, the file's name, its path, its place in the list."""
    clusters = [records[0].cluster for records in runs]
    stems = _shortened([_stem(path) for path in paths])
    choices = ([cluster or stem for cluster, stem in zip(clusters, stems, strict=True)], stems, list(map(str, paths)))
    distinct = (names for names in choices if len(set(names)) == len(names))
    return next(distinct, [f"{stem} #{place}" for place, stem in enumerate(stems, 1)])


def _shortened(stems: list[str]) -> list[str]:
    """Long names lose the words that all of them begin or end with, but for one to go with a short remainder."""
    words = [re.split(r"(?=[-_])", stem) for stem in stems]
    if max(map(len, stems)) <= _LONG or len(set(stems)) < len(stems):
        return stems
    start = _shared_words(words)
    end = _shared_words([own[start:][::-1] for own in words])
    if any(len("".join(own[start : len(own) - end])) < 5 for own in words):
        start = max(0, start - 1)
    return ["".join(own[start : len(own) - end]).lstrip("-_") or "".join(own) for own in words]


def _shared_words(names: list[list[str]]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))))


def _stem(path: Path) -> str:
    path = path.absolute()
    if path.name == "run.json":
        return path.parent.name
    return path.name if path.is_dir() else Path(re.sub(r"\.(gz|bz2|xz|zst|zip)$", "", path.name)).stem
