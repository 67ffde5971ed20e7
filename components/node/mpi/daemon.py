"""An agent's part in an mpirun: it starts Open MPI's daemon where ssh would, and keeps the ranks' logs."""

import asyncio
import contextlib
import os
import shutil
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from ...core.nccl_log.signatures import find_signatures
from ...core.nccl_log.tuning_log import DEBUG_ENVIRONMENT, Choice, parse_choices
from ..agent.host import Host, interface_of
from .commands import RANK_SCRIPT, mpi_environment, rank_script

# Where vendors' images have them.
PROGRAM_FOLDERS = (
    "/opt/nccl-tests/build", "/third_party/nccl-tests-mpi/build", "/third_party/nccl-tests/build",
    "/opt/nccl_tests/build", "/usr/local/bin",
)  # fmt: skip
_TAIL_BYTES = 1 << 16
_GONE_S = 30.0


@dataclass(frozen=True, kw_only=True)
class Part:
    """What one node does in one mpirun."""

    job: str
    program: str
    address: str  # the node's own, on the control network
    local_ranks: list[int]
    variant: str | None
    variables: dict[str, str]


def find_program(host: Host, name: str) -> str | None:
    folder = host.job_spec.nccl_tests.folder
    path = folder or os.pathsep.join([host.environment.get("PATH", os.defpath), *PROGRAM_FOLDERS])
    # NVIDIA's images have both builds, and mark the one with MPI.
    found = shutil.which(f"{name}_mpi", path=path) or shutil.which(name, path=path)
    return str(Path(found).absolute()) if found else None


async def run_daemon(host: Host, part: Part, command: str) -> str | None:
    """Until the daemon ends. `command` is mpirun's, written for a shell. Gives its last words if it failed."""
    folder = host.folder / part.job
    folder.mkdir()
    interface = interface_of(part.address)
    variables = [_rank_variables(host, part, local_rank, interface) for local_rank in part.local_ranks]
    (folder / "rank.sh").write_text(rank_script(find_program(host, part.program) or part.program, variables))
    environment = mpi_environment(host.environment, folder, interface, host.job_spec.nccl_tests)
    with (folder / "output").open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            *("sh", "-c", command),
            env={**environment, RANK_SCRIPT: str(folder / "rank.sh")},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    (folder / "session").write_text(str(process.pid))
    try:
        status = await process.wait()
    finally:
        kill_session(process.pid)
    return (_tail(folder / "output")[-1000:].strip() or f"it ended with status {status}") if status else None


async def clear_up(host: Host, job: str) -> list[str]:
    """End what is left of the job, so that the next finds the GPUs free. Gives what NCCL complained of."""
    folder, deadline = host.folder / job, time.monotonic() + _GONE_S
    with contextlib.suppress(FileNotFoundError):
        session = int((folder / "session").read_text())
        while kill_session(session) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
    texts = (_tail(log.resolve()) for log in folder.glob("*.nccl"))
    return list(dict.fromkeys(line for text in texts for _, line, _ in find_signatures(text)))[:20]


def read_choices(host: Host, job: str, local_rank: int, size_bytes: list[int]) -> list[Choice]:
    """What NCCL logged that it chose for any of these sizes."""
    marks = tuple(f" {size} Bytes ->" for size in size_bytes)
    with (
        contextlib.suppress(FileNotFoundError),
        (host.folder / job / f"{local_rank}.nccl").open(errors="replace") as log,
    ):
        return parse_choices(line for line in log if any(mark in line for mark in marks))
    return []


def kill_session(session: int) -> bool:
    """Whether anything was still running in it. Open MPI gives each rank a process group of its own."""
    found = False
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError, ValueError):
            state, _, _, its_session = stat.read_bytes().rpartition(b")")[2].split()[:4]
            if int(its_session) == session and state != b"Z":
                os.kill(int(stat.parent.name), signal.SIGKILL)
                found = True
    return found


def _rank_variables(host: Host, part: Part, local_rank: int, interface: str | None) -> dict[str, str]:
    log = host.new_log(local_rank, part.variant)
    log.output.touch()  # the rank's own goes to mpirun
    (host.folder / part.job / f"{local_rank}.nccl").symlink_to(log.nccl)
    shared, site = host.job_spec.grid.share_gpu, host.environment
    defaults = {"NCCL_TESTS_DEVICE": str(local_rank % max(host.gpus, 1) if shared else local_rank)}
    if shared and interface:
        defaults["NCCL_SOCKET_IFNAME"] = f"={interface}"
    wanted = defaults | host.rank_environment(local_rank)
    own = {name: value for name, value in wanted.items() if site.get(name) != value}
    return {**own, **part.variables, **DEBUG_ENVIRONMENT, "NCCL_DEBUG_FILE": str(log.nccl)}


def _tail(path: Path) -> str:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return file.read().decode(errors="replace")
    return ""
