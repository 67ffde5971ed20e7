"""Report sections on the replay of a user's job."""

from collections.abc import Iterator

from ...analysis.jobs.replay import call_name, step_us
from ...core.types.formatting import bandwidth, duration, percent, relative_change
from ...model.comparison import Comparison
from ...model.record import Record
from ..document import Block, Note, Row, long_table

_MAX_ROWS = 15
NO_OVERLAP = "Each call is timed alone, and the times are added: overlap with compute is not modelled."


def step_summary(group: Record) -> list[str]:
    if not (total_us := step_us(group)):
        return []
    largest = max(group.workload, key=lambda call: call.calls * (call.time_us or 0))
    return [f"One step communicates for {duration(total_us)}, longest in {call_name(largest)}. {NO_OVERLAP}"]


def calls(group: Record) -> Iterator[Block]:
    if not group.workload:
        return
    workload = (group.config.get("replay") or {}).get("workload") or {}
    if (group.ranks or 0) < workload.get("ranks", 0):
        scaled = f"Scaled: only the first {group.ranks:,} of the job's {workload['ranks']:,} ranks were replayed."
        yield Note(f"{scaled} Each group kept those of its ranks, and sizes stayed the same.", "warn")
    totals = {call: call.calls * (call.time_us or 0) for call in group.workload}
    rows: list[Row] = [
        {
            "Call": call_name(call),
            "Per step": str(call.calls),
            "Each": duration(call.time_us) if call.time_us else Note("failed", "fail"),
            "Share": Note(percent(share := total / (sum(totals.values()) or 1)), bar=share),
            "Bus bandwidth": bandwidth(call.busbw_gb_per_s),
            "Of ceiling": percent((call.busbw_gb_per_s or 0) / call.ceiling_gb_per_s)
            if call.ceiling_gb_per_s
            else None,
        }
        for call, total in sorted(totals.items(), key=lambda item: -item[1])
    ]
    yield from long_table(rows, _MAX_ROWS)
    if not any(call.ceiling_gb_per_s for call in group.workload):
        yield Note("No ceiling is known: that needs NCCL between nodes, on a fabric of known speed.")
    yield from map(Note, workload.get("notes", []))


def compared(comparison: Comparison) -> Iterator[Block]:
    rows: list[Row] = []
    for row in sorted(comparison.replay, key=lambda row: -max(row.times_us)):
        changes = ["", *(f" ({relative_change(row.times_us[0], us)})" for us in row.times_us[1:])]
        entries = zip(comparison.sides, row.times_us, changes, strict=True)
        rows.append({"Time in one step": row.what} | {side.name: duration(us) + change for side, us, change in entries})
    yield from [*long_table(rows, _MAX_ROWS), Note(NO_OVERLAP)] if rows else ()
