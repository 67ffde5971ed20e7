"""Starting and scheduling runs on Kubeflow Pipelines, through kfp's client."""

import io
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from datetime import UTC, datetime
from typing import Any

import kfp
import urllib3
from kfp_server_api import ApiException

from nccl_sweep.components.model.errors import CannotComplete, InputError

from .cron import six_fields
from .installation import ACCOUNT_SENTENCE
from .launching import Connection, Launch, Outcome

_EXPERIMENT = "nccl-sweep"
_ENDED = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
# The first of these tasks that failed explains the run.
_FAILURES = {
    "completion-gate": Outcome(3, "has the verdict incomplete"),
    "gate": Outcome(1, "has a failing verdict"),
    "deadline": Outcome(3, "reached its deadline, or was terminated"),  # which also fails the step that was waiting
    "plan": Outcome(2, "could not be planned; the log of its step `plan` says why"),
    "compare": Outcome(2, "could not compare; the log of its step `compare` says why"),
}


class Kubeflow:
    def __init__(self, connection: Connection) -> None:
        if not connection.endpoint or connection.kubeconfig or connection.context:
            raise InputError(
                "--engine kubeflow takes --endpoint, such as https://kubeflow.example/pipeline, and no kubeconfig"
            )
        self._endpoint, self._namespace = connection.endpoint, connection.namespace
        with self._talking(), warnings.catch_warnings(action="ignore", category=FutureWarning):
            # Told no namespace but its default, the client asks the server about it, and retries a refusal for 25 s.
            self._client = kfp.Client(
                host=connection.endpoint,
                existing_token=connection.token,
                ssl_ca_cert=str(connection.ca_file) if connection.ca_file else None,
                namespace=connection.namespace if connection.namespace not in (None, "kubeflow") else "-",
            )

    def submit(self, launch: Launch) -> str:
        with self._talking():
            source = self._source(launch)
            name = f"{launch.name('kubeflow')} {datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
            return self._id(self._client.run_pipeline(self._experiment(), name, **source).run_id)

    def outcome(self, run: str) -> Outcome | None:
        with self._talking():
            found = self._client.get_run(run)
        self._id(found.run_id)
        if found.state not in _ENDED:
            return None
        if found.state == "SUCCEEDED":
            return Outcome(0, "succeeded")
        details = (found.run_details and found.run_details.task_details) or []
        failed = {task.display_name for task in details if task.state == "FAILED"}
        broke_off = Outcome(3, f"ended as {found.state} without a verdict")
        return next((outcome for task, outcome in _FAILURES.items() if task in failed), broke_off)

    def schedule(self, launch: Launch, name: str, cron: str, timezone: str | None) -> str:
        """A recurring run cannot be changed, so a new one is made first and the old one then deleted."""
        cron = six_fields(cron)
        if timezone:
            raise InputError(
                "--timezone: Kubeflow has one time zone for all schedules, UTC unless changed; leave it out"
            )
        with self._talking():
            source, experiment = self._source(launch), self._experiment()
            named = json.dumps({"predicates": [{"operation": "EQUALS", "key": "display_name", "stringValue": name}]})
            listed = self._client.list_recurring_runs(experiment_id=experiment, filter=named, page_size=100)
            earlier = [recurring.recurring_run_id for recurring in listed.recurring_runs or []]
            if earlier:
                self._refuse_while_running(name, experiment, earlier)
            made = self._client.create_recurring_run(
                experiment, name, cron_expression=cron, max_concurrency=1, no_catchup=True, enabled=False, **source
            )
            if source["service_account"] not in (None, made.service_account):
                self._client.delete_recurring_run(made.recurring_run_id)
                raise InputError(
                    f"{self._endpoint} would start the runs with the service account {made.service_account}, not "
                    f"{source['service_account']}: Kubeflow before 2.17 ignores a recurring run's account; upgrade it, "
                    "or compile without --service-account"
                )
            self._client.enable_recurring_run(made.recurring_run_id)
            for recurring_id in earlier:
                self._client.delete_recurring_run(recurring_id)
        return f"{'Updated' if earlier else 'Created'} the recurring run {name}"

    def _refuse_while_running(self, name: str, experiment: str, recurring_ids: list[str]) -> None:
        """Deleting a recurring run deletes its live workflow, without the exit task."""
        latest = self._client.list_runs(experiment_id=experiment, sort_by="created_at desc", page_size=100)
        for run in latest.runs or []:
            if run.recurring_run_id in recurring_ids and run.state not in _ENDED:
                raise CannotComplete(
                    f"the run {run.run_id} of {name} is under way; change the schedule once it has ended"
                )

    def _experiment(self) -> str:
        return self._id(self._client.create_experiment(_EXPERIMENT, namespace=self._namespace).experiment_id)

    def _id(self, answered: str | None) -> str:
        """The client follows a redirect to a login page, and makes an empty object of that page."""
        if not answered:
            raise CannotComplete(
                f"{self._endpoint} answered with a web page, not the API; check the token and the path"
            )
        return answered

    def _source(self, launch: Launch) -> dict[str, Any]:
        """`enable_caching` is left unset, so that the compiled settings hold."""
        if compiled := launch.compiled_file("kubeflow"):
            source, spec = {"pipeline_package_path": str(compiled[0])}, compiled[1]
        else:
            latest = self._latest_version(launch.name("kubeflow"))
            source = {"pipeline_id": latest.pipeline_id, "version_id": latest.pipeline_version_id}
            spec = latest.pipeline_spec.get("pipeline_spec", latest.pipeline_spec)
        return {**source, "params": launch.params, "service_account": _named_account(spec)}

    def _latest_version(self, name: str) -> Any:
        private = self._namespace and self._client.get_pipeline_id(name, namespace=self._namespace)
        pipeline_id = private or self._client.get_pipeline_id(name)
        listed = pipeline_id and self._client.list_pipeline_versions(
            pipeline_id, page_size=1, sort_by="created_at desc"
        )
        if not listed or not listed.pipeline_versions:
            raise InputError(
                f"{self._endpoint} has no pipeline named {name}; upload it under that name, "
                "or give --compiled with the folder that `compile` wrote"
            )
        return self._client.get_pipeline_version(pipeline_id, listed.pipeline_versions[0].pipeline_version_id)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            with redirect_stdout(io.StringIO()):  # the client prints links
                yield
        except ApiException as error:
            raise CannotComplete(f"{self._endpoint}: {_message(error)}") from None
        except urllib3.exceptions.HTTPError as error:
            raise CannotComplete(f"{self._endpoint} does not answer: {getattr(error, 'reason', error)}") from None


def _named_account(spec: dict[str, Any]) -> str | None:
    """None leaves the choice to Kubeflow, whose default account every version accepts."""
    description: str = spec.get("pipelineInfo", {}).get("description", "")
    return description.partition(ACCOUNT_SENTENCE)[2].removesuffix(".") or None


def _message(error: ApiException) -> str:
    remedy = "; check the token and --namespace" if error.status in (401, 403) else ""
    with suppress(ValueError, KeyError, TypeError):
        return f"{json.loads(error.body)['message']}{remedy}"
    return f"it answered {error.status} {error.reason}{remedy}"
