#!/usr/bin/env python3
"""Stands in for nccl-tests where there is no GPU: a real MPI program that prints what the real one printed.

../recorded holds nccl-tests 2.19.6 on two ranks that shared one H200 (-b 1K -e 1M -f 4), each with rank 0's debug
log, less its repeated lines and tuning tables. Each rank leaves its arguments and environment in the folder
REPLAY_REPORTS. Where no folder is shared, REPLAY_TELL names variables that each rank prints instead, with the processes
that led to it. REPLAY_FAULT is one of:

    hang SIZE, crash SIZE   rank 1 stops, or is killed
    lost SIZE               rank 1 is killed, and finds no GPU in later starts
    segfault SIZE           every rank
    wrong SIZE              wrong elements in place
    bounds                  wrong elements as releases before August 2022 show them, with no count in the rows
    memory SIZE             there is room for no more
    alone                   as if built without MPI
"""

import ctypes
import json
import os
import re
import signal
import sys
from pathlib import Path

RECORDED = Path(__file__).resolve().parents[2] / "data/recorded"


class World:
    def __init__(self):
        self.library = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
        self.handle = ctypes.byref(ctypes.c_char.in_dll(self.library, "ompi_mpi_comm_world"))
        self.library.MPI_Init(None, None)

    def barrier(self):
        self.library.MPI_Barrier(self.handle)


def main():
    options = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True))
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    fault, _, fault_size = os.environ.get("REPLAY_FAULT", "").partition(" ")
    algorithm = os.environ.get("NCCL_ALGO", "ring").lower().replace("ring", "default")  # which is what NCCL chose
    name = f"{Path(sys.argv[0]).name.removesuffix('_perf')}-{algorithm}"
    lines = (RECORDED / f"{name}.txt").read_text().splitlines()
    Path(os.environ["NCCL_DEBUG_FILE"]).write_text((RECORDED / f"{name}.nccl").read_text())
    if folder := os.environ.get("REPLAY_REPORTS"):
        ours = {
            key: value for key, value in os.environ.items() if key.startswith(("NCCL", "OMPI_COMM", "NODE", "TEST"))
        }
        report = {"arguments": sys.argv[1:], "environment": ours}
        (Path(folder) / f"{os.getpid()}.json").write_text(json.dumps(report))
    if fault == "alone":
        print(*(line for line in lines if "Rank  1" not in line), sep="\n")
        return 0
    world = World()
    if names := os.environ.get("REPLAY_TELL"):
        told = {"rank": rank, "ancestors": list(ancestors())} | {name: os.environ.get(name) for name in names.split()}
        say(f"# replay {json.dumps(told)}")
        world.barrier()
    for line in lines:
        if line.startswith("----"):  # mpirun's own words follow
            break
        if fault == "lost" and "Rank" in line and int(options["-b"]) > int(fault_size):
            world.barrier()
            if rank == 1:
                say("vm: Test CUDA failure util.cu:557 'no CUDA-capable device is detected'")
                return 2
            world.barrier()
        if fault == "bounds":
            line = re.sub(r"      0\b", "  3e-02", line.replace("#wrong", " error").replace("0 OK", "12 FAILED"))
        first = "".join(line.split()[:1])
        if first.isdigit():
            if not int(options["-b"]) <= int(first) <= int(options["-e"]):
                continue
            if fault == "memory" and int(first) > int(fault_size):
                continue
            if first == fault_size:
                line = misbehave(fault, rank, line)
            world.barrier()
        elif fault == "memory" and "out-of-place" in line:
            line = f"# Reducing maxBytes to {fault_size} due to memory limitation\n{line}"
        if rank == 0:
            say(line)
    world.library.MPI_Finalize()
    return 3 if any("Test NCCL failure" in line for line in lines) else 0


def say(line):
    """In one write, so that another rank's line cannot land inside it."""
    os.write(1, f"{line}\n".encode())


def ancestors():
    """The parent first. A daemon leaves the sshd that started it, but keeps the login's variables."""
    process = Path("/proc", str(os.getppid()))
    while process.name != "0":
        by_ssh = b"SSH_CONNECTION=" in (process / "environ").read_bytes()
        yield (process / "comm").read_text().strip() + (" by ssh" if by_ssh else "")
        process = Path("/proc", (process / "stat").read_text().rpartition(")")[2].split()[1])


def misbehave(fault, rank, line):
    if fault == "segfault":
        os.kill(os.getpid(), signal.SIGSEGV)
    if rank == 1 and fault in ("hang", "crash", "lost"):
        os.kill(os.getpid(), signal.SIGSTOP if fault == "hang" else signal.SIGKILL)
    return line.rstrip()[:-1] + "5" if fault == "wrong" else line


if __name__ == "__main__":
    sys.exit(main())
