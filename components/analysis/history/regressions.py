"""Judging one group of a run against its baseline."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...core.sweep.series import Points, Series
from ...core.thresholds.noise import ENOUGH_RUNS
from ...core.thresholds.reference import Baseline
from ...core.thresholds.slowdowns import (
    Slowdown,
    curve_tests,
    detectable_in_fixed_tests,
    fixed_test_slowdowns,
    is_repeat,
    repeats_of,
    sweep_slowdowns,
)
from ...core.types.cells import Measurement
from ...core.types.findings import Finding, FindingStatus
from ...core.types.formatting import at_sizes, counted, duration, format_size, listed
from ...core.types.registry import new_finding
from ...model.assessment import Assessment, Regression, Usual
from ...model.record import Record
from ..labels import label
from .baselines import EarlierRuns
from .recurring import recurring_findings
from .sensitivity import Sensitivity, noise_findings, sensitivity
from .summary import RunSummary

_MOST_EVIDENCE = 40
BASELINE_LOST = "baseline-lost"


@dataclass(frozen=True, kw_only=True)
class Rules:
    min_slowdown: float
    must_confirm: bool  # the launch knew its baselines and floors, and so could measure a suspect again


@dataclass(frozen=True)
class _Verdict:
    slowdown: Slowdown
    confirmed: bool | None
    clear: bool  # beyond the noise, also that inside this run
    doubt: str | None  # why it may not fail the run

    def as_regression(self) -> Regression:
        slowdown = self.slowdown
        return Regression(
            series=slowdown.series,
            sizes_bytes=slowdown.sizes_bytes,
            nodes=list(slowdown.nodes),
            loss=slowdown.fraction,
            confirmed=self.confirmed,
        )


def judge_slowdowns(group: Record, assessment: Assessment, earlier: EarlierRuns, rules: Rules) -> list[Finding]:
    """Fills in the assessment's baseline too."""
    run = RunSummary.of(group)
    alike = earlier.within(run.setting)
    baselines = {series: found for series in run.curves if (found := alike.baseline(series, run.setting))}
    _describe_baselines(assessment, run, alike, baselines)
    tests = curve_tests([(baseline, run.curves[series]) for series, baseline in baselines.items()])
    node_baselines = earlier.node_baselines(run.setting) if run.fixed_tests else []
    verdicts = [
        *(_sweep_verdict(slowdown, group, run, rules) for slowdown in sweep_slowdowns(tests, rules.min_slowdown)),
        *(
            _fixed_test_verdict(slowdown, group, rules)
            for slowdown in fixed_test_slowdowns(node_baselines, run.fixed_tests, rules.min_slowdown)
        ),
    ]
    unclear = [verdict for verdict in verdicts if not verdict.clear and verdict.confirmed is not False]
    in_sweep, in_fixed_tests = (
        [v for v in verdicts if v.clear and bool(v.slowdown.nodes) == fixed] for fixed in (False, True)
    )
    assessment.regressions = [verdict.as_regression() for verdict in in_sweep + in_fixed_tests]
    assessment.unclear = [verdict.as_regression() for verdict in unclear]
    assessment.pinned_run_ids = sorted(earlier.choice.pinned)
    if (
        not baselines
        and (latest := next((other for other in earlier.runs if not other.unhealthy), None))
        and in_fixed_tests
    ):
        assessment.changes = run.changes_since(latest)
    seen = sensitivity(
        tests, detectable_in_fixed_tests(node_baselines, run.fixed_tests, rules.min_slowdown), rules.min_slowdown
    )
    assessment.detectable_loss = round(seen.usual, 4) if seen else None
    findings = [*_sweep_findings(in_sweep, run, assessment), *_fixed_test_findings(in_fixed_tests, assessment)]
    noisy = (
        [] if any(finding.code == "regression" for finding in findings) else [_words(v.slowdown, run) for v in unclear]
    )
    findings += (too_noisy := list(noise_findings(seen, noisy, rules.min_slowdown)))
    unjudged = bool(too_noisy) or any(not verdict.slowdown.nodes for verdict in unclear)
    assessment.baseline_summary = _summary(assessment, run, earlier, seen, unjudged, rules.min_slowdown)
    tonight = dataclasses.replace(
        run, cleared=[slowdown for slowdown in assessment.regressions if slowdown.confirmed is False]
    )
    recent = [other for other in earlier.within(run.setting.anywhere()).runs if earlier.current(other)]
    return [*findings, *lost_findings(run, earlier), *recurring_findings(tonight, recent)]


