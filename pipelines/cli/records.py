"""Commands for nccl-tests' output."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import JsonOption, SetOption

if TYPE_CHECKING:
    from nccl_sweep.components.model.record import Record

commands = typer.Typer()

CollectiveOption = Annotated[
    str | None,
    typer.Option("--collective", metavar="C", help="The collective of nccl-tests output that does not name its own."),
]
RanWithOption = Annotated[
    list[str] | None,
    typer.Option(
        "--ran-with",
        metavar="SETTINGS",
        help="What nccl-tests output does not show, such as 'NCCL_ALGO=Ring NCCL_PROTO=LL -a 3', or `default`. "
        "Once for all files, or once for each, in order.",
    ),
]
DateOption = Annotated[
    list[str] | None,
    typer.Option(
        "--date", metavar="DATE", help="When nccl-tests ran, such as 2026-03-31. Once for each file, in order."
    ),
]


@commands.command("import")
def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Text or -J output, plain or compressed; - is stdin.")
    ],
    collective: CollectiveOption = None,
    ran_with: RanWithOption = None,
    overrides: SetOption = None,
    dates: DateOption = None,
    as_json: JsonOption = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each record to DIR/RUN_ID/run.json.")
    ] = None,
) -> None:
    """Turn the output of nccl-tests or rccl-tests into run records.

    It exits with 0 whatever the records' verdicts; `analyze` exits by the verdict.
    """
    import shutil
    import sys
    import tempfile

    from nccl_sweep.components.analysis.rating.standards import adopt
    from nccl_sweep.components.model.record import write_record
    from nccl_sweep.components.readers.runs import RECORD_NAME, stream_runs
    from nccl_sweep.components.readers.stated import parse_stated

    stated = parse_stated(overrides, dates, len(files))
    # On disk until every file has been read: a log may hold any number of runs, and bad input prints no half list.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as spool:
        for index, record in enumerate(stream_runs(files, collective, ran_with, stated)):
            adopt(record, stated[0].config)
            if out:
                write_record(record, out / Path(record.run_id).name / RECORD_NAME)
            spool.write((",\n" if index else "[") + record.model_dump_json() if as_json else _describe(record))
        spool.write("]\n" if as_json else "")
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout)


@commands.command()
def table(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A record, a run's folder, or nccl-tests output.")],
    collective: CollectiveOption = None,
    ran_with: RanWithOption = None,
) -> None:
    """Print a run in the layout of nccl-tests' table."""
    from nccl_sweep.components.readers.runs import stream_runs
    from nccl_sweep.components.report.export.table import nccl_tests_table

    for record in list(stream_runs([run], collective, ran_with)):
        print(nccl_tests_table(record))


def _describe(record: "Record") -> str:
    from nccl_sweep.components.core.nccl_log.scanner import quote
    from nccl_sweep.components.core.types.formatting import format_size

    cells = record.measurements
    words = list(dict.fromkeys(m.collective or "unknown collective" for m in cells))
    words += dict.fromkeys(choice for m in cells for choice in (m.algorithm, m.protocol) if choice != "default")
    nodes = len(record.nodes) or next((m.node_count for m in cells), None)
    if record.ranks:
        words.append(f"ranks: {record.ranks}" + (f", nodes: {nodes}" if nodes else ""))
    if usable := [m for m in cells if m.usable and m.size_bytes]:
        best = max(usable, key=lambda m: (m.busbw_gb_per_s or 0, m.size_bytes))
        words.append(f"sizes: {len({m.size_bytes for m in usable})}")
        words.append(f"best bus bandwidth {best.busbw_gb_per_s or 0:.2f} GB/s at {format_size(best.size_bytes)}")
    lines = [quote(f"{record.source}: {record.run_id}: {record.verdict}"), "  " + quote(", ".join(words) or "no rows")]
    lines += ["  " + quote(f"{f.status} {f.code}: {f.message} {f.fix or ''}") for f in record.findings]
    return "\n".join(lines) + "\n"
