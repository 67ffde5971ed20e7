"""The run's metrics, pushed to a Prometheus Pushgateway."""

import base64
import os

from prometheus_client import generate_latest

from ..model.record import Record
from ..report.export.metrics import metrics_registry
from .delivery import deliver

_LAST_COMPLETED = "nccl_sweep_last_completed_timestamp_seconds"
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def address() -> str:
    return os.environ.get("NCCL_SWEEP_PUSHGATEWAY_URL", "").strip()


def _label(name: str, value: str) -> str:
    """In base64, since a value may hold a slash."""
    return f"{name}@base64/{base64.urlsafe_b64encode(value.encode(errors='replace')).decode() or '='}"


def push(record: Record, job: str, settings: str) -> None:
    """Replace the cluster's metrics of these settings, so that yesterday's findings go.

    The time of the last completed run is in a group of its own, which an incomplete run leaves as it is.
    """
    registry = metrics_registry(record)
    labels = f"{_label('cluster', record.cluster or '')}/{_label('settings', settings)}"
    group = f"{address().rstrip('/')}/metrics/job/{job}/{labels}"
    names = {sample.name for metric in registry.collect() for sample in metric.samples}
    for url, chosen in ((group, names - {_LAST_COMPLETED}), (f"{group}/part/completed", names & {_LAST_COMPLETED})):
        if chosen:
            deliver("PUT", url, generate_latest(registry.restricted_registry(chosen)), _TEXT_FORMAT)
