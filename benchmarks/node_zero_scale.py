"""What 100 and 1,000 nodes of 8 ranks cost node 0, and whether the results fit through its log.

    python -m benchmarks.node_zero_scale [NODES...]

Node 0's program is the real one, in a process of its own, and goes through health checks, the default sweep, the fixed
tests, the search and a site's command that fails on every node. The agents are stand-ins on real loopback sockets
(benchmarks/stand_in_agents.py), whose facts are synthetic and whose times are made up: this measures no hardware.
They all answer from one process, so the wall time includes theirs.
"""

import asyncio
import multiprocessing
import resource
import socket
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from nccl_sweep.components.core.protocol.frames import MARK, FrameReader
from nccl_sweep.components.core.protocol.membership import Keys
from nccl_sweep.components.node.coordinator.members import Members
from nccl_sweep.components.node.program import coordinate

LOG_LIMIT_MIB = 10  # the kubelet's default containerLogMaxSize
KEYS = Keys(configuration="scale", secret="scale")
SETTINGS = ["fabric=infiniband", "locate=always", "command.run=false; exit", "sweep={}"]


def node_zero(job_spec, count, port, log, to_parent):
    async def lead():
        members = Members(count, KEYS)
        await members.listen(port)
        to_parent.send("listening")
        await coordinate(job_spec, members, asyncio.Event())

    started_s, cpu_s = time.monotonic(), time.process_time()
    with log.open("w") as sys.stdout:
        asyncio.run(lead())
    sys.stdout = sys.__stdout__
    peak_kib = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    to_parent.send((time.monotonic() - started_s, time.process_time() - cpu_s, peak_kib * 1024 / 1e6))


def rebuilt(plan, lines, path):
    from nccl_sweep.components.model.recorder import Recorder, new_record

    reader, recorder = FrameReader(), Recorder(new_record(plan), path)
    for line in lines:
        for update in reader.feed(line):
            recorder.apply(update)
    recorder.save()
    assert reader.ended and recorder.record.complete, [f for f in recorder.record.findings if f.status == "warn"][:3]
    return recorder.record


def measure(count, folder):
    # Imported here, so that node 0's process holds no more than it does on a node.
    from benchmarks.stand_in_agents import SLOW_RAIL, is_slow, play
    from nccl_sweep.components.model.loading import load_config
    from nccl_sweep.components.model.plan import Plan

    plan = Plan(run_id="scale", started_at=datetime.now(UTC), config=load_config("local", SETTINGS))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    context, log = multiprocessing.get_context("spawn"), folder / "log"
    from_child, to_parent = context.Pipe(duplex=False)
    process = context.Process(target=node_zero, args=(plan.job_spec(count), count, port, log, to_parent), daemon=True)
    process.start()
    to_parent.close()
    from_child.recv()
    asyncio.run(play(KEYS, count, port))
    wall_s, cpu_s, peak_mb = from_child.recv()
    process.join()

    lines, started_s = log.read_text().splitlines(), time.process_time()
    record = rebuilt(plan, lines, folder / "run.json")
    reading_s = time.process_time() - started_s
    last_frames = [line for line in lines if line.startswith(f"{MARK}all ")]
    assert rebuilt(plan, last_frames, folder / "again.json") == record
    assert len(record.nodes) == count and len(record.measurements) == record.planned_cells
    named = {finding.node for finding in record.findings if finding.code == "slow-rail"}
    assert named == {f"node-{index}" for index in range(count) if is_slow(index)}, named
    print(
        f"{count} nodes: {len(record.measurements)} cells and {len(record.pair_measurements)} pair tests, and rail "
        f"{SLOW_RAIL} named on the {len(named)} slow nodes.\n"
        f"  Node 0: {wall_s:.1f} s, {cpu_s:.1f} CPU s, {peak_mb:.0f} MB; "
        f"log {log.stat().st_size / 2**20:.2f} of {LOG_LIMIT_MIB} MiB.\n"
        f"  The log, and its last frames alone, rebuild the same record of "
        f"{(folder / 'run.json').stat().st_size / 1e6:.1f} MB, in {reading_s:.1f} CPU s.",
        flush=True,
    )


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for count in map(int, sys.argv[1:] or (100, 1000)):
        with TemporaryDirectory() as folder:
            measure(count, Path(folder))


if __name__ == "__main__":
    main()
