"""What to set, from a record."""

from ..model.record import Record


def advise(record: Record) -> None:
    """Set `tuning` in each group."""
