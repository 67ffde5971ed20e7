"""The steps as tasks of a pipeline: parameters and artifacts' paths in, artifacts out. Both engines call these."""

import functools
import importlib.util
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from .. import steps
from ..interrupts import interrupted_by_sigterm
from ..logs import exit_on_error, start_logging
from ..model.config import Config
from ..model.config.credentials import join_secrets, references, split_secrets
from ..model.config.estimate import describe_plan
from ..model.config.kubernetes import Kubernetes
from ..model.errors import CannotComplete, InputError
from ..model.files import write_text
from ..model.plan import Plan, write_plan
from ..model.record import Record, read_record
from ..model.verdict import EXIT_STATUS
from ..notify.origin import Origin, settings_name
from ..notify.tolerance import tolerated
from . import pod, watchdog
from .parameters import check_for_pods, checked, rerun_command

_RESERVE_S = 600  # of the deadline, for the steps after the sweep
_MAX_START_DELAY_S = 3600


class _PipelinePlan(Plan):
    origin: Origin
    installation: str
    # The plan is an artifact, so it holds no secret. With these, the steps that start workers read them again.
    params: dict[str, str]
    default_namespace: str
    deadline_s: int
    stop_at: datetime  # while there is still time for a report; at the deadline itself the engine just kills


@contextmanager
def _in_task() -> Iterator[None]:
    start_logging(verbose=False)
    with exit_on_error():
        yield


@_in_task()
def plan(
    params: Mapping[str, str], plan_out: Path, *, pipeline: str, engine: str, run_id: str, default_namespace: str,
    deadline_s: int, installation: str,
) -> bool:  # fmt: skip
    """Gives whether there is anything to do."""
    config, namespace = pod.parameter_config(params, default_namespace), pod.own_namespace()
    sweeping = pipeline != "preflight"
    if namespace:
        check_for_pods(config)
    if pipeline == "qualify":
        config = config.model_copy(update={"profile": "qualify"})
    if config.launcher == "local" and not importlib.util.find_spec("torch"):
        raise InputError(
            f'parameter config: "{params["config"]}" has `launcher: local`, which would test this step\'s own pod '
            "and no GPU node; choose a preset for a cluster, such as auto-job"
        )
    _skip_missed_start(config, run_id)
    pod.load_secret(pod.HISTORY_MOUNT)
    with tempfile.TemporaryDirectory() as private:
        made = steps.plan(config, Path(private, "plan"), _resolved(run_id), sweeping=sweeping)
    made.config, _ = split_secrets(made.config)
    origin = Origin(_settings_name(params), rerun_command(params, engine, pipeline, namespace, installation))
    stop_at = made.started_at + timedelta(seconds=deadline_s - min(_RESERVE_S, deadline_s / 3))
    planned = _PipelinePlan(
        **dict(made),
        origin=origin,
        installation=installation,
        params=dict(params),
        default_namespace=default_namespace,
        deadline_s=deadline_s,
        stop_at=stop_at,
    )
    write_plan(planned, plan_out)
    print(f"Run {made.run_id}: cluster {config.cluster}, launcher {config.launcher}, fabric {config.fabric}")
    if sweeping:
        print(describe_plan(made.config))
    if made.idle:
        _mark_verdict(plan_out)
    return not made.idle


@_in_task()
def preflight(plan: Path, record_out: Path) -> None:
    with interrupted_by_sigterm(), _with_secrets(plan) as whole:
        steps.preflight(whole, record_out, on_progress=_phase_printer(), deadline=_stop_at(plan))


@_in_task()
def sweep(plan: Path, record_in: Path, record_out: Path) -> None:
    with interrupted_by_sigterm(), _with_secrets(plan) as whole:
        steps.sweep(whole, record_in, record_out, _phase_printer(), deadline=_stop_at(plan))


def analyze(plan: Path, record_in: Path, record_out: Path) -> None:
    pod.load_secret(pod.HISTORY_MOUNT)
    steps.analyze(plan, record_in, record_out)


