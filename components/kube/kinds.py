"""The kinds of Kubernetes object that a run touches."""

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

    @property
    def custom(self) -> bool:
        """Whether it needs a CustomResourceDefinition."""
        return self.group not in ("", "apps", "batch", "scheduling.k8s.io", "authorization.k8s.io")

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
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")
PYTORCH_JOB = Kind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
MPI_JOB = Kind("kubeflow.org/v2beta1", "MPIJob", "mpijobs")
MPI_JOB_V1ALPHA2 = Kind("kubeflow.org/v1alpha2", "MPIJob", "mpijobs")
JOB_SET = Kind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")
TRAIN_JOB = Kind("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs")
TRAINING_RUNTIME = Kind("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", "trainingruntimes")
VOLCANO_GROUP = Kind("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups")
PLUGINS_GROUP = Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups")

# Owners before what they own, which is the order in which to delete them. A launch's Secret is not among them:
# it goes with the Job that owns it, so that a run needs no right to list or delete Secrets.
CREATED = (
    TRAIN_JOB, TRAINING_RUNTIME, JOB_SET, PYTORCH_JOB, MPI_JOB, MPI_JOB_V1ALPHA2, JOB, STATEFUL_SET,
    VOLCANO_GROUP, PLUGINS_GROUP, SERVICE, CONFIG_MAP, POD,
)  # fmt: skip


def kind_of(obj: Object) -> Kind:
    return next(
        kind for kind in (*CREATED, SECRET) if (kind.api_version, kind.name) == (obj["apiVersion"], obj["kind"])
    )


def true_condition(obj: Object, *types: str) -> Object | None:
    conditions = obj.get("status", {}).get("conditions") or []
    return next((c for c in conditions if c["type"] in types and c["status"] == "True"), None)
