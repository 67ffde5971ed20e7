"""Work for several processors, in copies of this process. Only on Linux is that safe."""

import ctypes
import gc
import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

_PR_SET_PDEATHSIG = 1


def forked_pool(most: int, prepare: Callable[[], object] = lambda: None) -> ProcessPoolExecutor:
    def start() -> None:
        gc.freeze()  # or the collector would write to, and so copy, all that the parent holds
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        prepare()

    workers = max(1, min(most, len(os.sched_getaffinity(0)), 8))
    return ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), start)
