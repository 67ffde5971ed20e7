import csv
import io
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from nccl_sweep.components.core.types.findings import Finding
from nccl_sweep.components.model.record import SECTIONS
from nccl_sweep.components.report.export.metrics import headline_metrics, metrics_text
from nccl_sweep.components.report.export.spreadsheet import measurements_csv
from tests.support.report_records import STARTED, cell, large_record, record


def samples(run):
    return [sample for family in text_string_to_metric_families(metrics_text(run)) for sample in family.samples]


def value(run, name, **labels):
    (found,) = [s.value for s in samples(run) if s.name == f"nccl_sweep_{name}" and labels.items() <= s.labels.items()]
    return found


def test_the_csv_holds_every_section_of_every_group():
    other = record([cell(status="skipped", reason="Too large, by far")], backend="gloo")
    run = record(**{name: [cell(time_us=12.5, nodes=["a", "b"])] for name in SECTIONS}, other_groups=[other])
    *first, last = csv.DictReader(io.StringIO(measurements_csv(run)))
    assert [row["section"] for row in first] == list(SECTIONS)
    assert (first[0]["time_us"], first[0]["nodes"], first[0]["in_place"]) == ("12.5", "a b", "true")
    assert (last["group"], last["backend"], last["time_us"], last["reason"]) == ("1", "gloo", "", "Too large, by far")


def test_metrics_are_in_base_units():
    run = record([cell(8, 20.0, "broadcast"), cell(10**9, 10_000.0, "broadcast")])
    assert value(run, "peak_bus_bandwidth_bytes_per_second", collective="broadcast", backend="nccl") == 1e11
    assert value(run, "latency_seconds", engine="torch") == pytest.approx(20e-6)
    assert value(run, "duration_seconds") == 300
    assert value(run, "last_completed_timestamp_seconds") == (STARTED + timedelta(minutes=5)).timestamp()


def test_metrics_hold_the_verdict_and_findings_by_code():
    run = record([], [Finding(code="slow-node", status="fail", node=node, message="Slow.") for node in "ab"])
    assert (value(run, "verdict", verdict="fail"), value(run, "verdict", verdict="pass")) == (1, 0)
    assert value(run, "findings", code="slow-node", status="fail", cluster="synthetic") == 2


def test_an_incomplete_run_does_not_count_as_completed():
    assert "last_completed" not in metrics_text(record([cell()], complete=False))


def test_only_the_rails_grow_with_the_cluster_and_each_blamed_part_is_named():
    small, large = ([s for s in samples(large_record(n)) if s.name != "nccl_sweep_rail_ratio"] for n in (8, 64))
    assert len(small) == len(large)
    blamed = {(s.labels["node"], s.labels["device"]) for s in large if s.name == "nccl_sweep_blamed"}
    assert blamed == {("gpu-1", "mlx5_4"), ("gpu-61", "")}


def test_headline_metrics():
    metrics = headline_metrics(record([cell(10**9, 10_000.0, "broadcast")]))
    expected = {"verdict": "pass", "backend": "nccl", "nodes_swept": 2, "broadcast_peak_busbw_gb_per_s": 100}
    assert expected.items() <= metrics.items()
