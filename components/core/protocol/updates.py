"""What nodes tell the process that follows them. A record is the sum of its updates."""

from dataclasses import dataclass, field

from ..hardware.facts import NodeFacts
from ..types.cells import Backend, Engine, Measurement, Section
from ..types.findings import Evidence, Finding
from ..types.software import Software
from ..types.workloads import CommandResult, Replayed, StepTime, TrainingResult


@dataclass(frozen=True, kw_only=True)
class Participants:
    """Who takes part in the main sweep."""

    backend: Backend
    engine: Engine
    nodes: list[str]
    ranks: int
    planned_cells: int
    shared_gpu: bool = False


@dataclass(frozen=True, kw_only=True)
class Progress:
    phase: str
    done: int = 0
    total: int | None = None
    left_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class Update:
    participants: Participants | None = None
    software: Software | None = None  # fields that are set replace the record's
    facts: list[NodeFacts] = field(default_factory=list)  # replace the same node's earlier facts
    places: dict[str, dict[str, str]] = field(default_factory=dict)  # by node, its NVLink domain and switch tiers
    findings: list[Finding] = field(default_factory=list)
    withdrawn: list[Finding] = field(default_factory=list)  # earlier findings that a closer look has replaced
    measurements: dict[Section, list[Measurement]] = field(default_factory=dict)
    evidence: list[Evidence] = field(default_factory=list)
    commands: list[CommandResult] = field(default_factory=list)
    training: TrainingResult | None = None
    workload: list[Replayed] = field(default_factory=list)
    step_times: list[StepTime] = field(default_factory=list)
    progress: Progress | None = None
    complete: bool | None = None  # set in the last update: whether all that was planned was reached
