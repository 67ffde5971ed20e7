"""A group's figures in one short table."""

from ..core.sizes import format_size
from ..model.record import Record
from .curves import by_collective, curves
from .document import Entry, Table
from .words import bandwidth, collective_name, duration


def group_title(group: Record, index: int) -> str:
    spans = [", ".join(values) for values in group.site.topology.values() if len(values) == 1]
    return ", ".join(filter(None, [f"Group {index + 1}", group.site.machine_type, group.site.zone, *spans]))


def overview_table(group: Record) -> Table:
    rows: list[list[Entry]] = []
    measure = "bus bandwidth"
    for collective, of_one in by_collective(curves(group.measurements)).items():
        curve = of_one[0]
        measure = curve.measure
        rows.append(
            [
                collective_name(collective),
                bandwidth(curve.peak_gb_per_s),
                format_size(curve.peak.size_bytes),
                duration(curve.first.time_us),
            ]
        )
    return Table(["Collective", f"Peak {measure}", "at", "Latency"], rows)
