"""The text that nccl-tests and rccl-tests print, line by line, among whatever else a job prints."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ..types.formatting import as_printed
from .rows import Layout, Row, add_figures, parse_header, start_row

PROGRAMS = (
    "all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "alltoall", "sendrecv",
    "gather", "scatter", "hypercube", "alltoallv",
)  # fmt: skip

_MAX_FAILURES = 8
_MAX_LINE = 4000  # an echoed mpirun command is the longest line that matters
_NAME = rf"(?<![a-z_])({'|'.join(PROGRAMS)})"
_PROGRAM = re.compile(_NAME + "_perf")
_SOURCE_FILE = re.compile(_NAME + r"\.cu")
_TAG = re.compile(r"\[([^\[\]\s]{1,200},\d+)\] ?<std(?:out|err)>:")  # mpirun --tag-output, which may recur in a line
_LABEL = re.compile(r"\s*(\d+): |\[(pod/[^\]]+|\d+)\] ")  # srun --label, kubectl --prefix, mpiexec -prepend-rank
_DEBUG = re.compile(r":\d+:\d+ \[\d+\] ")  # what follows the host name in a line of NCCL's
_OPENING = re.compile(
    r"(nccl-tests version (\S+)(?:.*nccl-library=(\d+))?)|(Collective test starting)|(nThreads?:? \d)"
)
_RANK = re.compile(
    r"Rank\s+(\d{1,7})\s+(?:Group\s+(\d{1,7})\s+)?(?:Pid\s+\d+\s+)?on\s+(\S+)\s+device\s+\d+\s+\[.*?\]\s*(.*)"
)
_OUT_OF_BOUNDS = re.compile(r"Out of bounds values\s*:\s*(\d{1,15})")
_AVERAGE = re.compile(r"Avg bus bandwidth\s*:\s*(\d+(?:\.\d+)?(?:e[+-]\d\d)?)?")
_LIBRARY = re.compile(r"[NR]CCL version\s*:?\s*(\d+\.\d+\.\d+)")
FAILURE = re.compile(r"(?:\S+: )?Test (?:(?:NCCL|CUDA|HIP) failure|timeout) .*|Invalid number of GPUs.*")


class Device(NamedTuple):
    host: str
    gpu: str
    group: int = 0  # with NCCL_TESTS_SPLIT, each group has a communicator of its own


@dataclass(kw_only=True)
class Run:
    """What one start of a program printed."""

    program: str | None = None  # as the program names itself
    hint: str | None = None  # from an echoed command or a failure's stack, which may be another run's
    version: str | None = None
    library: str | None = None
    warm_up_iterations: int | None = None
    iterations: int | None = None
    graph_launches: int | None = None
    timing_options: dict[str, int] = field(default_factory=dict)  # by short name, those that the output shows
    max_bytes: int | None = None
    step_factor: int | None = None
    reduced_max_bytes: int | None = None  # the GPUs had no memory for more
    devices: dict[int, Device] = field(default_factory=dict)  # by rank
    layout: Layout | None = None
    rows: list[Row] = field(default_factory=list)  # those with figures
    open_row: Row | None = None  # begun, and still without its in-place figures
    unread_rows: int = 0
    out_of_bounds: int | None = None
    average_busbw_gb_per_s: float | None = None
    label: str | None = None  # of the process that printed it
    footers: int = 0
    failures: list[str] = field(default_factory=list)
    stage: int = 0  # how far its opening lines have come; an earlier one begins the next run

    @property
    def finished(self) -> bool:
        return self.footers > 0

    @property
    def complete(self) -> bool:
        """Whether it ran to its end, though the output may lack the last lines."""
        last = self.rows[-1].size_bytes if self.rows and not self.open_row else 0
        reached = self.max_bytes and self.step_factor and last * self.step_factor > self.max_bytes
        return self.finished or (not self.failures and bool(self.out_of_bounds is not None or reached))


_DEVICES, _TABLE, _FOOTER = 4, 5, 6


def release_name(code: int) -> str:
    """2.28.9 from NCCL's version code, which had one digit less before 2.9."""
    major, rest = divmod(code, 10000 if code >= 10000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


class OutputParser:
    """Appends to `runs` as they begin. Processes that label their lines may print their tables at the same time."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self._by_label: dict[str | None, Run] = {}
        self.latest: Run | None = None
        self._mentioned: set[str] = set()
        self._hosts: set[str] = set()
        self._in_place_only = False

    def is_open(self, run: Run) -> bool:
        """Whether later lines may still add to it."""
        return run is self.latest or (not run.finished and bool(run.label) and self._by_label.get(run.label) is run)

    def close(self, run: Run) -> None:
        """Let go of it, so that a log of any length takes little memory."""
        if self._by_label.get(run.label) is run:
            del self._by_label[run.label]

    def feed(self, line: str) -> None:
        if " NCCL INFO " in line and line.partition(":")[0] in self._hosts:
            return  # nearly all of a large log
        line, label = _unwrap(line[:_MAX_LINE])
        own = self._without_debug_text(line)
        if not own:
            return
        if started := start_row(own):
            self._begin_row(*started, label)
            self._read_other(started[1], self._current(label))
            return
        run = self._current(label)
        if run and run.open_row:
            _fill(run, own)
        if not self._read_opening(own, label) and not self._read_closing(own, run):
            self._read_other(own, run)

    def _without_debug_text(self, line: str) -> str:
        match = _DEBUG.search(line)
        if not match:
            return line
        before = line[: match.start()]
        word = before[before.rfind(" ") + 1 :]
        if word in self._hosts:
            return before[: -len(word)].strip()
        # A container's host name may begin with digits, which would join the number before it.
        start = next((index for index in range(min(len(word), 16)) if word[index:] in self._hosts), len(word))
        return before[: len(before) - len(word) + start].strip()

    def _current(self, label: str | None) -> Run | None:
        return self._by_label.get(label) or self.latest

    def _run_at(self, stage: int, label: str | None, *, repeats: bool = False) -> Run:
        """The run that a line of this stage belongs to."""
        run = self._by_label.get(label) if label else self.latest
        if run is None and stage > _DEVICES and self.latest and not self.latest.rows:
            run = self.latest
        if run is None or run.stage > stage or (run.stage == stage and not repeats):
            hint = self._mentioned.pop() if len(self._mentioned) == 1 else None
            run = Run(hint=hint)
            self._mentioned.clear()
            self.runs.append(run)
        run.stage, run.label, self.latest = stage, label or run.label, run
        if label:
            self._by_label[label] = run
        return run

    def _begin_row(self, row: Row, rest: str, label: str | None) -> None:
        current = self._current(label)
        add_figures(row, rest, current.layout if current and current.stage == _TABLE else None)
        if not row.figures and not (current and current.stage == _TABLE) and row.redop is None:
            return  # two numbers and a type's name, in some other text
        run = self._run_at(_TABLE, label, repeats=True)
        run.unread_rows += bool(run.open_row and not run.open_row.figures)
        if row.size_bytes < row.count:  # the paste begins inside the size
            row.figures.clear()
            run.unread_rows, run.open_row = run.unread_rows + 1, None
            return
        run.open_row = None if True in row.figures else row
        if row.figures:
            run.rows.append(row)

    def _read_opening(self, line: str, label: str | None) -> bool:
        if match := _OPENING.search(line):
            run = self._run_at(1 if match[1] else 2 if match[4] else 3, label)
            if match[1]:
                run.version, run.library = match[2], release_name(int(match[3][:9])) if match[3] else None
            elif match[4]:
                run.program = _named(_PROGRAM, line)
            else:
                run.warm_up_iterations = _setting("warmup iters", line)
                run.iterations = _setting(r"(?<!warmup )(?<!agg )\biters", line)
                run.max_bytes = _setting("maxBytes", line)
                run.step_factor = _setting("step", line) if "(factor)" in line else None
                run.graph_launches = _setting("graph", line) or 0
                if aggregated := _setting("agg iters", line):
                    run.timing_options["-m"] = aggregated
        elif match := _RANK.search(line):
            rank, current = int(match[1]), self._current(label)
            run = self._run_at(_DEVICES, label, repeats=not (current and rank in current.devices))
            run.devices[rank] = Device(match[3], match[4].strip(), int(match[2] or 0))
            self._hosts.add(match[3])
        elif layout := parse_header(line, self._in_place_only):
            current = self._current(label)
            self._run_at(_TABLE, label, repeats=not (current and (current.rows or current.failures))).layout = layout
        elif line.strip("# ").endswith("in-place") or "out-of-place" in line:
            self._in_place_only = line.strip("# ").split()[-1] == "in-place" and "out-of-place" not in line
        else:
            return False
        return True

    def _read_closing(self, line: str, run: Run | None) -> bool:
        if "Collective test concluded" in line:
            if run:
                run.program = run.program or _named(_PROGRAM, line)
        elif run and (match := _OUT_OF_BOUNDS.search(line)):
            run.out_of_bounds, run.stage = int(match[1]), _FOOTER
        elif run and (match := _AVERAGE.search(line)):
            run.average_busbw_gb_per_s = float(match[1]) if match[1] else None
            run.unread_rows += bool(run.open_row and not run.open_row.figures)
            run.stage, run.open_row, run.footers = _FOOTER, None, run.footers + 1
        else:
            return False
        return True

    def _read_other(self, line: str, run: Run | None) -> None:
        if "_perf" in line:
            self._mentioned.update(_PROGRAM.findall(line))
        if run is None or run.finished:
            return
        if "Test " in line or "Invalid number" in line:
            run.hint = _named(_SOURCE_FILE, line) or run.hint
            if (match := FAILURE.search(line)) and len(run.failures) < _MAX_FAILURES:
                run.failures.append(match[0].strip()[:300])
        elif match := _LIBRARY.search(line):
            run.library = match[1]
        elif "Blocking Enabled" in line:
            run.timing_options["-z"] = 2 if "no barrier" in line else 3 if "outer iteration" in line else 1
        elif "Reducing maxBytes" in line:
            run.reduced_max_bytes = _setting("Reducing maxBytes to", line)


def _unwrap(line: str) -> tuple[str, str | None]:
    """The line without colours and tags, and which process printed it, if it says."""
    line = as_printed(line)
    if "<std" in line and (match := _TAG.search(line)):
        return _TAG.sub(" ", line), match[1]
    if "|" in line:  # a table in Markdown
        line = line.replace("|", " ")
    if match := _LABEL.match(line):
        return line[match.end() :], match[1] or match[2]
    return line, None


def _fill(run: Run, text: str) -> None:
    row = run.open_row
    assert row
    listed = bool(row.figures)
    add_figures(row, text, run.layout, continued=True)
    if row.figures and not listed:
        run.rows.append(row)
    if True in row.figures:
        run.open_row = None


def _named(pattern: re.Pattern[str], line: str) -> str | None:
    match = pattern.search(line)
    return match[1] if match else None


def _setting(name: str, line: str) -> int | None:
    match = re.search(name + r":? (\d{1,18})", line)
    return int(match[1]) if match else None
