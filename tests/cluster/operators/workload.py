"""What all stand-ins do to one custom resource: own objects, set conditions, refuse bad specs."""

import copy
import json
import re
from datetime import datetime, timezone

from kubernetes.client import ApiException

from tests.cluster.api import has_condition

POD = "v1", "Pod"
JOB = "batch/v1", "Job"


class Refused(Exception):
    """The real operator would not accept this spec, or the stand-in does not model it."""


def require(condition, message):
    if not condition:
        raise Refused(message)


def require_dns_label(name):
    require(re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name), f"{name!r} is not a DNS-1035 label")


def require_absent(spec, *fields):
    for field in fields:
        require(not spec.get(field), f"the stand-in does not model {field}")


def now():
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def elapsed(since, limit_s):
    if since is None or limit_s is None:
        return False
    start = datetime.strptime(since, "%Y-%m-%dT%H:%M:%S%z")
    return (datetime.now(timezone.utc) - start).total_seconds() >= limit_s


def phase(pod):
    return pod.get("status", {}).get("phase", "Pending")


def true_condition(obj, type_):
    conditions = obj.get("status", {}).get("conditions", [])
    return next((c for c in conditions if c["type"] == type_ and c["status"] == "True"), None)


def pod_template(template, labels):
    """A copy of the template with the operator's labels, which win over the user's."""
    old = template.get("metadata", {})
    metadata = {"labels": old.get("labels", {}) | labels, "annotations": old.get("annotations", {})}
    return {"metadata": metadata, "spec": copy.deepcopy(template["spec"])}


def append_env(container, **values):
    container.setdefault("env", []).extend({"name": name, "value": str(value)} for name, value in values.items())


def mount(pod_spec, path, volume):
    """Mount a volume in the first container, the only one that the MPI operators wire up."""
    pod_spec.setdefault("volumes", []).append(volume)
    pod_spec["containers"][0].setdefault("volumeMounts", []).append({"name": volume["name"], "mountPath": path})


class Workload:
    """One pass of a controller over one object. Subclasses give `validate` and `reconcile`."""

    api_version: str
    kind: str
    crds: tuple
    # The reason of the event that reports a child which the API server refused.
    creation_failed: str

    def __init__(self, cluster, obj):
        self.api, self.images, self.obj = cluster.api, cluster.images, obj
        self.name, self.namespace = obj["metadata"]["name"], obj["metadata"]["namespace"]
        self.spec = obj["spec"]
        self.status = obj.setdefault("status", {})
        self._saved_status = copy.deepcopy(self.status)
        self._listed = {}

    def save_status(self):
        if self.status != self._saved_status:
            self.api.patch(self.obj, {"status": self.status}, "status")

    def is_(self, *types):
        return has_condition(self.obj, *types)

    def set_condition(self, type_, reason, message, holds=True):
        """Add or change a condition. One that never held is not recorded as false."""
        if self.is_(type_) == holds:
            return
        new = {"type": type_, "status": str(holds), "reason": reason, "message": message, "lastTransitionTime": now()}
        self.status["conditions"] = [c for c in self.status.get("conditions", []) if c["type"] != type_] + [new]

    def owned(self, api_version, kind):
        if kind not in self._listed:
            uid = self.obj["metadata"]["uid"]
            self._listed[kind] = [
                child
                for child in self.api.list(api_version, kind, self.namespace)
                if any(owner["uid"] == uid for owner in child["metadata"].get("ownerReferences", []))
            ]
        return self._listed[kind]

    def child(self, api_version, kind, name):
        return next((c for c in self.owned(api_version, kind) if c["metadata"]["name"] == name), None)

    def ensure(self, api_version, kind, name, labels=None, metadata=None, **fields):
        """The child of this name, made if it is missing."""
        if existing := self.child(api_version, kind, name):
            return existing
        owner = {"apiVersion": self.api_version, "kind": self.kind, "name": self.name}
        owner |= {"uid": self.obj["metadata"]["uid"], "controller": True, "blockOwnerDeletion": True}
        metadata = {"labels": labels or {}, **(metadata or {}), "name": name, "ownerReferences": [owner]}
        try:
            child = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
            self._listed[kind].append(self.api.create(child, self.namespace))
        except ApiException as error:
            if error.status == 403:
                self._warn(error)
            raise
        return self._listed[kind][-1]

    def delete(self, child, propagation="Background"):
        if "deletionTimestamp" not in child["metadata"]:
            self.api.delete(child, propagation)

    def _warn(self, error):
        target = {"apiVersion": self.api_version, "kind": self.kind, "name": self.name}
        target |= {"namespace": self.namespace, "uid": self.obj["metadata"]["uid"]}
        event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": f"{self.name}.refused"}}
        event |= {"involvedObject": target, "type": "Warning", "reason": self.creation_failed}
        event |= {"message": f"Error creating: {json.loads(error.body)['message']}", "lastTimestamp": now()}
        self.api.create(event, self.namespace)


class KubeflowJob(Workload):
    """The conditions that PyTorchJob and MPIJob have in common."""

    @property
    def finished(self):
        return self.is_("Succeeded", "Failed")

    def mark(self, type_, message="", reason=None):
        reason = reason or self.kind + type_
        message = message or f"{self.kind} {self.name} is {type_.lower()}."
        if type_ in ("Succeeded", "Failed", "Suspended", "Restarting"):
            self.set_condition("Running", reason, message, holds=False)
        if type_ == "Running":
            self.set_condition("Restarting", reason, message, holds=False)
        self.set_condition(type_, reason, message)
        if self.finished:
            self.status.setdefault("completionTime", now())

    def start(self):
        if self.is_("Suspended"):
            self.set_condition("Suspended", f"{self.kind}Resumed", f"{self.kind} {self.name} is resumed.", holds=False)
            self.status["startTime"] = now()
        self.status.setdefault("startTime", now())

    def follow_launcher(self, launcher):
        if has_condition(launcher, "Complete"):
            self.mark("Succeeded")
        elif failure := true_condition(launcher, "Failed"):
            self.mark("Failed", failure["message"], failure["reason"])

    def pods_to_clean(self, policy):
        phases = {"None": (), "Running": ("Pending", "Running")}
        return [pod for pod in self.owned(*POD) if policy == "All" or phase(pod) in phases[policy]]
