"""What acceptance holds a node to: absolute floors, and a soak. Node 0 and analysis both ask here."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median

from ..hardware.counters import Snapshot
from ..hardware.topology import NVLINK_OFF
from ..types.cells import Measurement
from ..types.findings import Finding
from ..types.registry import new_finding
from .pairing import ACROSS, ACROSS_ALONE, FLOOR, Trial, pair_of

_WINDOW = 3  # slices of the soak that are judged together, so that one bad moment decides nothing


def best_alone(measurements: Iterable[Measurement]) -> dict[str, float]:
    """By node, its best all-reduce bus bandwidth by itself."""
    best: dict[str, float] = {}
    for m in measurements:
        if m.usable and m.collective == "all_reduce" and len(m.nodes) == 1 and m.busbw_gb_per_s:
            best[m.nodes[0]] = max(m.busbw_gb_per_s, best.get(m.nodes[0], 0.0))
    return best


def best_by_rail(measurements: Iterable[Measurement]) -> dict[str, dict[int, float]]:
    """By node and rail, the bus bandwidth through its NIC with its best partner; 0 if every test failed."""
    best: dict[str, dict[int, float]] = defaultdict(dict)
    cells = list(measurements)
    for m in [m for m in cells if m.variant == NVLINK_OFF] or cells:
        if (
            m.rail is not None
            and m.purpose not in (ACROSS, ACROSS_ALONE)
            and m.status not in ("skipped", "unsupported")
        ):
            for name in m.nodes:
                best[name][m.rail] = max((m.busbw_gb_per_s or 0.0) * m.usable, best[name].get(m.rail, 0.0))
    return dict(best)


def second_chances(best: dict[str, dict[int, float]], floor_gb_per_s: float) -> list[Trial]:
    """One round for the rails under the floor: the slowest node with the fastest, and so on inwards."""
    ranked = sorted(best, key=lambda name: min(best[name].values()))
    pairs = [pair_of(ranked[place], ranked[-1 - place]) for place in range(len(ranked) // 2)]
    return [
        Trial(pair, rail, FLOOR)
        for pair in pairs
        for rail in sorted({rail for name in pair for rail, value in best[name].items() if value < floor_gb_per_s})
    ]


def sag(busbw_gb_per_s: Sequence[float]) -> float:
    """How far the worst stretch of the soak is under its first."""
    levels = [median(busbw_gb_per_s[start : start + _WINDOW]) for start in range(len(busbw_gb_per_s) - _WINDOW + 1)]
    return 1 - min(levels) / levels[0] if levels and levels[0] else 0.0


@dataclass
class Heat:
    """The GPUs of all nodes, over the looks taken during a soak."""

    limit_c: int | None
    hottest_c: dict[tuple[str, str], int] = field(default_factory=dict)
    _too_hot: Counter[tuple[str, str]] = field(default_factory=Counter)
    _slowed: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, node: str, snapshot: Snapshot) -> None:
        for gpu, celsius in snapshot.temperatures_c.items():
            self.hottest_c[node, gpu] = max(celsius, self.hottest_c.get((node, gpu), celsius))
            self._too_hot[node, gpu] += bool(self.limit_c and celsius > self.limit_c)
        self._slowed.update((node, gpu) for gpu in snapshot.slowed)

    def findings(self) -> Iterator[Finding]:
        """Seen once it warns, and seen again it fails."""
        for gpu, times in (self._too_hot | self._slowed).items():
            seen = []
            if self._too_hot[gpu]:
                seen.append(f"reached {self.hottest_c[gpu]} °C, over the limit of {self.limit_c} °C")
            if self._slowed[gpu]:
                seen.append("slowed itself down for heat or power")
            yield new_finding(
                "soak-hot",
                f"In the soak it {', and '.join(seen)}.",
                status="fail" if times > 1 else "warn",
                node=gpu[0],
                device=gpu[1],
            )
