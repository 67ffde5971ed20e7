"""Running every check over the facts of some nodes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from ..core.facts import NodeFacts
from ..core.findings import Finding
from .catalog import GROUPS
from .clouds import check_efa, check_tcpxo
from .gpus import check_gpus
from .host import check_host
from .kernel_log import check_kernel_log
from .pcie import check_pcie
from .peers import check_peers
from .policy import Policy
from .rdma import check_rdma
from .settings import check_settings
from .subject import subjects

_CHECKS = (check_gpus, check_kernel_log, check_rdma, check_efa, check_tcpxo, check_pcie, check_host, check_settings)


def judge_nodes(facts: list[NodeFacts], policy: Policy) -> list[Finding]:
    """Give it all the nodes at once: what the configuration and the machine table leave open, the majority decides."""
    judged = subjects(facts, policy)
    findings = [replace(f, node=subject.facts.node) for subject in judged for check in _CHECKS for f in check(subject)]
    return settle([*findings, *check_peers(judged)], len(facts), policy)


def settle(findings: Iterable[Finding], node_count: int, policy: Policy) -> list[Finding]:
    """Apply the site's severities, and say once what is not about any one node.

    That is a pass, and a setting that is wrong on every node: the run is at fault then, and no node is left out for it.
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
        elif count == node_count and finding.code in GROUPS["Settings"]:
            shared[_sense(finding)] = replace(finding, node=None)
        else:
            own.append(finding)
    return [*own, *shared.values()]


def _sense(finding: Finding) -> tuple[str | None, ...]:
    return finding.code, finding.status, finding.device, finding.message
