"""The nccl-tests benchmark: one mpirun for each series of cells, and another after a failure."""

import asyncio
import dataclasses
import shlex
from collections.abc import AsyncIterator

from ...core.nccl_log.scanner import quote
from ...core.nccl_log.signatures import BY_CODE, REFUSALS, signature_code
from ...core.nccl_log.tuning_log import choice_environment, with_choice
from ...core.nccl_tests.cells import WITHOUT_MPI, row_measurements
from ...core.nccl_tests.options import read_timing_options, timing_options_text
from ...core.nccl_tests.output import Run
from ...core.nccl_tests.rows import Row
from ...core.protocol.updates import Update
from ...core.sweep.grid import grid_sizes
from ...core.types.cells import Cell, CellStatus, Measurement
from ...core.types.collectives import round_size
from ...core.types.findings import Evidence, Finding
from ...core.types.formatting import format_size
from ...core.types.registry import new_finding
from ...core.types.software import Software
from ..agent.rank_process import Answer
from ..coordinator.measuring import MAX_FAILURES_IN_A_ROW, Benchmark, Method, Outcome
from ..coordinator.process_group import GroupFailure, ProcessGroup
from ..coordinator.workers import Workers
from .commands import Stretch, next_stretch, program_command
from .daemon import read_choices
from .job import CannotStart, Job
from .transcript import Transcript

_EXIT_S = 30.0  # after its closing lines; a program that hangs on the way out has measured all the same


