"""The report of one run."""

from ..model.record import Record
from .document import Findings, Note, Page, Section
from .folding import fold_findings
from .headline import all_findings, context, lead_sentence, notices, run_name
from .overview import overview_table


def run_page(record: Record) -> Page:
    return Page(
        title=run_name(record),
        badge=Note(record.verdict.upper(), record.verdict),
        lead=lead_sentence(record),
        context=context(record),
        notices=notices(record),
        sections=[
            Section("Findings", [Findings(fold_findings(all_findings(record)))]),
            Section("Results", [overview_table(record)]),
        ],
    )
