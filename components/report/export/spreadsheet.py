"""The record's tables as CSV."""

import csv
import dataclasses
import io
from collections.abc import Iterable, Sequence

from ...core.types.cells import Measurement
from ...core.types.formatting import one_line
from ...model.advice import NodeAcceptance
from ...model.record import Record

_CELL_COLUMNS = [field.name for field in dataclasses.fields(Measurement)]
MEASUREMENT_COLUMNS = ["run_id", "cluster", "group", "backend", "engine", "shared_gpu", "section", *_CELL_COLUMNS]


def measurements_csv(record: Record) -> str:
    rows = (
        [record.run_id, record.cluster, index, group.backend, group.engine, group.site.shared_gpu, section]
        + [getattr(m, column) for column in _CELL_COLUMNS]
        for index, group in enumerate(record.groups())
        for section, m in group.all_measurements()
    )
    return _csv(MEASUREMENT_COLUMNS, rows)


def acceptance_csv(record: Record) -> str:
    columns = list(NodeAcceptance.model_fields)
    rows = (
        [getattr(row, column) for column in columns] + [record.run_id, record.cluster, group.backend, group.engine]
        for group in record.groups()
        for row in group.acceptance
    )
    return _csv([*columns, "run_id", "cluster", "backend", "engine"], rows)


def _csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(map(_field, row) for row in rows)
    return text.getvalue()


def _field(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        value = " ".join(map(str, value))
    if not isinstance(value, str):
        return value
    text = one_line(value)
    # A spreadsheet would run these as formulas, quoted or not.
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
