"""The deadline of a run on Kubeflow, which runs on Argo.

Before 2.17 a pipeline cannot state one, and Argo looks at a run in which nothing happens only every 20 minutes.
On every version, the deadline and Terminate kill the exit task too. So one task stays awake for the whole run.
"""

import os
import time
from contextlib import suppress
from datetime import datetime

from ..interrupts import interrupted_by_sigterm
from ..kube.api import connect
from ..kube.kinds import Object
from ..model.config.kubernetes import Kubernetes
from . import pod

_POLL_S = 5
_QUIET_POLLS = 3  # Argo may take a moment between one pod and the next
_NOTICE_S = 30  # in which to notify, before Argo may kill this task


def watch(namespace: str, deadline_s: int) -> float | None:
    """Wait until the other tasks have ended, and give None; or until the deadline is near, and give its time."""
    api = connect(Kubernetes(namespace=namespace), retry=True)
    path = api.path(pod.WORKFLOW, os.environ[pod.WORKFLOW_VARIABLE])
    workflow = api.request("GET", path)
    if workflow["spec"].get("activeDeadlineSeconds") is None:  # 0 means that it was terminated
        workflow = api.request("PATCH", path, {"spec": {"activeDeadlineSeconds": deadline_s}})
    quiet = 0
    with suppress(KeyboardInterrupt), interrupted_by_sigterm():
        while quiet < _QUIET_POLLS and not _near_deadline(workflow):
            time.sleep(_POLL_S)
            workflow = api.request("GET", path)
            quiet = quiet + 1 if _active_pods(workflow) <= 1 else 0
    return _near_deadline(api.request("GET", path)) if quiet < _QUIET_POLLS else None


def _near_deadline(workflow: Object) -> float | None:
    limit_s: int = workflow["spec"]["activeDeadlineSeconds"]
    due = datetime.fromisoformat(workflow["status"]["startedAt"]).timestamp() + limit_s
    return due if time.time() > due - _NOTICE_S else None


def _active_pods(workflow: Object) -> int:
    nodes = workflow["status"].get("nodes", {}).values()
    return sum(node["type"] == "Pod" and node["phase"] in ("Pending", "Running") for node in nodes)
