"""Starting and scheduling runs on Argo, through the Kubernetes API."""

import json
import zoneinfo
from typing import Any

from kubernetes import client

from nccl_sweep.components.kube.api import Api, ApiError, load_credentials
from nccl_sweep.components.kube.kinds import Kind, Object
from nccl_sweep.components.model.config.kubernetes import Kubernetes
from nccl_sweep.components.model.errors import CannotComplete, InputError
from nccl_sweep.components.runtime.pod import WORKFLOW

from . import argo
from .launching import Connection, Launch, Outcome

_TEMPLATE = Kind("argoproj.io/v1alpha1", "WorkflowTemplate", "workflowtemplates")
_CRON_WORKFLOW = Kind("argoproj.io/v1alpha1", "CronWorkflow", "cronworkflows")


class Argo:
    def __init__(self, connection: Connection) -> None:
        if bool(connection.kubeconfig) == bool(connection.endpoint):
            raise InputError(
                "--engine argo needs either --kubeconfig, or --endpoint with the Kubernetes API server's address"
            )
        configuration, namespace = client.Configuration(), "kubeflow"
        if connection.kubeconfig:
            load_credentials(
                Kubernetes(kubeconfig=str(connection.kubeconfig), context=connection.context), configuration
            )
        if connection.endpoint:
            configuration.host = connection.endpoint.rstrip("/")
        if connection.ca_file:
            configuration.ssl_ca_cert = str(connection.ca_file)
        if connection.token:  # in place of the kubeconfig's user, whose certificate would otherwise win
            configuration.cert_file = configuration.key_file = configuration.refresh_api_key_hook = None
            configuration.api_key = {"authorization": f"Bearer {connection.token}"}
        self._named_namespace = connection.namespace
        self._api = Api(configuration, connection.namespace or namespace)

    def submit(self, launch: Launch) -> str:
        self._ensure_template(launch)
        created = self._create(WORKFLOW, argo.workflow(launch.name("argo"), self._api.namespace, launch.params))
        return str(created["metadata"]["name"])

    def outcome(self, run: str) -> Outcome | None:
        workflow = self._get(WORKFLOW, run)
        if not workflow:
            return Outcome(3, "was deleted before it ended")
        status = workflow.get("status", {})
        return _outcome(status) if status.get("phase") in ("Succeeded", "Failed", "Error") else None

    def schedule(self, launch: Launch, name: str, cron: str, timezone: str | None) -> str:
        timezone = timezone or "UTC"
        if timezone != "UTC" and timezone not in zoneinfo.available_timezones():
            raise InputError(f'--timezone "{timezone}": is not a time zone; write one such as Europe/Paris')
        self._ensure_template(launch)
        recurring = argo.cron_workflow(launch.name("argo"), self._api.namespace, launch.params, name, cron, timezone)
        return f"{self._apply(_CRON_WORKFLOW, recurring)} the CronWorkflow {self._api.namespace}/{name}"

    def _ensure_template(self, launch: Launch) -> None:
        """Argo accepts a reference to a missing template, and fails only when the run is due."""
        try:
            installed = self._api.serves(_TEMPLATE)
        except json.JSONDecodeError:
            raise InputError(
                "--endpoint: answered with a web page; give the Kubernetes API server, not Argo's"
            ) from None
        if not installed:
            raise CannotComplete("this cluster has no Argo Workflows; install it, or name another cluster")
        if compiled := launch.compiled_file("argo"):
            template: dict[str, Any] = compiled[1]
            namespace = self._named_namespace or template["metadata"].get("namespace") or self._api.namespace
            self._api.namespace = template["metadata"]["namespace"] = namespace
            self._apply(_TEMPLATE, template)
        if not (installed_template := self._get(_TEMPLATE, launch.name("argo"))):
            raise InputError(
                f"there is no WorkflowTemplate {launch.name('argo')} in the namespace {self._api.namespace}; "
                "give --namespace, or --compiled with the folder that `compile` wrote"
            )
        declared = {parameter["name"] for parameter in installed_template["spec"]["arguments"]["parameters"]}
        if unknown := sorted(launch.params.keys() - declared):  # which Argo would ignore
            raise InputError(f"--param {unknown[0]}: is fixed in this pipeline; give it to `nccl-sweep compile`")

    def _get(self, kind: Kind, name: str) -> Object | None:
        try:
            return self._api.request("GET", self._api.path(kind, name))
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    def _create(self, kind: Kind, obj: Object) -> Object:
        return self._api.request("POST", self._api.path(kind), obj, fieldValidation="Strict")

    def _apply(self, kind: Kind, obj: Object) -> str:
        """Replace the whole spec, and keep the status, by which Argo knows of a run under way."""
        name = obj["metadata"]["name"]
        if not (existing := self._get(kind, name)):
            self._create(kind, obj)
            return "Created"
        self._api.request(
            "PUT", self._api.path(kind, name), {**existing, "spec": obj["spec"]}, fieldValidation="Strict"
        )
        return "Updated"


def _outcome(status: Object) -> Outcome:
    outputs = {
        parameter["name"]: parameter.get("value") for parameter in status.get("outputs", {}).get("parameters", [])
    }
    codes = {
        node.get("templateName"): node.get("outputs", {}).get("exitCode") for node in status.get("nodes", {}).values()
    }
    verdict = outputs.get("verdict")
    if status["phase"] == "Succeeded":
        return Outcome(0, f"has the verdict {verdict}" if verdict else "succeeded")
    if verdict and codes.get("gate") in ("1", "3"):
        return Outcome(int(codes["gate"]), f"has the verdict {verdict}")
    if "2" in (codes.get("plan"), codes.get("compare")):
        return Outcome(2, "had bad input; the log of its first step says what")
    return Outcome(3, f"broke off: {status.get('message') or 'see its logs'}")
