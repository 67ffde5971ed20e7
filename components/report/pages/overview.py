"""A run's main figures: the tiles under the verdict, and one row for each collective."""

from ...core.sweep.series import series_of
from ...core.types.formatting import MISSING, bandwidth, counted, duration, format_size, percent
from ...model import assessment
from ...model.record import Record
from ..curves import Curve, curves, leading_curves
from ..document import Entry, Share, Table, Tile, Tone
from ..headline import cells_remark, coverage
from ..words import collective_name

_RATING_TONES: dict[assessment.Rating, Tone] = {"good": "pass", "slow": "fail", "unknown": "plain"}


def group_title(group: Record, index: int) -> str:
    spans = [values[0] for values in group.site.topology.values() if len(values) == 1]
    return ", ".join(
        dict.fromkeys(filter(None, [f"Group {index + 1}", group.site.machine_type, group.site.zone, *spans]))
    )


def assessed(group: Record, curve: Curve) -> assessment.Curve | None:
    """What analysis made of a curve."""
    series = series_of(group.backend, group.engine, curve.cells[-1])
    return next((c for c in group.assessment.curves if c.series == series), None) if group.assessment else None


def curve_name(curve: Curve) -> str:
    return collective_name(curve.first.collective) + ("" if curve.choice == "default" else f" ({curve.choice})")


def overview_table(group: Record) -> Table:
    """Short enough for a terminal."""
    shown = leading_curves(group.measurements)
    rows: list[list[Entry]] = []
    for curve in shown:
        judged = assessed(group, curve)
        rows.append(
            [
                curve_name(curve),
                bandwidth(curve.peak_gb_per_s),
                format_size(curve.peak.size_bytes),
                ceiling_share(judged),
                format_size(curve.first.size_bytes),
                duration(curve.first.time_us),
            ]
        )
    measure = shown[0].measure if shown else ""
    return Table(
        ["Collective", f"Peak {measure}", "Peak at", "Of ceiling", "Smallest size", "Its time"], rows
    ).trimmed()


def ceiling_share(judged: assessment.Curve | None) -> Entry:
    return Share(percent(judged.ceiling.share), judged.ceiling.share) if judged and judged.ceiling else MISSING


def tiles(record: Record) -> list[Tile]:
    return [*speed_tiles(record), *_coverage_tiles(record)]


def speed_tiles(group: Record) -> list[Tile]:
    curve = headline_curve(group)
    if not curve:
        return []
    judged = assessed(group, curve)
    if judged and judged.plateau_busbw_gb_per_s:
        figure, remark = judged.plateau_busbw_gb_per_s, "plateau"
    else:
        figure, remark = curve.peak_gb_per_s, f"peak, at {format_size(curve.peak.size_bytes)}"
    made = [Tile(curve.measure.capitalize(), bandwidth(figure), f"{curve_name(curve)}, {remark}")]
    tone = _RATING_TONES[group.assessment.rating] if group.assessment else "plain"
    if judged and (ceiling := judged.ceiling):
        made.append(Tile("Of the ceiling", percent(ceiling.share), f"of {bandwidth(ceiling.busbw_gb_per_s)}", tone))
    elif judged and (published := judged.published):
        made.append(
            Tile("Of the published figure", percent(published.share), f"of {bandwidth(published.busbw_gb_per_s)}", tone)
        )
    if judged and judged.latency_floor_us:
        made.append(Tile("Latency", duration(judged.latency_floor_us), "the shortest, up to 4 KiB"))
    else:
        made.append(
            Tile("Time", duration(curve.first.time_us), f"at {format_size(curve.first.size_bytes)}, the smallest size")
        )
    return made


def _coverage_tiles(record: Record) -> list[Tile]:
    covered = coverage(record)
    made = []
    if covered.selected and not record.source:
        tone: Tone = "warn" if 0 < covered.swept < covered.selected else "plain"
        remark = f"of {covered.selected:,} selected, {covered.checked:,} checked"
        made.append(Tile("Nodes swept", f"{covered.swept:,}", remark, tone))
    if covered.cells or covered.unreached_cells:
        tone = "fail" if any(covered.cells[status] for status in ("wrong", "timeout", "error")) else "plain"
        made.append(Tile("Cells measured", f"{covered.cells['ok']:,}", cells_remark(covered) or "none left out", tone))
    checks = covered.checks
    faults = (
        counted(checks["fail"], "failure")
        if checks["fail"] or not checks["warn"]
        else counted(checks["warn"], "warning")
    )
    rest = [
        *([counted(checks["warn"], "warning")] if checks["fail"] and checks["warn"] else []),
        *([f"{checks['pass']:,} passed"] if checks["pass"] else []),
        f"{checks['unknown']:,} unknown",
    ]
    tone = "fail" if checks["fail"] else "warn" if checks["warn"] else "plain"
    return [*made, Tile("Findings", faults, ", ".join(rest), tone)]


def headline_curve(group: Record) -> Curve | None:
    """The one that the assessment speaks of, or else the first."""
    shown = curves(group.measurements)
    spoken_of = group.assessment.curves[:1] if group.assessment else []
    return next((curve for curve in shown if assessed(group, curve) in spoken_of), shown[0] if shown else None)
