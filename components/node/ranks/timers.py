"""Three ways to run a batch of operations again and again, and time each run."""

import itertools
import time
from collections.abc import Callable
from typing import Protocol

import torch

Batch = Callable[[], None]


class Timer(Protocol):
    def run(self) -> None:
        """Once, untimed."""

    def time_us(self, samples: int, line_up: bool) -> list[float]:
        """Each sample's time. An untimed run before them lines the ranks up, so that none is timed while it waits."""


class GraphTimer:
    """Replays a CUDA graph: neither Python nor NCCL's logging runs while the device is timed."""

    def __init__(self, batch: Batch) -> None:
        self._graph = torch.cuda.CUDAGraph()
        # Not torch.cuda.graph(), which collects garbage and empties the cache each time. NCCL's threads make CUDA
        # calls of their own meanwhile, which the default, global mode would take for errors.
        self._graph.capture_begin(capture_error_mode="thread_local")
        try:
            batch()
        finally:
            self._graph.capture_end()

    def run(self) -> None:
        self._graph.replay()

    def time_us(self, samples: int, line_up: bool) -> list[float]:
        return _between_events(self.run, samples, line_up)


class EagerTimer:
    """Launches each call by itself, while the device is held back, so that it finds them all waiting in its queue."""

    _CYCLES_PER_S = 2e9  # no GPU's clock is much faster

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._launch_s = 0.0

    def run(self) -> None:
        started = time.perf_counter()
        self._batch()
        self._launch_s = time.perf_counter() - started

    def time_us(self, samples: int, line_up: bool) -> list[float]:
        times_us: list[float] = []
        while len(times_us) < samples:
            count = min(samples - len(times_us), 3)  # CUDA's launch queue is finite
            torch.cuda._sleep(int(1.5 * (count + 1) * self._launch_s * self._CYCLES_PER_S))
            times_us += _between_events(self._batch, count, line_up)
        return times_us


class HostTimer:
    """For gloo, whose calls return when they are done."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    def run(self) -> None:
        self._batch()

    def time_us(self, samples: int, line_up: bool) -> list[float]:
        if line_up:
            self._batch()
        marks = [time.perf_counter()]
        for _ in range(samples):
            self._batch()
            marks.append(time.perf_counter())
        return [(end - start) * 1e6 for start, end in itertools.pairwise(marks)]


def _between_events(batch: Batch, samples: int, line_up: bool) -> list[float]:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(samples + 1)]
    if line_up:
        batch()
    events[0].record()
    for event in events[1:]:
        batch()
        event.record()
    events[-1].synchronize()
    return [start.elapsed_time(end) * 1e3 for start, end in itertools.pairwise(events)]


TIMERS: dict[str, Callable[[Batch], Timer]] = {"graph": GraphTimer, "eager": EagerTimer, "host": HostTimer}
