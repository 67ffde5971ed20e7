"""What a check or a judgement says, and the text that backs it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

FindingStatus = Literal["pass", "warn", "fail", "unknown", "note"]  # only `lint` gives notes


@dataclass(frozen=True, kw_only=True)
class Finding:
    """`message` says what was seen and what was expected, and `fix` what to do.

    The message does not list its nodes, so that a report can merge a fault that many nodes share into one line.
    """

    code: str  # stable: alerts match on it
    status: FindingStatus
    node: str | None = None
    nodes: list[str] = field(default_factory=list)  # if it is about several, and blames none of them alone
    device: str | None = None
    rank: int | None = None  # of a user's job
    message: str
    fix: str | None = None
    evidence: list[str] = field(default_factory=list)

    @property
    def all_nodes(self) -> list[str]:
        return [self.node] if self.node else self.nodes


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """A longer text that outlives cleanup: a log excerpt, rendered objects, raw output."""

    name: str
    node: str | None = None
    text: str


def about(nodes: Sequence[str]) -> dict[str, Any]:
    """The `node` of a finding about one, or the `nodes` of a finding about several."""
    return {"node": nodes[0]} if len(nodes) == 1 else {"nodes": list(nodes)}
