"""The folder of `run --out`. It holds one whole run, and keeps the last result until there is a new one."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.record import Record, read_record

NOT_STARTED = "not-started"  # the subfolder for a run that has no result yet, while an earlier result is there
_RECORD = "run.json"
_REPORT_FILES = (
    "report.html",
    "summary.md",
    "measurements.csv",
    "metrics.prom",
    "acceptance.csv",
    "tickets.md",
    "tickets.json",
)


class ResultsFolder:
    def __init__(self, out: Path) -> None:
        self._out = out
        self.folder = out / NOT_STARTED if _holds_a_result(out / _RECORD) else out
        _remove_report(self.folder)
        if self.folder == out and latest_folder(out) != out:  # the run that it stood beside has been taken away
            _remove_report(out / NOT_STARTED)
            (out / NOT_STARTED / _RECORD).unlink()

    @property
    def record_path(self) -> Path:
        return self.folder / _RECORD

    def path_for(self, record: Record) -> Path:
        """Where to save a record that is still growing."""
        if _has_measured(record):
            self.replace_earlier_run()
        return self.record_path

    def replace_earlier_run(self) -> None:
        if self.folder != self._out:
            _remove_report(self._out)
            with suppress(FileNotFoundError):  # an interruption came just after the move
                self.record_path.replace(self._out / _RECORD)
            with suppress(OSError):  # the user has put files in it
                self.folder.rmdir()
            self.folder = self._out


def latest_folder(out: Path) -> Path:
    """Where the files of the run that has just ended are."""
    return out / NOT_STARTED if (out / NOT_STARTED / _RECORD).exists() else out


@contextmanager
def results_folder(out: Path) -> Iterator[ResultsFolder]:
    try:
        out.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(out, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error.strerror}; choose another folder") from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{out}: another run is writing there; wait for it, or choose another folder") from None
        except OSError:
            pass  # Lustre has no locks unless it is mounted with them
        yield ResultsFolder(out)
    finally:
        os.close(descriptor)


def _has_measured(record: Record) -> bool:
    return any(measurement.usable for group in record.groups() for _, measurement in group.all_measurements())


def _holds_a_result(path: Path) -> bool:
    if not path.exists():
        return False
    if (path.parent / NOT_STARTED / _RECORD).exists():
        return True
    try:
        record = read_record(path)
    except InputError:  # perhaps from a later release
        return True
    return record.verdict != "incomplete" or _has_measured(record)


def _remove_report(folder: Path) -> None:
    """With the drafts of a run that was killed as it wrote."""
    drafts = [path for name in (_RECORD, *_REPORT_FILES) for path in folder.glob(f".{name}.{'[0-9a-f]' * 32}")]
    try:
        for path in (*(folder / name for name in _REPORT_FILES), *drafts):
            path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be replaced: {error.strerror}; choose another folder") from error
