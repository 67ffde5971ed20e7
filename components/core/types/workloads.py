"""What a run can carry besides the sweep: the site's own command, and a short training check."""

from dataclasses import dataclass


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