class NcclTestsBenchmark(Benchmark):
    def __init__(self, workers: Workers, group: ProcessGroup, method: Method) -> None:
        super().__init__(group, method)
        self._workers, self._swept = workers, workers.measurements["measurements"]
        self._options = workers.job_spec.nccl_tests.options
        self._pending: list[Cell] = []
        self._failures = 0

    async def run(self, cells: list[Cell]) -> AsyncIterator[Outcome]:
        grid, self._pending = self._workers.job_spec.grid, list(cells)
        for cell in cells:
            if forbidden := self._forbidden(cell):
                self._pending.remove(cell)
                yield Outcome(forbidden)
        while self._pending and self._failures < MAX_FAILURES_IN_A_ROW:
            stretch = next_stretch(self._pending, grid_sizes(grid, "nccl"), grid.step_factor, self._ranks)
            async for outcome in self._launch(stretch):
                yield outcome

    async def _launch(self, stretch: Stretch) -> AsyncIterator[Outcome]:
        method, first, left = self._method, stretch.cells[0], list(stretch.cells)
        program = program_command(stretch, method.depth, method.timing == "graph", self._options)
        asked = choice_environment(first.algorithm, first.protocol)
        job, transcript = (
            Job(self._workers.job_spec, self._workers.everyone[0], self._group.local_ranks),
            Transcript(stretch, self._swept),
        )
        try:
            async with job.running(program, method.variant, method.variables | asked):
                async for row in self._rows(job, transcript):
                    for outcome in await self._measured(job, transcript.run, row, left):
                        yield outcome
        finally:
            if method.main_sweep:
                self._publish_output(program, asked, transcript)
        for outcome in self._unmeasured(job, transcript, left):
            yield outcome

    async def _rows(self, job: Job, transcript: Transcript) -> AsyncIterator[Row]:
        """Until mpirun ends, or has made no progress for too long. Other output, however much, is not progress."""
        clock, progress, deadline = asyncio.get_running_loop().time, None, 0.0
        while True:
            run = transcript.run
            if progress != (progress := (bool(run.devices), len(run.rows), run.finished)):
                wait_s = self._method.timeout_s + transcript.allowance_s()
                deadline = clock() + (min(wait_s, _EXIT_S) if run.finished else wait_s)
            try:
                line = await job.next_line(deadline - clock()) if clock() < deadline else None
            except asyncio.TimeoutError:
                return
            if line is None:
                return
            rows = transcript.feed(line)
            self._check_one_communicator(transcript)
            for row in rows:
                yield row

    def _check_one_communicator(self, transcript: Transcript) -> None:
        run, ranks = transcript.run, self._ranks
        if ranks > 1 and (len(transcript.runs) > 1 or (run.layout and len(run.devices) == 1)):
            message = f"Each of the {ranks} processes ran alone, so its OK would say nothing about the network."
            raise CannotStart(message, None, WITHOUT_MPI)

    async def _measured(self, job: Job, run: Run, row: Row, left: list[Cell]) -> list[Outcome]:
        if not left:
            return []
        ranks, first = self._ranks, self._group.members[0]
        # Older releases round a rank's part to whole elements, not to 16 bytes. The size is kept as printed.
        size_bytes = round_size(left[0].collective, row.size_bytes, left[0].dtype, ranks)
        cells = {cell.in_place: cell for cell in left if cell.size_bytes == size_bytes}
        logged_bytes = [row.size_bytes, row.size_bytes // ranks]
        choices = await first.node.call(read_choices, job.name, first.local_rank, logged_bytes)
        outcomes = []
        for printed in row_measurements(run, row, left[0].collective):
            if (cell := cells.get(bool(printed.in_place))) is None:
                continue
            left.remove(cell)
            self._failures = 0
            self._pending.remove(cell)
            measured = dataclasses.replace(printed, algorithm=cell.algorithm, protocol=cell.protocol, ranks=self._ranks)
            outcomes.append(self._outcome(self._cannot_measure(cell, run.library) or with_choice(measured, choices)))
        return outcomes

    def _unmeasured(self, job: Job, transcript: Transcript, left: list[Cell]) -> list[Outcome]:
        run = transcript.run
        if not left:
            return []
        if run.finished:
            if run.reduced_max_bytes is None:
                message = f"nccl-tests ended without a readable row for {format_size(left[0].size_bytes)}."
                raise CannotStart(message, "See its output in the evidence, and nccl_tests.options.", "rows-unreadable")
            reason = f"nccl-tests found GPU memory for {format_size(run.reduced_max_bytes)} at most"
            return [self._give_up(cell, "skipped", reason) for cell in left]
        code = signature_code("\n".join([*job.complaints, transcript.text()]))
        if code in REFUSALS:
            return [self._give_up(cell, "unsupported", BY_CODE[code].meaning) for cell in left]
        # Once the program has run here, its own report of a failure is about a GPU, not about the image.
        if not run.devices and not job.complaints and not (self._swept and transcript.failure()):
            raise _did_not_start(job, transcript)
        self._failures += 1
        failure, reason = self._failure(job, transcript)
        status: CellStatus = "timeout" if failure.timed_out else "error"
        cells = [cell for cell in left if cell.size_bytes == left[0].size_bytes]
        first, *others = (self._give_up(cell, status, reason) for cell in cells)
        return [dataclasses.replace(first, failure=failure), *others]

    def _failure(self, job: Job, transcript: Transcript) -> tuple[GroupFailure, str]:
        run, answers = transcript.run, [Answer(state="waiting") for _ in self._group.members]
        signalled = transcript.signalled_rank()
        hosts = {host for host, _ in transcript.crashed}
        if signalled and len(transcript.crashed) > 1 and (len(hosts) > 1 or len(self._group.local_ranks) == 1):
            # mpirun names only the first to end, and the cause is one that they share.
            reason = f"{len(transcript.crashed)} ranks were ended by a signal ({signalled[1]})"
            answers = [Answer(state="raised", error=reason) for _ in answers]
        elif signalled and signalled[0] < len(answers):
            rank, error = signalled[0], f"was ended by a signal ({signalled[1]})"
            answers[rank], reason = Answer(state="exited", error=error), f"rank {rank} {error}"
        elif (reported := transcript.failure()) or job.ended:
            reason = reported or f"mpirun stopped: {transcript.remarks()}"
            answers = [Answer(state="raised", error=reason) for _ in answers]
        else:
            reason = f"nccl-tests printed no row for over {self._method.timeout_s:g} s"
        if not run.rows:
            reason += "; this was before its first row, and its warm-up goes through every size"
        return GroupFailure(self._group.members, answers), reason

    def _give_up(self, cell: Cell, status: CellStatus, reason: str) -> Outcome:
        self._pending.remove(cell)
        return self._outcome(self._without_figures(cell, status, reason))

    def _outcome(self, measurement: Measurement) -> Outcome:
        timing_options = timing_options_text(read_timing_options(" ".join(self._options)))
        return Outcome(dataclasses.replace(measurement, timing_options=timing_options))

    def _publish_output(self, program: list[str], asked: dict[str, str], transcript: Transcript) -> None:
        run, command = transcript.run, shlex.join([*(f"{name}={value}" for name, value in asked.items()), *program])
        gpu = next((device.gpu for device in run.devices.values()), None)
        evidence = Evidence(name=quote(command), text=f"$ {quote(command)}\n{transcript.text()}")
        software = Software(nccl=run.library, nccl_tests=run.version, gpu=gpu)
        self._workers.publish(Update(evidence=[evidence], software=software, findings=_out_of_bounds(run, command)))


def _out_of_bounds(run: Run, command: str) -> list[Finding]:
    """Before August 2022 the rows had no count of wrong elements, and only the footer tells."""
    if not (run.out_of_bounds and run.layout and run.layout.deviation):
        return []
    message = f"nccl-tests found values out of bounds in {quote(command)}; none is allowed."
    return [new_finding("wrong-values", message)]


def _did_not_start(job: Job, transcript: Transcript) -> CannotStart:
    words = transcript.remarks()
    if "USAGE" in words or "invalid option" in words:
        fix = "Check nccl_tests.options. Releases before 2021 have no -G, and need sweep.timing: eager."
    elif job.ended:
        fix = "Check that the image's Open MPI and nccl-tests run by hand, and see nccl_tests.mpirun_options."
    else:
        fix = "Open MPI needs any TCP port between the nodes; check network policies and firewalls."
    how = "did not start" if job.ended else "did not start in time"
    return CannotStart(f"nccl-tests {how}" + (f": {words}" if words else "."), fix)
