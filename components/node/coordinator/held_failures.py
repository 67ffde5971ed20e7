"""Holding a failure back for a moment, in case it is the first sign of an interruption.

Slurm and systemd signal every process of a job, in no order. A rank or a command that is ended before its agent looks
like a fault of its node.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from ...core.protocol.updates import Update
from ...core.types.findings import Finding

HOLD_S = 3.0


class HeldFailures:
    def __init__(self, send: Callable[[Update], None]) -> None:
        self._send = send
        self._held: deque[tuple[float, Update]] = deque()  # when each is due; those behind a failure wait for it

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def send(self, update: Update) -> None:
        loop, failed = asyncio.get_running_loop(), _without_failures(update) != update
        if failed:
            due = loop.time() + HOLD_S
            self._held.append((due, update))
            loop.call_at(due, self._send_due, due)
        elif self._held:
            self._held.append((0, update))
        else:
            self._send(update)

    def release(self, *, interrupted: bool) -> None:
        while self._held:
            _, update = self._held.popleft()
            self._send(_without_failures(update) if interrupted else update)

    def _send_due(self, now: float) -> None:
        while self._held and self._held[0][0] <= now:
            self._send(self._held.popleft()[1])


def _without_failures(update: Update) -> Update:
    return replace(
        update,
        findings=[finding for finding in update.findings if not _may_come_from_a_signal(finding)],
        measurements={
            section: [m for m in measurements if m.status not in ("error", "timeout")]
            for section, measurements in update.measurements.items()
        },
        commands=[command for command in update.commands if command.exit_status == 0],
    )


def _may_come_from_a_signal(finding: Finding) -> bool:
    if finding.code in ("rank-crashed", "cannot-start", "step-failed"):  # which can be warnings
        return True
    return finding.status == "fail" and finding.code != "wrong-values"
