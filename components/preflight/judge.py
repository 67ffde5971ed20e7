"""Running every check over the facts of some nodes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from ..core.hardware.facts import NodeFacts
from ..core.types.findings import Finding
from ..core.types.policy import Policy
from .clouds import check_efa, check_tcpxo
from .gpus import check_gpus
from .host import check_host
from .kernel_log import check_kernel_log
from .pcie import check_pcie
from .peers import check_peers
from .racks import check_racks
from .rdma import check_rdma
from .settings import check_settings
from .subject import Subject, subjects

_SETTINGS = ("nccl-ib-hca", "nccl-socket-ifname", "setting-misspelt", "setting-harmful")
_CHECKS = (check_gpus, check_kernel_log, check_rdma, check_efa, check_tcpxo, check_pcie, check_host, check_settings)
# What the container needs in order to use the fabric. These say nothing against the node's hardware.
_ACCESS = (
    "rdma-device-node",
    "memlock-limit",
    "roce-gid",
    "efa-provider",
    "net-plugin",
    "tcpxo-interfaces",
    "imex-channel",
)


def judge_nodes(facts: list[NodeFacts], policy: Policy) -> list[Finding]:
    """Give it all the nodes at once: what the configuration and the machine table leave open, the majority decides."""
    judged = subjects(facts, policy)
    findings = [replace(f, node=subject.facts.node) for subject in judged for f in _judge(subject)]
    return settle([*findings, *check_peers(judged), *check_racks(judged)], len(facts), policy)


def _judge(subject: Subject) -> list[Finding]:
    findings = [finding for check in _CHECKS for finding in check(subject)]
    return [_without_peers(finding, subject) for finding in findings] if subject.alone else findings


def _without_peers(finding: Finding, subject: Subject) -> Finding:
    """One machine runs without its fabric. In a container that was given none of it, nothing is wrong at all."""
    if finding.status not in ("warn", "fail") or finding.code not in (*_ACCESS, "setting-harmful", "nccl-ib-hca"):
        return finding
    if finding.code in _ACCESS and subject.ports and all(port.accessible is False for port in subject.ports):
        return replace(finding, status="unknown")
    return replace(finding, status="warn")


def settle(findings: Iterable[Finding], node_count: int, policy: Policy) -> list[Finding]:
    """Apply the site's severities, and say once what is not about any one node.

    That is a pass, and a setting or a lack of access to the fabric that every node has: the run is at fault then, and
    no node is left out for it.
    """
    unique = {(f.node, *_sense(f)): f for f in policy.apply(findings)}.values()
    if node_count == 1:
        return list(unique)
    nodes = Counter(_sense(finding) for finding in unique)
    own, shared = [], {}
    for finding in unique:
        count = nodes[_sense(finding)]
        if finding.node and finding.status == "pass" and not finding.device:
            message = f"{finding.message.removesuffix('.')} (on {count} of {node_count} nodes)."
            shared[_sense(finding)] = replace(finding, node=None, message=message)
        elif count == node_count and finding.code in (*_SETTINGS, *_ACCESS):
            shared[_sense(finding)] = replace(finding, node=None)
        else:
            own.append(finding)
    return [*own, *shared.values()]


def _sense(finding: Finding) -> tuple[str | None, ...]:
    return finding.code, finding.status, finding.device, finding.message
