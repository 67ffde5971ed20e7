"""A configuration that `init` is writing, with notes on how it came about."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

import yaml
from pydantic import ValidationError

from ..core.nccl_log.scanner import quote
from ..model.config import Config


@dataclass
class Draft:
    origin: str
    data: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def set(self, *path: str, to: Any) -> None:
        """Nothing, or a value that the configuration would refuse, is left out. So what is written always loads."""
        if to is None or to is False or to in ("", [], {}):
            return
        changed = _with(self.data, path, to)
        try:
            Config.model_validate(changed)
        except ValidationError:
            self.notes.append(f"Left out {'.'.join(path)}, whose value a configuration cannot hold.")
        else:
            self.data = changed

    def text(self) -> str:
        comments = [f"Written by `nccl-sweep init` from {quote(self.origin)}."]
        for note in dict.fromkeys(self.notes):
            comments += textwrap.wrap(
                quote(note), 116, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False
            )
        return "".join(f"# {line}\n" for line in comments) + yaml.safe_dump(self.data, sort_keys=False, width=1000)


def _with(data: dict[str, Any], path: tuple[str, ...], value: Any) -> dict[str, Any]:
    return {**data, path[0]: _with(data.get(path[0], {}), path[1:], value) if path[1:] else value}
