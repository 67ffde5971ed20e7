"""The job spec: all that the nodes are told before a launch.

The small classes are the configuration's sections of the same names, where each field is described.
"""

from dataclasses import dataclass, field

from ..sweep.grid import Grid
from ..thresholds.reference import Reference
from ..types.policy import Policy
from ..types.workloads import Workload


@dataclass(frozen=True)
class Search:
    groups: dict[str, list[str]]
    nvlink_domains: dict[str, list[str]]
    thorough: bool
    min_loss_percent: float


@dataclass(frozen=True)
class Acceptance:
    soak_s: float
    min_node_busbw_gb_per_s: float | None
    min_rail_busbw_gb_per_s: float | None
    max_temperature_c: int | None
    max_soak_loss_percent: float


@dataclass(frozen=True)
class Qualify:
    nodes: list[str]
    dcgm_level: int
    failed_before: list[str] = field(default_factory=list)
    with_peers: bool = True  # false in the launch for long diagnostics, which keep no peer waiting


@dataclass(frozen=True)
class Tuning:
    confirm_s: float
    min_gain_percent: float
    variants: dict[str, dict[str, str]]


@dataclass(frozen=True)
class Command:
    run: list[str]
    timeout_s: float


@dataclass(frozen=True)
class Training:
    steps: int
    batch_size: int


@dataclass(frozen=True)
class NcclTests:
    folder: str | None
    mpirun: str | None
    mpirun_options: list[str]
    options: list[str]


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    run_id: str
    on_kubernetes: bool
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
    locate: str
    search: Search
    acceptance: Acceptance | None  # None under the standard profile
    tuning: Tuning
    command: Command | None
    training: Training | None
    nccl_tests: NcclTests
    replay: Workload | None = None
    scale_replay: bool = False
    only_replay: bool = False
    qualify: Qualify | None = None  # in place of the sweep
    node_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # topology labels, by node
    tier_labels: list[str] = field(default_factory=list)  # which of those name the switches, the nearest first
    fingerprint: str = ""  # on plain hosts: a digest of the configuration and the release, which all must share
