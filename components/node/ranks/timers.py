"""Three ways to time a round: batches of operations back to back, with a mark after each.

The first, the warm-up, is not timed. It warms up, and lines the ranks up, so that none is timed waiting for another.
"""

import ctypes
import functools
import itertools
import time
from collections.abc import Callable, Sequence

import torch

Batch = Sequence[Callable[[], object]]
Round = Callable[[], list[float]]  # runs the batches, and gives the time of each but the first, in microseconds

_EVENT_RECORD_EXTERNAL = 1
# More than a call through torch takes with NCCL's logging, at a clock that no GPU much exceeds.
_LAUNCH_CYCLES = int(150e-6 * 2e9)


def graph_round(batches: Sequence[Batch]) -> Round:
    """One CUDA graph: neither Python nor NCCL's logging runs while the device is timed.

    The marks are inside the graph. Between two replays NCCL's network thread starts afresh, which takes a few hundred
    microseconds that are no part of an operation.
    """
    graph, marks = torch.cuda.CUDAGraph(), _marks(batches)
    # Not torch.cuda.graph(), which collects garbage and empties the cache each time. NCCL's threads make CUDA calls
    # of their own meanwhile, which the default, global mode would take for errors.
    graph.capture_begin(capture_error_mode="thread_local")
    try:
        for batch, mark in zip(batches, marks, strict=True):
            _launch(batch)
            _record_in_graph(mark)
    finally:
        graph.capture_end()

    def run() -> list[float]:
        graph.replay()
        return _between(marks)

    return run


def eager_round(batches: Sequence[Batch]) -> Round:
    """Each call is launched by itself, while the device is held back so that it finds them all in its queue."""
    marks = _marks(batches)

    def run() -> list[float]:
        torch.cuda._sleep(_LAUNCH_CYCLES * sum(map(len, batches)))
        for batch, mark in zip(batches, marks, strict=True):
            _launch(batch)
            mark.record()
        return _between(marks)

    return run


def host_round(batches: Sequence[Batch]) -> Round:
    """For gloo, whose calls return when they are done."""

    def run() -> list[float]:
        marks = []
        for batch in batches:
            _launch(batch)
            marks.append(time.perf_counter())
        return [(end - start) * 1e6 for start, end in itertools.pairwise(marks)]

    return run


def _launch(batch: Batch) -> None:
    for operation in batch:
        operation()


def _marks(batches: Sequence[Batch]) -> list[torch.cuda.Event]:
    marks = [torch.cuda.Event(enable_timing=True) for _ in batches]
    for mark in marks:
        mark.record()  # torch makes the event at its first use
    return marks


def _record_in_graph(mark: torch.cuda.Event) -> None:
    """As Event(external=True), which older releases of torch lack."""
    event, stream = ctypes.c_void_p(mark.cuda_event), ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    if status := _driver().cuEventRecordWithFlags(event, stream, _EVENT_RECORD_EXTERNAL):
        raise RuntimeError(f"cuEventRecordWithFlags gave CUDA error {status}")


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _between(marks: list[torch.cuda.Event]) -> list[float]:
    torch.cuda.synchronize()
    return [start.elapsed_time(end) * 1e3 for start, end in itertools.pairwise(marks)]


ROUNDS: dict[str, Callable[[Sequence[Batch]], Round]] = {"graph": graph_round, "eager": eager_round, "host": host_round}
