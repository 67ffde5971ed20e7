"""A log of any size that holds runs of nccl-tests, each with what the lines around it say."""

import dataclasses
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import cast

from ..core.nccl_log.diagnosis import diagnose
from ..core.nccl_log.scanner import Scanner
from ..core.nccl_tests.options import read_timing_options
from ..core.nccl_tests.output import OutputParser, Run
from ..core.types.cells import Backend, Engine
from ..core.types.software import communication_settings
from ..model.errors import InputError
from .nccl_tests_record import Circumstances

MAX_ROWS = 20_000  # in one run
MAX_OPEN_RUNS = 1_000  # a run that never ends holds back those after it, since they come in file order
_MAX_COMMAND = 20_000
_MAX_SETTINGS = 500
_LINES_TO_TELL_NUMBERING = 200

_LINE_NUMBER = re.compile(r"^([1-9]\d{0,11})[:-]")  # grep -n, which marks lines of context with a dash
_PROMPT = r"(?:(?<![^\s:-])\++|\$)"  # a shell's trace, perhaps after a prefix, or its prompt
_ASSIGNMENT = re.compile(r"""(?<![\w$-])([A-Z][A-Z0-9_]{2,80})=("[^"]*"|'[^']*'|[^\s"';]+)""")
_EXPORT = re.compile(rf"(?:^\s*|{_PROMPT} )" + r"""export (?:'([A-Z]\w{2,80})=([^']*)')?""")
_UNSET = re.compile(rf"(?:^\s*|{_PROMPT} )unset (.*)")
_COMMAND = re.compile(r"\b(?:mpirun|mpiexec|srun)\b")
_PART_OF_COMMAND = re.compile(r"(?:^|\s)-x [A-Z]|_perf\b|\\\s*$|^# Asked of NCCL:")
_OUR_TABLE = re.compile(r"# nccl-sweep run (import-)?.* engine (torch|nccl-tests|nccl), backend (nccl|gloo)")
_PROGRAM = re.compile(r"_perf\S*|^# Timed with:")
_END_OF_COMMAND = re.compile(r"[|;&>]")


class _Surroundings:
    """The lines that go with one run: the command before it, and NCCL's debug lines."""

    def __init__(self) -> None:
        self.scanner = Scanner()
        self.settings: dict[str, str] = {}
        self.timing_options: dict[str, int] = {}
        self.origin = Circumstances()

    def circumstances(self, run: Run) -> Circumstances:
        summary = self.scanner.summary()
        software = summary.software()
        settings = communication_settings(self.settings | software.settings)
        causes = [] if run.complete else [finding for finding in diagnose(summary) if finding.status == "fail"]
        software = dataclasses.replace(software, settings=settings)
        return dataclasses.replace(self.origin, software=software, findings=causes, timing_options=self.timing_options)


class _Shell:
    """The settings that echoed commands show."""

    def __init__(self) -> None:
        self.exported: dict[str, str] = {}
        self.of_command: dict[str, str] = {}

    def feed(self, line: str) -> None:
        if _COMMAND.search(line):
            self.of_command = {}
        if match := _UNSET.search(line):
            self.exported = {name: value for name, value in self.exported.items() if name not in match[1].split()}
        elif match := _EXPORT.search(line):
            _keep(self.exported, [(match[1], match[2])] if match[1] else _ASSIGNMENT.findall(line))
        elif _COMMAND.search(line) or _PART_OF_COMMAND.search(line):
            _keep(self.of_command, _ASSIGNMENT.findall(line))

    def take(self) -> dict[str, str]:
        settings, self.of_command = self.exported | self.of_command, {}
        return settings


class _Arguments:
    """The timing options of the last program that an echoed command names."""

    def __init__(self) -> None:
        self._options: dict[str, int] = {}
        self._continued = False

    def feed(self, line: str) -> None:
        if ("_perf" in line or "# Timed" in line) and (match := _PROGRAM.search(line)):
            self._options, line = {}, line[match.end() :]
        elif not self._continued:
            return
        arguments = _END_OF_COMMAND.split(line[:_MAX_COMMAND])[0]
        self._options |= read_timing_options(arguments)
        self._continued = arguments.rstrip().endswith("\\")

    def take(self) -> dict[str, int]:
        options, self._options = self._options, {}
        return options


def _keep(settings: dict[str, str], assignments: Iterable[tuple[str, str]]) -> None:
    if len(settings) < _MAX_SETTINGS:
        settings.update(communication_settings({k: v.strip("\"'") for k, v in assignments if "$" not in v}))


def _as_printed(lines: Iterator[str]) -> Iterator[str]:
    """Without tabs and line numbers. Those only ever rise, which tells them from the ranks of `srun --label`."""
    head = list(islice(lines, _LINES_TO_TELL_NUMBERING))
    matches = [_LINE_NUMBER.match(line) for line in head if line not in ("", "--")]
    numbered = all(matches) and all(a < b for a, b in pairwise(int(match[1]) for match in matches if match))
    for line in chain(head, lines):
        yield (_LINE_NUMBER.sub("", line) if numbered else line).replace("\t", " ")


def parse_log(lines: Iterable[str], source: str) -> Iterator[tuple[Run, Circumstances]]:
    parser, shell, arguments = OutputParser(), _Shell(), _Arguments()
    held: deque[tuple[Run, _Surroundings]] = deque()
    coming = _Surroundings()  # gathers what is printed between two runs
    for number, line in enumerate(_as_printed(iter(lines)), 1):
        parser.feed(line)
        if parser.runs:
            coming.settings, coming.timing_options = shell.take(), arguments.take()
            held.append((parser.runs.pop(), coming))
            coming = _Surroundings()
        running = bool(held) and not held[-1][0].finished
        (held[-1][1] if running else coming).scanner.feed(line)
        arguments.feed(line)
        if " NCCL INFO " not in line and ("=" in line or "unset" in line or "run " in line):
            shell.feed(line[:_MAX_COMMAND])
            if match := _OUR_TABLE.match(line):
                coming.origin = Circumstances(
                    engine=cast(Engine, match[2]), backend=cast(Backend, match[3]), settings_known=not match[1]
                )
        if parser.latest and len(parser.latest.rows) > MAX_ROWS:
            raise InputError(f"{source}: line {number}: one run has over {MAX_ROWS:,} rows; import a part of it")
        while held and (not parser.is_open(held[0][0]) or len(held) > MAX_OPEN_RUNS):
            run, around = held.popleft()
            parser.close(run)
            yield run, around.circumstances(run)
    for run, around in held:
        yield run, around.circumstances(run)
