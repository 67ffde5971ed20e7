"""The `command` and `training` sections of the configuration."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from .section import Section


def _through_shell(value: Any) -> Any:
    return ["/bin/sh", "-c", value] if isinstance(value, str) else value


class Command(Section):
    run: Annotated[list[str], BeforeValidator(_through_shell), Field(min_length=1)]
    """A program and its arguments, or a script for /bin/sh. It is given torchrun's variables."""
    timeout_s: Annotated[float, Field(gt=0)] = 1800
    """After this long it is ended, and fails the run."""


class Training(Section):
    steps: Annotated[int, Field(ge=1, le=100_000)] = 30
    """Timed steps, after a few to warm up."""
    batch_size: Annotated[int, Field(ge=2, le=65_536)] = 128
    """Images for each rank in each step."""
