"""Waiting on conditions, and for one's turn at a shared cluster."""

import contextlib
import fcntl
import hashlib
import tempfile
import time
from pathlib import Path


def wait_until(condition, what, timeout_s=120):
    """Return the first true value of `condition()`. `what` may be a function, called on timeout."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {what() if callable(what) else what}")
        time.sleep(0.25)
    return value


@contextlib.contextmanager
def turn_at(kubeconfig):
    """Hold the cluster against other pytest processes."""
    digest = hashlib.sha256(bytes(Path(kubeconfig).resolve())).hexdigest()[:16]
    stem = Path(tempfile.gettempdir(), f"nccl-sweep-cluster-{digest}")
    with stem.with_suffix(".lock").open("w") as lock:
        # Whoever waits holds the queue, so the last holder cannot take the lock straight back.
        with stem.with_suffix(".queue").open("w") as queue:
            fcntl.flock(queue, fcntl.LOCK_EX)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
