"""What is fixed when the pipelines are compiled, and what each task needs on either engine."""

from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.runtime.parameters import DEFAULT_INSTALLATION, FIELDS, PIPELINE_PARAMETERS

# What Kubeflow gives a run that names no account: on a standalone installation, and on a multi-user one.
KUBEFLOW_ACCOUNTS = ("pipeline-runner", "default-editor")
# A Kubeflow pipeline cannot choose its account, so its description names it, for people and for `submit` alike.
ACCOUNT_SENTENCE = " Start it with the service account "
DESCRIPTIONS = {
    "sweep": "Check the GPU nodes, sweep their collectives, and report whether the result is good.",
    "preflight": "Check the GPU nodes without taking a GPU.",
    "qualify": "Test new and repaired nodes against idle peers, and release those that pass.",
    "compare": "Compare the latest runs of several clusters.",
}
CPU_REQUEST, MEMORY_REQUEST, MEMORY_LIMIT = "250m", "512Mi", "4Gi"
_SHORT_TASK_S = 900
OLDEST_KFP = (2, 5)  # the first backend that tells a task its run's id

USES_HISTORY = ("plan", "analyze", "compare")
USES_NOTIFY_SECRET = ("notify", "cleanup", "deadline")


@dataclass(frozen=True)
class Installation:
    config: Config
    name: str  # of its account, and the start of its other names
    engine: str | None  # None for both
    config_name: str  # the parameters' default: a preset, or the ConfigMap that holds `config`
    image: str
    image_is_parameter: bool  # whoever can start a run can then choose what runs with its account and Secrets
    pull_secret: str | None
    namespace: str  # of the pipeline's own pods
    service_account: str | None  # the user's own, which exists already
    named_worker_namespaces: tuple[str, ...]  # the user's own too
    launchers: tuple[str, ...]
    deadline_s: int
    kfp_version: tuple[int, int]  # of the Kubeflow Pipelines backend

    @property
    def own_namespace(self) -> str:
        """For the workers. With a prefix, so that it is never one of the site's own."""
        return self.name if self.name == DEFAULT_INSTALLATION else f"{DEFAULT_INSTALLATION}-{self.name}"

    @property
    def worker_namespaces(self) -> tuple[str, ...]:
        """The first is for configurations that name none."""
        return self.named_worker_namespaces or (self.own_namespace,)

    def defaults(self, pipeline: str) -> dict[str, str]:
        image = {"steps_image": self.image} if self.image_is_parameter else {}
        return (
            {name: FIELDS[name].default for name in PIPELINE_PARAMETERS[pipeline]}
            | {"config": self.config_name}
            | image
        )

    def task_deadline_s(self, task: str) -> int:
        if task == "deadline":
            return self.deadline_s + _SHORT_TASK_S
        return self.deadline_s if task in ("preflight", "sweep") else _SHORT_TASK_S


def pipeline_name(installation: str, pipeline: str) -> str:
    return installation if pipeline == "sweep" else f"{installation}-{pipeline}"


def file_name(engine: str, pipeline: str) -> str:
    return f"{engine}.yaml" if pipeline == "sweep" else f"{engine}-{pipeline}.yaml"


def checked_option(option: str, value: str, kind: Any) -> str:
    """`kind` is one of the configuration's types of Kubernetes name."""
    try:
        TypeAdapter(kind).validate_python(value)
    except ValidationError as invalid:
        raise InputError(f'{option} "{value}": {invalid.errors()[0]["ctx"]["error"]}') from None
    return value
