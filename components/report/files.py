"""Writes a run's report, or another page, to a folder."""

from pathlib import Path

from ..analysis.jobs.workload import workload_yaml
from ..model.config.workloads import Workload
from ..model.files import write_text
from ..model.record import Record
from .document import Page
from .export.metrics import metrics_text
from .export.spreadsheet import acceptance_csv, measurements_csv
from .export.tickets import ticket_markdown, tickets, tickets_json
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
    if workload := record.config.get("replay", {}).get("workload"):
        write_text(folder / "workload.yaml", workload_yaml(Workload.model_validate(workload)))
    _write_tickets(record, folder)
    write_text(folder / "report.html", page_html(page))


def _write_tickets(record: Record, folder: Path) -> None:
    """All in one file of each kind, since a pipeline's artifacts are fixed."""
    if found := tickets(record):
        write_text(folder / "tickets.md", "\n".join(map(ticket_markdown, found)))
        write_text(folder / "tickets.json", tickets_json(found))
    else:
        for name in ("tickets.md", "tickets.json"):
            (folder / name).unlink(missing_ok=True)


def write_page(page: Page, folder: Path, name: str) -> None:
    write_text(folder / f"{name}.md", page_markdown(page))
    write_text(folder / f"{name}.html", page_html(page))
