"""For work that follows the verdict, and whose failure must not change it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..model.errors import CannotComplete, InputError


@contextmanager
def tolerated(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Only our own errors are known not to quote an address or a credential.
        reason = error if isinstance(error, CannotComplete | InputError) else type(error).__name__
        print(f"nccl-sweep: could not {action}: {reason}", file=sys.stderr)
