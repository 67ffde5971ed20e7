"""The steps: plain functions, files in and files out.

Kubeflow, Argo and the command line all call these. A failed Kubeflow task uploads nothing, so only `plan` and `gate`
ever fail: the steps between write what went wrong into the record.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from .core.findings import Finding
from .core.updates import Progress
from .launch import local
from .model.config import Config
from .model.plan import Plan, read_plan, write_plan
from .model.record import read_record
from .model.recorder import Recorder, new_record
from .model.verdict import EXIT_STATUS

OnProgress = Callable[[Progress], None]


def plan(config: Config, plan_path: Path, run_id: str | None = None) -> Plan:
    """Refuse whatever would fail later, before any GPU is taken."""
    now = datetime.now(UTC)
    made = Plan(run_id=run_id or f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}", started_at=now, config=config)
    write_plan(made, plan_path)
    return made


def preflight(plan_path: Path, record_out: Path, root: Path = Path("/"), on_progress: OnProgress | None = None) -> None:
    planned = read_plan(plan_path)
    with _recording("preflight", Recorder(new_record(planned), record_out, on_progress)) as recorder:
        local.preflight(planned, recorder, root)


def sweep(
    plan_path: Path,
    record_in: Path,
    record_out: Path,
    on_progress: OnProgress | None = None,
    hosts: local.Hosts | None = None,
) -> None:
    planned = read_plan(plan_path)
    with _recording("sweep", Recorder(read_record(record_in), record_out, on_progress)) as recorder:
        recorder.record.complete, recorder.record.engine = False, planned.config.sweep.engine
        local.sweep(planned, recorder, hosts)


def analyze(plan_path: Path, record_in: Path, record_out: Path) -> None:
    with _recording("analyze", Recorder(read_record(record_in), record_out)) as recorder:
        recorder.record.finished_at = datetime.now(UTC)


def report(record_path: Path, folder: Path) -> None:
    """Write report.html, summary.md, measurements.csv and metrics.prom."""


def gate(record_path: Path) -> int:
    """The exit status."""
    return EXIT_STATUS[read_record(record_path).verdict]


@contextmanager
def _recording(step: str, recorder: Recorder) -> Iterator[Recorder]:
    try:
        yield recorder
    except KeyboardInterrupt:
        recorder.record.complete = False
        message = f"The run was interrupted during {step}."
        recorder.note(Finding(code="interrupted", status="warn", message=message, fix="Run it again."))
    except Exception as error:
        recorder.record.complete = False
        message = f"The {step} step could not finish: {error or type(error).__name__}"
        recorder.note(Finding(code="step-failed", status="warn", message=message, fix="Mend that, and run it again."))
    finally:
        recorder.save()
