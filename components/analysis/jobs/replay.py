"""What a replay comes to: each call's ceiling, and the time of a step."""

import hashlib
import json
from dataclasses import replace
from statistics import fmean, median, stdev

from ...core.hardware.ceiling import BEYOND_SHARE, Wire, ceiling_gb_per_s
from ...core.sweep.series import Series, judgeable
from ...core.thresholds.slowdowns import CONFIRM
from ...core.types.cells import Measurement
from ...core.types.formatting import format_size
from ...core.types.workloads import Replayed
from ...model.record import Record

REPLAY = "replay"  # the purpose of its cells, and the collective of a whole step


def step_us(record: Record) -> float | None:
    return median(record.step_times[0].times_us) if record.step_times else None


def step_passes(record: Record) -> list[Measurement]:
    """A whole step as one cell, once for each pass. Only replays of the same workload share its key."""
    cells = [m for m in record.scaling_measurements if m.purpose == REPLAY and judgeable(m)]
    if not (cells and record.step_times) or len(passes_us := record.step_times[0].times_us) < 2:
        return []
    workload: dict[str, object] = ((record.config.get("replay") or {}).get("workload") or {}) | {"notes": []}
    step = Measurement(
        collective=REPLAY,
        size_bytes=sum(call.calls * call.size_bytes for call in record.workload),
        dtype=None,
        variant=f"workload {hashlib.sha256(json.dumps(workload, sort_keys=True).encode()).hexdigest()[:8]}",
        ranks=record.ranks,
        node_count=len(record.nodes),
        timing=cells[0].timing,
        time_min_us=min(passes_us),
        time_stdev_us=stdev(passes_us),
        samples=len(passes_us),
        cpu_wait=fmean([m.cpu_wait or 0 for m in cells], [m.time_us or 0 for m in cells]),
        purpose=CONFIRM,  # the passes confirm each other
    )
    return [replace(step, time_us=time_us) for time_us in passes_us]


def call_name(call: Replayed) -> str:
    groups = f"{call.side_by_side} groups of {call.ranks}" if call.side_by_side > 1 else f"{call.ranks} ranks"
    return f"{'uneven ' * call.uneven}{call.collective} of {format_size(call.size_bytes)} on {groups}"


def with_ceiling(call: Replayed, wire: Wire | None) -> Replayed:
    series = Series(collective=call.collective, node_count=call.node_count, ranks=call.ranks)
    ceiling = wire and ceiling_gb_per_s(wire, series, call.algorithm or "default")
    # Above it, the call took another way, such as NVLink between nodes.
    return replace(
        call, ceiling_gb_per_s=ceiling if ceiling and (call.busbw_gb_per_s or 0) <= BEYOND_SHARE * ceiling else None
    )
