"""What a run can carry besides the sweep: the site's own command, a training check, and a job's replay."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class CommandResult:
    node: str
    exit_status: int | None  # None if it was ended at its time limit
    duration_s: float
    output: str  # its last lines


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    node_count: int
    ranks: int
    batch_size: int  # for each rank
    steps: int
    samples_per_s: float
    one_node_samples_per_s: float
    scaling_efficiency: float  # samples_per_s over node_count times one_node_samples_per_s


@dataclass(frozen=True, kw_only=True)
class JobCall:
    """A call that some process groups of a job make side by side. `config/workloads.py` describes the fields."""

    collective: str
    size_bytes: int
    dtype: str
    calls: int
    groups: str
    sent_bytes: list[int]
    received_bytes: list[int]


@dataclass(frozen=True, kw_only=True)
class Workload:
    ranks: int
    groups: dict[str, list[list[int]]]
    collectives: list[JobCall]


@dataclass(frozen=True, kw_only=True)
class Replayed:
    collective: str
    size_bytes: int
    dtype: str | None = None
    ranks: int  # of each group
    calls: int  # in one training step
    time_us: float | None  # of one call; None if it could not be measured
    groups: str = ""  # their name in the workload
    side_by_side: int = 1
    node_count: int | None = None  # of each group
    uneven: bool = False
    algorithm: str | None = None  # that NCCL ran
    busbw_gb_per_s: float | None = None
    ceiling_gb_per_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class StepTime:
    """The communication of one training step, on the rank that has the most, under some settings."""

    name: str  # `default`, a variant, or `forced` for the algorithms and protocols below
    times_us: list[float]  # one for each pass
    forced: dict[str, list[str]] = field(default_factory=dict)  # by collective, its algorithm and protocol
    alternated_us: list[float] = field(default_factory=list)  # the default's, in turn with these
