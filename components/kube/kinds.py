"""Kinds of Kubernetes object. A launcher's or a scheduler's own kinds are defined in its file."""

import re
from dataclasses import dataclass
from typing import Any

Object = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def root(self) -> str:
        return f"/apis/{self.api_version}" if self.group else "/api/v1"

    def make(self, metadata: Object, **fields: Any) -> Object:
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, **fields}


NODE = Kind("v1", "Node", "nodes", namespaced=False)
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)
ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", namespaced=False)
EVENT = Kind("v1", "Event", "events")
POD = Kind("v1", "Pod", "pods")
SERVICE = Kind("v1", "Service", "services")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
SECRET = Kind("v1", "Secret", "secrets")
JOB = Kind("batch/v1", "Job", "jobs")
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
RESOURCE_SLICE = Kind("resource.k8s.io/v1", "ResourceSlice", "resourceslices", namespaced=False)
DEVICE_CLASS = Kind("resource.k8s.io/v1", "DeviceClass", "deviceclasses", namespaced=False)
CLAIM_TEMPLATE = Kind("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates")
COMPUTE_DOMAIN = Kind("resource.nvidia.com/v1beta1", "ComputeDomain", "computedomains")
TOPOLOGIES = [
    Kind(f"kueue.x-k8s.io/{version}", "Topology", "topologies", namespaced=False)
    for version in ("v1beta2", "v1beta1", "v1alpha1")
]


def kind_of(obj: Object) -> Kind:
    """For the objects that a run creates, which are all namespaced and have a regular plural."""
    return Kind(obj["apiVersion"], obj["kind"], re.sub("y$", "ie", obj["kind"].lower()) + "s")


def true_condition(obj: Object, *types: str) -> Object | None:
    """The first status condition that has one of these types and is True."""
    conditions = obj.get("status", {}).get("conditions") or []
    return next((c for c in conditions if c["type"] in types and c["status"] == "True"), None)
