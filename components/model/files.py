"""Reading the user's files, and writing ours."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, cast
from uuid import uuid4

from fsspec.compression import compr
from fsspec.utils import infer_compression

from .errors import InputError

MAX_LINE_CHARACTERS = 1 << 20
_FIRST_LINES = 8
_NOT_TEXT = re.compile("[\0-\6\ufffd]")


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        if str(path) == "-":
            yield sys.stdin.buffer
        else:
            with path.open("rb") as raw, compr[infer_compression(path.name)](raw, mode="rb") as file:
                yield cast(IO[bytes], file)
    except InputError:
        raise
    except Exception as error:  # each compression has exceptions of its own
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from error


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    """A whole file. `-` is standard input, and a compressed file is unpacked by its suffix."""
    with _opened(path) as file:
        data = file.read(limit_bytes + 1)
    if len(data) > limit_bytes:
        raise InputError(f"{path}: is larger than the limit of {limit_bytes >> 20} MiB; is it the right file?")
    return data


def read_start(path: Path) -> bytes:
    with _opened(path) as file:
        return file.read(4096)


def read_lines(path: Path) -> Iterator[str]:
    """A log of any size, line by line, without line ends. A line beyond MAX_LINE_CHARACTERS comes in pieces."""
    with _opened(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")
        start = list(islice(lines := iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), _FIRST_LINES))
        if not is_text("".join(start)[:4096]):
            raise InputError(f"{path}: is not UTF-8 text; save UTF-16 as UTF-8, and give a compressed file its suffix")
        for line in chain(start, lines):
            yield line.rstrip("\n")


def is_text(start: str) -> bool:
    """A log can hold a few stray bytes, and the NULs that a crash leaves."""
    return "\0" not in start[:8] and 4 * len(_NOT_TEXT.findall(start)) <= len(start)


def write_text(path: Path, text: str) -> None:
    """Whole or not at all, so that an interrupt never leaves half a file."""
    draft = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8", errors="replace", newline="")
        draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}; choose another folder") from error
    finally:
        with suppress(OSError):
            draft.unlink()
