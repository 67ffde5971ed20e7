"""Running probes that may never return."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")


class Probes:
    """Each runs in a daemon thread: a call that is stuck in a driver cannot be ended, only left behind."""

    def __init__(self, timeout_s: float) -> None:
        self._deadline = time.monotonic() + timeout_s
        self._futures: list[Future[Any]] = []
        self.timed_out: list[str] = []

    def running(self) -> bool:
        return time.monotonic() < self._deadline and not all(future.done() for future in self._futures)

    def start(self, name: str, probe: Callable[[], T]) -> Callable[[], T | None]:
        """Gives a function that waits for the result, which is None if time runs out."""
        future: Future[T] = Future()
        self._futures.append(future)

        def run() -> None:
            try:
                future.set_result(probe())
            except Exception as error:
                future.set_exception(error)

        def result() -> T | None:
            if wait([future], max(0, self._deadline - time.monotonic())).done:
                return future.result()
            self.timed_out.append(name)
            return None

        threading.Thread(target=run, name=f"probe {name}", daemon=True).start()
        return result
