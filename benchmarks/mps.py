"""Several NCCL ranks on one GPU. Without MPS they take turns, and every operation costs milliseconds."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

_LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}


@contextmanager
def private_mps() -> Iterator[dict[str, str]]:
    """Start an MPS daemon of our own, which changes no setting of the GPU. Gives the variables that ranks need."""
    if folder := os.environ.get("CUDA_MPS_PIPE_DIRECTORY"):  # the caller has one
        yield {"CUDA_MPS_PIPE_DIRECTORY": folder, **_LOOPBACK}
        return
    with tempfile.TemporaryDirectory(prefix="mps-") as folder:
        variables = {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        environment = {**os.environ, **variables}
        subprocess.run(["nvidia-cuda-mps-control", "-d"], env=environment, check=True)
        try:
            yield {**variables, **_LOOPBACK}
        finally:
            subprocess.run(["nvidia-cuda-mps-control"], input=b"quit -t 5\n", env=environment, check=False)
