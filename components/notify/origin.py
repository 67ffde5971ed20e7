"""How a run was started: the command to run it again, and the name under which its metrics are pushed."""

import hashlib
import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.types.credentials import REFERENCE, is_secret
from ..core.types.software import communication_settings
from ..model.config import Config
from ..model.config.credentials import Place, hidden, split_secrets
from ..model.loading import parse_override, preset_names

_MAX_NAME_CHARACTERS = 150
_HARMLESS = re.compile(r"/[-\w./:]*|[\d.,]*|true|false", re.IGNORECASE)  # paths, numbers and switches
_SHELL_VARIABLE = re.compile(r"(\$\{\w+:\?\})")


@dataclass(frozen=True)
class Origin:
    settings: str  # runs replace each other's metrics only if this is the same
    rerun: str | None = None


def settings_name(source: str, changes: Sequence[str]) -> str:
    """By what was asked for and not by its content, so that an edit of the nightly's file keeps its series."""
    name = " ".join([source, *changes])
    return name if len(name) <= _MAX_NAME_CHARACTERS else f"{name[: _MAX_NAME_CHARACTERS - 13]} {_digest(name)}"


def unnamed_origin(config: Config) -> Origin:
    """For a configuration that came from a program or a pipe."""
    return Origin(_digest(split_secrets(config)[0].model_dump_json()))


def command_origin(config: Config, source: str, overrides: Sequence[str], out: Path, place: Sequence[str]) -> Origin:
    """Of `nccl-sweep run`. `place` is --nnodes and its value, then the other options that every host shares."""
    if Path(source).is_file() and not source.startswith(("/dev/", "/proc/")):
        source = name = str(Path(source).absolute())
    elif source in preset_names():
        name = source
    else:
        source, name = "${CONFIG:?}", unnamed_origin(config).settings
    shown = [_without_secrets(override) for override in overrides]
    name = settings_name(name, [*(o for o in shown if not o.startswith("cluster=")), *place[:2]])
    if (url := config.history.url) and "://" not in url and not url.startswith(("/", "~")):
        shown.append(f"history.url={json.dumps(str(Path(url).absolute()), ensure_ascii=False)}")
    words = ["nccl-sweep", "run", source, *(word for override in shown for word in ("--set", override))]
    words += [*place, "--node-rank", "${NODE_RANK:?}"] if place else []
    words += ["--out", f"{out.resolve()}-rerun"]  # the report of the run that failed stays
    return Origin(name, " ".join(map(_for_shell, words)))


def _without_secrets(override: str) -> str:
    """The rerun takes a secret from the shell's variable of the same name."""
    path, value = parse_override(override)
    safe = hidden(value, tuple(path), _shell_variable, _may_be_secret)
    if safe is value or repr(safe) == repr(value):
        return override
    return f"{override.partition('=')[0]}={json.dumps(safe, ensure_ascii=False, default=str)}"


def _may_be_secret(name: str, value: str) -> bool:
    """A chat channel and a metric have many readers, so they get only the values that are known to be harmless."""
    harmless = communication_settings({name: value}) or _HARMLESS.fullmatch(value) or REFERENCE.fullmatch(value)
    return is_secret(name, value) or not harmless


def _shell_variable(place: Place, name: str, value: str) -> str:
    return "${" + re.sub(r"\W", "", name, flags=re.ASCII) + ":?}"


def _for_shell(word: str) -> str:
    parts = _SHELL_VARIABLE.split(word)
    return "".join(f'"{part}"' if index % 2 else shlex.quote(part) for index, part in enumerate(parts) if part)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
