"""An agent's process from start to end. That of node 0 also coordinates."""

import argparse
import asyncio
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path

from ..core.protocol.frames import to_frames
from ..core.protocol.identity import node_name
from ..core.protocol.job_spec import JobSpec
from ..core.protocol.membership import Keys, take_keys
from ..core.protocol.updates import Update
from ..core.types.registry import new_finding
from .agent.host import Host
from .agent.server import serve
from .cancelling import cancel
from .coordinator.members import Members


def run_agent(job_spec: JobSpec, arguments: argparse.Namespace) -> int:
    return asyncio.run(_agent(job_spec, arguments))


async def _agent(job_spec: JobSpec, arguments: argparse.Namespace) -> int:
    # Node 0 holds a connection to every agent, and NCCL one to every peer.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    interrupted = _interruption(arguments.until_stdin_closes)
    keys, index = take_keys(job_spec.fingerprint), arguments.node_rank
    if index is None:
        index = int(os.environ[arguments.node_rank_from].rpartition("-")[2])  # a number, or a pod's name
    with tempfile.TemporaryDirectory(prefix="nccl-sweep-", ignore_cleanup_errors=True) as folder:
        host = Host(name=node_name(), index=index, job_spec=job_spec, folder=Path(folder))
        if index == 0:
            status = await _lead(host, keys, arguments.nnodes, arguments.master_port, interrupted)
        else:
            serving = asyncio.create_task(
                serve(host, keys, arguments.nnodes, arguments.master_addr, arguments.master_port)
            )
            stopping = asyncio.create_task(interrupted.wait())
            await asyncio.wait([serving, stopping], return_when=asyncio.FIRST_COMPLETED)
            await cancel(serving)
            status = 3 if serving.cancelled() else serving.result()
    if arguments.linger:
        await interrupted.wait()
    return status


async def _lead(host: Host, keys: Keys, node_count: int, port: int, interrupted: asyncio.Event) -> int:
    members = Members(node_count, keys)
    try:
        port = await members.listen(port)
    except OSError as error:
        message = f"Node 0 cannot listen on port {port}: {os.strerror(error.errno or 0)}."
        fix = "End the run that holds it, or give every host another port."
        finding = new_finding("cannot-start", message, status="warn", fix=fix)
        print(*to_frames(0, [Update(findings=[finding], complete=False)]), sep="\n", flush=True)
        return 3
    serving = asyncio.create_task(serve(host, keys, node_count, "127.0.0.1", port))
    await asyncio.sleep(0.01)  # so that the ranks load their libraries while the phases are being imported
    from .program import coordinate

    await coordinate(host.job_spec, members, interrupted)
    await cancel(serving)
    return 0


def _interruption(by_stdin: bool) -> asyncio.Event:
    loop, interrupted = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            loop.add_signal_handler(number, interrupted.set)

    def closed() -> None:
        loop.remove_reader(sys.stdin)
        interrupted.set()

    if by_stdin:
        loop.add_reader(sys.stdin, closed)
    return interrupted
