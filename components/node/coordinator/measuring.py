"""The interface of a benchmark, and the one that measures in the ranks."""

import dataclasses
import statistics
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...core.nccl_log.signatures import signature_code
from ...core.nccl_log.tuning_log import Choice, choice_environment, too_old_for, with_choice
from ...core.sweep.pacing import DEPTHS, Pace, batch_size, direct_pace, rounds_wanted, warm_up_bytes
from ...core.types.cells import Backend, Cell, CellStatus, Engine, Measurement, Splits, Timing
from ...core.types.codec import decode, encode
from ...core.types.collectives import COLLECTIVES, bandwidths_gb_per_s, footprint_bytes, has_defined_result
from ...core.types.formatting import format_size
from ..agent.ras import ask_ras
from .process_group import GroupFailure, Member, ProcessGroup

MAX_FAILURES_IN_A_ROW = 3
_BEYOND_CACHE_BYTES = 512 << 20  # operations move through at least this much, several times any GPU's L2 cache
# NCCL connects all of an algorithm's channels at its first use. NVLS may leave that to a later size.
_CONNECTED_AT_ONCE = ("ring", "tree")
_REFUSALS = {
    "unsupported-algorithm": "NCCL has no such algorithm and protocol for this collective on this hardware",
    "setting-forbidden": "the site's configuration checker forbids this setting",
}


@dataclass(frozen=True, kw_only=True)
class Method:
    backend: Backend
    engine: Engine
    timing: Timing
    depth: str
    timeout_s: float
    nccl_version: str | None
    variant: str | None
    variables: dict[str, str]  # the variant's
    enforced: dict[str, str] = dataclasses.field(default_factory=dict)
    main_sweep: bool = False
    splits: Mapping[Cell, Splits] = dataclasses.field(default_factory=dict)  # of the all-to-alls that are uneven


@dataclass(frozen=True)
class Outcome:
    measurement: Measurement
    failure: GroupFailure | None = None
    wrong: list[tuple[Member, int]] = dataclasses.field(default_factory=list)
    ras: str = ""  # what NCCL's RAS said of a hang


class Benchmark(ABC):
    """Measures cells on one process group."""

    def __init__(self, group: ProcessGroup, method: Method) -> None:
        self._group, self._method, self._ranks = group, method, group.size

    @abstractmethod
    def run(self, cells: list[Cell]) -> AsyncIterator[Outcome]:
        """One outcome for each cell. Stops early after MAX_FAILURES_IN_A_ROW failures."""

    def _cannot_measure(self, cell: Cell, nccl_version: str | None) -> Measurement | None:
        if reason := too_old_for(cell.algorithm, nccl_version):
            return self._without_figures(cell, "unsupported", reason)
        if forbidden := self._forbidden(cell):
            return forbidden
        if self._ranks == 1 and (cell.in_place or cell.collective == "sendrecv"):
            return self._without_figures(cell, "skipped", "on one rank it moves no data")
        return None

    def _forbidden(self, cell: Cell) -> Measurement | None:
        for name, value in (self._method.variables | choice_environment(cell.algorithm, cell.protocol)).items():
            if (enforced := self._method.enforced.get(name, value)) != value:
                reason = f"the site's configuration checker enforces {name}={enforced}"
                return self._without_figures(cell, "unsupported", reason)
        return None

    def _without_figures(self, cell: Cell, status: CellStatus, reason: str | None) -> Measurement:
        return Measurement(**encode(cell), status=status, reason=reason, ranks=self._ranks)


