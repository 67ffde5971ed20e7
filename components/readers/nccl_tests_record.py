"""From one run of nccl-tests to a record."""

import dataclasses
import hashlib
from dataclasses import dataclass, field
from datetime import datetime

from ..core.nccl_log.scanner import quote
from ..core.nccl_tests.cells import WITHOUT_MPI, asked_by, row_measurements
from ..core.nccl_tests.options import timing_options_text
from ..core.nccl_tests.output import Device, Run
from ..core.nccl_tests.rows import Row
from ..core.types.cells import Backend, Engine, Measurement
from ..core.types.findings import Finding
from ..core.types.formatting import counted, format_size
from ..core.types.registry import new_finding
from ..core.types.software import Software
from ..model.record import Record
from ..model.verdict import settle
from .inference import possible_collectives


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    """What the file says about a run, outside its table."""

    backend: Backend = "nccl"
    engine: Engine = "nccl-tests"
    software: Software = field(default_factory=Software)
    settings_known: bool = False  # a variable that is not in the settings was not set
    timing_options: dict[str, int] = field(default_factory=dict)  # of the command
    findings: list[Finding] = field(default_factory=list)
    started_at: datetime | None = None
    finished_at: datetime | None = None


def to_record(run: Run, around: Circumstances, source: str, place: int, collective: str | None) -> Record:
    """`place` counts the file's runs. `collective` is the user's word for a run that leaves it open."""
    ranks, nodes = _shape(run.devices)
    possible = possible_collectives(run, ranks)
    if not possible and (on_more_ranks := possible_collectives(run, None)):
        ranks, nodes, possible = None, [], on_more_ranks  # a paste that kept only the first of its Rank lines
    name = run.program or next((name for name in (collective, run.hint) if name in possible), None)
    if name is None and len(possible) <= 1:
        name = possible[0] if possible else collective or run.hint
    measurements = _measurements(run, name, around, ranks, len(nodes) or None)
    findings = [*_faults(run, measurements), *around.findings]
    if name is None and measurements:
        findings.append(_unnamed(possible))
    # From the content alone, so that the same run is recognised under another file name, or compressed.
    digest = hashlib.sha256(repr((place, run.devices, run.rows, run.failures)).encode()).hexdigest()
    record = Record(
        run_id=f"import-{digest[:12]}",
        started_at=around.started_at,
        finished_at=around.finished_at,
        complete=run.complete,
        backend=around.backend,
        engine=around.engine,
        ranks=ranks,
        nodes=nodes,
        selected_nodes=nodes,
        source=source,
        settings_known=around.settings_known,
        software=dataclasses.replace(
            around.software,
            nccl=run.library or around.software.nccl,
            nccl_tests=run.version,
            gpu=", ".join(dict.fromkeys(device.gpu for device in run.devices.values())) or None,
        ),
        findings=findings,
        measurements=measurements,
    )
    return settle(record)


def _shape(devices: dict[int, Device]) -> tuple[int | None, list[str]]:
    """The size and the hosts of the communicator that printed."""
    if not devices:
        return None, []
    if len(devices) <= max(devices):  # a paste that left some out: the hosts that remain may not be all
        return max(devices) + 1, []
    members = [device for _, device in sorted(devices.items()) if device.group == devices[0].group]
    return len(members), list(dict.fromkeys(device.host for device in members))


def _measurements(
    run: Run, collective: str | None, around: Circumstances, ranks: int | None, node_count: int | None
) -> list[Measurement]:
    algorithm, protocol = asked_by(around.software.settings)
    options = timing_options_text(around.timing_options | run.timing_options)
    groups = len({device.group for device in run.devices.values()})
    return [
        dataclasses.replace(
            m,
            algorithm=algorithm,
            protocol=protocol,
            timing_options=options,
            ranks=ranks,
            node_count=node_count,
            variant=_variant(row, groups),
        )
        for row in run.rows
        for m in row_measurements(run, row, collective)
    ]


def _variant(row: Row, groups: int) -> str | None:
    """What sets a row apart from the sweep's own cells, which sum, from root 0, in one communicator."""
    words = [
        *([f"redop {row.redop}"] if row.redop not in (None, "sum", "none", "N/A") else []),
        *([f"root {row.root}"] if (row.root or 0) > 0 else []),
        *([f"{groups} groups"] if groups > 1 else []),
    ]
    return ", ".join(words) or None


def _faults(run: Run, measurements: list[Measurement]) -> list[Finding]:
    findings = []
    if run.out_of_bounds or any(m.wrong for m in measurements):
        findings.append(_wrong_values(measurements))
    if run.failures:
        where = f"at {format_size(run.open_row.size_bytes)}" if run.open_row else f"after {len(run.rows)} rows"
        lines = [quote(line) for line in run.failures]
        message = f"nccl-tests stopped {where}: {lines[0]}"
        findings.append(new_finding("nccl-tests-failed", message, evidence=lines))
    elif not run.complete:
        message = f"The output ends after {len(run.rows)} rows, without the closing lines of nccl-tests."
        findings.append(new_finding("output-cut-short", message))
    # Bus bandwidth is printed as 0.00 for one rank, and otherwise only where algbw is as small.
    moved = [m for m in measurements if (m.algbw_gb_per_s or 0) > 0.1]
    alone = (moved and not any(m.busbw_gb_per_s for m in moved)) or (moved and {m.ranks for m in moved} == {1})
    cells = {(row.size_bytes, row.type, row.redop, row.root) for row in run.rows}
    if (run.footers > 1 or (alone and not run.devices)) and len(run.rows) >= 2 * len(cells):
        message = "Several processes each ran alone, and their rows are mixed. They say nothing about the network."
        findings.append(new_finding(WITHOUT_MPI, message))
    elif alone:
        findings.append(new_finding("single-rank", "The run had one rank, so nothing was communicated."))
    if clipped := sum(row.clipped for row in run.rows):
        message = f"The in-place figures of {counted(clipped, 'row')} are cut off, and left out."
        findings.append(new_finding("rows-unreadable", message, fix="Copy the table again, in its full width."))
    if run.unread_rows:
        message = f"{run.unread_rows} rows are left out: their figures are missing, or do not fit their size."
        findings.append(new_finding("rows-unreadable", message))
    return findings


def _wrong_values(measurements: list[Measurement]) -> Finding:
    wrong = [m for m in measurements if m.wrong]
    sizes = ", ".join(format_size(size) for size in sorted({m.size_bytes for m in wrong})[:12])
    seen = f"{sum(m.wrong or 0 for m in wrong):,} wrong elements at {sizes}" if wrong else "values out of bounds"
    return new_finding(
        "wrong-values",
        f"nccl-tests found {seen}; none is allowed.",
        fix="Do not train on this setup. Run it again with default settings, then on halves of the nodes.",
    )


def _unnamed(possible: list[str]) -> Finding:
    choices = f"its columns fit {' and '.join(possible)}" if possible else "its columns fit none that is known"
    return new_finding("collective-unknown", f"The output does not name its collective, and {choices}.")
