"""A run as numbers for monitoring. No label holds a size or a run's id, so the series stay the same each night."""

from collections import Counter
from collections.abc import Iterator
from statistics import median
from typing import get_args

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from ...analysis.jobs.replay import step_us
from ...core.types.cells import CellStatus
from ...core.types.formatting import one_line, shorten
from ...model.assessment import Curve
from ...model.record import Record, Verdict
from ..curves import curves, main_curves
from ..findings import group_by
from ..headline import Coverage, all_findings
from ..pages.nodes import best_shares

Sample = tuple[str, dict[str, object], float]

METRICS = {
    "verdict": "1 for the run's verdict, and 0 for the others.",
    "findings": "Findings that did not pass, by code and status.",
    "nodes": "Nodes that were selected, checked and swept.",
    "cells": "Cells of the main sweep, by status.",
    "info": "How each group was measured. Always 1.",
    "peak_bus_bandwidth_bytes_per_second": "The highest bus bandwidth over sizes, types and placements.",
    "latency_seconds": "The shortest time of one operation over sizes, types and placements.",
    "ceiling_ratio": "The headline bandwidth over the most that the hardware allows.",
    "headline_bytes_per_second": "The headline bus bandwidth as measured, and its ceiling and baseline.",
    "baseline_ratio": "The headline curve's speed over its baseline's, at the three largest sizes.",
    "coverage_ratio": "The share of the selected nodes that were swept, or in a preflight checked.",
    "blamed": "1 for each failing finding on a node, with its device.",
    "rail_ratio": "Each node's best result over the median node's: alone, in a pair, and after a search on each rail.",
    "step_communication_seconds": "Of a replay: the communication of one training step.",
    "duration_seconds": "How long the run took.",
    "last_completed_timestamp_seconds": "When the run ended. Absent if its verdict is incomplete.",
}


def metrics_registry(record: Record) -> CollectorRegistry:
    registry = CollectorRegistry()
    gauges: dict[str, Gauge] = {}
    for name, own_labels, value in _samples(record):
        labels = {"cluster": record.cluster, **own_labels}
        if name not in gauges:
            gauges[name] = Gauge(f"nccl_sweep_{name}", METRICS[name], list(labels), registry=registry)
        gauges[name].labels(*map(_label_value, labels.values())).set(value)
    return registry


def metrics_text(record: Record) -> str:
    return generate_latest(metrics_registry(record)).decode()


def _label_value(value: object) -> str:
    return "" if value is None else shorten(one_line(str(value)), 200)


def _samples(record: Record) -> Iterator[Sample]:
    covered = Coverage(record)
    for verdict in get_args(Verdict):
        yield "verdict", {"verdict": verdict}, verdict == record.verdict
    for (code, status), amount in Counter((f.code, f.status) for f in all_findings(record)).items():
        if status != "pass":
            yield "findings", {"code": code, "status": status}, amount
    for state in ("selected", "checked", "swept"):
        yield "nodes", {"state": state}, getattr(covered, state)
    if covered.selected and not record.qualifies:
        yield "coverage_ratio", {}, (covered.swept if record.engine else covered.checked) / covered.selected
    for finding in all_findings(record):
        if finding.status == "fail" and finding.node:
            yield "blamed", {"node": finding.node, "device": finding.device, "code": finding.code}, 1
    for outcome in (*get_args(CellStatus), "wrong"):
        yield "cells", {"status": outcome}, covered.cells[outcome]
    yield "cells", {"status": "unreached"}, covered.unreached_cells
    for index, group in enumerate(record.groups()):
        yield from _group_samples(group, {"group": index, "backend": group.backend, "engine": group.engine})
    if record.started_at and record.finished_at:
        yield "duration_seconds", {}, (record.finished_at - record.started_at).total_seconds()
    if record.finished_at and record.verdict != "incomplete":
        yield "last_completed_timestamp_seconds", {}, record.finished_at.timestamp()


def _group_samples(group: Record, labels: dict[str, object]) -> Iterator[Sample]:
    about = {"machine_type": group.site.machine_type, "nccl": group.software.nccl}
    yield "info", {**labels, **about, "shared_gpu": str(group.site.shared_gpu).lower()}, 1
    for rated in group.assessment.curves[:1] if group.assessment else ():
        yield from _headline_samples(rated, labels)
    for node, shares in best_shares(group).items():
        for test, share in shares.items():
            yield "rail_ratio", {"node": node, "rail": test.removeprefix("rail ")}, round(share, 3)
    if total_us := step_us(group):
        yield "step_communication_seconds", labels, total_us / 1e6
    cells = (m for curve in curves(group.measurements) for m in curve.cells)
    for own in group_by(cells, lambda m: (m.collective, m.algorithm, m.protocol)).values():
        named = {**labels, "collective": own[0].collective, "algorithm": own[0].algorithm, "protocol": own[0].protocol}
        yield "peak_bus_bandwidth_bytes_per_second", named, round(max(m.busbw_gb_per_s or 0 for m in own) * 1e9)
        yield "latency_seconds", named, min(m.time_us or 0 for m in own) / 1e6


def _headline_samples(rated: Curve, labels: dict[str, object]) -> Iterator[Sample]:
    measured = rated.busbw_gb_per_s
    ratio = 1 + median(usual.change for usual in rated.usual[-3:]) if rated.usual else None
    if rated.ceiling:
        yield "ceiling_ratio", labels, rated.ceiling.share
    if ratio:
        yield "baseline_ratio", labels, round(ratio, 4)
    levels = {"measured": measured, "ceiling": rated.ceiling and rated.ceiling.busbw_gb_per_s}
    for kind, gb_per_s in (levels | {"baseline": measured and ratio and measured / ratio}).items():
        if isinstance(gb_per_s, float):
            yield "headline_bytes_per_second", {**labels, "kind": kind}, round(gb_per_s * 1e9)


def headline_metrics(record: Record) -> dict[str, float | str]:
    """A short table of names and values, for Kubeflow's Metrics artifact."""
    covered = Coverage(record)
    metrics: dict[str, float | str] = {
        "verdict": record.verdict,
        "backend": record.backend or "none",
        "engine": record.engine or "none",
        "nodes_selected": covered.selected,
        "nodes_checked": covered.checked,
        "nodes_swept": covered.swept,
        "findings_fail": covered.checks["fail"],
        "findings_warn": covered.checks["warn"],
        "findings_unknown": covered.checks["unknown"],
    }
    if record.site.shared_gpu:
        metrics["shared_gpu"] = "true"
    for position, curve in enumerate(main_curves(record.measurements)):
        name = curve.first.collective or "unnamed"
        peak_gb_per_s = float(f"{curve.peak_gb_per_s:.4g}")  # fixed decimals would show a very slow link as 0
        metrics[f"{name}_peak_{'busbw' if curve.has_busbw else 'algbw'}_gb_per_s"] = peak_gb_per_s
        if position == 0:
            metrics[f"{name}_latency_us"] = round(min(m.time_us or 0.0 for m in curve.cells), 2)
    return metrics
