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
from ...core.types.formatting import counted, one_line, printable
from ...model.record import Record
from ..document import Block, Note, Page, Table, Verbatim
from ..findings import MergedFinding, merge_findings
from ..headline import all_findings, assessment_summary, context, lead_sentence, notices, run_name, scope
from ..pages import replay
from ..pages.results import group_title, overview_table

_STYLES: dict[str, str] = {"note": "cyan",
    "pass": "green", "warn": "yellow", "fail": "red", "incomplete": "magenta", "unknown": "cyan", "plain": "default",
}  # fmt: skip
_SECONDS_BETWEEN_LINES = 15
_LOG_WIDTH = 160


@contextmanager
def progress_bar(console: Console | None = None) -> Iterator[Callable[[Progress], None]]:
    """Yields the function to call with each update. A log gets a line now and then instead of a bar."""
    console = console or Console(stderr=True)
    if not console.is_terminal or console.is_dumb_terminal:
        yield _progress_lines(console)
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


def _progress_lines(console: Console) -> Callable[[Progress], None]:
    phase, next_line = "", 0.0

    def show(update: Progress) -> None:
        nonlocal phase, next_line
        if update.phase != phase or time.monotonic() >= next_line:
            phase, next_line = update.phase, time.monotonic() + _SECONDS_BETWEEN_LINES
            console.out(": ".join(filter(None, (one_line(phase), _state(update)))), highlight=False)

    return show


def _state(update: Progress) -> str:
    words = [f"{update.done:,} of {update.total:,}"] if update.total else []
    if update.left_s is not None:
        minutes, seconds = divmod(max(round(update.left_s), 0), 60)
        words.append(f"about {f'{minutes} min ' if minutes else ''}{seconds} s left")
    return ", ".join(words)


def print_summary(record: Record, console: Console | None = None) -> None:
    """The verdict comes last, where the reader looks when a command ends."""
    console = console or _standard_output()
    for index, group in enumerate(record.groups()):
        title = group_title(group, index) if record.other_groups else run_name(record)
        _print_line(console, (title, "bold"), (f"  {' · '.join(context(group))}", "dim"))
        _print_blocks(console, [overview_table(group), *replay.calls(group), *map(Note, replay.step_summary(group))])
    if findings := all_findings(record):
        print_findings(findings, console)
    texts = [*assessment_summary(record), record.tuning.summary if record.tuning else "", scope(record)]
    _print_blocks(console, [*notices(record), *map(Note, filter(None, texts))])
    _print_badge(console, Note(record.verdict.upper(), record.verdict), lead_sentence(record))


def print_findings(findings: Iterable[Finding], console: Console | None = None) -> None:
    console = console or _standard_output()
    merged = merge_findings(findings)
    _print_blocks(console, [finding for finding in merged if finding.status != "pass"])
    if passed := [member.code for finding in merged if finding.status == "pass" for member in finding.members]:
        text = counted(len(passed), "check")
        _print_line(console, (f"{'PASS':8}", "bold green"), (text, ""))
    if not merged:
        console.print("No findings.")


def print_page(page: Page, console: Console | None = None) -> None:
    console = console or _standard_output()
    _print_badge(console, page.badge, page.lead)
    _print_blocks(console, map(Note, page.remarks))
    _print_line(console, (" · ".join([page.title, *page.context]), "dim"))
    _print_blocks(console, page.notices)
    for section in page.sections:
        if any(isinstance(block, Note | Table | MergedFinding | Verbatim) for block in section.blocks):
            console.print()
            _print_line(console, (section.title, "bold underline"))
            _print_blocks(console, section.blocks)


def _standard_output() -> Console:
    console = Console()
    return console if console.is_terminal else Console(width=_LOG_WIDTH)


def _print_line(console: Console, *pieces: tuple[str, str]) -> None:
    """Each piece is a text and its style. The terminal wraps the line, so it can be searched for and copied."""
    text = Text.assemble(*((printable(words).replace("\n", " "), style) for words, style in pieces))
    console.print(text, soft_wrap=True)


def _print_badge(console: Console, badge: Note, sentence: str) -> None:
    text = f" {badge} " if console.is_terminal else f"{badge}:"
    _print_line(console, (text, f"bold reverse {_STYLES[badge.tone]}"), (f" {sentence}", "bold"))


def _print_blocks(console: Console, blocks: Iterable[Block]) -> None:
    for block in blocks:
        match block:
            case Note(text, tone):
                _print_line(console, (text, _STYLES[tone]))
            case Table() if block:
                _print_table(console, block)
            case MergedFinding(status=status):
                _print_line(console, (f"{status.upper():8}", f"bold {_STYLES[status]}"), (str(block), ""))
                if block.fix:
                    _print_line(console, (f"{'':8}Fix: {block.fix}", "dim"))
            case Verbatim(text):
                console.print(Padding.indent(Text(printable(text)), 4))


def _print_table(console: Console, block: Table) -> None:
    drawn = table.Table(title=Text(one_line(block.title)), box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column, numeric in zip(block.columns, block.numeric(), strict=True):
        drawn.add_column(Text(one_line(column)), justify="right" if numeric else "left", overflow="fold")
    for row in block.rows:
        drawn.add_row(*(Text(one_line(str(e)), _STYLES[e.tone] if isinstance(e, Note) else "") for e in row))
    console.print(drawn)
    if block.caption:
        _print_line(console, (block.caption, "dim"))
