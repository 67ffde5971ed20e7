"""The few lines that open every output: the verdict, its reason, and what the run covered."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from ..analysis.rating.assumptions import SETTINGS_ASSUMED
from ..core.locate.blame import CODES
from ..core.types.findings import Finding
from ..core.types.formatting import bandwidth, counted, format_size, listed, one_line, shorten, timestamp
from ..core.types.registry import table
from ..model.record import Record
from ..model.verdict import INCONCLUSIVE
from .curves import main_curves
from .document import Note
from .findings import MergedFinding, group_by, merge_findings

SHARED_GPU = "The ranks shared one GPU. This tests NCCL, but not the network."
_ON_CPUS = "Measured with gloo on CPUs, not with NCCL. These figures say nothing about GPUs."
_ONE_RANK = "With one rank there is no communication: these are local copies, shown as algorithm bandwidth."
_FAILED_CELLS = {"wrong": "gave wrong values", "timeout": "timed out", "error": "ended in an error"}
# Of the checks that could not run, these are listed first and by name. The others are listed by code.
_CHECK_NAMES = {"gpu-xid": "Xid errors", "pcie-acs": "ACS", "gpu-health": "GPU health"}


class Coverage:
    """Counts of nodes, cells and findings, over all groups of a run."""

    def __init__(self, record: Record) -> None:
        groups = record.groups()
        checked = {facts.node for group in groups for facts in group.facts}
        self.selected = len(checked.union(*(group.selected_nodes + group.nodes for group in groups)))
        self.checked = len(checked)
        self.swept = len({node for group in groups if group.measurements or group.workload for node in group.nodes})
        self.cells = Counter("wrong" if m.wrong else m.status for group in groups for m in group.measurements)
        self.unreached_cells = sum(map(unreached_cells, groups))
        self.checks = Counter(finding.status for finding in all_findings(record))

    def unmeasured(self) -> list[str]:
        """How many cells have no result, for each reason."""
        counts = {**self.cells, "ok": 0, "not reached": self.unreached_cells}
        return [f"{amount:,} {_FAILED_CELLS.get(status, status)}" for status, amount in counts.items() if amount]


def unreached_cells(group: Record) -> int:
    return 0 if group.complete else max((group.planned_cells or 0) - len(group.measurements), 0)


def all_findings(record: Record) -> list[Finding]:
    return [finding for group in record.groups() for finding in group.findings]


def run_name(record: Record) -> str:
    return record.cluster or (PurePath(record.source).name if record.source else record.run_id)


def sentences(text: str) -> list[str]:
    """The first sentence, and the rest if there is any."""
    return re.split(r"(?<=\.) ", text, maxsplit=1)


def lead_sentence(record: Record) -> str:
    """The reason for the verdict, and what the verdict does not cover."""
    return " ".join([reason(record), *limits(record)])


def _failed_cells(record: Record) -> list[str]:
    cells = (m for group in record.groups() for name, m in group.all_measurements() if name != "variant_measurements")
    statuses = Counter("wrong" if m.wrong else m.status for m in cells)
    return [f"{counted(statuses[key], 'cell')} {words}" for key, words in _FAILED_CELLS.items() if statuses[key]]


def _faults(record: Record) -> list[MergedFinding]:
    """The one that explains the verdict comes first. Empty if only cells do."""
    faults = merge_findings(finding for finding in all_findings(record) if finding.status in ("fail", "warn"))
    if _failed_cells(record) and not any(fault.status == "fail" for fault in faults):
        return []
    if record.verdict == "incomplete" and not all(group.complete for group in record.groups()):
        return faults[::-1]  # what ended the run is found last
    # A part that is named says more than the slow curve that led to it.
    return sorted(faults, key=lambda f: (f.status != "fail", f.code not in INCONCLUSIVE, f.code not in CODES))


def main_finding(record: Record) -> MergedFinding | None:
    return next(iter(_faults(record)), None)


def reason(record: Record) -> str:
    faults = _faults(record)
    if not faults and (failed := _failed_cells(record)):
        return ", ".join(failed) + "."
    if record.verdict == "incomplete" and not all(group.complete for group in record.groups()):
        return "The run did not finish." + (f" {_brief(faults[0])}" if faults else "")
    if faults:
        return _brief(faults[0]) + (f" And {counted(len(faults) - 1, 'more finding')}." if faults[1:] else "")
    swept = record.qualifies or any(group.measurements or group.workload for group in record.groups())
    return "No fault was found." if swept else "No fault was found. Nothing was swept."


def _brief(fault: MergedFinding) -> str:
    message = shorten(sentences(one_line(fault.members[0].message))[0], 300)
    where = counted(len(fault.nodes), "node") if len(fault.nodes) > 3 else shorten(fault.where, 120)
    return (f"{where}{', for example' if fault.varied else ''}: " if where else "") + message.rstrip(".") + "."


def limits(record: Record) -> Iterator[str]:
    covered, codes = Coverage(record), {finding.code for finding in all_findings(record)}
    on_cluster = record.site.launcher not in (None, "local")
    if record.qualifies:
        results = [row.result for group in record.groups() for row in group.acceptance]
        yield f"Qualified {results.count('pass'):,} of {counted(len(results), 'node')}."
    elif on_cluster and covered.selected:
        done, count = ("Swept", covered.swept) if record.engine else ("Checked", covered.checked)
        yield f"{done} {count:,} of {counted(covered.selected, 'selected node')}."
    if covered.swept and "gpu-unused" not in codes and any(group.backend == "gloo" for group in record.groups()):
        one_machine = not on_cluster and covered.swept == 1
        yield f"It ran on CPUs, so it tested {'the software and no cluster' if one_machine else 'no GPU'}."
    unknown = group_by((f for f in all_findings(record) if f.status == "unknown"), lambda finding: finding.code)
    yield from dict.fromkeys(f.message for code in (SETTINGS_ASSUMED, "socket-fallback") for f in unknown.get(code, []))
    if unchecked := [code for code in dict.fromkeys([*_CHECK_NAMES, *table("checks")]) if code in unknown]:
        yield f"Not checked: {listed((_check_name(unknown[code], covered.checked) for code in unchecked), 4)}."


def _check_name(findings: list[Finding], checked_nodes: int) -> str:
    check = MergedFinding(findings)
    partly = all(finding.all_nodes for finding in findings) and len(check.nodes) < checked_nodes
    return _CHECK_NAMES.get(check.code, check.code) + (f" (on {counted(len(check.nodes), 'node')})" if partly else "")


def context(record: Record) -> list[str]:
    """How, where and when the run was measured."""
    backends = {"nccl": f"nccl {record.software.nccl or ''}".strip(), "gloo": "gloo on CPUs", None: "backend unknown"}
    method = f"{backends[record.backend]}, {record.engine or 'unknown'} engine"
    ranks = counted(record.ranks, "rank") if record.ranks else "rank count unknown"
    if record.site.shared_gpu and len(record.nodes) <= 1:
        ranks += " sharing one GPU"
    elif record.nodes:
        ranks += f" on {counted(len(record.nodes), 'node')}"
    parts = [
        method if record.backend or record.measurements else "no sweep",
        ranks if record.measurements or record.workload else None,
        record.site.machine_type or record.software.gpu,
        f"the first of {len(record.groups())} groups" if record.other_groups else None,
        timestamp(record.started_at),
        "imported" if record.source else f"run {record.run_id}",
    ]
    return list(filter(None, parts))


def scope(record: Record) -> str:
    """How many nodes, cells and checks were covered, and how many were not."""
    covered, parts = Coverage(record), []
    if covered.selected and not record.source and not record.qualifies:
        selected = counted(covered.selected, "selected node")
        parts.append(f"Of {selected}, {covered.checked:,} checked and {covered.swept:,} swept.")
    if covered.cells or covered.unreached_cells:
        parts.append(", ".join([f"{counted(covered.cells['ok'], 'cell')} measured", *covered.unmeasured()]) + ".")
    if covered.checks["unknown"]:
        parts.append(f"{counted(covered.checks['unknown'], 'check')} unknown.")
    return " ".join(parts)


def notices(record: Record) -> Iterator[Note]:
    """What a reader must know before trusting any figure."""
    if not all(group.complete for group in record.groups()):
        yield Note("Incomplete: the run ended early. What was measured until then is kept.", "incomplete")
    if any(group.site.shared_gpu for group in record.groups()):
        yield Note(SHARED_GPU, "warn")
    if any(group.backend == "gloo" for group in record.groups()):
        yield Note(_ON_CPUS, "unknown")
    if record.ranks == 1 and record.measurements:
        yield Note(_ONE_RANK, "unknown")


def assessment_summary(group: Record) -> list[str]:
    """Whether the bandwidth is good, and whether it differs from the baseline."""
    if not (assessment := group.assessment):
        return []
    of_sweep = [assessment.summary, assessment.baseline_summary] if group.measurements or not group.workload else []
    return list(filter(None, [*of_sweep, assessment.replay_summary]))


def headline_text(record: Record) -> str:
    """The headline as plain lines, for a notification."""
    peak = [
        f"{c.name} peaks at {bandwidth(c.peak_gb_per_s)} {c.measure} ({format_size(c.peak.size_bytes)})."
        for c in main_curves(record.measurements)[:1]
    ]
    lines = [
        f"{record.verdict.upper()}: {run_name(record)}. {lead_sentence(record)}",
        " ".join(assessment_summary(record) or peak),
        scope(record),
        *map(str, notices(record)),
        " · ".join(context(record)),
    ]
    return "\n".join(one_line(line) for line in lines if line)