def _describe_baselines(
    assessment: Assessment, run: RunSummary, alike: EarlierRuns, baselines: dict[Series, Baseline]
) -> None:
    for curve in assessment.curves:
        baseline = baselines.get(curve.series) if curve.main else None
        if not baseline or not (usual := usual_points(baseline, run.curves[curve.series])):
            continue
        curve.usual, curve.baseline_runs = usual, max(usual.runs for usual in baseline.by_size)
        if curve.baseline_runs > assessment.baseline_runs:
            assessment.baseline_runs, assessment.baseline_pinned = curve.baseline_runs, baseline.by_size[0].pinned
            behind = alike.runs_of(curve.series) or [other for other in alike.runs if curve.series in other.curves]
            assessment.changes = run.changes_since(next((other for other in behind if not other.unhealthy), behind[0]))


def usual_points(baseline: Baseline, points: Points) -> list[Usual]:
    return [
        Usual(
            size_bytes=usual.size_bytes,
            time_us=usual.time_us,
            busbw_gb_per_s=m.busbw_gb_per_s and m.busbw_gb_per_s * m.time_us / usual.time_us,
            noise=usual.noise,
            change=round(usual.time_us / m.time_us - 1, 4),
        )
        for usual in baseline.by_size
        if (m := points.get(usual.size_bytes)) and m.time_us
    ]


def _doubt(slowdown: Slowdown, confirmed: bool | None, rules: Rules) -> str | None:
    if not slowdown.established:
        return f"With fewer than {ENOUGH_RUNS} earlier runs and none pinned, this only warns."
    if confirmed is None and rules.must_confirm:
        return "It could not be measured again in the launch, so this only warns."
    return None


def _sweep_verdict(slowdown: Slowdown, group: Record, run: RunSummary, rules: Rules) -> _Verdict:
    repeats = repeats_of(slowdown.series, group.repeat_measurements, group.nodes)
    confirmed = slowdown.persists(repeats, rules.min_slowdown)
    doubt = _doubt(slowdown, confirmed, rules)
    clear = slowdown.clear(repeats if confirmed else ())
    if confirmed is None and len(slowdown.sizes) == 1 < len(run.curves[slowdown.series]):
        clear &= slowdown.established
        doubt = doubt or "One size, measured once, may be a hiccup, so this only warns."
    return _Verdict(slowdown, confirmed, clear, doubt)


def _fixed_test_verdict(slowdown: Slowdown, group: Record, rules: Rules) -> _Verdict:
    """Each node of a slow pair is measured again with another partner, which tells the two apart."""

    def repeats_with(node: str) -> list[Measurement]:
        return [m for m in group.repeat_measurements if node in m.nodes and is_repeat(m, slowdown.series)]

    repeats = {node: repeats_with(node) for node in slowdown.nodes}
    persists = {node: slowdown.persists(own, rules.min_slowdown) for node, own in repeats.items()}
    if None in persists.values():
        return _Verdict(slowdown, None, slowdown.clear(), _doubt(slowdown, None, rules))
    still = tuple(node for node in slowdown.nodes if persists[node])
    clear = slowdown.clear([m for node in still for m in repeats[node]])
    narrowed = dataclasses.replace(slowdown, nodes=still or slowdown.nodes)
    return _Verdict(narrowed, bool(still), clear, _doubt(slowdown, bool(still), rules))


def _status(verdicts: Sequence[_Verdict]) -> FindingStatus:
    return "warn" if all(verdict.doubt for verdict in verdicts) else "fail"


def _against(assessment: Assessment) -> str:
    if assessment.baseline_pinned:
        return "the pinned baseline"
    return counted(assessment.baseline_runs, "earlier run")


def _ending(verdict: _Verdict, assessment: Assessment) -> str:
    changed = listed(map(str, assessment.changes), 12)
    drift = any(slow.usual.drift for slow in verdict.slowdown.sizes)
    sentences = [
        "It was still there when measured again." if verdict.confirmed else None,
        "It came little by little, so it is counted from the earliest runs." if drift else None,
        verdict.doubt,
        f"Changed since: {changed}." if changed else "Nothing that the runs record has changed since.",
    ]
    return " ".join(filter(None, sentences))


