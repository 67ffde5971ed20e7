"""Signals that end a step in good order, as Ctrl-C does."""

import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from types import FrameType

from .model.errors import CannotComplete


@contextmanager
def interrupted_by_sigterm() -> Iterator[None]:
    """Slurm, systemd and Kubernetes all end a process with SIGTERM, and a terminal that closes sends SIGHUP.

    Both often come twice, from a parent and to the whole group, so only the first counts.
    """
    seen: list[int] = []

    def handle(number: int, frame: FrameType | None) -> None:
        discard_closed_output()
        seen.append(number)
        if len(seen) == 1:
            raise KeyboardInterrupt("its terminal closed" if number == signal.SIGHUP else "it was told to stop")

    with _handling(handle, signal.SIGTERM, *_hang_up_signals()):
        yield


@contextmanager
def interruptible_command() -> Iterator[None]:
    """An interruption that no step records still ends the command with status 3."""
    try:
        with interrupted_by_sigterm():
            yield
    except KeyboardInterrupt as interrupt:
        discard_closed_output()
        raise CannotComplete(f"the run was interrupted{f': {interrupt}' if interrupt.args else ''}") from None


def _hang_up_signals() -> list[signal.Signals]:
    """None under nohup."""
    return [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]


def discard_closed_output() -> None:
    """After an ssh connection drops, a write to its terminal or pipe would fail, and end the run without a report."""
    outputs = select.poll()
    for descriptor in (1, 2):
        outputs.register(descriptor, select.POLLHUP | select.POLLERR)
    for descriptor, events in outputs.poll(0):
        if not events & select.POLLNVAL:
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), descriptor)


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
    """For the few seconds in which results are written. A second signal still interrupts."""
    seen: list[int] = []

    def handle(number: int, frame: FrameType | None) -> None:
        discard_closed_output()
        if number != signal.SIGHUP:
            if seen:
                raise KeyboardInterrupt
            seen.append(number)

    with _handling(handle, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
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