def report(record_in: Path, outputs: Mapping[str, Path]) -> dict[str, float | str]:
    """Write each file to the path that `outputs` gives for its name, and give the headline metrics."""
    from ..report.export.metrics import headline_metrics
    from ..report.export.spreadsheet import acceptance_csv
    from ..report.headline import headline_text

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copyfile(record_in, folder / "run.json")
        steps.report(folder / "run.json", folder)
        record = read_record(folder / "run.json")
        metrics = headline_metrics(record)
        # Kubeflow links to every declared artifact, written or not. Without an acceptance test, this is the header.
        write_text(folder / "acceptance.csv", acceptance_csv(record))
        if not (folder / "tickets.json").exists():
            write_text(folder / "tickets.md", "No node needs a repair ticket.\n")
            write_text(folder / "tickets.json", "[]\n")
        write_text(folder / "evidence.txt", _evidence_text(record))
        write_text(folder / "headline.json", json.dumps(metrics))
        write_text(folder / "verdict", record.verdict)
        _hand_over(folder, outputs)
    print(headline_text(record))
    return metrics


@_in_task()
def notify(plan: Path, record_in: Path) -> None:
    planned = _read(plan)
    pod.load_secret(pod.NOTIFY_MOUNT)
    steps.notify(plan, record_in, planned.origin, pod.alert_memory(planned.installation))
    _mark_verdict(plan)


@_in_task()
def gate(record_in: Path, fail_on: str, plan: Path | None = None) -> None:
    from ..report.headline import headline_text

    _mark_verdict(plan)
    print(headline_text(read_record(record_in)))
    if status := steps.gate(record_in, checked({"fail_on": fail_on}).get("fail_on", "fail")):
        sys.exit(status)


def completion_gate(record_in: Path, fail_on: str, plan: Path | None = None) -> None:
    """Kubeflow's API shows which tasks failed but not how, so this one tells an incomplete run from a failing one."""
    if steps.gate(record_in, fail_on.strip()) == EXIT_STATUS["incomplete"]:
        gate(record_in, fail_on, plan)


def deadline(deadline_s: int, params: Mapping[str, str], *, run_id: str, default_namespace: str) -> None:
    """Kubeflow's watchdog. It does the exit task's work where that will not run; without `run_id` there is none."""
    namespace, due = pod.own_namespace(), None
    with tolerated("watch the run's deadline, so a step that stays Pending may wait for ever"):
        due = watchdog.watch(namespace, deadline_s) if namespace else None
    if not due:
        return
    print("nccl-sweep: the run has reached its deadline, or was terminated", file=sys.stderr)
    if run_id:
        cleanup(params, run_id=run_id, default_namespace=default_namespace)
    time.sleep(max(0, due + 1 - time.time()))  # this pod's end makes Argo look at the clock
    sys.exit(3)


def cleanup(params: Mapping[str, str], *, run_id: str, default_namespace: str) -> None:
    """The exit task. It runs after a bad parameter too, so it makes do with what can be read."""
    from ..notify import announce, webhook

    if not _resolved(run_id):
        print(
            "nccl-sweep: the engine gave no run id, so nothing is cleaned up or notified; Kubeflow must be 2.5 or later"
        )
        return
    config = _readable_config(params, default_namespace)
    pod.load_secret(pod.NOTIFY_MOUNT)
    if webhook.address():
        has_verdict = False
        with tolerated("find out whether the run has a verdict"):
            has_verdict = pod.has_verdict_mark(config, run_id)
        if not has_verdict:
            announce.announce_death(config, run_id)
    steps.cleanup(config, run_id)
    with tolerated("remove the mark of the run's verdict"):
        pod.remove_verdict_mark(config, run_id)


@_in_task()
def compare(params: Mapping[str, str], outputs: Mapping[str, Path]) -> None:
    from ..analysis.analyze import compare_clusters
    from ..report.files import write_page
    from ..report.pages.comparison import comparison_page

    history = pod.parameter_config(params, "").history
    if not history.location():
        raise InputError("parameter history: is empty, and the configuration names none; say where the runs are kept")
    pod.load_secret(pod.HISTORY_MOUNT)
    comparison = compare_clusters(history, [name.strip() for name in params["clusters"].split(",") if name.strip()])
    with tempfile.TemporaryDirectory() as name:
        write_page(comparison_page(comparison), Path(name), "comparison")
        write_text(Path(name, "comparison.json"), comparison.model_dump_json())
        _hand_over(Path(name), outputs)


