"""This node, as its agent holds it. A function given to `Workers.on_nodes` gets the Host as its first argument."""

import asyncio
import fcntl
import ipaddress
import os
import re
import socket
import struct
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...core.nccl_log.tuning_log import DEBUG_ENVIRONMENT
from ...core.protocol.channel import Message
from ...core.protocol.job_spec import JobSpec
from ...core.types.software import without_secrets
from .rank_process import Answer, RankProcess

# Once a rank has failed, its peers either fail within moments or wait for ever.
SECONDARY_ERRORS_S = 3.0

_SIOCGIFADDR = 0x8915
# In a process of its own, since a sick driver can hang whoever asks it.
_COUNT_GPUS = """
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
print(count.value)
"""
# What an operator or torchrun says about its own processes, which are the agents.
_LAUNCHER = re.compile(r"RANK|WORLD_SIZE|NODE_RANK|(MASTER|PET|TORCHELASTIC)_\w+")
_RANK_DEFAULTS = {
    "OMP_NUM_THREADS": "1",
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # numbered as NVML numbers them
    # NCCL registers each buffer of a graph. From 2.24 to 2.28.3 that uses up NVSwitch's 128 multicast slots, and it
    # fails on torch's expandable segments.
    "NCCL_GRAPH_REGISTER": "0",
}
# Node 0 does the watching. torch's watchdog would end the ranks that are only waiting, and so hide the culprit.
# A blocking wait would put a pause between calls, and into their times.
_NO_WATCHDOG = dict.fromkeys(
    ("TORCH_NCCL_ASYNC_ERROR_HANDLING", "TORCH_NCCL_ENABLE_MONITORING", "TORCH_NCCL_BLOCKING_WAIT"), "0"
)


def count_memory_kills() -> int:
    """On the whole machine and under every limit, since it started. A sandbox may not say."""
    vmstat = Path("/proc/vmstat")
    match = re.search(r"^oom_kill (\d+)", vmstat.read_text(), re.MULTILINE) if vmstat.exists() else None
    return int(match[1]) if match else 0


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@dataclass(frozen=True, kw_only=True)
class RankLog:
    local_rank: int
    variant: str | None
    nccl: Path  # NCCL's debug output; absent under gloo
    output: Path  # standard output and error


@dataclass(kw_only=True)
class Host:
    name: str
    index: int  # its node rank
    job_spec: JobSpec
    folder: Path  # private, and removed at the end
    gpus: int = 0  # as CUDA counts them
    memory_kills: int = field(default_factory=count_memory_kills)  # before the agent started
    ras_port: int = field(default_factory=_free_port)  # on the usual one, another job of this host might answer
    logs: list[RankLog] = field(default_factory=list)  # of every rank process so far, oldest first
    ranks: dict[int, RankProcess] = field(default_factory=dict)  # by local rank
    _variants: dict[int, str | None] = field(default_factory=dict)
    _environments: dict[int, dict[str, str]] = field(default_factory=dict)

    @property
    def environment(self) -> dict[str, str]:
        """What the site has set, in the image, the pod and the configuration."""
        return {**os.environ, **self.job_spec.env}

    def rank_environment(self, local_rank: int) -> dict[str, str]:
        """With what is particular to one rank."""
        own = self.job_spec.rank_env[local_rank] if local_rank < len(self.job_spec.rank_env) else {}
        if self.job_spec.grid.share_gpu:
            # NCCL refuses two ranks on one GPU of one host, but takes these for hosts of their own.
            own = {"NCCL_HOSTID": f"{self.name}-{local_rank}", **own}
        inherited = {name: value for name, value in self.environment.items() if not _LAUNCHER.fullmatch(name)}
        return {**_RANK_DEFAULTS, "NCCL_RAS_ADDR": f"localhost:{self.ras_port}", **inherited, **own}

    def new_log(self, local_rank: int, variant: str | None) -> RankLog:
        stem = self.folder / f"rank{local_rank}-{len(self.logs)}"
        log = RankLog(
            local_rank=local_rank, variant=variant, nccl=stem.with_suffix(".nccl"), output=stem.with_suffix(".out")
        )
        self.logs.append(log)
        return log

    async def start_rank(self, local_rank: int, variant: str | None, variables: dict[str, str]) -> None:
        """Unless it is running already, with that variant's variables."""
        if local_rank in self.ranks and self._variants[local_rank] != variant:
            await self.ranks.pop(local_rank).kill()
        if local_rank not in self.ranks:
            log = self.new_log(local_rank, variant)
            environment = {**self.rank_environment(local_rank), **variables, **_NO_WATCHDOG, **DEBUG_ENVIRONMENT}
            environment |= {"NCCL_DEBUG_FILE": str(log.nccl), "LOCAL_RANK": str(local_rank)}
            self._variants[local_rank], self._environments[local_rank] = variant, environment
            self.ranks[local_rank] = await RankProcess.start(self.job_spec.grid.wanted_engine, environment, log.output)

    def masked(self, local_ranks: list[int], answers: list[Answer]) -> list[Answer]:
        """A rank's last words go into findings, and may quote its environment."""
        return [
            replace(answer, error=without_secrets(answer.error, self._environments[rank])) if answer.error else answer
            for rank, answer in zip(local_ranks, answers, strict=True)
        ]


async def count_gpus() -> int:
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-S", "-c", _COUNT_GPUS, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.DEVNULL
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), 120)
    except asyncio.TimeoutError:
        process.kill()
        return 0
    return int(output or 0)


def interface_of(address: str) -> str | None:
    """The interface that has this address."""
    if ":" in address:
        wanted = ipaddress.IPv6Address(address).packed.hex()
        rows = [line.split() for line in Path("/proc/net/if_inet6").read_text().splitlines()]
        return next((row[-1] for row in rows if row[0] == wanted), None)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            try:
                reply = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
            except OSError:  # it has no IPv4 address
                continue
            if socket.inet_ntoa(reply[20:24]) == address:
                return name
    return None


async def start_ranks(host: Host, local_ranks: list[int], variant: str | None, variables: dict[str, str]) -> None:
    for local_rank in local_ranks:
        await host.start_rank(local_rank, variant, variables)


async def call_ranks(host: Host, function: str, local_ranks: list[int], arguments: Message) -> list[Answer]:
    """Answers when all have returned, or soon after the first has failed."""
    calls = [host.ranks[local_rank].call(function, arguments) for local_rank in local_ranks]
    waiting = set(calls)
    while waiting:
        finished, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
        if waiting and any(call.result().state != "done" for call in finished):
            await asyncio.wait(waiting, timeout=SECONDARY_ERRORS_S)
            break
    return host.masked(local_ranks, [call.result() if call.done() else Answer(state="waiting") for call in calls])


async def rank_states(host: Host, local_ranks: list[int]) -> list[Answer]:
    answers = await asyncio.gather(*(host.ranks[local_rank].state() for local_rank in local_ranks))
    return host.masked(local_ranks, answers)


async def kill_ranks(host: Host, local_ranks: list[int]) -> None:
    await asyncio.gather(*(host.ranks.pop(rank).kill() for rank in local_ranks if rank in host.ranks))
