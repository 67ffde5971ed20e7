"""One row for each node."""

from ..model.record import Record


def accept(record: Record) -> None:
    """Set `acceptance` in each group."""
