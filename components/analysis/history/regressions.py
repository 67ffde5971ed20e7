"""Judging one group of a run against its precedent."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...core.sweep.series import Points, Series
from ...core.thresholds.noise import ENOUGH_RUNS
from ...core.thresholds.reference import Baseline
from ...core.thresholds.slowdowns import (
    Slowdown,
    curve_tests,
    detectable_in_shapes,
    fixed_test_slowdowns,
    is_repeat,
    repeats_of,
    sweep_slowdowns,
)
from ...core.types.cells import Measurement
from ...core.types.findings import Finding, FindingStatus
from ...core.types.formatting import counted, format_size, listed
from ...model.assessment import Assessment, Regression, Usual
from ...model.record import Record
from ..wording import figure, label, size_range
from .baselines import Precedent
from .recurring import recurring_findings
from .sensitivity import Sensitivity, lost_findings, noise_findings, sensitivity
from .summary import Past

_FIX = (
    "Undo or explain what changed; `locate: always` searches for a slow node or link. "
    "If the loss is to stay, run `nccl-sweep baseline accept`."
)
_MOST_EVIDENCE = 40


@dataclass(frozen=True, kw_only=True)
class Rules:
    min_loss: float
    must_confirm: bool  # the launch knew its baselines and floors, and so could measure a suspect again


@dataclass(frozen=True)
class _Verdict:
    loss: Slowdown
    confirmed: bool | None
    clear: bool  # beyond the noise, also that inside this run
    doubt: str | None  # why it may not fail the run

    def as_regression(self) -> Regression:
        loss = self.loss
        return Regression(
            series=loss.series,
            sizes_bytes=loss.sizes_bytes,
            nodes=list(loss.nodes),
            loss=loss.fraction,
            confirmed=self.confirmed,
        )


def judge_losses(group: Record, assessment: Assessment, precedent: Precedent, rules: Rules) -> list[Finding]:
    """Fills in the assessment's baseline too."""
    run = Past.of(group)
    alike = precedent.within(run.setting)
    baselines = {series: found for series in run.curves if (found := alike.baseline(series, run.setting))}
    _describe_baselines(assessment, run, alike, baselines)
    tests = curve_tests([(baseline, run.curves[series]) for series, baseline in baselines.items()])
    node_baselines = precedent.node_baselines(run.setting) if run.shapes else []
    verdicts = [
        *(_sweep_verdict(loss, group, run, rules) for loss in sweep_slowdowns(tests, rules.min_loss)),
        *(
            _shape_verdict(loss, group, rules)
            for loss in fixed_test_slowdowns(node_baselines, run.shapes, rules.min_loss)
        ),
    ]
    unclear = [verdict for verdict in verdicts if not verdict.clear and verdict.confirmed is not False]
    in_sweep, in_shapes = ([v for v in verdicts if v.clear and bool(v.loss.nodes) == shape] for shape in (False, True))
    assessment.regressions = [verdict.as_regression() for verdict in in_sweep + in_shapes]
    assessment.unclear = [verdict.as_regression() for verdict in unclear]
    assessment.pinned_run_ids = sorted(precedent.choice.pinned)
    if not baselines and (latest := next((past for past in precedent.runs if not past.troubled), None)) and in_shapes:
        assessment.changes = run.changes_since(latest)
    seen = sensitivity(tests, detectable_in_shapes(node_baselines, run.shapes, rules.min_loss), rules.min_loss)
    assessment.detectable_loss = round(seen.usual, 4) if seen else None
    findings = [*_sweep_findings(in_sweep, run, assessment), *_shape_findings(in_shapes, assessment)]
    noisy = [] if any(finding.code == "regression" for finding in findings) else [_words(v.loss, run) for v in unclear]
    findings += (too_noisy := list(noise_findings(seen, noisy, rules.min_loss)))
    assessment.baseline_summary = _summary(assessment, run, precedent, seen, bool(too_noisy), rules.min_loss)
    tonight = dataclasses.replace(run, cleared=[loss for loss in assessment.regressions if loss.confirmed is False])
    earlier = [past for past in precedent.within(run.setting.anywhere()).runs if precedent.current(past)]
    return [*findings, *lost_findings(run, precedent), *recurring_findings(tonight, earlier)]


def _describe_baselines(assessment: Assessment, run: Past, alike: Precedent, baselines: dict[Series, Baseline]) -> None:
    for curve in assessment.curves:
        baseline = baselines.get(curve.series) if curve.main else None
        if not baseline or not (usual := _usual(baseline, run.curves[curve.series])):
            continue
        curve.usual, curve.baseline_runs = usual, max(normal.runs for normal in baseline.by_size)
        if curve.baseline_runs > assessment.baseline_runs:
            assessment.baseline_runs, assessment.baseline_pinned = curve.baseline_runs, baseline.by_size[0].pinned
            behind = alike.runs_of(curve.series) or [past for past in alike.runs if curve.series in past.curves]
            assessment.changes = run.changes_since(next((past for past in behind if not past.troubled), behind[0]))


