"""Time and memory of `nccl-sweep diagnose` on synthetic logs: 100 MB from 100 nodes, and 1 GB from 1,000.

    python -m benchmarks.diagnose_scale

Every rank starts a communicator of 32 channels, training output and NCCL's per-call lines fill the file, and at the end
one rank runs out of memory and all the others report their peer gone.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

GPUS, CHANNELS, BYTES_PER_NODE = 8, 32, 1_000_000
MOST_MEMORY_MB = 200


def origin(rank: int) -> str:
    return f"[1,{rank}]<stdout>:node{rank // GPUS:04}:{4000 + rank % GPUS}:{5000 + rank % GPUS} [{rank % GPUS}]"


def start_up(rank: int, nodes: int) -> Iterator[str]:
    info, gpu = f"{origin(rank)} NCCL INFO", rank % GPUS
    yield f"{info} Bootstrap: Using eth0:10.0.{rank // GPUS // 250}.{rank // GPUS % 250}<0>"
    yield f"{info} NET/IB : Using {' '.join(f'[{n}]mlx5_{n}:1/IB' for n in range(GPUS))} [RO]; OOB eth0:10.0.0.1<0>"
    yield f"{info} Using network IB"
    yield f"{info} comm 0x55b7 rank {rank} nRanks {nodes * GPUS} nNodes {nodes} localRanks 8 localRank {gpu} MNNVL 0"
    for channel in range(CHANNELS):
        yield f"{info} Channel {channel:02}/0 : {rank}[{gpu}] -> {rank + GPUS}[{gpu}] [send] via NET/IB/{gpu}/GDRDMA"


def write_log(path: Path, nodes: int) -> None:
    ranks = range(nodes * GPUS)
    step = "".join(
        f"{origin(rank)} NCCL INFO AllReduce: 8388608 Bytes -> Algo RING proto SIMPLE channel{{Lo..Hi}}={{0..23}}\n"
        f"[1,{rank}]<stdout>:2026-05-19 22:51:56 step 1200 | loss 2.4821 | lr 3.0e-04 | 10431 tokens/s | memory 61GiB\n"
        for rank in ranks
    )
    with path.open("w") as file:
        file.writelines(f"{line}\n" for rank in ranks for line in start_up(rank, nodes))
        while file.tell() < nodes * BYTES_PER_NODE:
            file.write(step)
        file.write("[rank17]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n")
        file.writelines(f"{origin(r)} socket.cc:58 NCCL WARN Connection closed by remote peer a<7>\n" for r in ranks)


def measure(path: Path, nodes: int) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "nccl_sweep.pipelines.cli", "diagnose", str(path), "--json"]
    with path.with_suffix(".json").open("w") as output, subprocess.Popen(command, stdout=output) as process:
        _, _, usage = os.wait4(process.pid, 0)
    result = json.loads(path.with_suffix(".json").read_text())
    assert [finding["code"] for finding in result["findings"]] == ["out-of-memory", "peer-exited", "transport"]
    assert result["node_count"] == nodes
    memory_mb = usage.ru_maxrss * 1024 / 1e6
    print(
        f"{nodes:>5} nodes  {path.stat().st_size / 1e6:>5.0f} MB  {result['lines']:>9,} lines  "
        f"{time.perf_counter() - started:5.1f} s  {usage.ru_utime + usage.ru_stime:5.1f} s of CPU  {memory_mb:3.0f} MB"
    )
    return memory_mb


def main() -> None:
    peaks_mb = []
    with TemporaryDirectory() as folder:
        for nodes in (100, 1000):
            write_log(path := Path(folder, "job.log"), nodes)
            peaks_mb.append(measure(path, nodes))
    sys.exit(0 if max(peaks_mb) < MOST_MEMORY_MB else f"The target is {MOST_MEMORY_MB} MB.")


if __name__ == "__main__":
    main()