def _lines(slowdown: Slowdown, name: str) -> Iterator[str]:
    for usual, time_us in ((slow.usual, slow.time_us) for slow in slowdown.sizes):
        yield (
            f"{name} at {format_size(usual.size_bytes)}: {duration(time_us)}, "
            f"usually {duration(usual.time_us)} give or take {usual.noise:.1%}"
        )


def _words(slowdown: Slowdown, run: RunSummary) -> str:
    on = f" on {' with '.join(slowdown.nodes)}" if slowdown.nodes else ""
    return f"{label(slowdown.series, run.curves)}{on} lost {slowdown.fraction:.0%} {at_sizes(slowdown.sizes_bytes)}"


def _sweep_findings(verdicts: Sequence[_Verdict], run: RunSummary, assessment: Assessment) -> Iterator[Finding]:
    """One for the whole sweep, since one cause slows many curves."""

    def words(verdict: _Verdict) -> str:
        return _words(verdict.slowdown, run)

    standing = sorted((v for v in verdicts if v.confirmed is not False), key=lambda verdict: bool(verdict.doubt))
    if standing:
        also = f" Also: {'; '.join(map(words, standing[1:3]))}" if standing[1:] else ""
        also += f"; and {len(standing) - 3} more." if standing[3:] else "." if also else ""
        lines = [line for v in standing for line in _lines(v.slowdown, label(v.slowdown.series, run.curves))]
        yield new_finding(
            "regression",
            f"{words(standing[0])} against {_against(assessment)}.{also} {_ending(standing[0], assessment)}",
            status=_status(standing),
            evidence=lines[:_MOST_EVIDENCE],
        )
    if cleared := [words(verdict) for verdict in verdicts if verdict.confirmed is False]:
        message = f"{listed(cleared, 3)} at first, but not when measured again."
        yield new_finding("transient-loss", message)


def _fixed_test_findings(verdicts: Sequence[_Verdict], assessment: Assessment) -> Iterator[Finding]:
    """A finding names a node only where the measurements single it out, since nodes are drained on its word."""
    standing = [verdict for verdict in verdicts if verdict.confirmed is not False]
    for verdict in {v.slowdown.nodes: v for v in standing if len(v.slowdown.nodes) == 1}.values():
        slowdown = verdict.slowdown
        how = "On this node alone" if slowdown.series.node_count == 1 else "With two different partners"
        yield new_finding(
            "regression",
            f"{how}, {slowdown.series.name} lost {slowdown.fraction:.0%} {at_sizes(slowdown.sizes_bytes)} against "
            f"the node's own earlier runs. {_ending(verdict, assessment)}",
            status=_status([verdict]),
            node=slowdown.nodes[0],
            evidence=list(_lines(slowdown, slowdown.series.name)),
        )
    if pairs := sorted(
        (v for v in standing if len(v.slowdown.nodes) > 1), key=lambda v: (bool(v.doubt), -v.slowdown.fraction)
    ):
        worst = pairs[0].slowdown
        yield new_finding(
            "regression",
            f"{worst.series.name} lost up to {max(v.slowdown.fraction for v in pairs):.0%} "
            f"{at_sizes(worst.sizes_bytes)} against the earlier runs of {counted(len(pairs), 'pair')}. "
            f"{_ending(pairs[0], assessment)}",
            nodes=list(dict.fromkeys(node for v in pairs for node in v.slowdown.nodes)),
            status=_status(pairs),
            evidence=[line for v in pairs for line in _lines(v.slowdown, " with ".join(v.slowdown.nodes))][
                :_MOST_EVIDENCE
            ],
        )
    if cleared := [" with ".join(v.slowdown.nodes) for v in verdicts if v.confirmed is False]:
        message = f"Slower than usual at first, but not when measured again: {listed(cleared)}."
        yield new_finding("transient-loss", message)


def _nearest_miss(assessment: Assessment, run: RunSummary, earlier: EarlierRuns) -> str:
    """What keeps the most similar earlier curve from being a baseline for the run's first."""
    if not assessment.curves:
        return ""
    ours = vars(assessment.curves[0].series) | vars(run.setting)
    seen = dict.fromkeys((series, other.setting) for other in earlier.runs for series in other.curves)
    others = (vars(series) | vars(run.setting if run.setting.admits(setting) else setting) for series, setting in seen)
    misses = [
        [
            f"{name} {_known(theirs[name])} (here {_known(value)})"
            for name, value in ours.items()
            if theirs[name] != value
        ]
        for theirs in others
    ]
    nearest = min(misses, key=len, default=None)
    return f" The nearest has {listed(nearest)}." if nearest else ""


