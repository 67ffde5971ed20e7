"""One ordinary five-field cron expression, in the forms that Argo and Kubeflow take."""

import calendar
import re
from typing import NamedTuple

from nccl_sweep.components.model.errors import InputError


class _Field(NamedTuple):
    name: str
    low: int
    high: int
    words: tuple[str, ...] = ()


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, _MONTHS),
    _Field("day of the week", 0, 7, ("sun", "mon", "tue", "wed", "thu", "fri", "sat")),
)
_ITEM = re.compile(r"(?:\*|([a-z]{3}|[0-9]{1,2})(?:-([a-z]{3}|[0-9]{1,2}))?)(?:/([1-9][0-9]?))?")


def five_fields(expression: str) -> str:
    """Checked, and with Sunday as 0: the cron library of both engines refuses 7."""
    parts = expression.split()
    if len(parts) != len(_FIELDS):
        raise InputError(
            f'--cron "{expression}": needs five fields (minute, hour, day of the month, month, day of the week); '
            'write one such as "0 2 * * *"'
        )
    _, _, days, months, weekdays = (_values(part, f, expression) for part, f in zip(parts, _FIELDS, strict=True))
    if parts[4] == "*" and min(days) > max(calendar.monthrange(2024, month)[1] for month in months):  # a leap year
        raise InputError(f'--cron "{expression}": no such month has that day, so it would never run; choose another')
    if re.search("7|-sun", parts[4].lower()):
        parts[4] = ",".join(map(str, sorted({day % 7 for day in weekdays})))
    return " ".join(parts)


def six_fields(expression: str) -> str:
    """Kubeflow counts seconds first, and would read five fields as a run every hour instead of every day."""
    return f"0 {five_fields(expression)}"


def _values(part: str, field: _Field, expression: str) -> set[int]:
    values: set[int] = set()
    for item in part.lower().split(","):
        if not (span := _span(item, field)):
            raise InputError(
                f'--cron "{expression}": "{item}" is not a {field.name}; write {field.low} to {field.high}, *, '
                "a list, a range or a step"
            )
        values.update(span)
    return values


def _span(item: str, field: _Field) -> range | None:
    if not (match := _ITEM.fullmatch(item)):
        return None
    first, last, step = match.groups()
    low = _number(first, field) if first else field.low
    high = _number(last, field) if last else low if first and not step else field.high
    if last == "sun" and field.words[:1] == ("sun",) and low:  # as in sat-sun
        high = 7
    return range(low, high + 1, int(step or 1)) if field.low <= low <= high <= field.high else None


def _number(word: str, field: _Field) -> int:
    if word in field.words:
        return field.low + field.words.index(word)
    return int(word) if word.isdecimal() else -1
