"""What `baseline` does: pin or exclude runs, accept a slowdown, and say what the next run will be judged against."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from ...core.thresholds.noise import BASELINE_RUNS
from ...core.types.formatting import counted, listed
from ...model.errors import InputError
from ...model.record import Record
from .archive import Archive, Mark
from .summary import RunSummary, as_replays, summarize


def pin(archive: Archive, run_ids: Sequence[str], records: Sequence[Record]) -> str:
    """`run_ids` are in the history already; `records` are added to it. With neither, the latest run is pinned."""
    runs = _measured(archive, required=not records)
    chosen = [_find(archive, runs, run_id).run_id for run_id in run_ids]
    for record in records:
        name = record.source or record.run_id
        if record.cluster not in (None, archive.cluster):
            raise InputError(
                f'{name}: is a run of "{record.cluster}", not "{archive.cluster}"; pin it for that cluster'
            )
        if not any(group.curves or group.replay for group in summarize(record)):
            raise InputError(f"{name}: measured nothing; pin a run that did")
    for record in records:
        for group in record.groups():
            group.cluster = archive.cluster
        archive.save(record)
    chosen = list(dict.fromkeys(chosen + [record.run_id for record in records])) or [_main(runs)[0].run_id]
    archive.mark(Mark(action="pin", run_ids=chosen))
    return f"Pinned {listed(chosen)}. Similar runs are judged against it until `baseline unpin` or `accept`."


def unpin(archive: Archive) -> str:
    if not archive.choice.pinned:
        return "Nothing is pinned."
    archive.mark(Mark(action="unpin"))
    return "Unpinned. Runs are judged against the latest healthy ones again."


def exclude(archive: Archive, run_ids: Sequence[str]) -> str:
    runs = _measured(archive, required=True)
    chosen = list(dict.fromkeys(_find(archive, runs, run_id).run_id for run_id in run_ids))
    archive.mark(Mark(action="exclude", run_ids=chosen))
    return f"Excluded {listed(chosen)} from the baseline. The history keeps the record; `baseline include` undoes this."


def include(archive: Archive, run_ids: Sequence[str]) -> str:
    excluded = archive.choice.excluded
    if other := next((run_id for run_id in run_ids if run_id not in excluded), None):
        raise InputError(
            f'{archive.store.url}: "{other}" is not excluded; these are: {listed(sorted(excluded)) or "none"}'
        )
    archive.mark(Mark(action="include", run_ids=list(run_ids)))
    return f"No longer excluded: {listed(run_ids)}."


def accept_slowdown(archive: Archive, run_id: str | None) -> str:
    """Without a run, from the first of the latest unbroken series of runs that had a slowdown."""
    runs = _measured(archive, required=True)
    first = _find(archive, runs, run_id) if run_id else _start_of_slowdown(archive, _main(runs))
    archive.mark(Mark(action="accept", accepted=(first.moment, runs[0].moment)))
    count = len({run.run_id for run in runs if run.moment >= first.moment})
    return f"Accepted. The baseline now begins with {first.run_id}, and holds {counted(count, 'run')}."


def describe(archive: Archive) -> str:
    earlier = archive.earlier_runs()
    pinned, lost = sorted(earlier.choice.pinned - earlier.lost_pins), sorted(earlier.lost_pins)
    lines = [f"Pinned: {', '.join(pinned) or 'nothing'}."] if pinned or not lost else []
    if lost:
        lines.append(
            f"Lost: the pin names {', '.join(lost)}, which the history no longer holds. Restore, pin or unpin."
        )
    if earlier.choice.excluded:
        lines.append(f"Excluded: {', '.join(sorted(earlier.choice.excluded))}.")
    if earlier.choice.accepted:
        lines.append(f"Accepted: the runs from {earlier.choice.accepted[0]:%Y-%m-%d %H:%M %Z} on.")
    latest = next(iter(main := _main(earlier.runs)), None)
    behind = replace(earlier, runs=main).within(latest.setting).runs_of(next(iter(latest.curves))) if latest else []
    if faulty := [run for run in earlier.runs[:BASELINE_RUNS] if earlier.current(run) and not earlier.counts(run)]:
        lines.append(f"Left out for a fault: {listed(f'{run.run_id} ({listed(run.faults)})' for run in faulty)}.")
    if latest and any(map(earlier.within(latest.setting).remembered, latest.curves)):
        lines.append("Lost: the healthy runs from before the slowdown. The latest record keeps their usual times.")
    names = f": {listed((run.run_id for run in behind), BASELINE_RUNS)}" if behind else ""
    return "\n".join([*lines, f"A run like the latest is judged against {counted(len(behind), 'run')}{names}."])


def _measured(archive: Archive, required: bool) -> list[RunSummary]:
    runs = [run for run in archive.earlier_runs(everything=True).runs if run.curves or run.replay]
    if required and not runs:
        raise InputError(f'{archive.store.url}: holds no measured run of "{archive.cluster}"; run a sweep first')
    return runs


def _main(runs: Sequence[RunSummary]) -> list[RunSummary]:
    """Where no run is named, a replay that somebody made by hand must not stand for the sweeps."""
    return [run for run in runs if run.curves] or as_replays(runs)


def _find(archive: Archive, runs: Sequence[RunSummary], run_id: str) -> RunSummary:
    for run in runs:
        if run.run_id == run_id:
            return run
    latest = listed(dict.fromkeys(run.run_id for run in runs), 3) or "none"
    raise InputError(
        f'{archive.store.url}: has no measured run "{run_id}" of "{archive.cluster}"; the latest are {latest}'
    )


def _start_of_slowdown(archive: Archive, newest_first: Sequence[RunSummary]) -> RunSummary:
    start = None
    for _, same_run in groupby(newest_first, lambda run: run.run_id):
        groups = list(same_run)
        if not any(group.unhealthy for group in groups):
            break
        start = groups[0]
    if start is None:
        raise InputError(
            f"{archive.store.url}: the latest run, {newest_first[0].run_id}, shows no slowdown to accept; "
            "to start the baseline afresh all the same, name the run that it should begin with"
        )
    return start
