"""The ways to time a round: a warm-up batch of operations, which lines the ranks up, and then one batch a sample."""

import itertools
import time
from collections.abc import Callable, Sequence

from .cuda import RECORD_IN_GRAPH, Gpu
from .direct import joined
from .engine import Engine, Operation

Batch = Sequence[Operation]
Round = Callable[[], list[float]]  # runs the batches, and gives the time of each but the first, in microseconds

_TORCH_LAUNCH_US = 150.0  # more than a call through torch takes, with NCCL's logging


def loop_round(engine: Engine, batches: Sequence[Batch], barrier: Batch, local_barrier: Operation) -> Round:
    """As nccl-tests times: from an idle stream, by the host's clock, until the stream is idle again."""
    launches = [joined(batch) for batch in batches[1:]]

    def time_us(launch: Operation) -> float:
        _launch(barrier)
        engine.synchronize()
        local_barrier()
        started = time.perf_counter()
        launch()
        engine.synchronize()
        return (time.perf_counter() - started) * 1e6

    def run() -> list[float]:
        _launch(batches[0][:1])
        engine.log_choices(False)
        try:
            _launch(batches[0][1:])  # in which NCCL reads its logging settings again
            return [time_us(launch) for launch in launches]
        finally:
            engine.log_choices(True)

    return run


def stream_round(engine: Engine, gpu: Gpu, batches: Sequence[Batch], timer: str) -> Round:
    """The batches run back to back, with a mark on the stream after each.

    marks: for operations that take far longer than their launch.
    held: the stream waits until all calls are in its queue, since torch launches slowly.
    graph: one CUDA graph, with the marks inside, because NCCL's network thread starts afresh at each replay.
    """

    def launch(flags: int = 0) -> None:
        if timer == "held":
            gpu.hold(_TORCH_LAUNCH_US * sum(map(len, batches)))
        for number, batch in enumerate(batches):
            _launch(batch)
            gpu.mark(number, flags)

    start = engine.capture(lambda: launch(RECORD_IN_GRAPH)) if timer == "graph" else launch

    def run() -> list[float]:
        start()
        engine.synchronize()
        return gpu.between_marks_us(len(batches))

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