def _usual(baseline: Baseline, points: Points) -> list[Usual]:
    return [
        Usual(
            size_bytes=normal.size_bytes,
            time_us=normal.time_us,
            busbw_gb_per_s=m.busbw_gb_per_s and m.busbw_gb_per_s * m.time_us / normal.time_us,
            noise=normal.noise,
            change=round(normal.time_us / m.time_us - 1, 4),
        )
        for normal in baseline.by_size
        if (m := points.get(normal.size_bytes)) and m.time_us
    ]


def _doubt(loss: Slowdown, confirmed: bool | None, rules: Rules) -> str | None:
    if not loss.established:
        return f"With fewer than {ENOUGH_RUNS} earlier runs and none pinned, this only warns."
    if confirmed is None and rules.must_confirm:
        return "It could not be measured again in the launch, so this only warns."
    return None


def _sweep_verdict(loss: Slowdown, group: Record, run: Past, rules: Rules) -> _Verdict:
    repeats = repeats_of(loss.series, group.repeat_measurements, group.nodes)
    confirmed = loss.persists(repeats, rules.min_loss)
    doubt = _doubt(loss, confirmed, rules)
    clear = loss.clear(repeats if confirmed else ())
    if confirmed is None and len(loss.sizes) == 1 < len(run.curves[loss.series]):
        clear &= loss.established
        doubt = doubt or "One size, measured once, may be a hiccup, so this only warns."
    return _Verdict(loss, confirmed, clear, doubt)


def _shape_verdict(loss: Slowdown, group: Record, rules: Rules) -> _Verdict:
    """Each node of a slow pair is measured again with another partner, which tells the two apart."""

    def repeats_with(node: str) -> list[Measurement]:
        return [m for m in group.repeat_measurements if node in m.nodes and is_repeat(m, loss.series)]

    repeats = {node: repeats_with(node) for node in loss.nodes}
    persists = {node: loss.persists(own, rules.min_loss) for node, own in repeats.items()}
    if None in persists.values():
        return _Verdict(loss, None, loss.clear(), _doubt(loss, None, rules))
    still = tuple(node for node in loss.nodes if persists[node])
    clear = loss.clear([m for node in still for m in repeats[node]])
    narrowed = dataclasses.replace(loss, nodes=still or loss.nodes)
    return _Verdict(narrowed, bool(still), clear, _doubt(loss, bool(still), rules))


def _status(verdicts: Sequence[_Verdict]) -> FindingStatus:
    return "warn" if all(verdict.doubt for verdict in verdicts) else "fail"


def _against(assessment: Assessment) -> str:
    if assessment.baseline_pinned:
        return "the pinned baseline"
    return counted(assessment.baseline_runs, "earlier run")


def _ending(verdict: _Verdict, assessment: Assessment) -> str:
    changed = listed(map(str, assessment.changes), 12)
    drift = any(slow.normal.drift for slow in verdict.loss.sizes)
    sentences = [
        "It was still there when measured again." if verdict.confirmed else None,
        "It came little by little, so it is counted from the earliest runs." if drift else None,
        verdict.doubt,
        f"Changed since: {changed}." if changed else "Nothing that the runs record has changed since.",
    ]
    return " ".join(filter(None, sentences))


def _lines(loss: Slowdown, name: str) -> Iterator[str]:
    for normal, time_us in ((slow.normal, slow.time_us) for slow in loss.sizes):
        yield (
            f"{name} at {format_size(normal.size_bytes)}: {figure(time_us)} µs, "
            f"usually {figure(normal.time_us)} µs give or take {normal.noise:.1%}"
        )


def _words(loss: Slowdown, run: Past) -> str:
    on = f" on {' with '.join(loss.nodes)}" if loss.nodes else ""
    return f"{label(loss.series, run.curves)}{on} lost {loss.fraction:.0%} {size_range(loss.sizes_bytes)}"


def _sweep_findings(verdicts: Sequence[_Verdict], run: Past, assessment: Assessment) -> Iterator[Finding]:
    """One for the whole sweep, since one cause slows many curves."""

    def words(verdict: _Verdict) -> str:
        return _words(verdict.loss, run)

    standing = sorted((v for v in verdicts if v.confirmed is not False), key=lambda verdict: bool(verdict.doubt))
    if standing:
        also = f" Also: {'; '.join(map(words, standing[1:3]))}" if standing[1:] else ""
        also += f"; and {len(standing) - 3} more." if standing[3:] else "." if also else ""
        lines = [line for v in standing for line in _lines(v.loss, label(v.loss.series, run.curves))]
        yield Finding(
            code="regression",
            status=_status(standing),
            message=f"{words(standing[0])} against {_against(assessment)}.{also} {_ending(standing[0], assessment)}",
            fix=_FIX,
            evidence=lines[:_MOST_EVIDENCE],
        )
    if cleared := [words(verdict) for verdict in verdicts if verdict.confirmed is False]:
        message = f"{listed(cleared, 3)} at first, but not when measured again."
        yield Finding(code="transient-loss", status="pass", message=message)


