"""One process that plays every agent of a job, for benchmarks.node_zero_scale.

Each agent has a real connection to node 0 and answers its calls. There is no rank and no GPU behind it: its facts are
copies of a synthetic tree, and all of its times are made up.
"""

import asyncio
import random
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.preflight_scale import copy, template
from nccl_sweep.components.core.hardware.counters import Snapshot
from nccl_sweep.components.core.nccl_log.summary import HostLog, LogSummary
from nccl_sweep.components.core.protocol.channel import Channel
from nccl_sweep.components.core.protocol.membership import Keys, join
from nccl_sweep.components.core.sweep.pacing import ROUND_SAMPLES
from nccl_sweep.components.core.types.workloads import CommandResult

RANKS = 8
SLOW_EVERY = 50  # one rail of each fiftieth node runs at half speed
SLOW_RAIL = 3
_SOFTWARE = {"python": "3.10.0", "torch": "2.2.0", "cuda": "12.1", "nccl": "2.19.3"}


def is_slow(index: int) -> bool:
    return index % SLOW_EVERY == SLOW_EVERY - 1


class StandIn:
    def __init__(self, index, facts, slow_communicators):
        self._index, self._facts, self._slow_communicators = index, facts, slow_communicators
        self._random = random.Random(index)
        self._communicators, self._sizes = {}, defaultdict(int)  # by local rank

    async def serve(self, keys, count, port):
        channel = Channel(*await asyncio.open_connection("127.0.0.1", port))
        hello = {"name": self._facts.node, "index": self._index, "gpus": RANKS, "address": "127.0.0.1"}
        await join(channel, keys, {**hello, "node_count": count})
        beating = asyncio.create_task(channel.beat(600))
        async for request in channel.messages():
            if "end" in request:
                break
            channel.send({"id": request["id"], "value": self._answer(request["function"], *request["arguments"])})
        beating.cancel()
        channel.close()

    def _answer(self, function, *arguments):
        match function:
            case "call_ranks":
                name, local_ranks, given = arguments
                values = [self._on_rank(name, rank, given) for rank in local_ranks]
                return [{"state": "done", "value": value, "error": ""} for value in values]
            case "_look":
                return self._facts
            case "_changes":
                return {"before": self._snapshot(), "after": self._snapshot(), "kernel_events": []}
            case "look":
                return self._snapshot()
            case "scan_logs":
                nics = {str(rank): [f"mlx5_{rank}"] for rank in range(RANKS)}
                log = HostLog(started=True, networks=["IB"], channels=16, gpudirect_channels=16, nics=nics)
                return LogSummary(lines=50_000, hosts={self._facts.node: log})
            case "_run":  # as much output as is kept, of a kind that does not compress
                output = self._random.randbytes(4096).hex()
                return CommandResult(node=self._facts.node, exit_status=1, duration_s=1.0, output=output)
            case "log_sizes" | "logged_nics":
                return []
            case "_settings" | "_enforced":
                return {}
            case "start_ranks" | "kill_ranks" | "_keep_ranks":
                return None
        raise NotImplementedError(function)

    def _on_rank(self, function, rank, given):
        match function:
            case "device:describe":
                return {"engine": "nccl", "gpus": RANKS, "software": _SOFTWARE}
            case "device:prepare":
                return 70 << 30
            case "active:exercise":
                figures = {"matmul_tflop_per_s": self._about(700), "copy_gb_per_s": self._about(55)}
                return {**figures, "wrong_rows": 0, "nccl": _SOFTWARE["nccl"]}
            case "communicator:rendezvous":
                return self._random.randbytes(128).hex()
            case "communicator:join":
                self._communicators[rank] = given["seats"][str(rank)][0]
                if is_slow(self._index) and rank == SLOW_RAIL and given["size"] != RANKS:
                    self._slow_communicators.add(self._communicators[rank])
                return None
            case "communicator:leave":
                return None
            case "cell:try_once":
                self._sizes[rank] = given["cell"]["size_bytes"]
                return self._times_us(rank, 1)[0]
            case "cell:check_and_sample":
                self._sizes[rank] = given["cell"]["size_bytes"]
                return {"wrong": 0, "times_us": self._times_us(rank, ROUND_SAMPLES), "choices": [], "connected": False}
            case "cell:sample":
                return self._times_us(rank, ROUND_SAMPLES * given["rounds"])
        raise NotImplementedError(function)

    def _times_us(self, rank, count):
        bytes_per_us = 22e3 if self._communicators[rank] in self._slow_communicators else 44e3
        return [self._about(30 + self._sizes[rank] / bytes_per_us) for _ in range(count)]

    def _about(self, value):
        return value * self._random.uniform(0.99, 1.01)

    def _snapshot(self):
        return Snapshot(counters={port.label: port.counters for port in self._facts.ports})


async def play(keys: Keys, count: int, port: int) -> None:
    with TemporaryDirectory() as folder:
        facts = template(Path(folder))
    slow_communicators = set()
    agents = [StandIn(index, copy(facts, index), slow_communicators) for index in range(count)]
    await asyncio.gather(*(agent.serve(keys, count, port) for agent in agents))
