"""A run's main figures: the tiles under the verdict, and the tables that sum up each curve."""

from collections.abc import Iterable, Iterator

from ...core.sweep.series import series_of
from ...core.types.formatting import bandwidth, counted, duration, format_size, listed, percent
from ...model import assessment
from ...model.record import Record
from ..curves import Curve, curve_labels, curves, main_curves
from ..document import Block, Details, Note, Table, Tile, Tone
from ..headline import Coverage

_RATING_TONES: dict[assessment.Rating, Tone] = {"good": "pass", "slow": "fail", "unknown": "plain"}


def group_title(group: Record, index: int) -> str:
    common = [values[0] for values in group.site.topology.values() if len(values) == 1]
    parts = [f"Group {index + 1}", group.site.machine_type, group.site.zone, *common]
    return ", ".join(dict.fromkeys(filter(None, parts)))


def assessed(group: Record, curve: Curve) -> assessment.Curve | None:
    """The result of analysis for a curve."""
    series = series_of(group.backend, group.engine, curve.cells[-1])
    return next((c for c in group.assessment.curves if c.series == series), None) if group.assessment else None


def summary(group: Record) -> Iterator[Block]:
    shown = curves(group.measurements)
    rated = {label: found for label, c in zip(curve_labels(shown), shown, strict=True) if (found := assessed(group, c))}
    overview, metrics = overview_table(group), metrics_table("Curve", rated.items())
    if metrics and len(overview.rows) == 1:
        yield metrics
    else:
        yield overview
        yield Details("Plateau, latency floor and dips of each curve", [metrics])
    yield from sources(list(rated.values()))


def overview_table(group: Record) -> Table:
    """One row for each collective, narrow enough for a terminal."""
    shown = main_curves(group.measurements)
    rated = {curve: assessed(group, curve) for curve in shown}
    return Table(
        {
            "Collective": curve.name,
            shown[0].measure.capitalize(): bandwidth(_plateau(rated[curve]) or curve.peak_gb_per_s),
            "Read at": "the plateau" if _plateau(rated[curve]) else f"the peak, {format_size(curve.peak.size_bytes)}",
            "Of ceiling": _ceiling_share(rated[curve]),
            "Smallest size": format_size(curve.first.size_bytes),
            "Time there": duration(curve.first.time_us),
        }
        for curve in shown
    )


def _plateau(rated: assessment.Curve | None) -> float | None:
    return rated.plateau_busbw_gb_per_s if rated else None


def metrics_table(first_column: str, labelled: Iterable[tuple[str, assessment.Curve]]) -> Table:
    """The metrics of each curve. It is empty if no curve has a bus bandwidth."""
    labelled = list(labelled)
    return Table(
        {
            first_column: label,
            "Plateau": bandwidth(c.plateau_busbw_gb_per_s) if c.plateau_busbw_gb_per_s else "not reached",
            "Peak": bandwidth(c.peak_busbw_gb_per_s),
            "Of ceiling": _ceiling_share(c),
            "Of published": percent(c.published.share if c.published and not c.ceiling else None),
            "Required minimum": bandwidth(c.floor_busbw_gb_per_s),
            "Latency floor": duration(c.latency_floor_us),
            "Half plateau at": format_size(c.half_size_bytes) if c.half_size_bytes else None,
            "Dips": listed((f"−{dip.depth:.0%} at {format_size(dip.size_bytes)}" for dip in c.dips), 2),
        }
        for label, c in (labelled if any(c.peak_busbw_gb_per_s for _, c in labelled) else [])
    )


def _ceiling_share(rated: assessment.Curve | None) -> Note | None:
    if not rated or not rated.ceiling:
        return None
    name, _, share = rated.ceiling.yardstick
    return Note(percent(share) + " of the wire rate" * (name != "ceiling"), bar=share)


def sources(rated: list[assessment.Curve]) -> Iterator[Note]:
    """Where each ceiling and published figure comes from."""
    ceilings = [c.ceiling for c in rated if c.ceiling]
    texts = [f"Ceiling: {ceiling.source}." for ceiling in ceilings] + [c.note for c in ceilings if c.note]
    for p in (c.published for c in rated if c.published):
        figure = f"{bandwidth(p.busbw_gb_per_s)} at {format_size(p.size_bytes)}"
        texts.append(f"Published: {figure}, {p.conditions} ({p.source}).")
    return map(Note, dict.fromkeys(texts))


def headline_curve(group: Record) -> Curve | None:
    """The one that the assessment's summary is about, or else the first."""
    shown, summarised = curves(group.measurements), group.assessment.curves[:1] if group.assessment else []
    return next((curve for curve in shown if assessed(group, curve) in summarised), next(iter(shown), None))


def speed_tiles(group: Record) -> Iterator[Tile]:
    if not (curve := headline_curve(group)):
        return
    plateau = _plateau(rated := assessed(group, curve))
    remark = "plateau" if plateau else f"peak, at {format_size(curve.peak.size_bytes)}"
    yield Tile(curve.measure.capitalize(), bandwidth(plateau or curve.peak_gb_per_s), f"{curve.name}, {remark}")
    if group.assessment and rated and (reference := rated.ceiling or rated.published):
        published = "published figure", reference.busbw_gb_per_s, reference.share
        name, gb_per_s, share = rated.ceiling.yardstick if rated.ceiling else published
        yield Tile(
            f"Of the {name}", percent(share), f"of {bandwidth(gb_per_s)}", _RATING_TONES[group.assessment.rating]
        )
    if rated and rated.latency_floor_us:
        yield Tile("Latency", duration(rated.latency_floor_us), "the shortest, up to 4 KiB")
    else:
        yield Tile("Time", duration(curve.first.time_us), f"at {format_size(curve.first.size_bytes)}, the smallest")


def coverage_tiles(record: Record) -> Iterator[Tile]:
    covered = Coverage(record)
    if covered.selected and not record.source and not record.qualifies:
        remark = f"of {covered.selected:,} selected, {covered.checked:,} checked"
        partly = 0 < covered.swept < covered.selected
        yield Tile("Nodes swept", f"{covered.swept:,}", remark, "warn" if partly else "plain")
    if covered.cells or covered.unreached_cells:
        failed = any(covered.cells[status] for status in ("wrong", "timeout", "error"))
        remark = ", ".join(covered.unmeasured()) or "none left out"
        yield Tile("Cells measured", f"{covered.cells['ok']:,}", remark, "fail" if failed else "plain")
    failures, warnings, passed = covered.checks["fail"], covered.checks["warn"], covered.checks["pass"]
    counts = [counted(amount, noun) for amount, noun in ((failures, "failure"), (warnings, "warning")) if amount]
    worst, *rest = counts or ["0 failures"]
    rest += [f"{passed:,} passed"] if passed else []
    remark = ", ".join([*rest, f"{covered.checks['unknown']:,} unknown"])
    yield Tile("Findings", worst, remark, "fail" if failures else "warn" if warnings else "plain")
