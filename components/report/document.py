"""A page as plain data. The HTML, Markdown and terminal renderers each draw it and escape its text."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ..core.types.formatting import MISSING
from .findings import MergedFinding

Tone = Literal["pass", "warn", "fail", "incomplete", "unknown", "plain"]

_NUMERIC = re.compile(r"[-+−±]?[\d.,]+(%| [^\s\d]{1,4})?|not reached|failed")


@dataclass
class Note:
    """A paragraph or a table cell. Any tone except `plain` is highlighted."""

    text: str
    tone: Tone = "plain"
    bar: float | None = None  # in a table: the length of a bar beside the text, from 0 to 1

    def __str__(self) -> str:
        return self.text


Entry = str | Note
Row = Mapping[str, Entry | None]  # by column name


class Table:
    """Columns that are empty in every row are left out."""

    def __init__(self, rows: Iterable[Row], caption: str = "", title: str = "") -> None:
        given = [{name: entry or MISSING for name, entry in row.items()} for row in rows]
        self.columns = [name for row in given[:1] for name in row if any(other[name] != MISSING for other in given)]
        self.rows = [[row[name] for name in self.columns] for row in given]
        self.caption, self.title = caption, title

    def __bool__(self) -> bool:
        return bool(self.rows)

    def numeric(self) -> list[bool]:
        """For each column, whether it holds only numbers and is aligned on the right."""
        columns = (set(map(str, column)) - {MISSING} for column in zip(*self.rows, strict=True))
        return [index > 0 and all(map(_NUMERIC.fullmatch, texts)) for index, texts in enumerate(columns)]


@dataclass
class Point:
    x: float
    y: float
    spread: tuple[float, float] | None = None
    mark: Literal["unconfirmed", "alarm", "failed"] | None = None


@dataclass
class Line:
    label: str
    points: Sequence[Point]
    style: int = 0  # the same number gives the same colour, marker and dashes
    dashes: int | None = None  # overrides the style's dashes


@dataclass
class Rule:
    """A labelled horizontal or vertical line."""

    label: str
    at: float


@dataclass
class Chart:
    title: str
    y_axis: Literal["bandwidth", "percent", "microseconds", "time", "ratio"]  # the last two are logarithmic
    lines: Sequence[Line]
    x_axis: Literal["size", "nodes", "runs"] = "size"
    levels: Sequence[Rule] = ()  # horizontal
    events: Sequence[Rule] = ()  # vertical
    x_labels: Sequence[str] = ()  # on the `runs` axis, one for each run


class Charts:
    """Charts side by side with one legend. A chart without points is left out."""

    def __init__(self, *charts: Chart, caption: str = "") -> None:
        self.charts = [chart for chart in charts if any(line.points for line in chart.lines)]
        self.caption = caption

    def __bool__(self) -> bool:
        return bool(self.charts)


@dataclass
class HeatMap:
    nodes: Sequence[str]
    rails: Sequence[str]
    shares: Sequence[Sequence[float | None]]  # by node, then rail: of the median; 0 if it failed, None if not measured
    caption: str
    racks: Sequence[str] = ()  # by node; those of one rack stand together
    blamed: Collection[tuple[str, str]] = ()  # node and rail


@dataclass
class Verbatim:
    text: str


@dataclass
class Details:
    """Collapsed in HTML. The terminal leaves it out, and so does Markdown unless `in_markdown` is set."""

    summary: str
    blocks: Sequence["Block"]
    in_markdown: bool = False

    def __bool__(self) -> bool:
        return any(self.blocks)


Block = Note | Table | Charts | HeatMap | MergedFinding | Verbatim | Details


def long_table(rows: Sequence[Row], shown: int, title: str = "") -> list[Block]:
    """The first `shown` rows, and the rest collapsed."""
    return [Table(rows[:shown], title=title), Details(f"{len(rows) - shown:,} more", [Table(rows[shown:])])]


class Section:
    """Empty blocks are left out, and a section without blocks is not drawn."""

    def __init__(self, title: str, blocks: Iterable[Block], folded: bool = False) -> None:
        self.title, self.blocks, self.folded = title, list(filter(None, blocks)), folded  # folded only in HTML


@dataclass
class Tile:
    label: str
    value: str
    remark: str = ""
    tone: Tone = "plain"


@dataclass(kw_only=True)
class Page:
    title: str
    badge: Note  # one word: the verdict, or the kind of page
    lead: str  # the answer, in one sentence
    remarks: Sequence[str] = ()  # the rest of the answer
    action: str = ""  # what to do about it
    figure: Charts | HeatMap | None = None  # the one that shows it
    context: Sequence[str]
    notices: Sequence[Note] = ()
    tiles: Sequence[Tile] = ()
    sections: Sequence[Section]
