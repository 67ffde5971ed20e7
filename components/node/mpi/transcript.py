"""What one mpirun printed: its rows as they come, how long it may stay silent, and why it stopped."""

import re
from collections import deque

from ...core.log_scanner import quote
from ...core.nccl_tests_output import OutputParser, Run
from ...core.nccl_tests_rows import Row
from .commands import Stretch

_KEPT_LINES = 600  # from each end
_START_S = 60.0  # for the daemons, MPI and CUDA
_SLOW_BYTES_PER_S = 5e8  # the warm-up goes through every size before the first row, so there is no estimate yet
_SIGNALLED = re.compile(r"rank (\d+) with PID \d+ on node \S+ exited on signal \d+ \(([^)]*)\)")
_BOILERPLATE = re.compile(r"-{10,}|#.*|\d+ +\d+ .*|NCCL version .*|Primary job .*|a non-zero exit code\..*|")


class Transcript:
    def __init__(self, stretch: Stretch, warm_up: int) -> None:
        self._stretch, self._warm_up = stretch, warm_up
        self._parser = OutputParser()
        self._given = 0
        self._head: list[str] = []
        self._tail: deque[str] = deque(maxlen=_KEPT_LINES)
        self._count = 0

    @property
    def runs(self) -> list[Run]:
        return self._parser.runs

    @property
    def run(self) -> Run:
        return self.runs[0] if self.runs else Run()

    def feed(self, line: str) -> list[Row]:
        """The rows that this line completes."""
        self._parser.feed(line)
        self._count += 1
        shown = line if re.fullmatch(r"[ #][ -~]{0,300}", line) and quote(line) == line.strip() else quote(line)
        (self._head if len(self._head) < _KEPT_LINES else self._tail).append(shown)
        rows = [row for row in self.run.rows[self._given :] if row is not self.run.open_row]
        self._given += len(rows)
        return rows

    def allowance_s(self) -> float:
        """What the next step may take beyond the limit for a silent cell, since a slow link is not a hang."""
        run = self.run
        if not run.devices:
            return _START_S
        if not run.rows:
            return self._warm_up * 2 * self._stretch.max_bytes / _SLOW_BYTES_PER_S
        operations = (run.iterations or 1) * (run.graph_launches or 1) + 2
        row_us = operations * sum(figures.time_us for figures in run.rows[-1].figures.values())
        return 2 * self._stretch.factor * row_us / 1e6

    def text(self) -> str:
        left_out = self._count - len(self._head) - len(self._tail)
        return "\n".join([*self._head, *([f"[{left_out:,} lines left out]"] if left_out else []), *self._tail])

    def signalled_rank(self) -> tuple[int, str] | None:
        """The rank that mpirun saw die, and of what."""
        match = _SIGNALLED.search(" ".join(self.text().split()))
        return (int(match[1]), match[2]) if match else None

    def remarks(self) -> str:
        """The first of what it said besides its table."""
        lines = [line.strip() for line in (*self._head, *self._tail) if not _BOILERPLATE.fullmatch(line.strip())]
        return quote(" ".join(list(dict.fromkeys(lines))[:4]))
