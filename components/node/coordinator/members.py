"""Node 0's side of the connections: who has come, and who is still there."""

import asyncio
import functools
import itertools
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, overload

from ...core.hardware.facts import NodeFacts
from ...core.protocol.channel import MAX_MESSAGE_BYTES, Channel, Message
from ...core.protocol.membership import REFUSALS, Keys, admit
from ...core.types.codec import decode

T = TypeVar("T")
_SILENCE_S = 30.0
_NO_SECRET = {"end": REFUSALS["secret"], "status": 2}


class NodeLost(Exception):
    def __init__(self, node: "Node") -> None:
        super().__init__(f"{node.name} is gone")


class AgentError(Exception):
    """A function raised in an agent."""


@dataclass(eq=False, kw_only=True)
class Node:
    index: int  # its node rank
    name: str
    address: str  # on the control network
    gpus: int  # as CUDA counts them
    ranks: int = 0
    facts: NodeFacts | None = None
    labels: dict[str, str] = field(default_factory=dict)
    lost: bool = False
    stopped: bool = False  # its agent said that it was told to stop
    has_secret: bool = True
    channel: Channel = field(repr=False)
    _calls: dict[int, "asyncio.Future[Message]"] = field(default_factory=dict, repr=False)
    _ids: "itertools.count[int]" = field(default_factory=itertools.count, repr=False)

    @overload
    async def call(self, function: Callable[..., Awaitable[T]], *arguments: Any) -> T: ...
    @overload
    async def call(self, function: Callable[..., T], *arguments: Any) -> T: ...
    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run `function(host, *arguments)` in this node's agent. Its annotations say how to decode what travels."""
        if self.lost:
            raise NodeLost(self)
        number = next(self._ids)
        self._calls[number] = asyncio.get_running_loop().create_future()
        module = function.__module__.removeprefix("nccl_sweep.components.node.")
        self.channel.send({"id": number, "module": module, "function": function.__name__, "arguments": arguments})
        try:
            reply = await self._calls[number]
        finally:
            del self._calls[number]
        if "error" in reply:
            raise AgentError(f"on {self.name}, {function.__name__} raised {reply['error']}")
        return decode(_returns(function), reply["value"])

    async def listen(self) -> None:
        async for reply in self.channel.messages():
            if "stopped" in reply:
                self.stopped = True
            elif (call := self._calls.get(reply["id"])) and not call.done():
                call.set_result(reply)
        self.lost = True
        for call in self._calls.values():
            if not call.done():
                call.set_exception(NodeLost(self))


@functools.cache
def _returns(function: Callable[..., Any]) -> Any:
    return typing.get_type_hints(function)["return"]


class Members:
    def __init__(self, node_count: int, keys: Keys) -> None:
        self.node_count = node_count
        self.strangers = 0  # connections that could not prove that they belong to this run
        self._keys = keys
        self._nodes: dict[int, Node] = {}
        self._open = True
        self._connections: set[asyncio.Task[Any]] = set()

    async def listen(self, port: int) -> int:
        """Gives the port. A job of one listens on loopback alone."""
        address = "127.0.0.1" if self.node_count == 1 else None
        self._server = await asyncio.start_server(self._greet, address, port, limit=MAX_MESSAGE_BYTES, backlog=4096)
        return int(self._server.sockets[0].getsockname()[1])

    async def gather(self, fewest: int, timeout_s: float, straggler_wait_s: float) -> list[Node]:
        """Those that came: all, or `fewest` and whoever followed in time, or too few at the timeout."""
        if await self._wait_for(fewest, timeout_s):
            await self._wait_for(self.node_count, straggler_wait_s)
        self._open = False
        nodes = sorted(self._present(), key=lambda node: node.index)
        if len(nodes) > 1 and nodes[0].index == 0:  # its own agent came through loopback
            nodes[0].address = nodes[-1].channel.local_address
        _make_names_distinct(nodes)
        return nodes

    async def dismiss(self, status: int = 0, reason: str = "") -> None:
        """Node 0 leaves last: under some launchers its exit ends the others, and their logs."""
        self._server.close()
        for node in self._nodes.values():
            node.channel.send({"end": reason, "status": status})
        if self._connections:
            await asyncio.wait(self._connections, timeout=60)

    def _present(self) -> list[Node]:
        return [node for node in self._nodes.values() if not node.lost]

    async def _wait_for(self, count: int, timeout_s: float) -> bool:
        deadline = asyncio.get_running_loop().time() + timeout_s
        while len(self._present()) < count or 0 not in self._nodes:
            if asyncio.get_running_loop().time() > deadline:
                return False
            await asyncio.sleep(0.02)
        return True

    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        channel = Channel(reader, writer)
        beating = asyncio.create_task(channel.beat(_SILENCE_S))
        if admitted := await admit(channel, self._keys):
            hello, has_secret = admitted
            if has_secret and hello["index"] != 0 and self._open:
                self._require_secret()
            if refusal := self._refusal(hello, has_secret):
                channel.send(refusal)
            else:
                del hello["node_count"]
                await self._keep(Node(**hello, has_secret=has_secret, channel=channel))
        else:
            self.strangers += 1
        beating.cancel()
        channel.close()

    def _require_secret(self) -> None:
        """Another host has it, so the hosts share their home folder, and whoever came without it is a stranger."""
        if not self._keys.secret_required:
            self._keys = replace(self._keys, secret_required=True)
            for node in [node for node in self._nodes.values() if not node.has_secret]:
                self._nodes.pop(node.index).channel.send(_NO_SECRET)
                node.channel.close()
                self.strangers += 1

    def _refusal(self, hello: Message, has_secret: bool) -> Message | None:
        if not has_secret and (self._keys.secret_required or hello["index"] == 0):
            return _NO_SECRET
        if not self._open:
            return {"end": "the sweep has started without this node", "status": 0}
        if hello["node_count"] != self.node_count:
            return {"end": f"--nnodes is {hello['node_count']} here and {self.node_count} on node 0", "status": 2}
        if (other := self._nodes.get(hello["index"])) and not other.lost:
            return {"end": f"node rank {other.index} is taken by {other.name}; give each host its own", "status": 2}
        return None

    async def _keep(self, node: Node) -> None:
        self._nodes[node.index] = node
        listening = asyncio.create_task(node.listen())
        self._connections.add(listening)
        await asyncio.wait([listening])


def _make_names_distinct(nodes: list[Node]) -> None:
    """Containers on different hosts can have one host name, and findings must tell them apart."""
    seen = set()
    for node in nodes:
        if node.name in seen:
            node.name = f"{node.name}#{node.index}"
        seen.add(node.name)
