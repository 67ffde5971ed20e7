"""One row of nccl-tests' table, in any of its layouts.

A row is printed in three steps, with the operations running in between: its size and type, the out-of-place figures,
the in-place figures. Whatever else is printed meanwhile lands inside the row, often with no space before it.
"""

import re
from dataclasses import dataclass, field

# nccl-tests' name for each type: ours, and the size of an element.
TYPES = {
    "float": ("float32", 4), "half": ("float16", 2), "bfloat16": ("bfloat16", 2), "double": ("float64", 8),
    "int8": ("int8", 1), "uint8": ("uint8", 1), "int32": ("int32", 4), "uint32": ("uint32", 4),
    "int64": ("int64", 8), "uint64": ("uint64", 8), "f8e4m3": ("f8e4m3", 1), "f8e5m2": ("f8e5m2", 1),
    "char": ("int8", 1), "int": ("int32", 4), "fp8_e4m3": ("f8e4m3", 1), "fp8_e5m2": ("f8e5m2", 1),
    "bf16": ("bfloat16", 2),
}  # fmt: skip

_TYPE = "|".join(sorted(TYPES, key=len, reverse=True))
# A time is only ever printed as a whole number from 10000 up, which tells it from a root.
_START = re.compile(
    rf"(?<![\w.])(\d{{1,15}})\s+(\d{{1,15}})\s+({_TYPE})"
    r"(?:\s+(sum|prod|max|min|avg|mulsum|none|N/A))?(?:\s+(-1|0(?!\.\d)|[1-9]\d{0,3}(?![\d.])))?"
)
_NUMBER = r"\d{1,15}(?:\.\d{1,9})?(?:e[+-]\d\d)?"
_RATE = rf"(?:{_NUMBER}|inf|-?nan)"
_CHECK = rf"N/A|0(?:e\+00)?(?!\.\d)|{_NUMBER}|inf|-?nan"
_FIGURES = rf"(?<!\s)\s*(?<![\w.+-])({_NUMBER})\s+({_RATE})\s+({_RATE})%s\s+({_CHECK})\*?"
_PLAIN = re.compile(_FIGURES % "")
_WITH_SIDE_WORK = re.compile(_FIGURES % rf"\s+{_RATE}")
_CLIPPED = re.compile(rf"\s+({_NUMBER})\s+(\d+\.\d\d)\s+(\d+\.\d\d)()\s*$")  # a paste that ends after busbw
_ABSENT = re.compile(r"(?:\s+N/A){4}")  # how `nccl-sweep table` shows a placement that was not measured
_PER_ITERATION = re.compile(rf"\s+({_NUMBER})\s+({_NUMBER})\s+{_NUMBER}\s+{_NUMBER}")
_LEFT_OVER = re.compile(r"\s+\d[\d.\s]*$")
_HEADER = re.compile(r"\b(size|bytes)\s+(?:count|N)\s+type\b(.*\bbusbw\b.*)")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the header says about the columns."""

    redop: bool = True
    in_place_only: bool = False
    per_iteration: bool = False
    side_work: bool = False  # a column of some builds, between busbw and #wrong
    deviation: bool = False  # until 2022 the last column was the largest error, not a count
    cpu_time: bool = False  # -C: the time is that of the launch, and the bandwidths are not derived from it
    time_unit_us: float = 1  # milliseconds until 2019


@dataclass(frozen=True, kw_only=True)
class Figures:
    time_us: float
    algbw_gb_per_s: float | None
    busbw_gb_per_s: float | None
    check: float | None  # the #wrong or error column; None for N/A
    check_shown: bool = field(default=True, repr=False)  # a paste may end before that column
    deviation: bool = False  # `check` is the largest error
    time_min_us: float | None = None
    time_max_us: float | None = None
    time_stdev_us: float | None = None


@dataclass(kw_only=True)
class Row:
    size_bytes: int
    count: int
    type: str
    redop: str | None
    root: int | None
    figures: dict[bool, Figures] = field(default_factory=dict)  # by whether they are in place
    # Its line goes on with numbers that make no whole set of figures. Not in repr, from which a run's id is made.
    clipped: bool = field(default=False, repr=False)


def type_name(dtype: str) -> str:
    """As nccl-tests writes it."""
    return next((name for name, (ours, _) in TYPES.items() if ours == dtype), dtype)


def parse_header(line: str, in_place_only: bool) -> Layout | None:
    match = _HEADER.search(line)
    if not match:
        return None
    columns = match[2].split()
    last = next((index for index, name in enumerate(columns) if name in ("#wrong", "error", "res")), None)
    return Layout(
        redop="redop" in columns or "op" in columns,
        in_place_only=in_place_only and columns.count("busbw") == 1,  # or the heading above lost its left half
        per_iteration="i_min" in columns,
        side_work=last is not None and columns[last - 1] != "busbw",
        deviation="error" in columns or "res" in columns,
        cpu_time="cputime" in columns,
        time_unit_us=1000 if match[1] == "bytes" else 1,
    )


def start_row(line: str) -> tuple[Row, str] | None:
    """The row that begins in this line, without its figures, and the rest of the line."""
    match = _START.search(line)
    if not match:
        return None
    size, count, type_name, redop, root = match.groups()
    row = Row(size_bytes=int(size), count=int(count), type=type_name, redop=redop, root=int(root) if root else None)
    return row, line[match.end() :]


def add_figures(row: Row, text: str, layout: Layout | None, *, continued: bool = False) -> None:
    """Give the row the figures that it still lacks, as far as `text` has them. A pasted fragment has no layout.

    `text` is the rest of the row's own line or, if `continued`, a later line, which may be about anything.
    """
    known = layout or Layout()
    pattern = _WITH_SIDE_WORK if known.side_work else _PLAIN
    absent = None if continued else _ABSENT.match(text)
    position = absent.end() if absent else 0
    while True not in row.figures and (match := pattern.search(text, position) or _CLIPPED.match(text, position)):
        follows_directly = not continued and match.start() == position and bool(match[4])
        if not follows_directly and not known.cpu_time and not _adds_up(row, match[1], known.time_unit_us, match[2]):
            return
        spread = _PER_ITERATION.match(text, match.end())
        if spread and not (known.per_iteration if layout else _is_spread(spread[0])):
            spread = None
        position = (spread or match).end()
        row.figures[known.in_place_only or bool(absent) or False in row.figures] = Figures(
            time_us=float(match[1]) * known.time_unit_us,
            algbw_gb_per_s=_finite(match[2]),
            busbw_gb_per_s=_finite(match[3]),
            check=_finite(match[4]),
            check_shown=bool(match[4]),
            deviation=known.deviation if layout else bool(re.fullmatch(r"\de-\d+|\de\+00", match[4])),
            time_min_us=float(spread[1]) if spread else None,
            time_max_us=float(spread[2]) if spread else None,
        )
    row.clipped = True not in row.figures and (row.clipped or bool(not continued and _LEFT_OVER.match(text, position)))


def _finite(text: str) -> float | None:
    return float(text) if text[:1].isdigit() else None


def _is_spread(four_columns: str) -> bool:
    """The per-iteration columns end in a percentage with decimals, where the in-place figures end in a count."""
    return bool(re.fullmatch(r"\d+\.\d+", four_columns.split()[-1]))


def _adds_up(row: Row, time: str, time_unit_us: float, algbw: str) -> bool:
    """Whether the bandwidth is the row's size over the time, as far as their printed digits tell."""
    if not algbw[0].isdigit():
        return False
    (shortest, longest), (least, most) = _bounds(time), _bounds(algbw)
    size_kb = row.size_bytes / time_unit_us / 1e3
    # hypercube, and all_gather and reduce_scatter in early releases, leave a rank's own part out.
    own_part_kb = row.count * TYPES[row.type][1] / time_unit_us / 1e3
    moved_kb = size_kb - own_part_kb if own_part_kb < size_kb else size_kb
    return least * shortest <= size_kb * 1.01 and moved_kb * 0.99 <= most * longest


def _bounds(number: str) -> tuple[float, float]:
    digits, _, exponent = number.partition("e")
    half_unit = 0.5 * 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
    return max(float(number) - half_unit, 0), float(number) + half_unit