def _shape_findings(verdicts: Sequence[_Verdict], assessment: Assessment) -> Iterator[Finding]:
    """A finding names a node only where the measurements single it out, since nodes are drained on its word."""
    standing = [verdict for verdict in verdicts if verdict.confirmed is not False]
    for verdict in {v.loss.nodes: v for v in standing if len(v.loss.nodes) == 1}.values():
        loss = verdict.loss
        shape = "On this node alone" if loss.series.node_count == 1 else "With two different partners"
        yield Finding(
            code="regression",
            status=_status([verdict]),
            node=loss.nodes[0],
            message=f"{shape}, {loss.series.name} lost {loss.fraction:.0%} {size_range(loss.sizes_bytes)} against "
            f"the node's own earlier runs. {_ending(verdict, assessment)}",
            fix=_FIX,
            evidence=list(_lines(loss, loss.series.name)),
        )
    if pairs := sorted((v for v in standing if len(v.loss.nodes) > 1), key=lambda v: (bool(v.doubt), -v.loss.fraction)):
        worst = pairs[0].loss
        yield Finding(
            code="regression",
            status=_status(pairs),
            message=f"{worst.series.name} lost up to {max(v.loss.fraction for v in pairs):.0%} "
            f"{size_range(worst.sizes_bytes)} against the earlier runs of {counted(len(pairs), 'pair')}: "
            f"{listed(' with '.join(v.loss.nodes) for v in pairs)}. {_ending(pairs[0], assessment)}",
            fix=_FIX,
            evidence=[line for v in pairs for line in _lines(v.loss, " with ".join(v.loss.nodes))][:_MOST_EVIDENCE],
        )
    if cleared := [" with ".join(v.loss.nodes) for v in verdicts if v.confirmed is False]:
        message = f"Slower than usual at first, but not when measured again: {listed(cleared)}."
        yield Finding(code="transient-loss", status="pass", message=message)


def _nearest_miss(assessment: Assessment, run: Past, precedent: Precedent) -> str:
    """What keeps the most similar earlier curve from being a baseline for the run's first."""
    if not assessment.curves:
        return ""
    ours = vars(assessment.curves[0].series) | vars(run.setting)
    seen = dict.fromkeys((series, past.setting) for past in precedent.runs for series in past.curves)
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


def _no_baseline(assessment: Assessment, run: Past, precedent: Precedent) -> str:
    alike = [past for past in precedent.within(run.setting).runs if not past.curves.keys().isdisjoint(run.curves)]
    if faulty := [past for past in alike if precedent.current(past) and not precedent.counts(past)]:
        codes = listed(sorted({code for past in faulty for code in past.faults}))
        return (
            f"No baseline: every earlier run like this one had a fault ({codes}). "
            "If that is normal here, run `nccl-sweep baseline accept`."
        )
    if precedent.lost_pins:
        return "No baseline: the pinned one is gone from the history."
    if not precedent.runs:
        return "No baseline: there is no earlier run to compare with."
    return "No baseline for this sweep: no healthy earlier run has its machine, topology and cells."


def _summary(
    assessment: Assessment, run: Past, precedent: Precedent, seen: Sensitivity | None, noisy: bool, min_loss: float
) -> str:
    standing = [regression for regression in assessment.regressions if regression.confirmed is not False]
    slow_nodes = sorted({node for regression in standing for node in regression.nodes})
    by_node = f" Slower than in their own earlier runs: {listed(slow_nodes)}." if slow_nodes else ""
    if not assessment.baseline_runs:
        shapes = by_node or (" Its nodes are no slower than in their own earlier runs." if seen and not noisy else "")
        limit = seen or "No slowdown could have been seen."
        miss = _nearest_miss(assessment, run, precedent)
        return f"{_no_baseline(assessment, run, precedent)}{shapes} {limit}{miss}"
    few = not assessment.baseline_pinned and assessment.baseline_runs < ENOUGH_RUNS
    ending = f"{by_node} {seen}" + (f" With fewer than {ENOUGH_RUNS} earlier runs, a loss only warns." if few else "")
    if worst := next((regression for regression in standing if not regression.nodes), None):
        words = f"{worst.series.name} lost {worst.loss:.0%} {size_range(worst.sizes_bytes)}"
        return f"Against {_against(assessment)}, {words}.{ending}"
    largest = next(curve.usual[-1] for curve in assessment.curves if curve.usual)
    change = f"{largest.change:+.1%} at {format_size(largest.size_bytes)}"
    if -largest.change >= min_loss:
        change += f", where the noise between runs is {largest.noise:.0%}"
    opening = "The sweep is too noisy to judge" if noisy else "The sweep shows no regression"
    return f"{opening} against {_against(assessment)} ({change}).{ending}"
