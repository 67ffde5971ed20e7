"""Checking each node from inside the sweep's own pods: before the sweep, and for what changed during it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from ...core.hardware.counters import UNANSWERED, Snapshot
from ...core.hardware.facts import KernelEvent, NodeFacts
from ...core.protocol.updates import Update
from ...core.types.codec import decode, encode
from ...core.types.findings import Finding
from ...core.types.registry import new_finding
from ...core.types.software import Software
from ...preflight.counters import check_growth
from ...preflight.judge import judge_nodes, settle
from ...preflight.kernel_log import check_kernel_log
from ...preflight.settings import check_rank_settings
from ...preflight.subject import subjects
from ..agent.host import Host
from ..coordinator.workers import Workers
from ..probes.gather import gather_facts
from ..probes.kernel_log import read_kernel_events
from ..probes.snapshot import take_snapshot
from .active_tests import exercise_gpus, reduce_inside_nodes

_FIRST_SNAPSHOT = "counters.json"
_GATHER_S = 200.0  # beyond the probes' own limits
# A preflight pod may be given the rights for these, which the sweep's pods lack. Its word on them stands.
_PREFLIGHT_SEES_BETTER = ("gpu-xid", "pcie-acs")
_INSTANCE_TYPE = "node.kubernetes.io/instance-type"


@dataclass(frozen=True, kw_only=True)
class Changes:
    before: Snapshot
    after: Snapshot
    kernel_events: list[KernelEvent] | None


async def check_nodes(workers: Workers) -> None:
    workers.announce("checking nodes")
    # No rank has taken its GPU yet, so any process that NVML shows is someone else's.
    answers = await workers.on_nodes(_look, timeout_s=_GATHER_S)
    nodes = [node for node in workers.nodes if not node.lost]
    for node in nodes:
        facts = answers.get(node.name) or NodeFacts(node=node.name, timed_out=["its state"])
        node.facts = replace(facts, node=node.name, machine_type=node.labels.get(_INSTANCE_TYPE) or facts.machine_type)
    findings = judge_nodes(_facts(workers), workers.job_spec.policy) + _rank_settings(workers) + _unused_gpus(workers)
    withdrawn = []
    if workers.job_spec.on_kubernetes:
        withdrawn = _answered(workers, findings)
        findings = [f for f in findings if f.status != "unknown" or f.code not in _PREFLIGHT_SEES_BETTER]
    _exclude(workers, findings)
    try:
        if workers.backend == "nccl" and workers.engine != "nccl-tests":
            for test in (exercise_gpus, reduce_inside_nodes):
                results = settle(await test(workers), len(workers.nodes), workers.job_spec.policy)
                _exclude(workers, results)
                findings += results
    finally:  # whatever stops the tests, what was read is kept
        checked = [node.facts for node in nodes if node.facts]
        swept = next(iter(_facts(workers) or checked), None)
        software = Software(driver=swept.driver, gpu=swept.gpu_model) if swept and workers.backend == "nccl" else None
        workers.publish(Update(facts=checked, findings=findings, withdrawn=withdrawn, software=software))


async def judge_counters(workers: Workers) -> None:
    nodes = [node for node in workers.nodes if node.facts and not node.lost]
    changes = await workers.on_nodes(_changes, nodes=nodes, timeout_s=60)
    peer_gone = any(node.lost for node in workers.everyone) or any(
        f.code == "rank-out-of-memory" for f in workers.findings
    )
    findings = []
    for subject in subjects([node.facts for node in nodes if node.facts], workers.job_spec.policy):
        if change := changes.get(subject.facts.node):
            new = [event for event in change.kernel_events or [] if event not in (subject.facts.kernel_events or [])]
            logged = check_kernel_log(replace(subject, facts=replace(subject.facts, kernel_events=new)))
            after = _without_unanswered(change.after) if peer_gone else change.after
            seen = [*check_growth(subject, change.before, after), *(f for f in logged if f.evidence)]
            findings += [replace(finding, node=subject.facts.node) for finding in seen]
    if findings:
        workers.publish(Update(findings=settle(findings, len(nodes), workers.job_spec.policy)))


def _without_unanswered(snapshot: Snapshot) -> Snapshot:
    counters = {
        device: {name: count for name, count in counts.items() if name not in UNANSWERED}
        for device, counts in snapshot.counters.items()
    }
    return replace(snapshot, counters=counters)


def _facts(workers: Workers) -> list[NodeFacts]:
    return [node.facts for node in workers.nodes if node.facts]


def _exclude(workers: Workers, findings: list[Finding]) -> None:
    failed = {finding.node for finding in findings if finding.status == "fail"}
    for node in workers.nodes:
        if node.name in failed:
            workers.exclude(node)


def _rank_settings(workers: Workers) -> list[Finding]:
    policy, rank_env = workers.job_spec.policy, workers.job_spec.rank_env
    judged = subjects(_facts(workers), policy) if rank_env else []
    return settle((finding for one in judged for finding in check_rank_settings(one, rank_env)), len(judged), policy)


def _unused_gpus(workers: Workers) -> list[Finding]:
    if workers.backend != "gloo" or workers.job_spec.grid.backend != "auto":
        return []
    idle = [
        node.name
        for node in workers.nodes
        if node.gpus or (node.facts and (node.facts.gpus or (node.facts.nvml_error and node.facts.gpu_count)))
    ]
    # The ranks could use a GPU on no node at all, so the image is the likely cause, and no node is blamed.
    message = "The ranks cannot use the nodes' GPUs, so the sweep ran gloo on CPUs; expected NCCL."
    return workers.job_spec.policy.apply([new_finding("gpu-unused", message, nodes=idle)] if idle else [])


def _answered(workers: Workers, findings: list[Finding]) -> list[Finding]:
    """What a preflight pod may have had to leave unknown, and these pods could see."""
    blind = judge_nodes([NodeFacts(node="", in_sweep=False)], workers.job_spec.policy)
    still = {(finding.node, finding.code) for finding in findings if finding.status == "unknown"}
    return [
        replace(finding, node=facts.node, fix=None)
        for facts in _facts(workers)
        for finding in blind
        if finding.status == "unknown" and (facts.node, finding.code) not in still
    ]


def _look(host: Host) -> NodeFacts:
    facts = gather_facts(host.name, Path("/"), host.environment, in_sweep=True)
    (host.folder / _FIRST_SNAPSHOT).write_text(json.dumps(take_snapshot(), default=encode))
    return facts


def _changes(host: Host) -> Changes:
    first = host.folder / _FIRST_SNAPSHOT
    before = decode(Snapshot, json.loads(first.read_text())) if first.exists() else Snapshot()
    return Changes(before=before, after=take_snapshot(), kernel_events=read_kernel_events(Path("/")))
