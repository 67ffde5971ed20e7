"""The steps of a pipeline, one after the other in this process."""

import importlib
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from nccl_sweep.components import steps
from nccl_sweep.components.interrupts import interrupted_by_sigterm, one_interrupt_ignored
from nccl_sweep.components.launch import local
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.plan import Plan
from nccl_sweep.components.model.record import Record, read_record, write_record
from nccl_sweep.components.model.recorder import new_record


def run_flow(
    config: Config,
    out: Path,
    *,
    hosts: local.Hosts | None = None,
    on_plan: Callable[[Plan], None] | None = None,
    on_progress: steps.OnProgress | None = None,
    rerun: str | None = None,
) -> Record:
    """The whole flow, with its results in `out`. `rerun` is the command that a notification offers.

    The gate is the caller's: EXIT_STATUS of the record's verdict.
    """
    record_path = out / "run.json"
    with _planned(config, sweeping=True) as (plan, plan_path):
        write_record(new_record(plan), record_path)  # a folder that cannot be written is refused before any work
        if on_plan:
            on_plan(plan)
        # Kept apart from run.json, where a passing preflight would look like a passing run if this process died.
        checked = plan_path.with_name("preflight.json")
        # Each step records its own interrupt; this is for one that falls between them.
        with suppress(KeyboardInterrupt), ThreadPoolExecutor() as meanwhile:
            steps.preflight(plan_path, checked, on_progress=on_progress)
            if config.launcher == "local":  # matplotlib loads while the ranks load torch
                meanwhile.submit(importlib.import_module, "nccl_sweep.components.report.plots")
            steps.sweep(plan_path, checked, record_path, on_progress, hosts)
        with one_interrupt_ignored():
            steps.analyze(plan_path, record_path, record_path)
            steps.report(record_path, out)
            steps.notify(plan_path, record_path, rerun)
    return read_record(record_path)


def run_preflight(config: Config, root: Path = Path("/"), on_progress: steps.OnProgress | None = None) -> Record:
    """The checks alone."""
    with _planned(config, sweeping=False) as (_, plan_path):
        checked = plan_path.with_name("preflight.json")
        steps.preflight(plan_path, checked, root, on_progress)
        return read_record(checked)


@contextmanager
def _planned(config: Config, *, sweeping: bool) -> Iterator[tuple[Plan, Path]]:
    """The plan holds the whole configuration, so it stays out of the results, in a private folder."""
    with interrupted_by_sigterm(), tempfile.TemporaryDirectory(prefix="nccl-sweep-") as folder:
        plan_path = Path(folder) / "plan.json"
        plan = steps.plan(config, plan_path, sweeping=sweeping)
        try:
            yield plan, plan_path
        finally:
            with one_interrupt_ignored():
                steps.cleanup(config, plan.run_id)
