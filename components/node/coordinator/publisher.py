"""Node 0's standard output: updates as frames."""

import asyncio
import os
import sys
from dataclasses import replace

from ...core.protocol.frames import to_frames
from ...core.protocol.updates import Update
from ...core.types.credentials import CARRIER_PREFIX
from ...core.types.findings import Finding
from ...core.types.software import without_secrets

# Updates that come together compress together, which keeps thousands of pair tests well inside a pod's log.
_BATCH_S = 0.1


class Publisher:
    def __init__(self) -> None:
        self._updates: list[Update] = []
        self._secrets = {name: value for name, value in os.environ.items() if name.startswith(CARRIER_PREFIX)}
        self._written = 0
        self._batches = 0
        self._timer: asyncio.TimerHandle | None = None

    def send(self, update: Update) -> None:
        self._updates.append(_masked(update, self._secrets) if self._secrets else update)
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


def _masked(update: Update, secrets: dict[str, str]) -> Update:
    """Whatever quotes a program's output or its command line may quote the configuration's secrets."""

    def mask(text: str) -> str:
        return without_secrets(text, secrets)

    def findings(these: list[Finding]) -> list[Finding]:
        return [replace(f, message=mask(f.message), evidence=list(map(mask, f.evidence))) for f in these]

    return replace(
        update,
        findings=findings(update.findings),
        withdrawn=findings(update.withdrawn),
        evidence=[replace(evidence, text=mask(evidence.text)) for evidence in update.evidence],
        measurements={
            section: [replace(m, reason=mask(m.reason)) if m.reason else m for m in measurements]
            for section, measurements in update.measurements.items()
        },
    )


def _write(stream: int | str, updates: list[Update]) -> None:
    for frame in to_frames(stream, updates):
        try:
            print(frame, flush=True)
        except BrokenPipeError:  # nobody is following any more; the agent still has its ranks to end
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
