"""Qualifying on Kubernetes: finding the candidates, and launching them with two borrowed peers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from ..core.hardware.topology import NVLINK_LABEL, domains
from ..core.locate.qualifying import PEERS
from ..core.protocol.updates import Update
from ..core.types.registry import new_finding
from ..kube.api import Api
from ..kube.kinds import NODE, PRIORITY_CLASS
from ..kube.nodes import (
    BLAMED_LABEL,
    Node,
    group_key,
    group_nodes,
    label_selector,
    parse_node,
    select_nodes,
    tolerations,
    why_unreachable,
)
from ..model.config import Config
from ..model.errors import InputError
from ..model.plan import Plan
from ..model.record import Record
from .groups import Tell, group_launch, note_unused_gpus, run_job, usable_nodes, with_fabric
from .manifests.placement import among, non_preempting_class, preferring

_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_COMES_AND_GOES = re.compile(r"Gpu(Matmul|Copy|Xid|Ecc|Slowdown|Temperature)|Dcgm|NodeAllReduce|\w+Counters|Rank\w+")
_OFFERED = 80  # peers at a time: the scheduler stops looking at 100 nodes that fit, and must see the candidates


def find_candidates(api: Api, plan: Plan) -> None:
    """Put them in the plan, whose later steps then select only these."""
    config, settings, pool = plan.config, plan.config.qualify, plan.config.kubernetes.node_names
    nodes = {node.name: node for node in map(parse_node, api.items(NODE, labelSelector=label_selector(config)))}
    if unknown := [name for name in settings.nodes if name not in nodes]:
        raise InputError(f'--node "{unknown[0]}": the cluster has no such node, or none that matches the node selector')
    due = [
        node
        for node in sorted(nodes.values(), key=_tested_at)
        if any(taint["key"] == settings.taint for taint in node.taints) and (not pool or node.name in pool)
        if not _has_failed(node) or _may_retest(node, plan.started_at - timedelta(seconds=settings.retest_s))
    ]
    names = list(dict.fromkeys(settings.nodes)) or [node.name for node in due[: settings.max_nodes]]
    plan.qualifying.pool, plan.qualifying.boots = pool, {name: nodes[name].boot for name in names}
    plan.qualifying.failed_before = [name for name in names if _has_failed(nodes[name])]
    # NVLink is tested with peers of the same rack.
    racks = [NVLINK_LABEL] * bool(domains({name: node.labels for name, node in nodes.items()}))
    config = config.model_copy(update={"qualify": settings.model_copy(update={"nodes": names})})
    plan.config = _selecting(config, node_names=names, group_by=[*config.kubernetes.group_by, *racks])


def _selecting(config: Config, **settings: list[str]) -> Config:
    return config.model_copy(update={"kubernetes": config.kubernetes.model_copy(update=settings)})


def _has_failed(node: Node) -> bool:
    return node.qualified.get("status") == "False"


def _may_retest(node: Node, before: datetime) -> bool:
    """A cable is fixed without a reboot. A fault that comes and goes would pass sooner or later, by luck."""
    needs_repair = _COMES_AND_GOES.fullmatch(node.qualified.get("reason", ""))
    return _tested_at(node) <= before and not (needs_repair and node.boot in node.qualified.get("message", ""))


def _tested_at(node: Node) -> datetime:
    return datetime.fromisoformat(at) if (at := node.qualified.get("lastHeartbeatTime")) else _LONG_AGO


def qualify_group(api: Api, plan: Plan, group: Record, tell: Tell) -> None:
    plan = with_fabric(plan, group.site.fabric)
    config = plan.config
    members = [node for node in select_nodes(api, config) if node.name in group.selected_nodes]
    candidates = group_nodes(members, config)[0]
    peers = _peers(api, plan, candidates[0]) if candidates else []
    # The peers' devices are the measure of the candidates', and no job of the site's gives way for a test.
    launch = replace(
        group_launch(api, plan, [*candidates, *peers], tell),
        tolerations=tolerations(config, [*candidates, *peers]),
        priority_class=non_preempting_class(list(api.items(PRIORITY_CLASS))),
    )
    passed = usable_nodes(launch, [*candidates, *peers], group, tell, unchecked=peers)
    candidates, peers = ([node for node in nodes if node in passed] for nodes in (candidates, peers))

    def run(nodes: Sequence[Node], size: int, minimum: int, **settings: object) -> None:
        sized = replace(among(launch, nodes, {}), size=size, minimum=minimum)
        group.complete = False
        run_job(api, plan, preferring(sized, candidates), nodes, tell, settings)
        note_unused_gpus(plan, launch, group, tell)

    level = config.qualify.dcgm_level
    if candidates and level > 1:
        run(candidates, len(candidates), 1, with_peers=False)
        failed = {finding.node for finding in group.findings if finding.status == "fail"}
        candidates, level = (
            [node for node in candidates if node.name in set(group.nodes) - failed and group.complete],
            0,
        )
    if not candidates:
        return
    problem = f"The cluster has {len(peers)} of the {PEERS} peers needed: healthy nodes of the same kind, in service."
    for start in range(0, len(peers) - 1, _OFFERED):
        run([*candidates, *peers[start : start + _OFFERED]], len(candidates) + PEERS, 1 + PEERS, dcgm_level=level)
        if not (busy := [finding for finding in group.findings if finding.code in ("no-capacity", "no-peers")]):
            return
        tell(Update(withdrawn=busy))
        problem = f"It or its peers are busy. {busy[0].message}"
    tell(Update(findings=[new_finding("no-peers", problem)]))


def _peers(api: Api, plan: Plan, candidate: Node) -> list[Node]:
    """Nodes like the candidate that passed lately, the latest first. The scheduler will know which are idle.

    Until two have passed, as on a new installation, any node in service will do: the launch checks each peer too.
    """
    config = _selecting(plan.config, node_names=plan.qualifying.pool).model_copy(update={"profile": "standard"})

    def passed_at(node: Node) -> datetime:
        qualified = _tested_at(node) if node.qualified.get("status") == "True" else _LONG_AGO
        return max(qualified, plan.qualifying.last_passed.get(node.name, _LONG_AGO))

    in_service = [
        node
        for node in select_nodes(api, config)
        if node.name not in (*config.qualify.nodes, *plan.qualifying.last_failed) and not why_unreachable(node, config)
        if BLAMED_LABEL not in node.labels and not _has_failed(node)
        if all(taint["key"] != config.qualify.taint for taint in node.taints)
    ]
    alike = [node for node in in_service if group_key(node, config) == group_key(candidate, config)]
    lately = [
        node for node in alike if plan.started_at - passed_at(node) < timedelta(seconds=config.qualify.peer_age_s)
    ]
    return sorted(lately if len(lately) >= PEERS else alike, key=passed_at, reverse=True)
