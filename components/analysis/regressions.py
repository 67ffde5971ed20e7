"""Judging one group of a run against its precedent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..core.findings import Finding, FindingStatus
from ..core.losses import Loss, best_repeats_us, is_repeat, shape_losses, sweep_losses
from ..core.noise import ENOUGH_RUNS
from ..core.reference import Baseline
from ..core.series import Points, Series, times_us
from ..core.sizes import format_size
from ..core.words import counted, listed
from ..model.assessment import Assessment, Regression, Usual
from ..model.record import Record
from .baselines import Precedent
from .past import Past
from .wording import figure, label, size_range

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
    loss: Loss
    confirmed: bool | None
    doubt: str | None  # why it may not fail the run


def judge_losses(group: Record, assessment: Assessment, precedent: Precedent, rules: Rules) -> list[Finding]:
    """Fills in the assessment's baseline too."""
    run = Past.of(group)
    alike = precedent.within(run.setting)
    baselines = {series: found for series in run.curves if (found := alike.baseline(series, run.setting))}
    _describe_baselines(assessment, run, alike, baselines)
    curves = [(baseline, times_us(run.curves[series])) for series, baseline in baselines.items()]
    in_sweep = [_sweep_verdict(loss, group, run, rules) for loss in sweep_losses(curves, rules.min_loss)]
    node_baselines = precedent.node_baselines(run.setting) if run.shapes else []
    in_shapes = list(_shape_verdicts(shape_losses(node_baselines, run.shapes, rules.min_loss), group, rules))
    assessment.regressions = [
        Regression(
            series=verdict.loss.series,
            sizes_bytes=verdict.loss.sizes_bytes,
            nodes=list(verdict.loss.nodes),
            loss=verdict.loss.fraction,
            confirmed=verdict.confirmed,
        )
        for verdict in in_sweep + in_shapes
    ]
    if not baselines and (latest := next((past for past in precedent.runs if not past.troubled), None)) and in_shapes:
        assessment.changes = run.changes_since(latest)
    assessment.baseline_summary = _summary(assessment, run, precedent, bool(node_baselines), rules.min_loss)
    return [*_sweep_findings(in_sweep, run, assessment), *_shape_findings(in_shapes, assessment)]


def _describe_baselines(assessment: Assessment, run: Past, alike: Precedent, baselines: dict[Series, Baseline]) -> None:
    for curve in assessment.curves:
        baseline = baselines.get(curve.series) if curve.main else None
        if not baseline or not (usual := _usual(baseline, run.curves[curve.series])):
            continue
        curve.usual, curve.baseline_runs = usual, max(normal.runs for normal in baseline.normals)
        if curve.baseline_runs > assessment.baseline_runs:
            assessment.baseline_runs, assessment.baseline_pinned = curve.baseline_runs, baseline.normals[0].pinned
            behind = alike.runs_of(curve.series)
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
        for normal in baseline.normals
        if (m := points.get(normal.size_bytes)) and m.time_us
    ]


def _doubt(loss: Loss, confirmed: bool | None, rules: Rules) -> str | None:
    if not loss.established:
        return f"With fewer than {ENOUGH_RUNS} earlier runs and none pinned, this only warns."
    if confirmed is None and rules.must_confirm:
        return "It could not be measured again in the launch, so this only warns."
    return None


def _sweep_verdict(loss: Loss, group: Record, run: Past, rules: Rules) -> _Verdict:
    confirmed = loss.persists(best_repeats_us(loss.series, group.repeat_measurements, group.nodes), rules.min_loss)
    doubt = _doubt(loss, confirmed, rules)
    if not doubt and confirmed is None and len(loss.normals) == 1 < len(run.curves[loss.series]):
        doubt = "One size, measured once, may be a hiccup, so this only warns."
    return _Verdict(loss, confirmed, doubt)


