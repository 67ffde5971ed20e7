"""From a file or a preset's name, and overrides, to a checked configuration."""

import difflib
import json
import typing
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ..core.types.credentials import hide_in_text, is_secret
from .config import Config
from .errors import InputError
from .files import read_bytes
from .yaml_input import MAX_YAML_BYTES, Document, key_shown, parse_yaml

_PRESETS = files("nccl_sweep.configs")
_MAX_ERRORS = 10
_FREE_TEXT = {
    "env", "rank_env", "variants", "env_from", "annotations", "pod_patch", "preflight_pod_patch", "volumes", "command",
    "mpirun_options", "secret",
}  # fmt: skip


def preset_names() -> list[str]:
    return sorted(item.name.removesuffix(".yaml") for item in _PRESETS.iterdir() if item.name.endswith(".yaml"))


def load_config(source: str = "local", overrides: Sequence[str] = ()) -> Config:
    """`source` is a YAML file or a preset's name. Each override is `a.b=VALUE`, with VALUE read as YAML."""
    if source in preset_names() and not Path(source).is_file():
        return parse_config(_PRESETS.joinpath(f"{source}.yaml").read_bytes(), source, overrides)
    if source != "-" and not Path(source).exists():
        raise InputError(
            f"{_text_shown(source)}: is neither a file nor a preset; the presets are {', '.join(preset_names())}"
        )
    text = read_bytes(Path(source), MAX_YAML_BYTES)
    if not text.strip():  # as a failed export leaves it; the defaults would sweep this machine, and pass
        raise InputError(f"{source}: is empty; write a configuration in it, or name a preset, such as local")
    return parse_config(text, source, overrides)


def parse_config(text: bytes | str, source: str, overrides: Sequence[str] = ()) -> Config:
    """As load_config, for text that is already at hand. `source` names it in errors."""
    documents = parse_yaml(text, source, keep_digits=True)
    if len(documents) > 1 or (documents and not isinstance(documents[0].value, dict)):
        raise InputError(f"{source}: is not a configuration; write one YAML document of keys, such as `cluster: prod`")
    data = documents[0].value if documents else {}
    if "apiVersion" in data:
        raise InputError(f"{source}: is a Kubernetes manifest; `nccl-sweep init --from` makes a configuration of one")
    overridden = []
    for override in overrides:
        path, value = parse_override(override)
        data = _with_value(data, path, value)
        overridden.append(path)
    if isinstance(replay := data.get("replay"), dict) and isinstance(name := replay.get("workload"), str):
        beside = (
            Path() if any(path[0] == "replay" and path[-1] != "scale" for path in overridden) else Path(source).parent
        )
        held = parse_yaml(read_bytes(beside / name, MAX_YAML_BYTES), name)
        data = _with_value(data, ["replay", "workload"], held[0].value if held else {})
    try:
        return Config.model_validate(data)
    except ValidationError as invalid:
        errors = invalid.errors()[:_MAX_ERRORS]
        lines = [f"{_place(e, source, documents, overridden)}: {_describe(e)}" for e in errors]
        raise InputError("\n".join(dict.fromkeys(lines))) from None


def parse_override(override: str) -> tuple[list[str], Any]:
    key, equals, text = override.partition("=")
    # A dot inside one key, as in a label's name, is written `\.`
    path = [step.replace("\0", ".") for step in key.strip().replace("\\.", "\0").split(".")]
    if not equals or not all(path) or len(path) > 16 or ":" in key:
        raise InputError(f'--set "{key_shown(override)}": write KEY=VALUE, such as sweep.max_bytes=1G')
    documents = parse_yaml(text, f"--set {key}", keep_digits=True)
    return path, documents[0].value if documents else None


def _with_value(data: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    mapping = data if isinstance(data, dict) else {}
    return {**mapping, path[0]: _with_value(mapping.get(path[0]), path[1:], value)}


def _place(error: ErrorDetails, source: str, documents: list[Document], overridden: list[list[str]]) -> str:
    if any(all(a == str(b) for a, b in zip(path, error["loc"], strict=False)) for path in overridden):
        return "--set" if error["loc"] else source
    return f"{source}:{documents[0].line(error['loc'])}" if documents else source


def _describe(error: ErrorDetails) -> str:
    """Key, value and remedy."""
    # Pydantic adds the branch of a union to the place, as `list[int]` or `literal['all']`.
    key = ".".join(key_shown(step) for step in error["loc"] if isinstance(step, str) and "[" not in step)
    value = _value_shown(error)
    context = error.get("ctx", {})
    if error["type"] == "extra_forbidden":
        known = _keys_at(error["loc"][:-1])
        close = difflib.get_close_matches(str(error["loc"][-1]), known, n=1)
        return f"{key}: unknown key; " + (f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}")
    if error["loc"][-1:] == ("[key]",) and error["type"] == "string_pattern_mismatch":
        return f"{key}: is not a variable's name; write `NAME: value`, with letters, digits and `_` in the name"
    if error["type"] == "missing":
        return f"{key}: is missing; add it"
    if error["type"] == "literal_error":
        choices = context["expected"].replace("'", "").replace(" or ", ", ")
        return f"{key}: {value} is not allowed; choose from {choices}"
    if error["type"] == "value_error":
        # A validator of a whole section is given that section, and names the values itself.
        words = str(context["error"]) if isinstance(error["input"], dict) else f"{value} {context['error']}"
        return f"{key}: {_text_shown(words)}" if key else _text_shown(words)
    if error["type"] == "model_type":
        return f"{key}: {value} is not a section; give keys under it, from {', '.join(_keys_at(error['loc']))}"
    quote = "; put it in quotes" if error["type"] == "string_type" and isinstance(error["input"], bool) else ""
    return f"{key}: {value} is not allowed; {error['msg'].replace('Input should', 'it should')}{quote}"


def _value_shown(error: ErrorDetails) -> str:
    """No message repeats what may be a secret: a variable's value, a command, or a structure that could hold either."""
    given, place = error["input"], error["loc"]
    items = given if isinstance(given, list) else [given]
    private = set(place) & _FREE_TEXT or any(isinstance(item, dict | list | tuple | set) for item in items)
    if private or any(is_secret("", str(item)) for item in items):
        return "the list" if isinstance(given, list) else "the mapping" if isinstance(given, dict) else "the value"
    return _text_shown(json.dumps(given, default=str, ensure_ascii=False))[:200]


def _text_shown(text: str) -> str:
    return hide_in_text(text, lambda name, value: "...")


def _keys_at(path: Sequence[str | int]) -> list[str]:
    model: type[BaseModel] = Config
    for step in path:
        if step in model.model_fields:
            model = _model_in(model.model_fields[str(step)].annotation) or model
    return list(model.model_fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and not typing.get_args(annotation) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, typing.get_args(annotation))), None)
