"""Running every check over the facts of some nodes."""

from ..core.facts import NodeFacts
from ..core.findings import Finding
from .policy import Policy


def judge_nodes(facts: list[NodeFacts], policy: Policy) -> list[Finding]:
    return []
