"""The `command`, `training` and `replay` sections of the configuration."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from ...core.types.collectives import Collective, Dtype
from .section import Section, Size

MAX_CALLS = 500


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


class JobCall(Section):
    collective: Collective
    """A send and its receive count as `sendrecv`."""
    size_bytes: Size
    """As nccl-tests counts it."""
    dtype: Dtype = "float32"
    """The element type."""
    calls: Annotated[int, Field(ge=1)] = 1
    """In one training step."""
    groups: str
    """A key of `groups`."""
    sent_bytes: list[Annotated[int, Field(ge=0)]] = []
    """Of an uneven all-to-all: what each rank of a group sends in all."""
    received_bytes: list[Annotated[int, Field(ge=0)]] = []
    """What each receives."""


class Workload(Section):
    ranks: Annotated[int, Field(ge=2, le=100_000)]
    """Of the job."""
    notes: list[str] = []
    """What was assumed or left out, for the report."""
    groups: dict[str, Annotated[list[list[int]], Field(min_length=1)]]
    """By name, process groups of one size that run side by side, each as its ranks."""
    collectives: Annotated[list[JobCall], Field(min_length=1, max_length=MAX_CALLS)]
    """The distinct calls of one step."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name, groups in self.groups.items():
            ranks = [rank for group in groups for rank in group]
            if len(set(ranks) & set(range(self.ranks))) < len(ranks) or len(set(map(len, groups))) > 1 or not ranks:
                raise ValueError(
                    f"groups.{name} must be groups of one size that share no rank, of 0 to {self.ranks - 1}"
                )
        for call in self.collectives:
            if call.groups not in self.groups:
                raise ValueError(f"a call names the groups {call.groups}, which `groups` lacks")
            if {len(call.sent_bytes), len(call.received_bytes)} not in ({0}, {len(self.groups[call.groups][0])}):
                raise ValueError("sent_bytes and received_bytes must each have a figure for every rank of a group")
        return self


class Replay(Section):
    workload: Workload | None = None
    """A job's collectives, to measure after the sweep: the path of a `workload.yaml`, or what that holds."""
    scale: bool = False
    """With fewer ranks than the job had, replay its first ranks. Each group keeps those, and sizes stay the same."""
