"""The report of one run: the verdict, the findings, then the measurements behind them."""

from collections.abc import Iterable, Iterator

from ...core.locate.blame import CODES
from ...core.types.formatting import counted, listed
from ...model.record import Record
from ..document import Block, Charts, Details, HeatMap, Note, Page, Section
from ..findings import MergedFinding, group_by, merge_findings
from ..headline import all_findings, assessment_summary, context, lead_sentence, main_finding, notices, run_name
from . import appendix, baseline, nodes, replay, results, sweep, tuning

_MAX_GROUPS_IN_FULL = 4
_MAX_OPEN_UNKNOWNS = 2


def run_page(record: Record) -> Page:
    sections = [Section("Findings", _findings(record)), Section("Acceptance", nodes.acceptance(record))]
    sections += _group_sections(record)
    for index, group in enumerate(record.other_groups, 1):
        sections += _other_group_sections(group, index)
    fault = main_finding(record)
    figure = _figure(next((g for g in record.groups() if fault and fault.members[0] in g.findings), record), fault)
    for section in sections:
        section.blocks = [block for block in section.blocks if not (isinstance(block, HeatMap) and block == figure)]
    return Page(
        action=(fault and fault.fix) or ("Nothing." if record.verdict == "pass" else ""),
        figure=figure,
        title=run_name(record),
        badge=Note(record.verdict.upper(), record.verdict),
        lead=lead_sentence(record),
        remarks=[*replay.step_summary(record), *assessment_summary(record)],
        context=context(record),
        notices=list(notices(record)),
        tiles=[*results.speed_tiles(record), *results.coverage_tiles(record)],
        sections=[*sections, Section("Evidence", appendix.evidence(record), folded=True)],
    )


def _figure(group: Record, fault: MergedFinding | None) -> Charts | HeatMap | None:
    blocks: Iterable[Block] = ()
    if group.qualifies or (fault and fault.code in CODES):
        blocks = nodes.rails(group)
    elif fault and fault.code == "regression":
        blocks = baseline.comparison(group)
    found = next((block for block in blocks if isinstance(block, Charts | HeatMap)), None)
    if isinstance(found, Charts):
        return Charts(*found.charts[:1], caption=found.caption)
    if found:
        return nodes.slowest_part(found)
    return sweep.headline_charts(group, curve) if (curve := results.headline_curve(group)) else None


def _findings(record: Record) -> Iterator[Block]:
    for status, merged in group_by(merge_findings(all_findings(record)), lambda finding: finding.status).items():
        if status == "pass" or (status == "unknown" and len(merged) > _MAX_OPEN_UNKNOWNS):
            checks = counted(sum(len(finding.members) for finding in merged), "check")
            codes = listed(dict.fromkeys(finding.code for finding in merged))
            # A code names a fault, so it would misread beside a pass.
            yield Details(
                f"{checks} passed" if status == "pass" else f"{checks} unknown: {codes}", merged, status != "pass"
            )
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
    yield Section("Results", [*results.summary(group), sweep.small_multiples(group)])
    yield Section("Tuning advice", tuning.advice(group))
    yield from sweep.sweep_sections(group)
    yield from (Section(section.title, section.blocks, folded=True) for section, urgent in explaining if not urgent)
    yield Section("Scaling", baseline.scaling(group))
    yield Section("Variants", tuning.variants(group))
    yield Section("Soak", nodes.soak(group))
    yield Section("Custom command", appendix.command(group))
    yield Section("Training check", appendix.training(group))
    yield Section("Versions and settings", appendix.environment(group), folded=True)


def _other_group_sections(group: Record, index: int) -> Iterator[Section]:
    title, verdict = results.group_title(group, index), f"{group.verdict.upper()}: {lead_sentence(group)}"
    notes = [Note(verdict, group.verdict), *map(Note, assessment_summary(group)), Note(" · ".join(context(group)))]
    if index >= _MAX_GROUPS_IN_FULL:
        yield Section(title, [*notes, results.overview_table(group)])
    else:
        yield Section(title, notes)
        yield from (
            Section(f"Group {index + 1}: {part.title}", part.blocks, folded=True) for part in _group_sections(group)
        )
