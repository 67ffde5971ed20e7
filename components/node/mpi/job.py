"""One mpirun, started by node 0.

mpirun is given a script in place of ssh, which only hands over each node's command; that node's agent runs it. So it
works under every launcher, with no keys and no sshd, and the ranks inherit their own container's environment.
"""

import asyncio
import contextlib
import functools
import os
import secrets
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from ...core.nccl_log.scanner import quote
from ...core.protocol.job_spec import JobSpec
from ..agent.host import interface_of
from ..coordinator.members import Node
from .commands import HOST_PREFIX, for_mpirun_alone, host_alias, mpi_environment, mpirun_command
from .daemon import Part, clear_up, kill_session, run_daemon

MPIRUN_FOLDERS = ("/opt/amazon/openmpi/bin", "/usr/local/mpi/bin", "/opt/hpcx/ompi/bin", "/opt/openmpi/bin")
_MARK = "@daemon-for "
# The command goes through a file, since long lines from many processes would mix in one pipe.
_STARTER = f"""\
for host; do shift; case $host in {HOST_PREFIX}*) break;; esac; done  # past any options meant for ssh
printf %s "$*" > "${{0%/*}}/$host" && echo "{_MARK}$host"
"""
_MAX_LINE_BYTES = 1 << 20
_ENDED = None
_MAX_AT_ONCE = 64  # a round of pairs may ask for hundreds, and each is a process on node 0


class CannotStart(Exception):
    """The fault is in the image or the settings, and says nothing against the hardware."""

    def __init__(self, message: str, fix: str | None, code: str = "cannot-start") -> None:
        super().__init__(message)
        self.fix, self.code = fix, code


def find_mpirun(job_spec: JobSpec) -> str:
    """As one would type it: given with its folder, mpirun puts its own libraries first on every node."""
    wanted, path = job_spec.nccl_tests.mpirun, {**os.environ, **job_spec.env}.get("PATH")
    name = wanted or "mpirun"
    found = name if shutil.which(name, path=path) else shutil.which(name, path=os.pathsep.join(MPIRUN_FOLDERS))
    if found is None:
        where = "" if "/" in name else f" on PATH or in {', '.join(MPIRUN_FOLDERS)}"
        raise CannotStart(f"There is no {name}{where}.", "Set nccl_tests.mpirun, or use an image with Open MPI.")
    return found


@functools.cache
def _turns(head: Node) -> asyncio.Semaphore:
    return asyncio.Semaphore(_MAX_AT_ONCE)


class Job:
    def __init__(self, job_spec: JobSpec, head: Node, local_ranks: Mapping[Node, list[int]]) -> None:
        self.name = f"mpi-{secrets.token_hex(4)}"
        self.ended = False  # by itself
        self.complaints: list[str] = []  # from NCCL's logs on every node, once the job has ended
        self._job_spec, self._head, self._local_ranks = job_spec, head, local_ranks
        self._nodes = {host_alias(position): node for position, node in enumerate(local_ranks)}
        self._lines: asyncio.Queue[str | Exception | None] = asyncio.Queue()
        self._tasks: list[asyncio.Task[None]] = []

    @contextlib.asynccontextmanager
    async def running(
        self, program: Sequence[str], variant: str | None, variables: dict[str, str]
    ) -> AsyncIterator[None]:
        """However the block is left, nothing of the job runs afterwards."""
        async with _turns(self._head), contextlib.AsyncExitStack() as stack:
            name = stack.enter_context(tempfile.TemporaryDirectory(prefix="nccl-sweep-", ignore_cleanup_errors=True))
            process = await self._start(Path(name), program)
            parts = {
                node: Part(
                    job=self.name, program=program[0], address=node.address, local_ranks=ranks, variant=variant,
                    variables=variables,
                )
                for node, ranks in self._local_ranks.items()
            }  # fmt: skip
            self._tasks.append(asyncio.create_task(self._follow(process, Path(name), parts)))
            try:
                yield
            finally:
                kill_session(process.pid)
                for task in self._tasks:
                    task.cancel()
                await process.wait()
                answers = await asyncio.gather(*(n.call(clear_up, self.name) for n in parts), return_exceptions=True)
                self.complaints = [line for answer in answers if isinstance(answer, list) for line in answer]

    async def next_line(self, timeout_s: float) -> str | None:
        """None once mpirun has ended. Raises asyncio.TimeoutError and NodeLost."""
        item = self._lines.get_nowait() if self._lines.qsize() else await asyncio.wait_for(self._lines.get(), timeout_s)
        if isinstance(item, Exception):
            raise item
        self.ended = item is _ENDED
        return item

    async def _start(self, folder: Path, program: Sequence[str]) -> asyncio.subprocess.Process:
        settings = self._job_spec.nccl_tests
        slots = {alias: len(self._local_ranks[node]) for alias, node in self._nodes.items()}
        (folder / "hosts").write_text("".join(f"{alias} slots={count}\n" for alias, count in slots.items()))
        (folder / "starter").write_text(_STARTER)
        mpirun, site = find_mpirun(self._job_spec), {**os.environ, **self._job_spec.env}
        environment = mpi_environment(site, folder, interface_of(self._head.address), settings)
        return await asyncio.create_subprocess_exec(
            *mpirun_command(mpirun, folder / "hosts", list(slots.values()), settings.mpirun_options, program),
            env=for_mpirun_alone(environment, folder / "starter"),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )

    async def _follow(self, process: asyncio.subprocess.Process, folder: Path, parts: Mapping[Node, Part]) -> None:
        assert process.stdout
        rest = b""
        while chunk := await process.stdout.read(1 << 16):
            *lines, rest = (rest[-_MAX_LINE_BYTES:] + chunk).split(b"\n")
            for line in (line.decode(errors="replace").rstrip("\r") for line in lines):
                alias = line.partition(_MARK)[2]
                if node := self._nodes.get(alias):
                    daemon = self._run_daemon(node, parts[node], (folder / alias).read_text())
                    self._tasks.append(asyncio.create_task(daemon))
                else:
                    self._lines.put_nowait(line)
        self._lines.put_nowait(rest.decode(errors="replace"))
        await process.wait()
        self._lines.put_nowait(_ENDED)

    async def _run_daemon(self, node: Node, part: Part, command: str) -> None:
        try:
            last_words = await node.call(run_daemon, part, command)
        except Exception as error:  # NodeLost above all
            self._lines.put_nowait(error)
            return
        if last_words:
            # mpirun may never hear of it, and would wait for ever.
            await asyncio.sleep(3)
            words = " ".join(word for word in last_words.split() if word.strip("-"))
            self._lines.put_nowait(f"Open MPI's daemon on {node.name} failed: {quote(words)}")
            self._lines.put_nowait(_ENDED)
