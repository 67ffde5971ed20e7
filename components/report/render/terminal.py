"""What the command line shows: progress on standard error, and results on standard output."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import box, progress, table
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from ...core.protocol.updates import Progress
from ...core.types.findings import Finding
from ...core.types.formatting import counted, listed, one_line, printable
from ...model.record import Record
from ..document import Block, Entry, Findings, Heading, Note, Page, Table, Tone, Verbatim, entry_text
from ..folding import Folded, fold_findings
from ..headline import all_findings, context, judgement, lead_sentence, notices, run_name, scope
from ..pages.overview import group_title, overview_table

_STYLES: dict[Tone, str] = {
    "pass": "green", "warn": "yellow", "fail": "red", "incomplete": "magenta", "unknown": "cyan", "plain": "none",
}  # fmt: skip
_SECONDS_BETWEEN_LINES = 15
_LOG_WIDTH = 160


@contextmanager
def progress_bar(console: Console | None = None) -> Iterator[Callable[[Progress], None]]:
    """Yields the function to call with each update. A log gets a line now and then instead of a bar."""
    console = console or Console(stderr=True)
    if not console.is_terminal or console.is_dumb_terminal:
        yield _ProgressLines(console)
        return
    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[state]}", markup=False),
    )
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:

        def show(update: Progress) -> None:
            # A task's total cannot be unset, so each update is a new task.
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(one_line(update.phase), total=update.total, completed=update.done, state=_state(update))

        show(Progress(phase="starting"))
        yield show


class _ProgressLines:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._phase: str | None = None
        self._next_line = 0.0

    def __call__(self, update: Progress) -> None:
        if update.phase != self._phase or time.monotonic() >= self._next_line:
            self._phase, self._next_line = update.phase, time.monotonic() + _SECONDS_BETWEEN_LINES
            self._console.out(": ".join(filter(None, (one_line(update.phase), _state(update)))), highlight=False)


def _state(update: Progress) -> str:
    words = [f"{update.done:,} of {update.total:,}"] if update.total else []
    if update.left_s is not None:
        minutes, seconds = divmod(max(round(update.left_s), 0), 60)
        words.append(f"about {f'{minutes} min ' if minutes else ''}{seconds} s left")
    return ", ".join(words)


def print_summary(record: Record, console: Console | None = None) -> None:
    """The verdict comes last, where the eye is when a command ends."""
    console = console or _standard_output()
    for index, group in enumerate(record.groups()):
        title = group_title(group, index) if record.other_groups else run_name(record)
        _say(console, (title, "bold"), (f"  {' · '.join(context(group))}", "dim"))
        _print_block(console, overview_table(group))
    _print_lines(console, fold_findings(all_findings(record)))
    for notice in notices(record):
        _print_block(console, notice)
    for sentence in filter(None, [*judgement(record), record.tuning.summary if record.tuning else "", scope(record)]):
        _say(console, (sentence, "none"))
    _print_badge(console, Note(record.verdict.upper(), record.verdict), lead_sentence(record))


def print_findings(findings: Iterable[Finding], console: Console | None = None) -> None:
    console = console or _standard_output()
    lines = fold_findings(findings)
    _print_lines(console, lines)
    if not lines:
        console.print("No findings.")


def print_page(page: Page, console: Console | None = None) -> None:
    console = console or _standard_output()
    _print_badge(console, page.badge, page.lead)
    for remark in page.remarks:
        _say(console, (remark, "none"))
    _say(console, (" · ".join([page.title, *page.context]), "dim"))
    for notice in page.notices:
        _print_block(console, notice)
    for section in page.sections:
        if any(isinstance(block, Note | Table | Findings | Verbatim) for block in section.blocks):
            console.print()
            _say(console, (section.title, "bold underline"))
            for block in section.blocks:
                _print_block(console, block)


def _standard_output() -> Console:
    console = Console()
    return console if console.is_terminal else Console(width=_LOG_WIDTH)


def _say(console: Console, *pieces: tuple[str, str]) -> None:
    """One line, left to the terminal to wrap, so that it can be searched for and copied."""
    text = Text.assemble(*((printable(words).replace("\n", " "), style) for words, style in pieces))
    console.print(text, soft_wrap=True)


def _print_badge(console: Console, badge: Note, sentence: str) -> None:
    _say(
        console,
        (f" {badge.text} " if console.is_terminal else f"{badge.text}:", f"bold reverse {_colour(badge.tone)}"),
        (f" {sentence}", "bold"),
    )


def _colour(tone: Tone) -> str:
    return "default" if tone == "plain" else _STYLES[tone]


def _print_block(console: Console, block: Block) -> None:
    match block:
        case Note(text, tone):
            _say(console, (text, _STYLES[tone]))
        case Heading(text):
            _say(console, (text, "bold"))
        case Table(rows=rows) if rows:
            console.print(_table(block))
            if block.caption:
                _say(console, (block.caption, "dim"))
        case Findings(lines):
            _print_lines(console, lines)
        case Verbatim(text):
            console.print(Padding.indent(Text(printable(text)), 4))


def _table(block: Table) -> table.Table:
    drawn = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column, numeric in zip(block.columns, block.numeric(), strict=True):
        drawn.add_column(Text(one_line(column)), justify="right" if numeric else "left", overflow="fold")
    for row in block.rows:
        drawn.add_row(*map(_entry, row))
    return drawn


def _entry(entry: Entry) -> Text:
    return Text(one_line(entry_text(entry)), _STYLES[entry.tone] if isinstance(entry, Note) else "")


def _print_lines(console: Console, lines: Iterable[Folded]) -> None:
    passed = []
    for line in lines:
        if line.status == "pass":
            passed += line.members
            continue
        _say(
            console,
            (f"{line.status.upper():8}", f"bold {_STYLES[line.status]}"),
            (line.code, "bold"),
            (f" ({line.where})" if line.where else "", "none"),
            (f": {line.message}", "none"),
        )
        if line.fix:
            _say(console, (f"{'':8}Fix: {line.fix}", "dim"))
    if passed:
        codes = listed(dict.fromkeys(finding.code for finding in passed), 12)
        _say(console, (f"{'PASS':8}", "bold green"), (f"{counted(len(passed), 'check')}: {codes}", "none"))