def _known(value: object) -> str:
    if isinstance(value, tuple):
        return " and ".join(value) or "none"
    return "unknown" if value is None else str(value)


def _methods(runs: Sequence[RunSummary]) -> dict[str, None]:
    return {f"by the {s.engine} engine ({s.timing})": None for run in runs for s in run.curves if s.engine and s.timing}


def _no_baseline(assessment: Assessment, run: RunSummary, earlier: EarlierRuns) -> str:
    alike = [other for other in earlier.within(run.setting).runs if not other.curves.keys().isdisjoint(run.curves)]
    if faulty := [other for other in alike if earlier.current(other) and not earlier.counts(other)]:
        codes = listed(sorted({code for other in faulty for code in other.faults}))
        return (
            f"No baseline: every earlier run like this one had a fault ({codes}). "
            "If that is usual here, run `nccl-sweep baseline accept`."
        )
    if earlier.lost_pins:
        return "No baseline: the pinned one is gone from the history."
    if not earlier.runs:
        return "No baseline: there is no earlier run to compare with."
    ours, theirs = _methods([run]), _methods(earlier.within(run.setting).runs)
    if ours and theirs and not ours.keys() & theirs.keys():
        return (
            f"The baseline starts afresh: earlier runs were timed {listed(theirs)}, and this one {listed(ours)}. "
            "Times of different methods cannot be compared."
        )
    return "No baseline for this sweep: no healthy earlier run has its machine, topology and cells."


def _summary(
    assessment: Assessment,
    run: RunSummary,
    earlier: EarlierRuns,
    seen: Sensitivity | None,
    noisy: bool,
    min_slowdown: float,
) -> str:
    standing = [regression for regression in assessment.regressions if regression.confirmed is not False]
    slow_nodes = sorted({node for regression in standing for node in regression.nodes})
    by_node = f" Slower than in their own earlier runs: {listed(slow_nodes)}." if slow_nodes else ""
    if not assessment.baseline_runs:
        fixed_tests = by_node or (
            " Its nodes are no slower than in their own earlier runs." if seen and not noisy else ""
        )
        limit = seen or "No slowdown could have been seen."
        miss = _nearest_miss(assessment, run, earlier)
        return f"{_no_baseline(assessment, run, earlier)}{fixed_tests} {limit}{miss}"
    few = not assessment.baseline_pinned and assessment.baseline_runs < ENOUGH_RUNS
    ending = f"{by_node} {seen}" + (
        f" With fewer than {ENOUGH_RUNS} earlier runs, a slowdown only warns." if few else ""
    )
    if worst := next((regression for regression in standing if not regression.nodes), None):
        words = f"{worst.series.name} lost {worst.loss:.0%} {at_sizes(worst.sizes_bytes)}"
        return f"Against {_against(assessment)}, {words}.{ending}"
    largest = next(curve.usual[-1] for curve in assessment.curves if curve.usual)
    change = f"{largest.change:+.1%} at {format_size(largest.size_bytes)}"
    if -largest.change >= min_slowdown:
        change += f", where the noise between runs is {largest.noise:.0%}"
    opening = "The sweep is too noisy to judge" if noisy else "The sweep shows no regression"
    return f"{opening} against {_against(assessment)} ({change}).{ending}"


def lost_findings(run: RunSummary, earlier: EarlierRuns) -> Iterator[Finding]:
    alike = earlier.within(run.setting)
    if lost := sorted(earlier.lost_pins):
        rest = "the other pinned runs" if earlier.choice.pinned - earlier.lost_pins else "the latest runs, if any"
        yield new_finding(
            BASELINE_LOST,
            f"The history has lost {counted(len(lost), 'pinned run')}: {listed(lost)}. "
            f"This run was judged against {rest}.",
        )
    elif any(alike.remembered(series) for series in run.curves):
        yield new_finding(
            BASELINE_LOST,
            "The history has lost the healthy runs from before the slowdown. This run was judged by their "
            "usual times, which the latest record kept.",
            fix="Fix the slowdown, or run `nccl-sweep baseline accept`.",
        )
