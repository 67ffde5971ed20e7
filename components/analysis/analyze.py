"""Analysis as the steps and the commands call it."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..core.types.findings import Finding
from ..core.types.formatting import counted, format_size, listed
from ..core.types.registry import new_finding
from ..model.assessment import Assessment
from ..model.comparison import Comparison
from ..model.config import Config
from ..model.config.judging import CLAIM_MOUNT, History
from ..model.errors import InputError
from ..model.plan import Plan
from ..model.record import Record
from ..model.verdict import LOW_COVERAGE, settle
from ..readers.ibnetdiscover import read_cables
from .acceptance import accept
from .cabling import name_switches
from .compare.sides import compare, latest_alike
from .history.archive import Archive, clusters_in
from .history.baselines import EarlierRuns, Selection, make_reference
from .history.coverage import SAMPLE_ONLY, coverage_findings, last_swept, stale_findings, stale_nodes
from .history.recurring import FIX as RECURRING_FIX
from .history.regressions import BASELINE_LOST, Rules, judge_slowdowns
from .history.replays import judge_replay
from .history.sensitivity import TOO_NOISY
from .history.store import Store, StoreError
from .history.summary import RunSummary, summarize
from .jobs.replay import with_ceiling
from .qualification import qualify
from .rating.assumptions import SETTINGS_ASSUMED, assumption_findings
from .rating.judge import rate_group
from .rating.standards import adopt, standards_of
from .tuning.advice import advise

# The findings that only analysis makes, and so replaces when it is run again.
_OF_ONE_RUN = (
    "below-floor", "below-ceiling", "below-published", "bandwidth-dip", "slow-rack", LOW_COVERAGE,
    SAMPLE_ONLY, SETTINGS_ASSUMED,
)  # fmt: skip
_OF_IMPORTS = ("socket-fallback", "nvlink-unused")  # in a sweep of our own, the launch makes these
_CODES = (
    *_OF_ONE_RUN, "regression", "transient-loss", "stale-nodes", "history-unavailable", "history-unreadable",
    "baseline-unused", TOO_NOISY, BASELINE_LOST,
)  # fmt: skip


def prepare(plan: Plan) -> Plan:
    """For `plan`: try the history, and add what the job is to be judged against, and what is known of each node."""
    config = plan.config
    history = config.history
    if config.search.ibnetdiscover:
        read_cables(Path(config.search.ibnetdiscover))
    earlier = EarlierRuns()
    if store := _open(history):
        archive = Archive(store, config.cluster)
        store.probe(archive.folder)
        earlier = EarlierRuns() if plan.idle else archive.earlier_runs()
        results = archive.node_results(earlier.runs)[::-1] if config.qualifies and not plan.idle else []
        plan.qualifying.last_passed = {r.node: r.started_at for r in results if r.result == "pass" and r.started_at}
        latest = {result.node: result.result for result in results if result.result != "untested"}
        plan.qualifying.last_failed = [node for node, result in latest.items() if result == "fail"]
    plan.reference, plan.last_swept = make_reference(config, earlier), last_swept(earlier.runs)
    return plan


def analyze_and_save(record: Record, config: Config) -> Record:
    """For the `analyze` step: judge a run that has just ended against the history, and add it to the history."""
    earlier, archive, notes, results = EarlierRuns(), None, [], []
    try:
        if store := _open(config.history):
            archive = Archive(store, config.cluster)
            earlier = archive.earlier_runs()
            results = archive.node_results(earlier.runs) if record.qualifies else []
            notes += _unreadable(archive.unreadable)
    except StoreError as error:
        notes.append(_unavailable(f"This run was not compared with earlier ones. {error}."))
    with suppress(InputError):  # `plan` could read the file, and the verdict does not depend on it
        name_switches(record, config.search.ibnetdiscover)
    rules = Rules(min_slowdown=config.history.min_loss_percent / 100, must_confirm=True)
    if record.qualifies:
        record.findings += notes
        qualify(record, [result for result in results if result.run_id != record.run_id])
    else:
        _judge(record, _before(record, earlier), rules, notes)
    try:
        if archive and (not record.qualifies or any(run.node_results for run in summarize(record))):
            archive.save(record)
    except StoreError as error:
        lost = _unavailable(f"This run was not added to the history. {error}.")
        record.findings += standards_of(record).policy.apply([lost])
    return settle(record)


def analyze(
    record: Record,
    baselines: Sequence[Record] = (),
    config: Config | None = None,
    pinned: bool = False,
    unreadable: Sequence[str] = (),
) -> Record:
    """Judge a record in place, after the fact, by its own floors and expectations and those that `config` sets.

    Without baselines it is judged against the configuration's history, if there is one, and is not added to it.
    With neither, what was found against earlier runs stands.
    """
    history = config.history if config else History()
    earlier: EarlierRuns | None = None
    notes: list[Finding] = []
    if record.verdict == "incomplete" and {"verdict", "complete"} & record.model_fields_set == {"verdict"}:
        record.complete = False  # written by another program, with only the fields that the format promises
    if config:
        adopt(record, config)
        name_switches(record, config.search.ibnetdiscover)
    if record.qualifies:  # judged by its peers, and not by a baseline
        return record
    if not baselines and not unreadable and config and (store := _open(history)):
        archive = Archive(store, record.cluster or config.cluster)
        earlier, notes = _before(record, archive.earlier_runs(until=record.started_at)), _unreadable(archive.unreadable)
    elif baselines or unreadable:
        earlier, notes = _named(record, baselines, pinned)
        notes += _unreadable(unreadable)
    _judge(record, earlier, Rules(min_slowdown=history.min_loss_percent / 100, must_confirm=False), notes)
    for group in record.groups():
        group.findings += assumption_findings(group, baselines)
    return record


def compare_clusters(history: History, clusters: Sequence[str]) -> Comparison:
    """The latest runs of the named clusters, or of all that the history holds."""
    store = _open(history)
    if store is None:
        raise InputError("history.url: is not set, so there are no runs to compare; name the clusters' history")
    known = [cluster for cluster in clusters_in(store) if cluster]
    sides, unreadable = {}, []
    for cluster in clusters or known:
        archive = Archive(store, cluster)
        sides[cluster] = latest_alike(archive.newest())
        unreadable += archive.unreadable
        if not sides[cluster] and clusters:
            raise InputError(f'{store.url}: holds no sweep of "{cluster}"; it has {listed(known) or "none"}')
    sides = {cluster: records for cluster, records in sides.items() if records}
    if len(sides) < 2:
        raise InputError(
            f"{store.url}: a comparison needs two clusters or more; it has sweeps of {listed(sides) or 'none'}"
        )
    comparison = compare(sides)
    comparison.warnings += [f"Passed over: {message}." for message in dict.fromkeys(unreadable)]
    return comparison


def _open(history: History) -> Store | None:
    if history.volume_claim and not os.path.ismount(CLAIM_MOUNT):
        raise StoreError(
            f'history.volume_claim: "{history.volume_claim}" is not mounted at {CLAIM_MOUNT}, as it is in the steps of '
            "a pipeline compiled with it; elsewhere, set it to null and name a folder or a bucket in history.url"
        )
    location = history.location()
    return Store(location, history.endpoint) if location else None


def _before(record: Record, earlier: EarlierRuns) -> EarlierRuns:
    """A run is never its own baseline, even when a step is tried again after saving it."""
    runs = [
        run
        for run in earlier.runs
        if (run.run_id, run.started_at) != (record.run_id, record.started_at)
        and (run.run_id in earlier.choice.pinned or not record.started_at or run.moment <= record.started_at)
    ]
    return dataclasses.replace(earlier, runs=runs)


def _named(record: Record, baselines: Sequence[Record], pinned: bool) -> tuple[EarlierRuns, list[Finding]]:
    """Runs that the user names need no cluster or date; where both sides have one, it counts."""
    seen: dict[str, list[Record]] = {record.run_id: [record]}
    runs: list[RunSummary] = []
    unused = []
    for baseline in baselines:
        same_name = seen.setdefault(baseline.run_id, [])
        if any((o.started_at, o.measurements) == (baseline.started_at, baseline.measurements) for o in same_name):
            continue
        same_name.append(baseline)
        if record.cluster and baseline.cluster not in (None, record.cluster):
            unused.append(f"{baseline.run_id} is of the cluster {baseline.cluster}")
        elif not pinned and record.started_at and (baseline.started_at or record.started_at) > record.started_at:
            unused.append(f"{baseline.run_id} is later than this run")
        else:
            runs += summarize(baseline)
    runs = sorted(runs, key=lambda run: run.moment)[::-1]  # of undated runs, the last that was named is the latest
    earlier = EarlierRuns(runs=runs, choice=Selection(pinned=frozenset(run.run_id for run in runs if pinned)))
    message = f"{counted(len(unused), 'run')} cannot be a baseline: {listed(unused, 3)}."
    return earlier, [new_finding("baseline-unused", message)] if unused else []


def _judge(record: Record, earlier: EarlierRuns | None, rules: Rules, notes: list[Finding]) -> Record:
    replaced = _CODES if earlier else _OF_ONE_RUN
    for group in record.groups():
        standards, previous = standards_of(group), group.assessment
        group.findings = [finding for finding in group.findings if finding.code not in replaced]
        if earlier:  # the launch makes findings of this code too, which stay
            group.findings = [finding for finding in group.findings if finding.fix != RECURRING_FIX]
        if group.source:
            group.findings = [finding for finding in group.findings if finding.code not in _OF_IMPORTS]
        group.findings += _wrong_values(group)
        group.workload = [with_ceiling(call, standards.wire) for call in group.workload]
        group.assessment, found = rate_group(group, standards, rules.must_confirm)
        slowdowns = judge_slowdowns(group, group.assessment, earlier or EarlierRuns(), rules)
        slowdowns += judge_replay(group, group.assessment, earlier or EarlierRuns(), rules.min_slowdown)
        if earlier and earlier.runs and record.started_at and record.config.get("profile") != "replay":
            runs = [*summarize(record), *earlier.runs]
            group.assessment.stale_nodes = stale_nodes(group.selected_nodes, runs, record.started_at)
        found += stale_findings(group.assessment.stale_nodes)
        if previous and not earlier:
            group.assessment = _with_history_of(previous, group.assessment)
        group.findings += standards.policy.apply(slowdowns + found + (notes if group is record else []))
    record.findings += standards_of(record).policy.apply(coverage_findings(record))
    advise(record)
    accept(record)
    return settle(record)


def _with_history_of(earlier: Assessment, fresh: Assessment) -> Assessment:
    before = {curve.series: curve for curve in earlier.curves}
    for curve in fresh.curves:
        if old := before.get(curve.series):
            curve.baseline_runs, curve.usual = old.baseline_runs, old.usual
    return earlier.model_copy(update={"rating": fresh.rating, "summary": fresh.summary, "curves": fresh.curves})


def _wrong_values(group: Record) -> Iterator[Finding]:
    wrong = [m for section, m in group.all_measurements() if m.wrong and section != "variant_measurements"]
    if wrong and not any(finding.code == "wrong-values" for finding in group.findings):
        cells = listed(
            dict.fromkeys(f"{m.collective or 'the collective'} of {format_size(m.size_bytes)}" for m in wrong)
        )
        yield new_finding(
            "wrong-values",
            f"{counted(sum(m.wrong or 0 for m in wrong), 'element')} came out wrong, in {cells}; none may.",
        )


def _unavailable(message: str) -> Finding:
    return new_finding("history-unavailable", message)


def _unreadable(messages: Sequence[str]) -> list[Finding]:
    if not messages:
        return []
    message = f"{counted(len(messages), 'stored file')} could not be read, and counted for nothing: {messages[0]}"
    return [new_finding("history-unreadable", message, evidence=list(messages[:20]))]