class RankBenchmark(Benchmark):
    def __init__(self, group: ProcessGroup, method: Method) -> None:
        super().__init__(group, method)
        self._room_bytes: int | None = None  # None while there are no ranks
        self._arena_bytes = 0
        self._joined: tuple[str, str] | None = None
        self._refused: dict[Cell, str] = {}  # by series
        self._last: dict[Cell, tuple[int, float]] = {}  # by series: size and time
        self._run_here: dict[Cell, dict[int, float]] = {}  # on this communicator, by series: each size's time

    async def run(self, cells: list[Cell]) -> AsyncIterator[Outcome]:
        failures = 0
        for cell in cells:
            try:
                outcome = await self._attempt(cell, cells)
            except GroupFailure as failure:
                outcome = await self._recover(cell, failure)
            yield outcome
            if outcome.failure or outcome.measurement.status == "ok":
                failures = failures + 1 if outcome.failure else 0
            if failures == MAX_FAILURES_IN_A_ROW:
                break
        await self._leave()

    async def _attempt(self, cell: Cell, cells: list[Cell]) -> Outcome:
        group, method, ranks = self._group, self._method, self._ranks
        if reason := self._refused.get(_series(cell)):
            return Outcome(self._without_figures(cell, "unsupported", reason))
        if unmeasured := self._cannot_measure(cell, method.nccl_version):
            return Outcome(unmeasured)
        if self._room_bytes is None:
            self._room_bytes = min(await group.start(method.variant, method.variables))
            least = _BEYOND_CACHE_BYTES if method.backend == "nccl" else 0
            fitting = [c.size_bytes for c in cells if footprint_bytes(c, ranks) <= self._room_bytes]
            self._arena_bytes = min(max(2 * max(fitting, default=0), least), self._room_bytes)
        if (needed := footprint_bytes(cell, ranks)) > self._room_bytes:
            reason = f"it needs {format_size(needed)} of memory, more than a rank has free"
            return Outcome(self._without_figures(cell, "skipped", reason))
        if self._joined != (choice := (cell.algorithm, cell.protocol)):
            await self._leave()
            await group.start(method.variant, method.variables)
            self._joined, self._run_here = choice, {}
            await group.join(choice_environment(*choice), method.timeout_s)
        return await self._measure(cell)

    async def _measure(self, cell: Cell) -> Outcome:
        depth, earlier_us = DEPTHS[self._method.depth], self._run_here.setdefault(_series(cell), {})
        layout: dict[str, Any] = {"cell": cell, "arena_bytes": self._arena_bytes}
        layout |= {"splits": self._method.splits[cell]} if cell in self._method.splits else {}
        time_us = await self._upper_bound(cell, layout)
        traits = COLLECTIVES[cell.collective]
        wrong, pace, connected = [0] * len(self._group.members), Pace("", 0), 0
        # Again if the bound was far out and the batches too short, or if NCCL had to connect in the middle.
        while (wanted := self._pace(time_us, cell)).batch > 2 * pace.batch or connected == 1:
            pace = wanted
            # Only a warm-up of the full size fills the chain from or to a root.
            lines_up = not traits.rooted if pace.timer == "marks" else traits.waits_for_all and pace.timer != "loop"
            warm_up = warm_up_bytes(cell.size_bytes, earlier_us) if lines_up else None
            how = {**layout, **pace._asdict(), "warm_up_bytes": warm_up}
            replies = await self._call("cell:check_and_sample", time_us * pace.batch * (1 + pace.samples), **how)
            wrong = [max(count, reply["wrong"]) for count, reply in zip(wrong, replies, strict=True)]
            times_us = [reply["times_us"] for reply in replies]
            time_us = statistics.median(_samples(cell, pace, times_us))
            connected += bool(connected) or any(reply["connected"] for reply in replies)
        while rounds := rounds_wanted(depth, _samples(cell, pace, times_us), pace):
            round_us = time_us * pace.batch * (1 + pace.samples)
            added = await self._call("cell:sample", round_us * rounds, batch=pace.batch, rounds=rounds)
            times_us = [old + new for old, new in zip(times_us, added, strict=True)]
        earlier_us[cell.size_bytes] = statistics.median(_samples(cell, pace, times_us))
        self._last[_series(cell)] = cell.size_bytes, earlier_us[cell.size_bytes]
        measurement = self._with_figures(cell, times_us, pace, sum(wrong))
        if pace.timer == "host":
            measurement = dataclasses.replace(measurement, cpu_wait=max(await self._call("cell:cpu_wait", 0)))
        return Outcome(
            with_choice(measurement, decode(list[Choice], replies[0]["choices"])),
            wrong=[(member, count) for member, count in zip(self._group.members, wrong, strict=True) if count],
        )

    def _pace(self, time_us: float, cell: Cell) -> Pace:
        if self._method.timing != "eager":
            return Pace(self._method.timing, batch_size(time_us))
        if self._method.engine != "nccl":
            return Pace("held", batch_size(time_us))
        return direct_pace(time_us, COLLECTIVES[cell.collective].rooted, cell.size_bytes)

    async def _upper_bound(self, cell: Cell, layout: dict[str, Any]) -> float:
        """NCCL connects, or refuses, in a first operation, and neither should happen in a capture or a sample."""
        guess_us = self._extrapolate(cell)
        connected = cell.algorithm in _CONNECTED_AT_ONCE and self._run_here[_series(cell)]
        repeatable = self._method.engine == "nccl" and self._method.timing == "eager"  # a round in which it connects
        if guess_us and (connected or repeatable or self._method.backend == "gloo"):
            return guess_us
        tried_us = await self._call("cell:try_once", guess_us or 0, **layout)
        return guess_us or statistics.fmean(tried_us)

    async def _call(self, function: str, expected_us: float, **arguments: Any) -> list[Any]:
        """A large message on a slow link is not a hang: the limit grows with what the operations should take."""
        return await self._group.call(function, self._method.timeout_s + 2 * expected_us / 1e6, **arguments)

    def _extrapolate(self, cell: Cell) -> float | None:
        """At most this long, going by the last size."""
        size_bytes, time_us = self._last.get(_series(cell), (0, 0.0))
        growth = cell.size_bytes / size_bytes if size_bytes else None
        return time_us * max(1.0, growth) if growth and growth <= 16 else None

    async def _recover(self, cell: Cell, failure: GroupFailure) -> Outcome:
        reason, ras = _refusal(failure), ""
        if failure.timed_out and self._method.main_sweep and self._method.backend == "nccl":
            ras = await self._group.members[0].node.call(ask_ras)  # while the ranks live
        if reason and all(answer.state == "raised" for answer in failure.answers):
            await self._leave()
        else:
            await self._group.kill()
            self._joined = self._room_bytes = None
        if reason:
            self._refused[_series(cell)] = reason
            return Outcome(self._without_figures(cell, "unsupported", reason))
        failed = self._without_figures(cell, "timeout" if failure.timed_out else "error", str(failure))
        return Outcome(failed, failure, ras=ras)

    async def _leave(self) -> None:
        if self._joined:
            self._joined = None
            await self._group.leave(self._method.timeout_s)

    def _with_figures(self, cell: Cell, times_us: list[list[float]], pace: Pace, wrong: int) -> Measurement:
        samples, by_rank = _samples(cell, pace, times_us), [statistics.fmean(of_rank) for of_rank in times_us]
        # A sample of the loop is one run of nccl-tests, and the median is the typical one.
        time_us = statistics.median(samples) if pace.timer == "loop" else statistics.fmean(samples)
        slowest = by_rank.index(max(by_rank))
        algbw, busbw = bandwidths_gb_per_s(cell.collective, cell.size_bytes, time_us, self._ranks)
        figures = {
            "time_us": time_us,
            "algbw_gb_per_s": algbw,
            "busbw_gb_per_s": busbw,
            "time_min_us": min(samples),
            "time_max_us": max(samples),
            "time_stdev_us": statistics.stdev(samples),
            "slowest_time_us": by_rank[slowest],
        }
        rounded: dict[str, Any] = {name: float(f"{value:.6g}") for name, value in figures.items()}
        return dataclasses.replace(
            self._without_figures(cell, "ok", None),
            **rounded,
            timing=self._method.timing,
            wrong=wrong if has_defined_result(cell) and cell not in self._method.splits else None,
            samples=len(samples),
            iterations=len(samples) * pace.batch,
            slowest_rank=slowest,
            slowest_node=self._group.members[slowest].node.name,
        )


def _series(cell: Cell) -> Cell:
    return dataclasses.replace(cell, size_bytes=0)


def _samples(cell: Cell, pace: Pace, times_us: list[list[float]]) -> list[float]:
    """Averaged over the ranks. But senders run ahead until the buffers are full, which counts for little in
    nccl-tests' twenty operations and for much in a few. The slowest rank has the steady pace."""
    if pace.timer == "marks" and COLLECTIVES[cell.collective].rooted:
        return max(times_us, key=sum)
    return [statistics.fmean(sample) for sample in zip(*times_us, strict=True)]


def _refusal(failure: GroupFailure) -> str | None:
    """Why the library would not run this cell, if that is what happened."""
    for error in {answer.error for answer in failure.answers}:
        if reason := _REFUSALS.get(signature_code(error) or ""):
            return reason
        if error.startswith("NotImplementedError: this torch's gloo"):
            return error.partition(": ")[2]
    return None
