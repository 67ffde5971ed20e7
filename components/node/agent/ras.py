"""Asking NCCL's RAS, which the ranks serve from NCCL 2.24, what it knows of a job that hangs."""

import asyncio
from contextlib import closing, suppress

from .host import Host

_TIMEOUT_S, _MOST_BYTES = 10, 1 << 16


async def ask_ras(host: Host) -> str:
    """Empty if it does not answer."""
    name, _, port = host.rank_environment(0)["NCCL_RAS_ADDR"].rpartition(":")

    async def ask() -> bytes:
        reader, writer = await asyncio.open_connection(name.strip("[]"), int(port))
        with closing(writer):
            writer.write(b"VERBOSE STATUS\n")
            return await reader.read()

    with suppress(OSError, ValueError, asyncio.TimeoutError):
        return (await asyncio.wait_for(ask(), _TIMEOUT_S))[:_MOST_BYTES].decode(errors="replace")
    return ""
