"""What the job measures itself against: floors and baselines, as plain numbers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from ..sweep.series import Series
from .noise import CellBaseline


@dataclass(frozen=True, kw_only=True)
class Setting:
    """Besides the cell key, what two runs of a cluster must share to be compared."""

    machine_type: str | None = None
    span: tuple[str, ...] | None = None  # the topology labels in which the nodes differ
    shared_gpu: bool = False

    def admits(self, other: "Setting") -> bool:
        """What one side does not know is taken to be the same."""
        pairs = ((self.machine_type, other.machine_type), (self.span, other.span))
        return self.shared_gpu == other.shared_gpu and all(a is None or b is None or a == b for a, b in pairs)

    def anywhere(self) -> "Setting":
        """For a node alone, or a pair, which is the same test whatever the rest of its run spanned."""
        return Setting(machine_type=self.machine_type, shared_gpu=self.shared_gpu)


def span_of(topology: Mapping[str, Collection[str]]) -> tuple[str, ...] | None:
    """Which racks a run got is chance; whether it had to leave one is what changes its speed."""
    return tuple(sorted(label for label, values in topology.items() if len(values) > 1)) if topology else None


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """One series of the main sweep."""

    series: Series
    setting: Setting
    by_size: list[CellBaseline]  # smallest size first
    correlation: float


@dataclass(frozen=True, kw_only=True)
class NodeBaseline:
    """One cell of a fixed test, by node."""

    series: Series
    setting: Setting
    size_bytes: int
    by_node: dict[str, CellBaseline]


@dataclass(frozen=True, kw_only=True)
class Limit:
    """A row of the configuration's `floors`, where each field is described."""

    collective: str
    algorithm: str
    size_bytes: int | None
    node_count: int | None
    machine: str | None
    min_busbw_gb_per_s: float | None
    max_time_us: float | None


@dataclass(frozen=True, kw_only=True)
class Reference:
    floors: list[Limit] = field(default_factory=list)
    baselines: list[Baseline] = field(default_factory=list)
    node_baselines: list[NodeBaseline] = field(default_factory=list)
    min_slowdown: float = 0.05
