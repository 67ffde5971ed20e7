"""Work for several processors, in copies of this process. Only on Linux is that safe."""

import ctypes
import gc
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

_PR_SET_PDEATHSIG = 1


@contextmanager
def forked_pool(most: int, prepare: Callable[[], object] = lambda: None) -> Iterator[ProcessPoolExecutor]:
    def start() -> None:
        gc.freeze()  # or the collector would write to, and so copy, all that the parent holds
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # which is how a broken pool ends its workers
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        prepare()

    workers, others = max(1, min(most, len(os.sched_getaffinity(0)), 8)), set(multiprocessing.active_children())
    try:
        with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), start) as pool:
            yield pool
    finally:
        for worker in set(multiprocessing.active_children()) - others:  # of a pool that could start only some
            worker.kill()
