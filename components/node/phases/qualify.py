"""Qualifying, in place of the sweep: diagnostics on each candidate, and its rails against two peers."""

import dataclasses

from ...core.locate.blame import Background, blame, over_nvlink
from ...core.locate.pairing import Layout, pair_of
from ...core.locate.qualifying import PEERS, against_peers
from ...core.locate.search import Fault, Outcome
from ...core.protocol.job_spec import Qualify
from ...core.protocol.updates import Update
from ...core.types.findings import Finding
from ...core.types.formatting import bandwidth, counted
from ...core.types.registry import new_finding
from ..coordinator.members import Node
from ..coordinator.pair_tests import PairTests
from ..coordinator.workers import Workers
from .locate import plain_layout, run_rounds
from .sweep import publish_participants
from .vendor_tools import explain_rail, run_dcgm


async def qualify(workers: Workers) -> None:
    settings = workers.job_spec.qualify
    assert settings
    publish_participants(workers, 0)
    candidates = [node for node in workers.nodes if node.name in settings.nodes]
    peers = [node for node in workers.nodes if node not in candidates][:PEERS]
    if settings.dcgm_level:
        await run_dcgm(workers, candidates, settings.dcgm_level)
    if not settings.with_peers or not candidates:
        return
    if len(peers) < PEERS:
        message = f"Only {len(peers)} of the {PEERS} peers needed came and passed their checks."
        workers.publish(Update(findings=[new_finding("no-peers", message)]))
        return
    racks = workers.racks([*candidates, *peers])
    findings = await _test(workers, settings, candidates, peers, PairTests(workers, nvlink_off=bool(racks)), True)
    for rack, members in racks.items():
        near = [node for node in candidates if node in members and {*peers} <= {*members}]
        inside = await _test(workers, settings, near, peers, PairTests(workers), False) if near else []
        findings += [over_nvlink(finding, rack) for finding in inside if finding.status != "pass"]
    workers.publish(Update(findings=workers.job_spec.policy.apply(findings)))


async def _test(
    workers: Workers, settings: Qualify, candidates: list[Node], peers: list[Node], tests: PairTests, by_nics: bool
) -> list[Finding]:
    layout, pair = plain_layout(workers, [*candidates, *peers]), pair_of(*(peer.name for peer in peers))
    outcome = await run_rounds(workers, against_peers(layout, pair, settings.failed_before), tests)
    findings = []
    for node in candidates:
        faults = [fault for fault in outcome.faults if fault.names == (node.name,)]
        if faults:
            findings += await _blame(workers, layout, tests, faults, peers if by_nics else [])
        elif node.name in outcome.undecided or node.ranks > layout.rails:
            message = f"Its tests with {' and '.join(pair)} were unsteady, or the peers' own tests failed."
            findings.append(new_finding("rails", message, status="unknown", node=node.name))
        else:
            message = (
                f"On {counted(layout.rails, 'rail')} it keeps up with {' and '.join(pair)}, "
                f"which get {bandwidth(outcome.usual_gb_per_s)} with each other."
            )
            findings.append(new_finding("rails", message, node=node.name))
    return findings


async def _blame(
    workers: Workers, layout: Layout, tests: PairTests, faults: list[Fault], peers: list[Node]
) -> list[Finding]:
    """perftest, with `peers`, looks at the slowest rail."""
    (node,) = (node for node in workers.nodes if faults[0].names == (node.name,))
    views = {(node.name, fault.rail): await tests.view(node.name, fault.rail) for fault in faults}
    background = Background(views=views, failures=tests.failures, findings=workers.findings)
    findings = blame(layout, Outcome(faults=faults), background)
    worst = min(faults, key=lambda fault: fault.gb_per_s)
    ends = [(end, nics[0]) for end in (node, *peers) if len(nics := (await tests.view(end.name, worst.rail)).nics) == 1]
    if len(ends) <= PEERS or not (
        lines := await explain_rail(ends[0], ends[1], ends[2], worst.rail, layout.min_slowdown)
    ):
        return findings
    return [
        dataclasses.replace(f, message=f"{f.message} {lines[0]}", evidence=[*f.evidence, *lines[1:]])
        if f.device in (None, ends[0][1])
        else f
        for f in findings
    ]
