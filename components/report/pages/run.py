"""The report of one run: the verdict, the findings, then the measurements behind them."""

from collections.abc import Iterator

from ...core.types.formatting import counted, listed
from ...model.record import Record
from ..document import Block, Details, Note, Page, Section
from ..findings import group_by, merge_findings
from ..headline import all_findings, assessment_summary, context, lead_sentence, notices, run_name
from . import appendix, baseline, nodes, replay, results, sweep, tuning

_MAX_GROUPS_IN_FULL = 4
_MAX_OPEN_UNKNOWNS = 2


def run_page(record: Record) -> Page:
    sections = [Section("Findings", _findings(record)), Section("Acceptance", nodes.acceptance(record))]
    sections += _group_sections(record)
    for index, group in enumerate(record.other_groups, 1):
        sections += _other_group_sections(group, index)
    return Page(
        title=run_name(record),
        badge=Note(record.verdict.upper(), record.verdict),
        lead=lead_sentence(record),
        remarks=[*replay.step_summary(record), *assessment_summary(record)],
        context=context(record),
        notices=list(notices(record)),
        tiles=[*results.speed_tiles(record), *results.coverage_tiles(record)],
        sections=[*sections, Section("Evidence", appendix.evidence(record))],
    )


def _findings(record: Record) -> Iterator[Block]:
    for status, merged in group_by(merge_findings(all_findings(record)), lambda finding: finding.status).items():
        if status == "pass" or (status == "unknown" and len(merged) > _MAX_OPEN_UNKNOWNS):
            checks = counted(sum(len(finding.members) for finding in merged), "check")
            codes = listed(dict.fromkeys(finding.code for finding in merged))
            yield Details(f"{checks} {'passed' if status == 'pass' else status}: {codes}", merged, status != "pass")
        else:
            yield from merged


def _group_sections(group: Record) -> Iterator[Section]:
    """A section that explains a failure or a warning comes before the curves."""
    codes = {finding.code for finding in group.findings if finding.status in ("fail", "warn")}
    explaining = (
        (Section("Nodes and rails", nodes.rails(group)), any(code.startswith(("slow-", "dead-")) for code in codes)),
        (Section("Comparison with the baseline", baseline.comparison(group)), "regression" in codes),
    )
    yield from (section for section, urgent in explaining if urgent)
    yield Section("The job's collectives", replay.calls(group))
    yield Section("Results", results.summary(group))
    yield Section("Tuning advice", tuning.advice(group))
    yield from sweep.sweep_sections(group)
    yield from (section for section, urgent in explaining if not urgent)
    yield Section("Scaling", baseline.scaling(group))
    yield Section("Variants", tuning.variants(group))
    yield Section("Soak", nodes.soak(group))
    yield Section("Custom command", appendix.command(group))
    yield Section("Training check", appendix.training(group))
    yield Section("Versions and settings", appendix.environment(group))


def _other_group_sections(group: Record, index: int) -> Iterator[Section]:
    title, verdict = results.group_title(group, index), f"{group.verdict.upper()}: {lead_sentence(group)}"
    notes = [Note(verdict, group.verdict), *map(Note, assessment_summary(group)), Note(" · ".join(context(group)))]
    if index >= _MAX_GROUPS_IN_FULL:
        yield Section(title, [*notes, results.overview_table(group)])
    else:
        yield Section(title, notes)
        yield from (Section(f"Group {index + 1}: {part.title}", part.blocks) for part in _group_sections(group))
