"""What the gang measures itself against: floors and baselines, as plain numbers."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Reference:
    pass
