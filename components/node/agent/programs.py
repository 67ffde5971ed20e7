"""Running another program on a node."""

import asyncio
import contextlib
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Mapping

from ...core.types.software import without_secrets
from ...core.types.workloads import CommandResult
from .host import Host


def has_program(host: Host, name: str) -> bool:
    return bool(shutil.which(name, path=host.environment.get("PATH")))


async def run_program(
    host: Host, run: list[str], timeout_s: float, kept_bytes: int, variables: Mapping[str, str] | None = None
) -> CommandResult:
    """With the end of its output. The exit status is None if it ran out of time; all that it started is ended."""
    environment, started = {**host.environment, **(variables or {})}, time.monotonic()
    with tempfile.TemporaryFile(dir=host.folder) as output:
        try:
            process = await asyncio.create_subprocess_exec(
                *run, env=environment, stdin=asyncio.subprocess.DEVNULL, stdout=output, stderr=output,
                start_new_session=True,
            )  # fmt: skip
        except OSError as error:
            return CommandResult(node=host.name, exit_status=127, duration_s=0, output=f"{run[0]}: {error.strerror}")
        try:
            status = await asyncio.wait_for(process.wait(), timeout_s)
        except asyncio.TimeoutError:
            status = None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output.seek(max(0, output.seek(0, os.SEEK_END) - 2 * kept_bytes))
        text = without_secrets(output.read().decode(errors="replace"), environment)[-kept_bytes:]
    duration_s = round(time.monotonic() - started, 2)
    return CommandResult(node=host.name, exit_status=status, duration_s=duration_s, output=text)
