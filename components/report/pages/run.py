"""The report of one run: the verdict, what to do about it, and then what backs it."""

from collections.abc import Iterator

from ...core.types.formatting import counted, listed
from ...model.record import Record
from ..document import Block, Details, Findings, Note, Page, Section
from ..folding import fold_findings
from ..headline import all_findings, context, judgement, lead_sentence, notices, run_name
from .advice import acceptance_section, soak_section, tuning_section, variants_section
from .appendix import evidence_section, setup_section, workload_sections
from .assessment import baseline_section, results_section, scaling_section
from .nodes import nodes_section
from .overview import group_title, overview_table, tiles
from .sweep import sweep_sections

_MOST_GROUPS_IN_FULL = 4
_MOST_OPEN_UNKNOWNS = 2


def run_page(record: Record) -> Page:
    sections = [_findings_section(record), acceptance_section(record), *_group_sections(record)]
    for index, group in enumerate(record.other_groups, 1):
        sections += _other_group_sections(group, index)
    return Page(
        title=run_name(record),
        badge=Note(record.verdict.upper(), record.verdict),
        lead=lead_sentence(record),
        remarks=judgement(record),
        context=context(record),
        notices=notices(record),
        tiles=tiles(record),
        sections=[section for section in [*sections, evidence_section(record)] if section.blocks],
    )


def _findings_section(record: Record) -> Section:
    lines = fold_findings(all_findings(record))
    unknown, passed = ([line for line in lines if line.status == status] for status in ("unknown", "pass"))
    if len(unknown) <= _MOST_OPEN_UNKNOWNS:
        unknown = []
    shown = lines[: len(lines) - len(unknown) - len(passed)]
    blocks: list[Block] = [Findings(shown)] if shown else []
    for folded, outcome in ((unknown, "could not tell"), (passed, "passed")):
        if folded:
            codes = listed(dict.fromkeys(line.code for line in folded), 8)
            summary = f"{counted(sum(len(line.members) for line in folded), 'check')} {outcome}: {codes}"
            blocks.append(Details(summary, [Findings(folded)], in_markdown=folded is unknown))
    return Section("Findings", blocks)


def _group_sections(group: Record) -> Iterator[Section]:
    """What backs a failing finding comes before the curves."""
    codes = {finding.code for finding in group.findings if finding.status in ("fail", "warn")}
    backing = (
        (nodes_section(group), any(code.startswith(("slow-", "dead-")) for code in codes)),
        (baseline_section(group), "regression" in codes),
    )
    yield from (section for section, urgent in backing if urgent)
    yield results_section(group)
    yield tuning_section(group)
    yield from sweep_sections(group)
    yield from (section for section, urgent in backing if not urgent)
    yield scaling_section(group)
    yield variants_section(group)
    yield soak_section(group)
    yield from workload_sections(group)
    yield setup_section(group)


def _other_group_sections(group: Record, index: int) -> Iterator[Section]:
    blocks: list[Block] = [
        Note(f"{group.verdict.upper()}: {lead_sentence(group)}", group.verdict),
        *map(Note, [*judgement(group), " · ".join(context(group))]),
    ]
    if index >= _MOST_GROUPS_IN_FULL:
        yield Section(group_title(group, index), [*blocks, overview_table(group)])
        return
    yield Section(group_title(group, index), blocks)
    for section in _group_sections(group):
        yield Section(f"Group {index + 1}: {section.title}", section.blocks)
