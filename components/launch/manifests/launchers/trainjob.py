"""A TrainJob of Kubeflow Trainer.

The field that overrides a runtime's pods has been renamed twice within one API version, and cannot set the host
network. So each launch brings a TrainingRuntime of its own, which holds the whole pod.
"""

from ....kube.kinds import TRAIN_JOB, TRAINING_RUNTIME, Object
from ..spec import Launch
from .base import INDEX_LABEL, Launcher, held_for_kueue, workload_metadata
from .jobset import jobset_spec


def _objects(launch: Launch) -> list[Object]:
    jobs = jobset_spec(launch, {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"})
    runtime = {"mlPolicy": {"numNodes": launch.size, "torch": {}}, "template": {"spec": jobs}}
    reference = {"apiGroup": TRAINING_RUNTIME.group, "kind": TRAINING_RUNTIME.name, "name": launch.name}
    spec = held_for_kueue(launch) | {"runtimeRef": reference, "trainer": {"numNodes": launch.size}}
    return [
        TRAINING_RUNTIME.make(launch.metadata(), spec=runtime),
        TRAIN_JOB.make(workload_metadata(launch), spec=spec),
    ]


LAUNCHER = Launcher(
    kinds=(TRAIN_JOB, TRAINING_RUNTIME),
    objects=_objects,
    reporter=(INDEX_LABEL, "0"),
    operator="Kubeflow Trainer 2.0 or later",
)
