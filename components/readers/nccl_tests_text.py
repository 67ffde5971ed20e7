"""A log of any size that holds runs of nccl-tests, each with what the lines around it say."""

import re
from collections.abc import Iterable, Iterator

from ..core.nccl_tests_output import OutputParser, Run
from ..core.software import Software, communication_settings
from ..model.errors import InputError
from .nccl_tests_record import Circumstances

MAX_ROWS = 25_000  # in one run

_SET = re.compile(r"NCCL INFO (\w+) set by environment to (.*?)\.?$")


def parse_log(lines: Iterable[str], source: str) -> Iterator[tuple[Run, Circumstances]]:
    parser = OutputParser()
    settings: dict[int, dict[str, str]] = {}
    for number, line in enumerate(lines, 1):
        parser.feed(line)
        runs = parser.runs
        if runs and "set by env" in line and (match := _SET.search(line)):
            settings.setdefault(id(runs[-1]), {})[match[1]] = match[2]
        if runs and len(runs[-1].rows) > MAX_ROWS:
            raise InputError(f"{source}: line {number}: one run has over {MAX_ROWS:,} rows; import a part of it")
        while len(runs) > 1 and not parser.is_open(runs[0]):
            run = runs.pop(0)
            yield run, Circumstances(software=Software(settings=communication_settings(settings.pop(id(run), {}))))
    for run in parser.runs:
        yield run, Circumstances(software=Software(settings=communication_settings(settings.pop(id(run), {}))))
