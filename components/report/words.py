"""Figures and names as people read them."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from ..core.types.collectives import NCCL_NAMES
from ..core.types.sizes import format_size

MISSING = "–"

# Terminal escapes, and the marks that reverse the direction of the text that follows them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n").replace("\r", "\n"))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def first_sentence(text: str) -> tuple[str, str]:
    """And the rest."""
    first, *rest = re.split(r"(?<=\.) ", text, maxsplit=1)
    return first, "".join(rest)


def shorten(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[: characters - 1] + "…"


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


def moment(when: datetime | None) -> str:
    return "date unknown" if when is None else f"{when.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def size_range(sizes_bytes: Sequence[int]) -> str:
    smallest, largest = min(sizes_bytes), max(sizes_bytes)
    return format_size(smallest) + (f" to {format_size(largest)}" if largest > smallest else "")


def collective_name(collective: str | None) -> str:
    return collective or "unnamed collective"


def choice_name(algorithm: str | None, protocol: str | None) -> str:
    """Ring LL, Tree, or `default` when nothing was chosen."""
    chosen = [NCCL_NAMES.get(name, name) for name in (algorithm, protocol) if name and name != "default"]
    return " ".join(chosen) or "default"


def placement_name(in_place: bool | None) -> str:
    return {True: "in place", False: "out of place", None: ""}[in_place]
