"""The interface through which a rank runs collectives. `direct.py` calls NCCL itself, and `through_torch.py` torch."""

from collections.abc import Callable
from typing import Any, Protocol

from .patterns import Span

Operation = Callable[[], object]


class Engine(Protocol):
    def allocate(self, size_bytes: int) -> Span:
        """Memory for messages, in place of what it held before."""

    def rendezvous(self, address: str) -> Any:
        """On a communicator's first rank: what the others need to find it, as a JSON value."""

    def keep_plugins_loaded(self) -> None:
        """Form a communicator of this rank alone, and keep it.

        When a process's last communicator ends, many releases of NCCL unload the network plugin and the tuner, and
        the next communicator then runs on sockets (NVIDIA/nccl 1978).
        """

    def join(self, rendezvous: Any, rank: int, ranks: int, address: str) -> None: ...

    def leave(self) -> None: ...

    def operation(self, collective: str, dtype: str, output: Span, source: Span) -> Operation:
        """A function that launches the collective once."""

    def uneven_alltoall(self, output: Span, source: Span, received: list[int], sent: list[int]) -> Operation:
        """With the bytes from and to each rank."""

    def synchronize(self) -> None:
        """Wait for all that was launched. Raises if the communicator has failed."""

    def log_choices(self, wanted: bool) -> None:
        """Turn NCCL's line about each call's algorithm on or off, where possible. It takes microseconds to write."""

    def capture(self, launch: Callable[[], None]) -> Operation:
        """Record what `launch` does as a CUDA graph, in place of the last one. Gives the function that replays it."""
