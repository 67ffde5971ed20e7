"""The collectives that each rank of a user's job has called, from a flight recorder or from NCCL's log."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..core.types.formatting import format_size

# queued, started: it has not finished; only with TORCH_NCCL_ENABLE_TIMING is one ever seen to have started.
# ended: gloo, which records a failure or a timeout just as it records success.
State = Literal["done", "queued", "started", "ended"]


class Group(NamedTuple):
    name: str
    description: str = ""
    ranks: tuple[int, ...] = ()  # empty if not recorded, as by gloo
    size: int = 0  # where only that is known

    def __str__(self) -> str:
        return self.name + (f" ({self.description})" if self.description not in ("", "undefined") else "")


class Call(NamedTuple):
    operation: str  # ours for it, such as all_gather; send or recv; or else the recorder's
    input_bytes: int
    output_bytes: int
    dtype: str
    peer: int | None = None  # of a send or recv, as the group numbers it
    line: str = ""  # of the user's code

    @property
    def size_bytes(self) -> int:
        return max(self.input_bytes, self.output_bytes)

    def __str__(self) -> str:
        return self.operation + (f" of {format_size(self.size_bytes)} ({self.dtype})" if self.size_bytes else "")


class Entry(NamedTuple):
    group: Group
    number: int  # in its group; sends and receives are counted apart
    call: Call
    state: State
    time_ns: int
    timeout_ns: int = 0  # 0 if not recorded
    buffer: str = ""  # its address, which a log has in place of the time

    @property
    def is_open(self) -> bool:
        return self.state in ("queued", "started")


@dataclass
class Dump:
    rank: int
    source: str
    entries: list[Entry]  # oldest first
    written_ns: int = 0  # or later, if the file was copied
    world: int = 0  # the job's ranks, as far as a log shows them
