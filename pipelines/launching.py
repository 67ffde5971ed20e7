"""What `submit` and `schedule` ask of either engine."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from nccl_sweep.components.model.config.kubernetes import Namespace
from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.files import read_bytes
from nccl_sweep.components.model.loading import load_config, preset_names
from nccl_sweep.components.model.yaml_input import MAX_YAML_BYTES, key_shown, parse_yaml
from nccl_sweep.components.runtime.parameters import PIPELINE_PARAMETERS, checked, in_parameter_words, to_overrides

from .installation import checked_option, file_name, pipeline_name

POLL_S = 3
MAX_SILENCE_S = 300  # of the server, while waiting for a run


@dataclass(frozen=True)
class Connection:
    endpoint: str | None
    kubeconfig: Path | None
    context: str | None
    ca_file: Path | None
    namespace: str | None
    token: str | None = field(repr=False)

    def __post_init__(self) -> None:
        if self.endpoint and ("@" in self.endpoint or not self.endpoint.startswith(("http://", "https://"))):
            raise InputError(
                "--endpoint: is not a plain address; write https://HOST, and give a token with --token-file"
            )
        if self.namespace is not None:
            checked_option("--namespace", self.namespace, Namespace)
        if self.ca_file and not self.ca_file.is_file():
            raise InputError(f"--ca-file {self.ca_file}: there is no such file")


@dataclass(frozen=True)
class Launch:
    pipeline: str
    params: dict[str, str]
    compiled: Path | None  # the folder that `compile` wrote; otherwise the server has the pipeline already
    installation: str  # as given to `compile --name`

    def name(self, engine: str) -> str:
        """Of the pipeline on the server."""
        spec: Any = (self.compiled_file(engine) or [{}])[-1]
        compiled = spec.get("pipelineInfo" if engine == "kubeflow" else "metadata", {}).get("name")
        return str(compiled or pipeline_name(self.installation, self.pipeline))

    def compiled_file(self, engine: str) -> tuple[Path, dict[str, object]] | None:
        if not self.compiled:
            return None
        path = self.compiled / file_name(engine, self.pipeline)
        documents = parse_yaml(read_bytes(path, MAX_YAML_BYTES), str(path))
        first = documents[0].value if documents else None
        if not isinstance(first, dict) or ("root" if engine == "kubeflow" else "metadata") not in first:
            raise InputError(f"{path}: is not a compiled pipeline; write it again with `nccl-sweep compile`")
        return path, first


@dataclass(frozen=True)
class Outcome:
    exit_status: int
    words: str


class Engine(Protocol):
    def submit(self, launch: Launch) -> str:
        """Start one run, and give its id."""

    def outcome(self, run: str) -> Outcome | None:
        """None while the run goes on."""

    def schedule(self, launch: Launch, name: str, cron: str, timezone: str | None) -> str:
        """Make or update the schedule, and say what was done."""


def to_parameters(pipeline: str, config: str | None, given: Sequence[str]) -> dict[str, str]:
    """Refuses here whatever can be judged without the cluster."""
    params = {"config": config} if config else {}
    names = (*PIPELINE_PARAMETERS[pipeline], "steps_image")
    for param in given:
        name, equals, value = param.partition("=")
        if not equals or name not in names:
            raise InputError(f'--param "{key_shown(param)}": write NAME=VALUE, with a name from {", ".join(names)}')
        params[name] = value
    params, overrides = checked(params), to_overrides(params)
    name = params.get("config", "")
    if "/" in name or name.endswith((".yaml", ".yml")):
        raise InputError(
            f"{name}: a pipeline cannot read a file on this machine; give it to `nccl-sweep compile`, apply rbac.yaml, "
            "and leave CONFIG out here"
        )
    if name in preset_names():
        try:
            load_config(name, overrides)
        except InputError as error:
            raise in_parameter_words(error) from None
    return params


def read_token(path: Path | None) -> str | None:
    """Never an option's value, which any user of the machine could read."""
    text = read_bytes(path, 1 << 20).decode("utf-8-sig", "replace") if path else os.environ.get("NCCL_SWEEP_TOKEN", "")
    token = text.strip()
    if (path and not token) or not all("!" <= character <= "~" for character in token):
        raise InputError(f"{path or 'NCCL_SWEEP_TOKEN'}: is not a token; give the token alone, on one line of UTF-8")
    return token or None
