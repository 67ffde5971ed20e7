"""All of one node's facts."""

from collections.abc import Mapping
from pathlib import Path

from ...core.facts import NodeFacts


def gather_facts(node: str, root: Path, environment: Mapping[str, str], *, in_sweep: bool) -> NodeFacts:
    """`root` holds sys/, proc/ and dev/. `in_sweep` is false in a preflight pod, which is given no devices."""
    return NodeFacts(node=node)
