"""Whatever a command takes as a RUN: a record, a run's folder, or the text or JSON of nccl-tests."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pydantic_core

from ..core.nccl_tests.output import PROGRAMS
from ..model.errors import InputError
from ..model.figures import check_figures
from ..model.files import read_lines
from ..model.record import MAX_RECORD_BYTES, Record, parse_record
from .nccl_tests_json import parse_document
from .nccl_tests_record import to_record
from .nccl_tests_text import parse_log
from .ran_with import RanWith, parse_ran_with, with_ran_with
from .stated import Stated, with_stated

RECORD_NAME = "run.json"
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')  # a log may begin with a bracket too: [1,0]<stdout>
_OURS = re.compile(r'"(format_version|nccl_version)"')


def load_runs(path: Path, collective: str | None = None, said: RanWith | None = None) -> list[Record]:
    """At least one record, in file order. `collective` names those runs of nccl-tests that leave it open."""
    return [with_ran_with(record, said) for record in stream_runs([path], collective)]


def load_baselines(
    path: Path, collective: str | None = None, said: RanWith | None = None
) -> tuple[list[Record], list[str]]:
    """The runs of one RUN, or of a folder of them at any depth; and a message for each file that was passed over."""
    if not path.is_dir() or (path / RECORD_NAME).is_file():
        return load_runs(path, collective, said), []
    records: list[Record] = []
    problems = []
    for entry in _entries(path):
        try:
            records += _read(entry, _known(collective))
        except InputError as error:
            problems.append(str(error))
    return [with_ran_with(record, said) for record in records], problems


def stream_runs(
    paths: Sequence[Path],
    collective: str | None = None,
    ran_with: Sequence[str] | None = None,
    stated: Sequence[Stated] = (),
) -> Iterator[Record]:
    """As load_runs, but with one run in memory at a time."""
    found: set[str | None] = set()
    for index, (path, said) in enumerate(zip(paths, parse_ran_with(ran_with, len(paths)), strict=True)):
        for place, record in enumerate(_read(path, _known(collective))):
            found.update(m.collective for m in record.measurements)
            yield with_ran_with(with_stated(record, stated[index], place) if stated else record, said)
    if collective and found and collective not in found:
        seen = " and ".join(sorted(name or "another collective" for name in found))
        files = ", ".join(map(str, paths))
        raise InputError(f"{files}: holds {seen}, not {collective}; correct --collective, or leave it out")


def _known(collective: str | None) -> str | None:
    if collective is not None and collective not in PROGRAMS:
        raise InputError(f'--collective: "{collective}" is not a collective; choose from {", ".join(PROGRAMS)}')
    return collective


def _entries(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.glob("[!.]*")):
        if not entry.is_dir() or (entry / RECORD_NAME).is_file():
            yield entry
        elif not entry.is_symlink():
            yield from _entries(entry)


def _read(path: Path, collective: str | None) -> Iterator[Record]:
    return (check_figures(record, str(path)) for record in _parse(path, collective))


def _parse(path: Path, collective: str | None) -> Iterator[Record]:
    if path.is_dir():
        if not (path / RECORD_NAME).is_file():
            raise InputError(f"{path}: is a folder without a {RECORD_NAME}; name a run's folder, or a file in this one")
        path /= RECORD_NAME
    rest = read_lines(path)
    head = list(itertools.islice(rest, 8))
    lines = itertools.chain(head, rest)
    if _is_document(head):
        yield from _from_json(_whole(lines, path), str(path), collective)
        return
    place = 0
    for place, (run, around) in enumerate(parse_log(lines, str(path)), 1):
        yield to_record(run, around, str(path), place, collective)
    if not place:
        raise InputError(
            f"{path}: holds neither a run record nor output of nccl-tests; give the output with its table, "
            "or try `nccl-sweep diagnose` on the log of a job that failed"
        )


def _is_document(head: list[str]) -> bool:
    """A pod's log may begin with another program's messages, each a line of JSON."""
    first, *later = [line.strip() for line in head if line.strip()] or [""]
    logged = bool(later) and first.endswith("}") and not _OURS.search(first)
    return bool(_JSON.match("".join(head))) and not logged


def _whole(lines: Iterator[str], path: Path) -> bytes:
    data = bytearray()
    for line in lines:
        data += line.encode()
        if len(data) > MAX_RECORD_BYTES:
            raise InputError(f"{path}: is JSON of over {MAX_RECORD_BYTES >> 20} MiB; is it the right file?")
    return bytes(data)


def _from_json(data: bytes, source: str, collective: str | None) -> list[Record]:
    listed = data.lstrip().startswith(b"[")
    if not listed and (b'"format_version"' in data or b'"run_id"' in data):
        return [parse_record(data, source)]
    if data.count(b'"nccl_version"') > 1:
        raise InputError(f"{source}: holds the JSON of several runs, one after another; give each file by itself")
    try:
        value = pydantic_core.from_json(data, allow_partial=not listed)
    except ValueError as error:
        raise InputError(f"{source}: is not valid JSON: {error}; give the file as it was written") from None
    if listed and b'"busBw"' in data:
        raise InputError(f"{source}: is rccl-tests' own JSON, which is not read; give the text that the run printed")
    if listed:  # what `import --json` prints
        return [parse_record(pydantic_core.to_json(item), f"{source}: item {n}") for n, item in enumerate(value, 1)]
    if not {"args", "results"} & value.keys():
        raise InputError(f"{source}: is JSON, but neither a run record nor from nccl-tests' -J; give one of those")
    return [to_record(*parse_document(value, source), source, 1, collective)]
