"""Renders a page as Markdown for Kubeflow's viewer, which shows no raw HTML."""

import re
from collections.abc import Iterator, Sequence

from ...core.types.formatting import one_line, printable, shorten
from ..document import Block, Details, Entry, Note, Page, Table, Verbatim
from ..findings import MergedFinding

# Kubeflow cuts at 400,000 characters, wherever that falls.
MAX_CHARACTERS = 390_000
_MAX_ROWS = 100

# An underscore inside a word means nothing to Markdown, and all_reduce should stay readable in the file itself.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@|^[-+=](?![^\W_])")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def page_markdown(page: Page) -> str:
    parts, characters = [], 0
    for part in _parts(page):
        characters += len(part) + 2
        if characters > MAX_CHARACTERS:
            parts.append("The rest is in the HTML report.")
            break
        parts.append(part)
    return "\n\n".join(parts) + "\n"


def _parts(page: Page) -> Iterator[str]:
    yield f"# {_text(page.badge.text)}: {_text(page.title)}"
    yield f"**{_text(page.lead)}**"
    yield from map(_text, page.remarks)
    yield _text(" · ".join(page.context))
    for notice in page.notices:
        yield from _block(notice)
    if page.tiles:
        yield "\n".join(
            f"- {_text(tile.label)}: **{_text(tile.value)}**" + (f" ({_text(tile.remark)})" if tile.remark else "")
            for tile in page.tiles
        )
    for section in page.sections:
        if parts := [part for block in section.blocks for part in _block(block)]:
            yield f"## {_text(section.title)}"
            yield from parts


def _block(block: Block) -> Iterator[str]:
    match block:
        case Note(text, tone) if text.strip():
            yield _text(text) if tone == "plain" else f"> **{_text(text)}**"
        case Table():
            yield from _table(block)
        case MergedFinding():
            fix = f"\n  - Fix: {_text(block.fix)}" if block.fix else ""
            yield f"- **{block.status.upper()}** {_text(str(block))}{fix}"
        case Details(summary, blocks, in_markdown=True):
            yield f"### {_text(summary)}"
            for inner in blocks:
                yield from _block(inner)
        case Verbatim(text):
            yield "\n".join(f"    {line}" for line in printable(text).split("\n"))


def _table(table: Table) -> Iterator[str]:
    if table.title:
        yield f"### {_text(table.title)}"
    rule = "|" + "|".join("---:" if numeric else "---" for numeric in table.numeric()) + "|"
    yield "\n".join([_row(table.columns), rule, *map(_row, table.rows[:_MAX_ROWS])])
    if len(table.rows) > _MAX_ROWS:
        yield f"{len(table.rows) - _MAX_ROWS:,} more are in the HTML report."
    if table.caption:
        yield _text(table.caption)


def _row(entries: Sequence[Entry]) -> str:
    return "| " + " | ".join(_text(str(entry)) for entry in entries) + " |"


def _text(text: str) -> str:
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", shorten(one_line(text), 2000)))
