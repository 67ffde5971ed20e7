"""Asking RAS, of which a stand-in answers."""

import asyncio
from types import SimpleNamespace

from nccl_sweep.components.node.agent.ras import ask_ras


def test_it_asks_at_the_ranks_own_address_and_takes_silence():
    async def answer(reader, writer):
        writer.write(b"asked for " + await reader.readline())
        writer.close()

    async def ask_twice():
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            address = {"NCCL_RAS_ADDR": f"127.0.0.1:{server.sockets[0].getsockname()[1]}"}
            host = SimpleNamespace(rank_environment=lambda _: address)
            first = await ask_ras(host)
        return first, await ask_ras(host)

    assert asyncio.run(ask_twice()) == ("asked for VERBOSE STATUS\n", "")
