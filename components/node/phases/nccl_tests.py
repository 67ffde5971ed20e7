"""The main sweep, through the image's nccl-tests."""

import asyncio
import os

from ...core.nccl_log.scanner import quote
from ...core.protocol.job_spec import JobSpec
from ...core.protocol.updates import Update
from ...core.types.findings import Finding
from ..coordinator.workers import Workers
from ..mpi.daemon import PROGRAM_FOLDERS, find_program
from ..mpi.job import CannotStart, find_mpirun
from . import sweep as main_sweep


async def sweep(gang: Workers) -> None:
    try:
        await _check_mpirun(gang.job_spec)
        await _check_programs(gang)
        await main_sweep.sweep(gang)
    except CannotStart as problem:
        gang.publish(
            Update(findings=[Finding(code=problem.code, status="warn", message=str(problem), fix=problem.fix)])
        )
        gang.nodes, gang.complete = [], False  # no later phase would fare better


async def _check_mpirun(job_spec: JobSpec) -> None:
    mpirun = find_mpirun(job_spec)
    process = await asyncio.create_subprocess_exec(
        *(mpirun, "--version"),
        env={"HOME": "/", **os.environ, **job_spec.env},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    said = (await process.communicate())[0].decode(errors="replace").strip()
    if "Open MPI" not in said and "OpenRTE" not in said:
        message = f"{mpirun} is not a working Open MPI; --version says: {quote(said[:200])}"
        raise CannotStart(message, "Set nccl_tests.mpirun to the Open MPI that nccl-tests was built with.")


async def _check_programs(gang: Workers) -> None:
    """Before anything is measured, so that a missing one does not come to light an hour in."""
    folder = gang.job_spec.sections["nccl_tests"]["folder"]
    for name in (f"{collective}_perf" for collective in gang.job_spec.grid.collectives):
        found = await gang.on_nodes(find_program, name)
        if missing := [node for node, path in found.items() if path is None]:
            nodes = "" if len(missing) == len(found) else f" on {', '.join(missing[:5])}"
            where = f"in {folder}" if folder else f"on PATH or in {', '.join(PROGRAM_FOLDERS)}"
            fix = "Set nccl_tests.folder to where the image has it, or use sweep.engine: torch."
            raise CannotStart(f"There is no program {name} {where}{nodes}.", fix)
