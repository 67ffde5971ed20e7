"""The alerts that are open, so that a message can say whether it is new, still failing or resolved."""

import os
from datetime import datetime
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from ..model.files import write_text


class Alert(BaseModel):
    since: datetime
    runs: int
    run_id: str  # the latest
    problems: list[tuple[str, str | None]]  # each one's code and node


class Memory(Protocol):
    def read(self, key: str) -> str | None: ...

    def write(self, key: str, text: str | None) -> None:
        """None forgets it."""


class FileMemory:
    """For runs from a shell."""

    def __init__(self) -> None:
        self._folder = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "nccl-sweep/alerts")

    def read(self, key: str) -> str | None:
        path = self._folder.expanduser() / key
        return path.read_text() if path.exists() else None

    def write(self, key: str, text: str | None) -> None:
        path = self._folder.expanduser() / key
        write_text(path, text) if text else path.unlink(missing_ok=True)
