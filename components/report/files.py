"""Writes a run's report, or another page, to a folder."""

from pathlib import Path

from ..model.files import write_text
from ..model.record import Record
from .document import Page
from .export.metrics import metrics_text
from .export.spreadsheet import acceptance_csv, measurements_csv
from .pages.run import run_page
from .render.html import page_html
from .render.markdown import page_markdown


def write_report(record: Record, folder: Path) -> None:
    """The HTML comes last: it takes longest, and an interrupt should leave the rest."""
    page = run_page(record)
    write_text(folder / "summary.md", page_markdown(page))
    write_text(folder / "measurements.csv", measurements_csv(record))
    write_text(folder / "metrics.prom", metrics_text(record))
    if any(group.acceptance for group in record.groups()):
        write_text(folder / "acceptance.csv", acceptance_csv(record))
    else:  # it may be left from an earlier run
        (folder / "acceptance.csv").unlink(missing_ok=True)
    write_text(folder / "report.html", page_html(page))


def write_page(page: Page, folder: Path, name: str) -> None:
    write_text(folder / f"{name}.md", page_markdown(page))
    write_text(folder / f"{name}.html", page_html(page))
