"""What a pipeline's task finds in and around its pod: Secrets, the site's configuration, its workflow and a mark."""

import hashlib
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ..kube.api import ApiError, connect
from ..kube.kinds import CONFIG_MAP, Kind, Object
from ..launch.manifests.spec import RUN_LABEL, run_label
from ..model.config import Config
from ..model.config.kubernetes import Kubernetes
from ..model.errors import InputError
from ..model.loading import load_config, parse_config, preset_names
from ..notify.memory import FileMemory, Memory
from .parameters import checked, in_parameter_words, to_overrides

CONFIG_KEY = "config.yaml"
# Secrets are mounted, not put in the container's variables, where a parameter's `$(NAME)` would expand to them.
NOTIFY_MOUNT = "/etc/nccl-sweep/notify"
HISTORY_MOUNT = "/etc/nccl-sweep/history"
WORKFLOW = Kind("argoproj.io/v1alpha1", "Workflow", "workflows")
WORKFLOW_VARIABLE = "NCCL_SWEEP_WORKFLOW"
_DUE_LABEL = "scheduledworkflows.kubeflow.org/workflowEpoch"
_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def own_namespace() -> str | None:
    """None where tasks are not pods, as under kfp.local."""
    return _NAMESPACE.read_text().strip() if _NAMESPACE.exists() else None


def load_secret(mount: str) -> None:
    """Each key becomes a variable of this process."""
    for path in Path(mount).glob("[!.]*"):
        os.environ[path.name] = path.read_text().strip()


def parameter_config(params: Mapping[str, str], default_namespace: str) -> Config:
    name, overrides = checked(params).get("config", ""), to_overrides(params)
    try:
        config = _named_config(name, overrides)
    except InputError as error:
        raise in_parameter_words(error) from None
    settings: dict[str, object] = {"namespace": config.kubernetes.namespace or default_namespace or None}
    # Whoever may only fill in parameters must not get their own image onto the nodes as root.
    if "worker_image" in checked(params) and config.kubernetes.preflight_privileged is None:
        settings["preflight_privileged"] = config.kubernetes.privileged
    if own_namespace():  # the same file serves `run` on somebody's workstation
        settings |= {"kubeconfig": None, "context": None}
    return config.model_copy(update={"kubernetes": config.kubernetes.model_copy(update=settings)})


def _named_config(name: str, overrides: list[str]) -> Config:
    namespace = own_namespace()
    if name in preset_names() or (name and not namespace):
        return load_config(name, overrides)
    api = connect(Kubernetes(namespace=namespace), retry=True) if re.fullmatch(r"[a-z0-9][-.a-z0-9]*", name) else None
    try:
        text = api and api.request("GET", api.path(CONFIG_MAP, name)).get("data", {}).get(CONFIG_KEY)
    except ApiError as error:
        if error.status != 404:
            raise
        text = None
    if not isinstance(text, str):
        raise InputError(
            f'parameter config: "{name}" is neither a preset nor a ConfigMap with a {CONFIG_KEY} in the namespace '
            f"{namespace}; the presets are {', '.join(preset_names())}"
        )
    return parse_config(text, f"ConfigMap {name}", overrides)


def leave_verdict_mark(config: Config, run_id: str) -> None:
    """An exit task can take no other task's output, and a run fails alike at its gate and by dying."""
    if not own_namespace():
        Path(tempfile.gettempdir(), _mark_name(run_id)).touch()
        return
    metadata = {"name": _mark_name(run_id), "labels": {RUN_LABEL: run_label(run_id)}}
    connect(config.kubernetes, retry=True).create(CONFIG_MAP.make(metadata))


def has_verdict_mark(config: Config, run_id: str) -> bool:
    if not own_namespace():
        return Path(tempfile.gettempdir(), _mark_name(run_id)).exists()
    api = connect(config.kubernetes, retry=True)
    return any(api.items(CONFIG_MAP, fieldSelector=f"metadata.name={_mark_name(run_id)}"))


def remove_verdict_mark(config: Config, run_id: str) -> None:
    if own_namespace():
        connect(config.kubernetes, retry=True).delete(CONFIG_MAP, _mark_name(run_id))
    else:
        Path(tempfile.gettempdir(), _mark_name(run_id)).unlink(missing_ok=True)


@dataclass
class _ConfigMapMemory:
    namespace: str
    name: str

    def _request(self, method: str, body: Object | None = None) -> Object:
        api = connect(Kubernetes(namespace=self.namespace), retry=True)
        return api.request(method, api.path(CONFIG_MAP, self.name), body)

    def read(self, key: str) -> str | None:
        return self._request("GET").get("data", {}).get(key) or None

    def write(self, key: str, text: str | None) -> None:
        self._request("PATCH", {"data": {key: text}})


def alerts_map(installation: str) -> str:
    """The name of the installation's ConfigMap that holds its open alerts."""
    return f"{installation}-alerts"


def alert_memory(installation: str) -> Memory:
    return _ConfigMapMemory(namespace, alerts_map(installation)) if (namespace := own_namespace()) else FileMemory()


def start_delay_s() -> float:
    """How long after it was due a Kubeflow schedule started this run; 0 for any other run."""
    namespace, name = own_namespace(), os.environ.get(WORKFLOW_VARIABLE)
    if not namespace or not name:
        return 0
    api = connect(Kubernetes(namespace=namespace), retry=True)
    metadata = api.request("GET", api.path(WORKFLOW, name))["metadata"]
    due = metadata.get("labels", {}).get(_DUE_LABEL)
    return datetime.fromisoformat(metadata["creationTimestamp"]).timestamp() - int(due) if due else 0


def _mark_name(run_id: str) -> str:
    return f"nccl-sweep-verdict-{hashlib.sha256(run_id.encode()).hexdigest()[:16]}"
