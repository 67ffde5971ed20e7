"""What one mpirun printed: its rows as they come, how long it may stay silent, and why it stopped."""

import re
from collections import deque
from collections.abc import Sequence

from ...core.nccl_log.scanner import quote
from ...core.nccl_tests.output import FAILURE, OutputParser, Run
from ...core.nccl_tests.rows import Row
from ...core.types.cells import Measurement
from .commands import Stretch

_KEPT_LINES = 600  # from each end
_START_S = 60.0  # for the daemons, MPI and CUDA
_SLOW_BYTES_PER_S = 5e8  # the warm-up goes through every size before the first row, so there is no estimate yet
_NEAR = 16  # the time of a smaller size than this part is mostly latency, and cannot be scaled up
_CRASHED = re.compile(r"\[([^\[\]\s:]+):(\d+)\] \*\*\* Process received signal")  # Open MPI's handler, in the rank
_SIGNALLED = re.compile(r"rank (\d+) with PID \d+ on node \S+ exited on signal \d+ \(([^)]*)\)")
_BOILERPLATE = re.compile(r"-{10,}|#.*|\d+ +\d+ .*|NCCL version .*|Primary job .*|a non-zero exit code\..*|")


def operation_bound_s(size_bytes: int, swept: Sequence[Measurement]) -> float:
    """About the longest that one operation may take, going by the main sweep so far."""
    near = [m for m in swept if m.usable and m.size_bytes * _NEAR >= size_bytes]
    if near:
        return max((m.time_us or 0) / 1e6 * size_bytes / m.size_bytes for m in near)
    # After a sweep that broke off, more hangs are expected, and the search must not wait long for each.
    return 0.0 if any(m.status in ("timeout", "error") for m in swept) else size_bytes / _SLOW_BYTES_PER_S


class Transcript:
    def __init__(self, stretch: Stretch, swept: Sequence[Measurement]) -> None:
        self._stretch, self._first_operation_s = stretch, operation_bound_s(stretch.min_bytes, swept)
        self.crashed: set[tuple[str, str]] = set()  # host and process id of each rank that reported its own crash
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
        self.crashed.update(_CRASHED.findall(line))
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
        operations = (run.iterations or 1) * (run.graph_launches or 1) + 2
        if not run.rows:
            warm_up_s = (run.warm_up_iterations or 1) * 2 * self._stretch.max_bytes / _SLOW_BYTES_PER_S
            row_s = 2 * operations * self._first_operation_s  # both placements
            return warm_up_s + 2 * row_s
        row_us = operations * sum(figures.time_us for figures in run.rows[-1].figures.values())
        return 2 * self._stretch.factor * row_us / 1e6

    def text(self) -> str:
        left_out = self._count - len(self._head) - len(self._tail)
        return "\n".join([*self._head, *([f"[{left_out:,} lines left out]"] if left_out else []), *self._tail])

    def failure(self) -> str | None:
        """The first that nccl-tests reported. Another rank's may come before rank 0's opening lines, or inside one."""
        match = FAILURE.search("\n".join([*self.run.failures, self.text()]))
        return quote(match[0]) if match else None

    def signalled_rank(self) -> tuple[int, str] | None:
        """The rank that mpirun saw die, and of what."""
        match = _SIGNALLED.search(" ".join(self.text().split()))
        return (int(match[1]), match[2]) if match else None

    def remarks(self) -> str:
        """The first of what it said besides its table."""
        lines = [line.strip() for line in (*self._head, *self._tail) if not _BOILERPLATE.fullmatch(line.strip())]
        return quote(" ".join(list(dict.fromkeys(lines))[:4]))
