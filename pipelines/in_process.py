"""The steps of a pipeline, one after the other in this process."""

import importlib
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nccl_sweep.components import steps
from nccl_sweep.components.interrupts import interrupted_by_sigterm, one_interrupt_ignored
from nccl_sweep.components.launch import local
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.errors import CannotComplete, InputError
from nccl_sweep.components.model.plan import Plan
from nccl_sweep.components.model.record import Record, read_record, write_record
from nccl_sweep.components.model.recorder import new_record
from nccl_sweep.components.notify.origin import Origin

from .results_folder import results_folder


def run_flow(
    config: Config,
    out: Path,
    *,
    hosts: local.Hosts | None = None,
    on_plan: Callable[[Plan], None] | None = None,
    on_progress: steps.OnProgress | None = None,
    origin: Origin | None = None,
) -> Record:
    """The whole flow, with its results in `out`. `origin` is for the notifications.

    The gate is the caller's: EXIT_STATUS of the record's verdict.
    """
    with (
        _announcing_refusal(config, origin),
        _planned(config, sweeping=True) as (plan, plan_path),
        ExitStack() as stack,
    ):
        if plan.idle:
            return new_record(plan).model_copy(update={"verdict": "pass", "complete": True})
        results = stack.enter_context(results_folder(out))
        write_record(new_record(plan), results.record_path)  # refuses a folder that cannot be written, before any work
        if on_plan:
            on_plan(plan)
        # Kept apart from run.json, where a passing preflight would look like a passing run if this process died.
        checked = plan_path.with_name("preflight.json")

        def sweep() -> None:
            with ThreadPoolExecutor() as meanwhile:
                meanwhile.submit(_preload)
                steps.sweep(plan_path, checked, results.path_for, on_progress, hosts)

        def analyze() -> None:
            steps.analyze(plan_path, results.record_path, results.record_path)
            if results.folder != out and read_record(results.record_path).verdict != "incomplete":
                results.replace_earlier_run()  # it measured nothing, but its checks found a fault

        calls: dict[str, Callable[[], None]] = {
            "preflight": lambda: steps.preflight(plan_path, checked, on_progress=on_progress),
            "sweep": sweep,
            "analyze": analyze,
            "report": lambda: steps.report(results.record_path, results.folder),
            "notify": lambda: steps.notify(plan_path, results.record_path, origin),
        }
        order = steps.ORDER["sweep"][1:-1]  # the plan is made, and the gate is the caller's
        measuring = order.index("sweep") + 1
        try:
            for step in order[:measuring]:
                calls[step]()
        except KeyboardInterrupt as interrupt:
            steps.note_interruption(results.record_path, interrupt)
        with one_interrupt_ignored():
            for step in order[measuring:]:
                calls[step]()
            return read_record(results.record_path)


def run_preflight(config: Config, root: Path = Path("/"), on_progress: steps.OnProgress | None = None) -> Record:
    """The checks alone."""
    with _planned(config, sweeping=False) as (_, plan_path):
        checked = plan_path.with_name("preflight.json")
        steps.preflight(plan_path, checked, root, on_progress)
        return read_record(checked)


def _preload() -> None:
    """What the later steps need loads while the ranks start."""
    for module in ("report.files", "notify.announce"):
        importlib.import_module(f"nccl_sweep.components.{module}")
    importlib.import_module("nccl_sweep.components.report.render.html").preload()


@contextmanager
def _announcing_refusal(config: Config, origin: Origin | None) -> Iterator[None]:
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        from nccl_sweep.components.notify.announce import announce_refusal

        # Only our own errors are known not to quote an address or a credential.
        reason = str(error) if isinstance(error, InputError | CannotComplete) else type(error).__name__
        announce_refusal(config, "It was interrupted." if isinstance(error, KeyboardInterrupt) else reason, origin)
        raise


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
