"""What the command and the steps write on standard error: log lines, errors and tracebacks, with secrets hidden."""

import logging
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import __version__
from .core.types.credentials import hide_in_text, is_secret
from .model.errors import CannotComplete, InputError

log = logging.getLogger(__name__)
known_secrets: set[str] = set()  # the steps add the secrets of the run's configuration
_MIN_SECRET_CHARACTERS = 6  # hiding a shorter value would also hide ordinary words


def redact(text: str) -> str:
    """Hide the secrets of the configuration and of the environment, and anything that looks like one."""
    secrets = known_secrets | {value for name, value in os.environ.items() if is_secret(name, value)}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _MIN_SECRET_CHARACTERS:
            text = text.replace(secret, "...")
    return hide_in_text(text, lambda name, value: "...")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # the terminal has closed
            print(redact(self.format(record)), file=sys.stderr)  # looked up each time: the progress bar replaces it


def start_logging(verbose: bool) -> None:
    """Show our own log on standard error. Libraries stay quiet, because they log requests with their tokens."""
    handler = _Handler()
    layout = "%(asctime)s %(levelname)s %(module)s: %(message)s" if verbose else "nccl-sweep: %(message)s"
    handler.setFormatter(logging.Formatter(layout))
    logger = logging.getLogger("nccl_sweep")
    logger.handlers = [handler]
    logger.setLevel(logging.DEBUG if verbose else logging.WARNING)


def keep_traceback(error: Exception) -> None:
    """Save the traceback of an unexpected error in a file. In a pod, whose files do not last, log it."""
    text = redact(f"nccl-sweep {__version__}\n{''.join(traceback.format_exception(error))}")
    if "KUBERNETES_SERVICE_HOST" not in os.environ:
        with suppress(OSError), tempfile.NamedTemporaryFile(prefix="nccl-sweep-", suffix=".log", delete=False) as file:
            file.write(text.encode(errors="replace"))
            text = file.name
    log.error("internal error (%s). Please report it with this traceback: %s", type(error).__name__, text)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Turn an error into a message and an exit status: 2 for bad input, otherwise 3."""
    try:
        yield
    except (InputError, CannotComplete) as error:
        print(f"nccl-sweep: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 3)
    except Exception as error:
        keep_traceback(error)
        sys.exit(3)
