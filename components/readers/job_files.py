"""What a user's job left behind: logs, flight-recorder dumps and answers of NCCL's RAS, in files and folders."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from ..core.nccl_log.ras import is_ras, ras_findings
from ..core.nccl_log.scanner import scan_lines
from ..core.nccl_log.summary import LogSummary
from ..core.types.findings import Finding
from ..core.types.formatting import as_printed
from ..model.errors import InputError
from ..model.files import is_text, read_bytes, read_lines, read_start
from .flight_recorder import is_dump, rank_of

_MAX_FILES, _MAX_RAS_BYTES = 200_000, 256 << 20


@dataclass
class JobFiles:
    logs: list[Path] = field(default_factory=list)
    dumps: list[Path] = field(default_factory=list)
    ras: list[Path] = field(default_factory=list)


def sort_files(paths: Sequence[Path]) -> JobFiles:
    """By what they hold. In a folder, what is of no use, such as a checkpoint, is passed over."""
    files = JobFiles()
    for path in paths:
        inside = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else []
        if path.is_dir() and not 0 < len(inside) <= _MAX_FILES:
            raise InputError(f"{path}: holds {len(inside):,} files; give a folder with 1 to {_MAX_FILES:,}")
        for file in inside or [path]:
            start = read_start(file) if file.is_file() else b""  # a pipe can be read only once
            if is_ras(_text(start)) and b'"pg_' not in start and b'"entries"' not in start:
                files.ras.append(file)
            elif is_dump(start):
                has_its_keys = re.search(b"pg_config|pg_status|entries", start)
                files.dumps += [file] * bool(not inside or (has_its_keys and rank_of(file) is not None))
            elif not inside or is_text(start.decode(errors="replace")):
                files.logs.append(file)
    return files


def read_logs(paths: Sequence[Path]) -> LogSummary:
    """Several files are read as if joined end to end, so line numbers run on."""
    return scan_lines(chain.from_iterable(map(read_lines, paths)))


def _text(data: bytes) -> str:
    return "\n".join(as_printed(data.decode("utf-8-sig", "replace")).splitlines())


def read_ras(paths: Sequence[Path]) -> list[Finding]:
    texts = [_text(read_bytes(path, _MAX_RAS_BYTES)) for path in paths]
    try:
        return ras_findings(texts)
    except (ValueError, KeyError, TypeError, OverflowError, AttributeError) as error:
        raise InputError(
            f"{paths[0]}: is not a whole answer of RAS ({error!r}); save all that `ncclras -v` prints"
        ) from None
