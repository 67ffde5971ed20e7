"""The agent: one on each node. It keeps a connection to node 0, and does what that asks."""

import asyncio
import contextlib
import functools
import importlib
import inspect
import sys
import threading
import time
import traceback
import typing
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ...core.protocol.channel import MAX_MESSAGE_BYTES, Channel, Message
from ...core.protocol.membership import REFUSALS, Keys, Refused, join
from ...core.types.codec import decode
from .host import Host, count_gpus, kill_ranks

# Longer than node 0's timeout for an agent, since node 0 may be busy with a thousand of them.
_SILENCE_S = 120.0
_QUIET_S = 30.0  # before it says that it is waiting for node 0


async def serve(host: Host, keys: Keys, node_count: int, master_addr: str, master_port: int) -> int:
    """Until node 0 says that the run is over. Gives the exit status."""
    try:
        await _start_early(host, node_count)
        hello = {"name": host.name, "index": host.index, "gpus": host.gpus, "node_count": node_count}
        channel = await _connect(master_addr, master_port, host.job_spec.join_timeout_s, keys, hello)
        return 3 if channel is None else await _serve_requests(host, channel)
    except Refused as refused:
        print(f"nccl-sweep: {REFUSALS[refused.args[0]]}", file=sys.stderr)
        return 2
    finally:
        await kill_ranks(host, list(host.ranks))


async def _start_early(host: Host, node_count: int) -> None:
    """Loading CUDA or torch takes seconds, which can pass while the job gathers."""
    grid = host.job_spec.grid
    counting = asyncio.create_task(count_gpus())
    if grid.engine != "nccl-tests":
        for local_rank in range(grid.ranks_per_node or 1):
            await host.start_rank(local_rank, None, {})
    host.gpus = await counting
    if grid.engine != "nccl-tests":
        for local_rank in range(grid.ranks_on_node(0 if grid.backend == "gloo" else host.gpus, node_count)):
            await host.start_rank(local_rank, None, {})


async def _connect(address: str, port: int, timeout_s: float, keys: Keys, hello: Message) -> Channel | None:
    """Node 0 may not have started yet, and its name may not resolve yet."""
    started, said = time.monotonic(), False
    while True:
        try:
            connection = asyncio.open_connection(address, port, limit=MAX_MESSAGE_BYTES)
            channel = Channel(*await asyncio.wait_for(connection, 10))
            with contextlib.ExitStack() as unless_joined:
                unless_joined.callback(channel.close)
                await asyncio.wait_for(join(channel, keys, {**hello, "address": channel.local_address}), _SILENCE_S)
                unless_joined.pop_all()
            return channel
        except (OSError, asyncio.TimeoutError) as error:
            problem = f"nccl-sweep: node 0 does not answer at {address}, port {port} ({str(error) or 'timed out'})"
        waited_s = time.monotonic() - started
        if waited_s >= timeout_s:
            print(f"{problem}; check the address, and that its run has not ended", file=sys.stderr)
            return None
        if waited_s >= _QUIET_S and not said:
            print(f"{problem}; trying for {timeout_s:g} s in all", file=sys.stderr)
            said = True
        await asyncio.sleep(0.5)


async def _serve_requests(host: Host, channel: Channel) -> int:
    tasks = {asyncio.create_task(channel.beat(_SILENCE_S))}
    try:
        async for message in channel.messages():
            if "end" in message:
                if message["end"] and host.index != 0:  # node 0 need not tell itself
                    print(f"nccl-sweep: {message['end']}", file=sys.stderr)
                await kill_ranks(host, list(host.ranks))
                return int(message["status"])
            task = asyncio.create_task(_answer(host, channel, message))
            tasks.add(task)
            task.add_done_callback(tasks.discard)
        print("nccl-sweep: the connection to node 0 was lost", file=sys.stderr)
        return 3
    except asyncio.CancelledError:
        channel.send({"stopped": True})
        raise
    finally:
        for task in tasks:
            task.cancel()
        channel.close()


async def _answer(host: Host, channel: Channel, request: Message) -> None:
    try:
        call, kinds = _function(request["module"], request["function"])
        arguments = map(decode, kinds, request["arguments"])
        channel.send({"id": request["id"], "value": await call(host, *arguments)})
    except Exception as error:
        traceback.print_exc()
        channel.send({"id": request["id"], "error": f"{type(error).__name__}: {error}"})


@functools.cache
def _function(module: str, name: str) -> tuple[Callable[..., Any], list[Any]]:
    """As one that can be awaited; and the types of its arguments after the host."""
    function = getattr(importlib.import_module(f"nccl_sweep.components.node.{module}"), name)
    hints = typing.get_type_hints(function)
    kinds = [hints[parameter] for parameter in list(inspect.signature(function).parameters)[1:]]
    return function if inspect.iscoroutinefunction(function) else _threaded(function), kinds


def _threaded(function: Callable[..., Any]) -> Callable[..., "asyncio.Future[Any]"]:
    """As asyncio.to_thread, but a call that hangs in a driver does not keep the agent from exiting."""

    def call(*arguments: Any) -> "asyncio.Future[Any]":
        outcome: Future[Any] = Future()

        def run() -> None:
            outcome.set_running_or_notify_cancel()
            try:
                outcome.set_result(function(*arguments))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return asyncio.wrap_future(outcome)

    return call
