"""The logs of one NCCL job, from files."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from ..core.nccl_log.scanner import scan_lines
from ..core.nccl_log.summary import LogSummary
from ..model.errors import InputError
from ..model.files import read_lines


def read_debug_logs(paths: Sequence[Path]) -> LogSummary:
    """Several files are read as if joined end to end, so line numbers run on."""
    summary = scan_lines(chain.from_iterable(map(read_lines, paths)))
    if not summary.lines:
        raise InputError(f"{paths[0]}: is empty; give the output of a job that ran with NCCL_DEBUG=INFO")
    return summary