def _shape_verdicts(losses: Sequence[Loss], group: Record, rules: Rules) -> Iterator[_Verdict]:
    """Each node of a slow pair is measured again with another partner, which tells the two apart."""
    for loss in losses:
        size = loss.sizes_bytes[0]
        suspects = set(loss.nodes)
        repeats = [m for m in group.repeat_measurements if suspects.intersection(m.nodes) and m.size_bytes == size]
        repeats = [m for m in repeats if is_repeat(m, loss.series)]
        best = {node: min((m.time_us or 0 for m in repeats if node in m.nodes), default=0) for node in loss.nodes}
        if not all(best.values()):
            yield _Verdict(loss, None, _doubt(loss, None, rules))
            continue
        still = tuple(node for node in loss.nodes if loss.persists({size: best[node]}, rules.min_loss))
        narrowed = Loss(series=loss.series, normals=loss.normals, times_us=loss.times_us, nodes=still or loss.nodes)
        yield _Verdict(narrowed, bool(still), _doubt(loss, bool(still), rules))


def _status(verdicts: Sequence[_Verdict]) -> FindingStatus:
    return "warn" if all(verdict.doubt for verdict in verdicts) else "fail"


def _against(assessment: Assessment) -> str:
    if assessment.baseline_pinned:
        return "the pinned baseline"
    return counted(assessment.baseline_runs, "earlier run")


def _ending(verdict: _Verdict, assessment: Assessment) -> str:
    changed = listed(map(str, assessment.changes), 12)
    sentences = [
        "It was still there when measured again." if verdict.confirmed else None,
        verdict.doubt,
        f"Changed since: {changed}." if changed else "Nothing that the runs record has changed since.",
    ]
    return " ".join(filter(None, sentences))


def _lines(loss: Loss, name: str) -> Iterator[str]:
    for normal, time_us in zip(loss.normals, loss.times_us, strict=True):
        yield (
            f"{name} at {format_size(normal.size_bytes)}: {figure(time_us)} µs, "
            f"usually {figure(normal.time_us)} µs give or take {normal.noise:.1%}"
        )


def _sweep_findings(verdicts: Sequence[_Verdict], run: Past, assessment: Assessment) -> Iterator[Finding]:
    """One for the whole sweep, since one cause slows many curves."""

    def words(verdict: _Verdict) -> str:
        loss = verdict.loss
        return f"{label(loss.series, run.curves)} lost {loss.fraction:.0%} {size_range(loss.sizes_bytes)}"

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


def _summary(assessment: Assessment, run: Past, precedent: Precedent, has_node_baselines: bool, min_loss: float) -> str:
    standing = [regression for regression in assessment.regressions if regression.confirmed is not False]
    slow_nodes = sorted({node for regression in standing for node in regression.nodes})
    by_node = f" Slower than in their own earlier runs: {listed(slow_nodes)}." if slow_nodes else ""
    if not precedent.runs:
        return "No baseline: there is no earlier run to compare with."
    if not assessment.baseline_runs:
        shapes = by_node or (" Its nodes are no slower than in their own earlier runs." if has_node_baselines else "")
        miss = _nearest_miss(assessment, run, precedent)
        return f"No baseline for this sweep: no sound earlier run has its machine, topology and cells.{miss}{shapes}"
    few = not assessment.baseline_pinned and assessment.baseline_runs < ENOUGH_RUNS
    caveat = f" With fewer than {ENOUGH_RUNS} earlier runs, a loss only warns." if few else ""
    if worst := next((regression for regression in standing if not regression.nodes), None):
        words = f"{worst.series.name} lost {worst.loss:.0%} {size_range(worst.sizes_bytes)}"
        return f"Against {_against(assessment)}, {words}.{by_node}{caveat}"
    largest = next(curve.usual[-1] for curve in assessment.curves if curve.usual)
    change = f"{largest.change:+.1%} at {format_size(largest.size_bytes)}"
    if -largest.change >= min_loss:
        change += f", where the noise between runs is {largest.noise:.0%}"
    return f"The sweep shows no regression against {_against(assessment)} ({change}).{by_node}{caveat}"
