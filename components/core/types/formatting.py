"""Formats sizes, bandwidths, times, counts and lists for people. A value that is None is shown as a dash."""

import math
import re
from collections.abc import Collection, Iterable
from datetime import datetime, timezone

MISSING = "–"

_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
_SIZE = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,9})?) ?(?:([KMGT])(?:I?B|I)?|B)?", re.IGNORECASE | re.ASCII)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# Terminal escapes, and the marks that reverse the direction of the text that follows them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def parse_size(text: str) -> int:
    """Reads a size as nccl-tests writes it: 8, 64K, 2G, all in powers of 1024."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError("is not a size; write bytes, or a number with K, M or G, such as 8, 64K or 2G")
    whole, _, fraction = match[1].partition(".")
    size, rest = divmod(int(whole + fraction) * _UNITS[(match[2] or "").upper()], 10 ** len(fraction))
    if rest:
        raise ValueError("is not a whole number of bytes; write a size such as 8, 64K or 2G")
    return int(size)


def format_size(size_bytes: int) -> str:
    """8 B, 64 KiB, 1.5 GiB."""
    for unit in "TGMK":
        if size_bytes >= _UNITS[unit]:
            return f"{size_bytes / _UNITS[unit]:.4g} {unit}iB"
    return f"{size_bytes} B"


def size_range(sizes_bytes: Collection[int]) -> str:
    """`1 MiB`, or `1 MiB to 8 GiB`."""
    smallest, largest = min(sizes_bytes), max(sizes_bytes)
    return format_size(smallest) + (f" to {format_size(largest)}" if largest > smallest else "")


def at_sizes(sizes_bytes: Collection[int]) -> str:
    """`at 1 MiB`, or `from 1 MiB to 8 GiB`."""
    return f"{'from' if max(sizes_bytes) > min(sizes_bytes) else 'at'} {size_range(sizes_bytes)}"


def number(value: float | None) -> str:
    """Three significant digits, and never an exponent."""
    if value is None or not math.isfinite(value):
        return MISSING
    rounded = float(f"{value:.3g}")
    decimals = 2 - math.floor(math.log10(abs(rounded))) if rounded else 0
    return f"{value:,.{min(max(decimals, 0), 7)}f}"


def bandwidth(gb_per_s: float | None) -> str:
    return MISSING if gb_per_s is None else f"{number(gb_per_s)} GB/s"


def duration(time_us: float | None) -> str:
    if time_us is None:
        return MISSING
    unit, scale = ("s", 1e6) if time_us >= 1e6 else ("ms", 1e3) if time_us >= 1e3 else ("µs", 1)
    return f"{number(time_us / scale)} {unit}"


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:.0%}"


def relative_change(before: float | None, after: float | None) -> str:
    """`+25%`, `-10%`."""
    return f"{after / before - 1:+.0%}" if before and after is not None else MISSING


def timestamp(when: datetime | None) -> str:
    return "date unknown" if when is None else f"{when.astimezone(timezone.utc):%Y-%m-%d %H:%M} UTC"


def counted(amount: int, noun: str) -> str:
    """`1 node`, `1,024 nodes`."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listed(names: Iterable[str], most: int = 8) -> str:
    """`a, b, c and 5 more`."""
    items = list(names)
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def as_printed(text: str) -> str:
    """A program's output, without a terminal's colours or the no-break spaces of a paste from a ticket."""
    return (_COLOUR.sub("", text) if "\x1b" in text else text).replace("\N{NO-BREAK SPACE}", " ")


def printable(text: str) -> str:
    """Replaces the characters that could control a terminal or hide text."""
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n").replace("\r", "\n"))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def shorten(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[: characters - 1] + "…"
