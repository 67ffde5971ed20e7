"""A TrainJob of Kubeflow Trainer.

The field that overrides a runtime's pods has been renamed twice within one API version, and cannot set the host
network. So each launch brings a TrainingRuntime of its own, which holds the whole pod.
"""

from ....kube.kinds import Kind, Object
from ..queues import held_for_kueue
from ..spec import Launch
from .base import LauncherSpec, workload_metadata
from .job import FIRST_POD
from .jobset import jobset_spec

TRAIN_JOB = Kind("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs")
_RUNTIME = Kind("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", "trainingruntimes")


def _objects(launch: Launch) -> list[Object]:
    jobs = jobset_spec(launch, {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"})
    runtime = {"mlPolicy": {"numNodes": launch.size, "torch": {}}, "template": {"spec": jobs}}
    reference = {"apiGroup": _RUNTIME.group, "kind": _RUNTIME.name, "name": launch.name}
    spec = held_for_kueue(launch) | {"runtimeRef": reference, "trainer": {"numNodes": launch.size}}
    return [_RUNTIME.make(launch.metadata(), spec=runtime), TRAIN_JOB.make(workload_metadata(launch), spec=spec)]


LAUNCHERS = {"trainjob": LauncherSpec(_objects, (TRAIN_JOB, _RUNTIME), FIRST_POD, "Kubeflow Trainer 2.0 or later")}
