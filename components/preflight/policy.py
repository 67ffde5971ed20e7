"""What the checks expect, and how much each one counts."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Policy:
    fabric: str
