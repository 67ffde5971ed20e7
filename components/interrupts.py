"""Signals that end a step in good order, as Ctrl-C does."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from types import FrameType


@contextmanager
def interrupted_by_sigterm() -> Iterator[None]:
    """Slurm, systemd and Kubernetes all end a process with SIGTERM."""
    with _handling(_interrupt("it was told to stop"), signal.SIGTERM):
        yield


@contextmanager
def interrupted_at(deadline: datetime | None) -> Iterator[None]:
    if not deadline:
        yield
        return
    with _handling(_interrupt("it reached the pipeline's deadline"), signal.SIGALRM):
        signal.alarm(max(1, round((deadline - datetime.now(UTC)).total_seconds())))
        try:
            yield
        finally:
            signal.alarm(0)


@contextmanager
def one_interrupt_ignored() -> Iterator[None]:
    """For the few seconds in which results are written. Whoever insists with a second signal is obeyed."""
    seen: list[int] = []

    def handle(number: int, frame: FrameType | None) -> None:
        if seen:
            raise KeyboardInterrupt
        seen.append(number)

    with _handling(handle, signal.SIGINT, signal.SIGTERM):
        yield


def _interrupt(reason: str) -> Callable[[int, FrameType | None], None]:
    def handle(number: int, frame: FrameType | None) -> None:
        raise KeyboardInterrupt(reason)

    return handle


@contextmanager
def _handling(handler: Callable[[int, FrameType | None], None], *numbers: int) -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()  # no other may set a handler
    before = {number: signal.signal(number, handler) for number in numbers if in_main_thread}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
