"""Node 0's standard output: updates as frames."""

import asyncio
import os
import sys

from ..core.frames import to_frames
from ..core.updates import Update

# Updates that come together compress together, which keeps thousands of pair tests well inside a pod's log.
_BATCH_S = 0.1


class Publisher:
    def __init__(self) -> None:
        self._updates: list[Update] = []
        self._written = 0
        self._batches = 0
        self._timer: asyncio.TimerHandle | None = None

    def send(self, update: Update) -> None:
        self._updates.append(update)
        self._timer = self._timer or asyncio.get_running_loop().call_later(_BATCH_S, self._flush)

    def finish(self, last: Update) -> None:
        self._updates.append(last)
        self._flush()
        _write("all", self._updates)

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        _write(self._batches, self._updates[self._written :])
        self._written, self._batches, self._timer = len(self._updates), self._batches + 1, None


def _write(stream: int | str, updates: list[Update]) -> None:
    for frame in to_frames(stream, updates):
        try:
            print(frame, flush=True)
        except BrokenPipeError:  # nobody is following any more; the agent still has its ranks to end
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
