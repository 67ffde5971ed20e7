"""All that node 0 is told before a launch. It needs nothing else to decide what the gang does."""

from dataclasses import dataclass, field
from typing import Any

from ..sweep.grid import Grid
from ..thresholds.reference import Reference
from ..types.policy import Policy


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    run_id: str
    fabric: str
    grid: Grid
    env: dict[str, str]  # for every rank
    rank_env: list[dict[str, str]]  # by local rank
    min_nodes: int
    join_timeout_s: float  # for the minimum to arrive
    straggler_wait_s: float  # for the rest, after that
    deadline_s: float
    policy: Policy
    reference: Reference
    # The configuration's sections of these names, as JSON; each phase decodes its own.
    sections: dict[str, Any]
    node_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # topology labels, by node
    fingerprint: str = ""  # on plain hosts: a digest of the configuration and the release, which all must share
