"""The steps on Kubernetes."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from ..core.protocol.updates import Update
from ..core.types.registry import new_finding
from ..core.types.software import Software
from ..kube.api import Api, ApiError, connect, ignoring
from ..kube.kinds import SECRET
from ..kube.nodes import (
    INSTANCE_TYPE_LABEL,
    Node,
    group_nodes,
    missing_nodes,
    select_nodes,
    tolerations,
    why_unreachable,
)
from ..model.config import Config
from ..model.plan import Plan
from ..model.record import Record
from ..model.recorder import Recorder, new_record
from ..preflight.judge import judge_nodes
from .checking import check_cluster
from .groups import describe_site, sweep_group
from .manifests.placement import hardware_of
from .manifests.spec import RUN_LABEL, Hardware, Launch, run_label
from .manifests.template import image
from .monitor.failures import is_failure, refusal
from .monitor.removal import remove
from .monitor.turns import turn
from .probing import Probed, probe
from .qualifying import find_candidates, qualify_group
from .rights import created_kinds

_NO_NODES = new_finding(
    "no-nodes", "No node was selected, so preflight had none to check. Nodes that come later are checked in the sweep."
)


def check(plan: Plan, sweeping: bool = True) -> None:
    """Raise InputError or CannotComplete for whatever would stop the run, and find the nodes to qualify."""
    api = connect(plan.config.kubernetes)
    check_cluster(api, plan, sweeping)
    if plan.config.qualifies and sweeping:
        find_candidates(api, plan)


def preflight(plan: Plan, recorder: Recorder) -> None:
    """Select the nodes, check them all at once, and judge them in groups."""
    with _noting_refusal(recorder):
        api = connect(plan.config.kubernetes, retry=True)
        _remove_earlier_try(api, plan)
        _preflight(api, plan, recorder)


def sweep(plan: Plan, recorder: Recorder) -> None:
    """Sweep each group of the preflight record in turn."""
    api = connect(plan.config.kubernetes, retry=True)
    for group in recorder.record.groups():
        group.complete, group.engine = False, plan.config.sweep.likely_engine
    reasons = [f for f in recorder.record.findings if is_failure(f) or f.code == "step-failed"]
    # Where preflight could not run, it has said why.
    groups = [g for g in recorder.record.groups() if g.facts or not (reasons or any(map(is_failure, g.findings)))]
    if not groups:
        return
    launch = Launch(config=plan.config, run_id=plan.run_id, namespace=api.namespace)
    with _noting_refusal(recorder):
        _remove_earlier_try(api, plan)
        with turn(api, launch, [node for group in groups for node in group.selected_nodes], recorder.apply) as ours:
            for group in groups if ours else ():
                with _noting_refusal(recorder, group):
                    test = qualify_group if plan.config.qualifies else sweep_group
                    test(api, plan, group, partial(recorder.apply, group=group))


@contextmanager
def _noting_refusal(recorder: Recorder, group: Record | None = None) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        recorder.apply(Update(findings=[refusal(str(error))], complete=False), group)


def _remove_earlier_try(api: Api, plan: Plan) -> None:
    """An engine may retry a step that was killed, whose pods still hold the GPUs."""
    remove(api, created_kinds(plan.config), f"{RUN_LABEL}={run_label(plan.run_id)}")


def cleanup(config: Config, run_id: str | None, dry_run: bool = False, secrets_too: bool = False) -> list[str]:
    """Remove what a run left, or with None what any run left. Gives each object as `Kind/name`.

    A launch's Secret goes with its Job. The one that `render` prints has no owner: `secrets_too` removes it if allowed.
    """
    api = connect(config.kubernetes, retry=run_id is not None)
    selector = RUN_LABEL if run_id is None else f"{RUN_LABEL}={run_label(run_id)}"
    # Whatever a run under another launcher made belongs to its Job, and goes with that.
    removed = remove(api, created_kinds(config), selector, dry_run)
    if secrets_too:
        with ignoring(403):
            removed += remove(api, [SECRET], selector, dry_run)
    return removed


def _preflight(api: Api, plan: Plan, recorder: Recorder) -> None:
    config, record = plan.config, recorder.record
    nodes = select_nodes(api, config)
    groups = group_nodes(nodes, config)
    record.other_groups = [new_record(plan) for _ in groups[1:]]
    launch = Launch(
        config=config,
        run_id=plan.run_id,
        namespace=api.namespace,
        hardware=Hardware(gpus=0, arm=hardware_of(nodes, config).arm),
        tolerations=tolerations(config, nodes),
    )
    for group, members in zip(record.groups(), groups, strict=True):
        group.selected_nodes = [node.name for node in members]
        describe_site(group, members, config)
        recorder.apply(Update(software=Software(image=image(launch))), group)
    unknown = sorted(set(config.kubernetes.node_names) - {node.name for node in nodes})
    record.selected_nodes += unknown
    recorder.apply(Update(findings=missing_nodes(unknown, ()) if nodes or unknown else [_NO_NODES]))
    reachable = [node.name for node in nodes if not why_unreachable(node, config)]
    probed = probe(api, launch, plan.job_spec(min_nodes=1), reachable, recorder.apply) if reachable else Probed()
    recorder.apply(Update(findings=probed.findings, evidence=probed.evidence))
    for group, members in zip(record.groups(), groups, strict=True):
        recorder.apply(_judged(members, probed, plan), group)


def _judged(members: Sequence[Node], probed: Probed, plan: Plan) -> Update:
    # Google's and Azure's firmware does not name the instance type.
    facts = [
        dataclasses.replace(
            found, node=node.name, machine_type=node.labels.get(INSTANCE_TYPE_LABEL, found.machine_type)
        )
        for node in members
        if (found := probed.facts.get(node.name))
    ]
    failures = [
        # What befalls every node is the fault of none.
        dataclasses.replace(failure, node=node.name if probed.facts or failure.code == "node-lost" else None)
        for node in members
        if (failure := probed.failures.get(node.name))
    ]
    left_out = [finding for node in members if (finding := why_unreachable(node, plan.config))]
    judged = judge_nodes(facts, plan.policy()) if facts else []
    return Update(facts=facts, findings=[*failures, *left_out, *judged], complete=bool(facts))
