"""The main sweep, through the image's nccl-tests."""

import asyncio
import os
from functools import partial

from ...core.nccl_log.scanner import quote
from ...core.protocol.job_spec import JobSpec
from ...core.protocol.updates import Update
from ...core.types.registry import new_finding
from ..coordinator.workers import Workers
from ..mpi.daemon import PROGRAM_FOLDERS, find_program
from ..mpi.job import CannotStart, find_mpirun
from ..mpi.measuring import NcclTestsBenchmark
from . import sweep as main_sweep


async def sweep(workers: Workers) -> None:
    workers.benchmark = partial(NcclTestsBenchmark, workers)
    try:
        await _check_mpirun(workers.job_spec)
        await _check_programs(workers)
        await main_sweep.sweep(workers)
    except CannotStart as problem:
        workers.publish(Update(findings=[new_finding(problem.code, str(problem), status="warn", fix=problem.fix)]))
        workers.nodes, workers.complete = [], False  # no later phase would fare better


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


async def _check_programs(workers: Workers) -> None:
    """Before anything is measured, so that a missing one does not come to light an hour in."""
    folder = workers.job_spec.nccl_tests.folder
    for name in (f"{collective}_perf" for collective in workers.job_spec.grid.collectives):
        found = await workers.on_nodes(find_program, name)
        if missing := [node for node, path in found.items() if path is None]:
            nodes = "" if len(missing) == len(found) else f" on {', '.join(missing[:5])}"
            where = f"in {folder}" if folder else f"on PATH or in {', '.join(PROGRAM_FOLDERS)}"
            fix = "Set nccl_tests.folder to where the image has it, or remove sweep.engine."
            raise CannotStart(f"There is no program {name} {where}{nodes}.", fix)
