"""A page as plain data. HTML, Markdown and the terminal each draw it, and each escapes its text in one place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..core.types.formatting import MISSING
from .folding import Folded

Tone = Literal["pass", "warn", "fail", "incomplete", "unknown", "plain"]
Axis = Literal["size", "nodes", "runs"]

_FIGURE = re.compile(r"[-+−±]?[\d.,]+(%| [^\s\d]{1,4})?|not reached|failed")


@dataclass(frozen=True)
class Note:
    """A paragraph, or a table's cell. Any tone but `plain` stands out."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Share:
    """A table's cell with a bar behind it."""

    text: str
    share: float


Entry = str | Note | Share


def entry_text(entry: Entry) -> str:
    return entry if isinstance(entry, str) else entry.text


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    caption: str = ""

    def trimmed(self) -> "Table":
        """Without the columns that have nothing to say."""
        kept = [i for i in range(len(self.columns)) if any(entry_text(r[i]) not in ("", MISSING) for r in self.rows)]
        return Table([self.columns[i] for i in kept], [[row[i] for i in kept] for row in self.rows], self.caption)

    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures alone, which line up on the right."""
        columns = ({entry_text(row[i]) for row in self.rows} - {"", MISSING} for i in range(len(self.columns)))
        return [bool(index and texts) and all(map(_FIGURE.fullmatch, texts)) for index, texts in enumerate(columns)]


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    spread: tuple[float, float] | None = None
    mark: Literal["unconfirmed", "alarm"] | None = None


@dataclass(frozen=True)
class Line:
    label: str
    points: Sequence[Point]
    style: int = 0  # the same number gives the same colour, marker and dashes
    dashes: int | None = None  # set where they say something of their own


@dataclass(frozen=True)
class Rule:
    """A labelled level across a chart, or a moment along it."""

    label: str
    at: float


@dataclass(frozen=True, kw_only=True)
class Chart:
    title: str
    lines: Sequence[Line]
    x_axis: Axis = "size"
    y_axis: Literal["linear", "time", "ratio"] = "linear"
    y_label: str
    levels: Sequence[Rule] = ()
    moments: Sequence[Rule] = ()
    x_labels: Sequence[str] = ()  # on the `runs` axis, one for each run


@dataclass(frozen=True)
class Charts:
    """Side by side, over one legend."""

    charts: Sequence[Chart]
    caption: str = ""


@dataclass(frozen=True, kw_only=True)
class HeatMap:
    nodes: Sequence[str]
    rails: Sequence[str]
    shares: Sequence[Sequence[float | None]]  # by node, then rail: of the median; 0 if it failed, None if not measured
    caption: str


@dataclass(frozen=True)
class Findings:
    lines: Sequence[Folded]


@dataclass(frozen=True)
class Verbatim:
    text: str


@dataclass(frozen=True)
class Details:
    """Folded away in HTML. The terminal leaves it out, and so does Markdown unless it is `in_markdown`."""

    summary: str
    blocks: Sequence["Block"]
    in_markdown: bool = False


@dataclass(frozen=True)
class Heading:
    text: str


Block = Note | Table | Charts | HeatMap | Findings | Verbatim | Details | Heading


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    remark: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str
    badge: Note  # one word: the verdict, or the kind of page
    lead: str  # the answer, in a sentence
    remarks: Sequence[str] = ()  # the rest of the answer
    context: Sequence[str] = ()
    notices: Sequence[Note] = ()
    tiles: Sequence[Tile] = ()
    sections: Sequence[Section] = field(default_factory=list)
