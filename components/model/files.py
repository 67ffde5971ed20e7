"""Reading the user's files, and writing ours."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast
from uuid import uuid4

from .errors import InputError

MAX_LINE_CHARACTERS = 1 << 20


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        if str(path) == "-":
            yield sys.stdin.buffer
        else:
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                yield cast(IO[bytes], file)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from error


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    """A whole file. `-` is standard input, and a name that ends in .gz is unpacked."""
    with _opened(path) as file:
        data = file.read(limit_bytes + 1)
    if len(data) > limit_bytes:
        raise InputError(f"{path}: is larger than the limit of {limit_bytes >> 20} MiB; is it the right file?")
    return data


def read_lines(path: Path) -> Iterator[str]:
    """A log of any size, line by line, without line ends. A line beyond MAX_LINE_CHARACTERS comes in pieces."""
    with _opened(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")
        line = text.readline(MAX_LINE_CHARACTERS)
        if "\0" in line[:8]:
            raise InputError(f"{path}: is not UTF-8 text; save UTF-16 as UTF-8, and give gzip a name that ends in .gz")
        while line:
            yield line.rstrip("\n")
            line = text.readline(MAX_LINE_CHARACTERS)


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
