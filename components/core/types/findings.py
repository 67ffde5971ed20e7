"""What a check or a judgement says, and the text that backs it."""

from dataclasses import dataclass, field
from typing import Literal

FindingStatus = Literal["pass", "warn", "fail", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """`message` says what was seen and what was expected, and `fix` what to do.

    The message does not repeat `node`, so that a report can fold a fault that many nodes share into one line.
    """

    code: str  # stable: alerts match on it
    status: FindingStatus
    node: str | None = None
    device: str | None = None
    message: str
    fix: str | None = None
    evidence: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """A longer text that outlives cleanup: a log excerpt, rendered objects, raw output."""

    name: str
    node: str | None = None
    text: str
