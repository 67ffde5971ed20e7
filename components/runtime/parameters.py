"""The parameters of the pipelines: what its fields mean, and the configuration that they make."""

import json
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..model.config import Config
from ..model.config.judging import CLAIM_MOUNT
from ..model.errors import InputError

DEFAULT_INSTALLATION = "nccl-sweep"
FAIL_ON = ("fail", "warn", "never")
# Argo, Kubernetes and Kubeflow each replace these on the way to a step, and none has an escape that the others pass.
_SUBSTITUTED = re.compile(r"\{\{|\$\(|\$\$|\[\[")
_MAX_CHARACTERS = 700  # so that a whole set stays under Kubeflow's 10,000 bytes


def _nodes(text: str) -> Any:
    if span := re.fullmatch(r"([0-9]+) *- *([0-9]+)", text):
        return {"min": int(span[1]), "max": int(span[2])}
    if text != "all" and not text.isdecimal():
        raise ValueError("write a number, all, or a range such as 4-16")
    return text


def _selector(text: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in text.split(",")]
    if not all(key.strip() and equals for key, equals, _ in pairs):
        raise ValueError("write label=value, with commas between several")
    return {key.strip(): value.strip() for key, _, value in pairs}


@dataclass(frozen=True)
class Field:
    description: str
    key: str | None = None  # of the configuration
    parse: Callable[[str], Any] = str
    default: str = ""


_UNSET = "Empty: as the configuration says."
FIELDS = {
    "config": Field("A preset's name, or the name of a ConfigMap with a config.yaml in the pipeline's namespace."),
    "cluster": Field(f"The cluster's name in reports and history. {_UNSET}", "cluster"),
    "namespace": Field(f"Where the workers run. {_UNSET}", "kubernetes.namespace"),
    "nodes": Field(f"How many nodes: a number, all, or a range such as 4-16. {_UNSET}", "nodes", _nodes),
    "node_selector": Field(f"Which nodes: label=value,label=value. {_UNSET}", "kubernetes.node_selector", _selector),
    "worker_image": Field(f"The image under test, with Python and PyTorch. {_UNSET}", "kubernetes.image"),
    "collectives": Field(f"Such as all_reduce,all_gather,reduce_scatter,alltoall. {_UNSET}", "sweep.collectives"),
    "algorithms": Field(f"Such as default,ring,tree,nvls. {_UNSET}", "sweep.algorithms"),
    "protocols": Field(f"Such as default,ll,simple. {_UNSET}", "sweep.protocols"),
    "min_bytes": Field(f"The smallest size, such as 8 or 64K. {_UNSET}", "sweep.min_bytes"),
    "max_bytes": Field(f"The largest size, such as 8G. {_UNSET}", "sweep.max_bytes"),
    "history": Field(f"Where runs are kept, such as s3://bucket/nccl. {_UNSET}", "history.url"),
    "fail_on": Field(
        "Which verdicts fail the run: fail (a failing or incomplete one), warn (a warning too), or never.",
        default="fail",
    ),
    "steps_image": Field("The image of the pipeline's own steps, built from containers/steps.Containerfile."),
    "candidates": Field(
        "The nodes to qualify, with commas between them. Empty: all that have the taint.", "qualify.nodes"
    ),
    "clusters": Field("The clusters to compare, by their names in the history, with commas between them."),
}
# The fields of each pipeline. It has `steps_image` too, unless `compile` was given the image.
PIPELINE_PARAMETERS = {
    "sweep": tuple(name for name in FIELDS if name not in ("steps_image", "candidates", "clusters")),
    "preflight": ("config", "cluster", "namespace", "node_selector", "worker_image", "fail_on"),
    "qualify": ("config", "candidates", "cluster", "namespace", "node_selector", "worker_image", "history", "fail_on"),
    "compare": ("config", "clusters", "history"),
}


def checked(params: Mapping[str, str]) -> dict[str, str]:
    """The fields that are filled in. What only the configuration can judge is left to it."""
    filled = {name: value.strip() for name, value in params.items() if value.strip()}
    for name, value in filled.items():
        if len(value.encode()) > _MAX_CHARACTERS:
            raise InputError(f"parameter {name}: is over {_MAX_CHARACTERS} bytes; set it in the site's configuration")
        if mark := _SUBSTITUTED.search(value):
            raise _refusal(name, value, f"the engine would replace {mark[0]}, so set it in the site's configuration")
        if name == "fail_on" and value not in FAIL_ON:
            raise _refusal(name, value, f"choose from {', '.join(FAIL_ON)}")
    return filled


def to_overrides(params: Mapping[str, str]) -> list[str]:
    """As `--set` takes them. A value is always text, never YAML, so a field can set nothing but its own key."""
    overrides = []
    for name, value in checked(params).items():
        field = FIELDS[name]
        try:
            if field.key:
                overrides.append(f"{field.key}={json.dumps(field.parse(value), ensure_ascii=False)}")
        except ValueError as error:
            raise _refusal(name, value, str(error)) from None
    return overrides


def check_for_pods(config: Config) -> None:
    """What cannot work in a pipeline's pods. `compile` refuses it, and so does `plan`, after the parameters."""
    history = config.history
    if config.qualifies:
        raise InputError("profile: qualify is for the pipeline of that name; remove it from the configuration")
    if history.url and not history.in_bucket and not history.volume_claim:
        raise InputError(
            f'history.url: "{history.url}" is a folder in the step\'s pod, and would be lost with it; '
            "set history.volume_claim, or use s3://bucket/prefix or gs://bucket/prefix"
        )
    if (path := config.search.ibnetdiscover) and not (history.volume_claim and path.startswith(f"{CLAIM_MOUNT}/")):
        raise InputError(
            f"search.ibnetdiscover: the steps see only history.volume_claim; put it there, in {CLAIM_MOUNT}"
        )


def in_parameter_words(error: InputError) -> InputError:
    """An error about overrides, naming the parameters' fields instead."""
    text = str(error)
    for name, field in FIELDS.items():
        text = text.replace(f"--set: {field.key}:", f"parameter {name}:")
    return InputError(re.sub(r"^--set:?", "parameters:", text, flags=re.MULTILINE))


def rerun_command(
    params: Mapping[str, str], engine: str, pipeline: str, namespace: str | None, installation: str
) -> str:
    filled = checked(params)
    words = ["nccl-sweep", "submit", filled.pop("config"), "--engine", engine]
    words += ["--pipeline", pipeline] if pipeline != "sweep" else []
    words += ["--installation", installation] if installation != DEFAULT_INSTALLATION else []
    words += ["--namespace", namespace] if namespace else []
    for name, value in filled.items():
        words += ["--param", f"{name}={value}"] if value != FIELDS[name].default else []
    return shlex.join(words) + (' --kubeconfig "$KUBECONFIG"' if engine == "argo" else ' --endpoint "$ENDPOINT"')


def _refusal(name: str, value: str, remedy: str) -> InputError:
    return InputError(f"parameter {name}: {json.dumps(value, ensure_ascii=False)} is not allowed; {remedy}")
