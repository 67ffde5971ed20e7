"""A real torch job, as a user might write it: `torch_job.py WHAT FOLDER`, started once for each rank.

It trains (ddp, fsdp, experts), or hangs in one of several ways because of rank 2. Each rank leaves its recorder's
dump in FOLDER, at the end or when it has waited too long. On NCCL, torch's watchdog leaves one of its own.
"""

import json
import os
import signal
import statistics
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

os.environ |= {"TORCH_FR_BUFFER_SIZE": "2000", "OMP_NUM_THREADS": "1"}

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

WHAT, FOLDER = sys.argv[1], Path(sys.argv[2])
ON_GPU = os.environ.get("BACKEND") == "nccl"
RANK, CULPRIT, STEPS = int(os.environ["RANK"]), 2, 6
# A mismatch shows at once, and a wait counts after its timeout or 30 s.
STUCK_S = 4 if WHAT in ("skips", "resizes") and not ON_GPU else 31
TIMEOUT = timedelta(seconds=15) if ON_GPU and WHAT not in ("ddp", "fsdp", "experts") else None


def write_dumps():
    c10d = torch._C._distributed_c10d
    as_pickle, as_json = (
        (c10d._dump_nccl_trace, c10d._dump_nccl_trace_json)
        if ON_GPU
        else (c10d._dump_fr_trace, c10d._dump_fr_trace_json)
    )
    for name, dump in (("pickle", as_pickle), ("json", as_json)):
        (FOLDER / name).mkdir(exist_ok=True)
        (FOLDER / name / f"trace_rank_{RANK}{'.json' * (name == 'json')}").write_bytes(dump())


def dump_and_exit():
    write_dumps()
    time.sleep(1)  # or its going would end the others' collectives before they have dumped
    os._exit(0)


def hang():
    pairs = [dist.new_group(ranks, TIMEOUT) for ranks in ([0, 1], [2, 3], [0, 2], [1, 3])]
    data = torch.ones(1024)
    dist.barrier()
    threading.Timer(STUCK_S, dump_and_exit).start()
    for step in range(STEPS):
        faulty = (RANK, step) == (CULPRIT, 3)
        if faulty and WHAT in ("sleeps", "blocks"):
            time.sleep(60)  # in its data loader
        if faulty and WHAT == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        # gloo aborts a rank that is sent too much, so the dump must come first.
        if WHAT == "resizes" and step == 3 and not ON_GPU:
            if faulty:
                work = dist.all_reduce(data[:512], async_op=True)
                write_dumps()
                (FOLDER / "dumped").touch()
                work.wait()
            while not (FOLDER / "dumped").exists():
                time.sleep(0.05)
        if WHAT == "blocks":
            dist.all_reduce(data, group=pairs[RANK // 2])
            dist.all_reduce(data, group=pairs[2 + RANK % 2])
        elif not (faulty and WHAT == "skips"):
            dist.all_reduce(data[:512] if faulty and WHAT == "resizes" else data)  # the user's line
        dist.broadcast(data[:8], 0)
    data.sum().item()


def train():
    """Also writes how long a step's collectives took, by torch's profiler."""
    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4)))
    if WHAT == "fsdp":
        for part in (*model, model):
            fully_shard(part)
    else:
        model = torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1.1)
    steps = []
    for _ in range(STEPS):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            model(torch.ones(2, 512)).sum().backward()
        steps.append(in_collectives_s(profile.events()))
    (FOLDER / f"step{RANK}.txt").write_text(json.dumps(statistics.median(steps[2:])))


def in_collectives_s(events):
    """The time in which at least one collective was under way."""
    total_us = end_us = 0
    for start, end in sorted((e.time_range.start, e.time_range.end) for e in events if e.name.startswith("gloo:")):
        total_us += max(0, end - max(start, end_us))
        end_us = max(end, end_us)
    return total_us / 1e6


def experts():
    ranks = dist.get_world_size()
    pairs = [dist.new_group([first, first + 1]) for first in range(0, ranks, 2)]
    for _ in range(STEPS):
        sent, received = [256 * (RANK + 1)] * ranks, [256 * (other + 1) for other in range(ranks)]
        dist.all_to_all_single(torch.empty(sum(received)), torch.ones(sum(sent)), received, sent)
        for _ in range(2):
            dist.all_reduce(torch.ones(4096, dtype=torch.float16), group=pairs[RANK // 2])


torch.set_default_device("cuda" if ON_GPU else "cpu")
dist.init_process_group("nccl" if ON_GPU else "gloo", timeout=TIMEOUT)
print(
    f"[rank{RANK}]: {os.environ.get('NODE_NAME', 'host')}:{os.getpid()}:1 [0] NCCL INFO comm 0x1 rank {RANK} nranks 4",
    flush=True,
)
try:
    {"ddp": train, "fsdp": train, "experts": experts}.get(WHAT, hang)()
except RuntimeError as error:  # gloo notices at once that a peer has gone
    print(error)
if ON_GPU and not TIMEOUT:
    torch.cuda.synchronize()
time.sleep(0.5)  # a call is marked as ended some time after it returns
dump_and_exit()