def _resolved(placeholder: str) -> str | None:
    """An engine that does not know a placeholder passes it on as it is."""
    return None if "{{" in placeholder else placeholder or None


def _read(plan: Path) -> _PipelinePlan:
    return _PipelinePlan.model_validate_json(plan.read_bytes())


def _skip_missed_start(config: Config, run_id: str) -> None:
    """Even with `no_catchup`, Kubeflow makes up for the latest start that it missed, as when a pause ends at noon."""
    delay_s = 0.0
    with tolerated("find out when this run was due"):
        delay_s = pod.start_delay_s()
    if delay_s > _MAX_START_DELAY_S:
        with tolerated("tell the exit step that the run did not die"):
            pod.leave_verdict_mark(config, run_id)
        raise CannotComplete(
            f"this run is skipped: it was due {delay_s / 3600:.1f} hours before Kubeflow started it; "
            "the schedule goes on at its next time"
        )


def _stop_at(plan: Path) -> datetime:
    """A step that starts after the run's deadline is being retried by hand, and the engine counts afresh too."""
    planned, now = _read(plan), datetime.now(UTC)
    late = now - planned.started_at
    return planned.stop_at + late if late.total_seconds() > planned.deadline_s else planned.stop_at


def _mark_verdict(plan: Path | None) -> None:
    """The gates do so too, since a retry starts at the gate that failed, after the exit task has removed the mark."""
    if plan:
        planned = _read(plan)
        with tolerated("tell the exit step that the run has a verdict"):
            pod.leave_verdict_mark(planned.config, planned.run_id)


def _settings_name(params: Mapping[str, str]) -> str:
    fields = checked(params)
    changes = [
        f"{name}={fields[name]}" for name in sorted(fields.keys() - {"config", "cluster", "fail_on", "steps_image"})
    ]
    return settings_name(fields["config"], changes)


@contextmanager
def _with_secrets(plan: Path) -> Iterator[Path]:
    """A private copy of the plan, with the secrets that the site's ConfigMap holds in clear."""
    planned = _read(plan)
    wanted = {match[2] for match in references(planned.config) if not match[1]}
    if not wanted:
        yield plan
        return
    _, values = split_secrets(pod.parameter_config(planned.params, planned.default_namespace))
    if missing := wanted - values.keys():
        raise CannotComplete(f"the configuration lost {', '.join(sorted(missing))} during the run; run it again")
    planned.config = join_secrets(planned.config, values)
    with tempfile.TemporaryDirectory() as private:
        write_plan(planned, Path(private, "plan"))
        yield Path(private, "plan")


def _phase_printer() -> steps.OnProgress:
    announce = functools.lru_cache(maxsize=1)(functools.partial(print, flush=True))
    return lambda progress: announce(progress.phase)


def _readable_config(params: Mapping[str, str], default_namespace: str) -> Config:
    for fields in (params, {**params, "namespace": ""}, {**params, "cluster": ""}):
        with tolerated("read the run's configuration"):
            return pod.parameter_config(fields, default_namespace)
    cluster = params["cluster"].strip()[:200] or "an unnamed cluster"
    # What any launcher makes belongs to a Job, so that is enough to clean up.
    return Config(
        cluster=cluster,
        launcher="job" if pod.own_namespace() else "local",
        kubernetes=Kubernetes(namespace=default_namespace or None),
    )


def _evidence_text(record: Record) -> str:
    parts = [
        f"===== {evidence.name}{f' ({evidence.node})' if evidence.node else ''} =====\n{evidence.text}\n"
        for group in record.groups()
        for evidence in group.evidence
    ]
    return "\n".join(parts) or "This run kept no evidence.\n"


def _hand_over(folder: Path, outputs: Mapping[str, Path]) -> None:
    """A file that was not made is left out: both engines let a task succeed without it."""
    for name, path in outputs.items():
        if (folder / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / name, path)
