"""What a run comes to, in the few lines that every output opens with."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

from ..analysis.rating.assumptions import SETTINGS_ASSUMED
from ..core.types.cells import Measurement
from ..core.types.findings import Finding
from ..core.types.formatting import bandwidth, counted, format_size, one_line, shorten, timestamp
from ..model.record import Record
from ..model.verdict import INCONCLUSIVE
from .curves import leading_curves
from .document import Note
from .folding import Folded, fold_findings
from .unchecked import unchecked_sentence
from .words import collective_name, first_sentence

SHARED_GPU = (
    "The ranks shared one GPU and talked through sockets. This exercises NCCL, and says nothing about any fabric."
)
ON_CPUS = "Measured with gloo on CPUs, not with NCCL. These figures say nothing about GPUs."


@dataclass(frozen=True)
class Coverage:
    """Of all groups together."""

    selected: int
    checked: int
    swept: int
    cells: Counter[str]  # of the main sweep, by status; `wrong` are not among `ok`
    unreached_cells: int
    checks: Counter[str]  # by status


def all_findings(record: Record) -> list[Finding]:
    return [finding for group in record.groups() for finding in group.findings]


def coverage(record: Record) -> Coverage:
    groups = record.groups()
    checked = {facts.node for group in groups for facts in group.facts}
    return Coverage(
        selected=len(checked.union(*(group.selected_nodes + group.nodes for group in groups))),
        checked=len(checked),
        swept=len({node for group in groups if group.measurements for node in group.nodes}),
        cells=Counter("wrong" if m.wrong else m.status for group in groups for m in group.measurements),
        unreached_cells=sum(max((g.planned_cells or 0) - len(g.measurements), 0) for g in groups if not g.complete),
        checks=Counter(finding.status for finding in all_findings(record)),
    )


def run_name(record: Record) -> str:
    return record.cluster or (PurePath(record.source).name if record.source else record.run_id)


def lead_sentence(record: Record) -> str:
    """The reason for the verdict, and what the verdict does not cover."""
    return " ".join([_reason(record), *_limits(record)])


def _limits(record: Record) -> Iterator[str]:
    covered, codes = coverage(record), {finding.code for finding in all_findings(record)}
    on_cluster = record.site.launcher not in (None, "local")
    if on_cluster and covered.selected:
        done, count = ("Swept", covered.swept) if record.engine else ("Checked", covered.checked)
        yield f"{done} {count:,} of {counted(covered.selected, 'selected node')}."
    if covered.swept and "gpu-unused" not in codes and any(group.backend == "gloo" for group in record.groups()):
        one_machine = not on_cluster and covered.swept == 1
        yield f"It ran on CPUs, so it tested {'the software and no cluster' if one_machine else 'no GPU'}."
    doubts = (f for f in all_findings(record) if f.status == "unknown")
    yield from dict.fromkeys(f.message for f in doubts if f.code in (SETTINGS_ASSUMED, "socket-fallback"))
    if unchecked := unchecked_sentence(record):
        yield unchecked


def _reason(record: Record) -> str:
    lines = [line for line in fold_findings(all_findings(record)) if line.status in ("fail", "warn")]
    broken = _broken_cells(record)
    if broken and not any(line.status == "fail" for line in lines):
        return broken
    if record.verdict == "incomplete" and all(group.complete for group in record.groups()):
        lines.sort(key=lambda line: line.members[0].code not in INCONCLUSIVE)
    elif record.verdict == "incomplete":
        # What ended the run is found last.
        return "The run did not finish." + (f" {_said(lines[-1])}" if lines else "")
    if lines:
        return _said(lines[0]) + (f" And {counted(len(lines) - 1, 'more finding')}." if len(lines) > 1 else "")
    if not any(group.measurements for group in record.groups()):
        return "No fault was found. Nothing was swept."
    return "No fault was found."


def _said(line: Folded) -> str:
    message = shorten(first_sentence(one_line(line.members[0].message))[0], 300)
    where = counted(len(line.nodes), "node") if len(line.nodes) > 3 else shorten(line.where, 120)
    return (f"{where}{', for example' if line.varied else ''}: " if where else "") + message.rstrip(".") + "."


def _broken_cells(record: Record) -> str:
    cells = [m for g in record.groups() for name, m in g.all_measurements() if name != "variant_measurements"]
    kinds = Counter(map(_breakage, cells))
    return ", ".join(f"{counted(amount, 'cell')} {kind}" for kind, amount in kinds.items() if kind) + "." * any(kinds)


def _breakage(m: Measurement) -> str:
    return "gave wrong values" if m.wrong else {"timeout": "timed out", "error": "ended in an error"}.get(m.status, "")


def method(record: Record) -> str:
    """The backend and the engine, which every output names."""
    if not record.backend and not record.measurements:
        return "no sweep"
    backend = {"nccl": f"nccl {record.software.nccl or ''}".strip(), "gloo": "gloo on CPUs"}
    return f"{backend.get(record.backend or '', 'backend unknown')}, {record.engine or 'unknown'} engine"


def shape(record: Record) -> str:
    ranks = counted(record.ranks, "rank") if record.ranks else "rank count unknown"
    if record.site.shared_gpu and len(record.nodes) <= 1:
        return f"{ranks} sharing one GPU"
    return f"{ranks} on {counted(len(record.nodes), 'node')}" if record.nodes else ranks


def context(record: Record) -> list[str]:
    """Where, when and how."""
    return [
        method(record),
        *([shape(record)] if record.measurements else []),
        *filter(None, [record.site.machine_type or record.software.gpu]),
        *([f"the first of {len(record.groups())} groups"] if record.other_groups else []),
        timestamp(record.started_at),
        "imported" if record.source else f"run {record.run_id}",
    ]


def nodes_sentence(covered: Coverage) -> str:
    return f"Of {counted(covered.selected, 'selected node')}, {covered.checked:,} checked and {covered.swept:,} swept."


def cells_remark(covered: Coverage) -> str:
    """What became of the cells that gave no figure."""
    words = {"wrong": "with wrong values", "timeout": "timed out", "error": "in error"}
    others = [f"{amount:,} {words.get(status, status)}" for status, amount in covered.cells.items() if status != "ok"]
    return ", ".join(others + [f"{covered.unreached_cells:,} not reached"] * bool(covered.unreached_cells))


def scope(record: Record) -> str:
    """How much was looked at, and how much could not be."""
    covered = coverage(record)
    sentences = [nodes_sentence(covered)] if covered.selected and not record.source else []
    if covered.cells or covered.unreached_cells:
        sentences.append(
            ", ".join(filter(None, [f"{counted(covered.cells['ok'], 'cell')} measured", cells_remark(covered)])) + "."
        )
    if covered.checks["unknown"]:
        sentences.append(f"{counted(covered.checks['unknown'], 'check')} unknown.")
    return " ".join(sentences)


def notices(record: Record) -> list[Note]:
    """What a reader must know before trusting any figure."""
    groups = record.groups()
    found = []
    if not all(group.complete for group in groups):
        found.append(Note("Incomplete: the run ended early. What was measured until then is kept.", "incomplete"))
    if any(group.site.shared_gpu for group in groups):
        found.append(Note(SHARED_GPU, "warn"))
    if any(group.backend == "gloo" for group in groups):
        found.append(Note(ON_CPUS, "unknown"))
    if record.ranks == 1 and record.measurements:
        found.append(
            Note("One rank has nobody to talk to: these are local copies, shown as algorithm bandwidth.", "unknown")
        )
    return found


def judgement(group: Record) -> list[str]:
    """Whether the number is good, and whether it has changed."""
    assessment = group.assessment
    return list(filter(None, [assessment.summary, assessment.baseline_summary])) if assessment else []


def _bandwidth_sentence(group: Record) -> str:
    return "".join(
        f"{collective_name(curve.first.collective)} peaks at {bandwidth(curve.peak_gb_per_s)} {curve.measure} "
        f"({format_size(curve.peak.size_bytes)})."
        for curve in leading_curves(group.measurements)[:1]
    )


def headline_text(record: Record) -> str:
    """Plain lines, for a notification."""
    lines = [
        f"{record.verdict.upper()}: {run_name(record)}. {lead_sentence(record)}",
        " ".join(judgement(record)) or _bandwidth_sentence(record),
        scope(record),
        *(notice.text for notice in notices(record)),
        " · ".join(context(record)),
    ]
    return "\n".join(one_line(line) for line in lines if line)
