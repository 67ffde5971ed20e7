"""Some ranks of some nodes, called together by node 0, alone or in a communicator of their own."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ...core.protocol.channel import Message
from ...core.types.cells import Backend, Engine
from ..agent.host import SECONDARY_ERRORS_S, call_ranks, kill_ranks, rank_states, start_ranks
from ..agent.rank_process import Answer
from .members import Node, NodeLost

# Importing torch from a cold image or a network file system can take minutes.
START_TIMEOUT_S = 600.0
# Under MPS or in exclusive mode, a GPU turns newcomers away until it has cleared up after ranks that were killed.
_BUSY = ("busy or unavailable", "cuDevicePrimaryCtxRetain")
_BUSY_PAUSES_S = (1, 3, 10)


@dataclass(frozen=True)
class Member:
    node: Node
    local_rank: int


class GroupFailure(Exception):
    """Not every rank returned. `answers` has one for each member."""

    def __init__(self, members: list[Member], answers: list[Answer]) -> None:
        self.members, self.answers = members, answers
        self.timed_out = not any(answer.state in ("raised", "exited") for answer in answers)
        super().__init__(self._describe())

    def _describe(self) -> str:
        for state in ("exited", "raised", "absent"):
            if ranks := [rank for rank, answer in enumerate(self.answers) if answer.state == state]:
                first = f"rank {ranks[0]} on {self.members[ranks[0]].node.name}"
                more = f" (and {len(ranks) - 1} more)" if len(ranks) > 1 else ""
                return f"{first}{more} {'raised ' if state == 'raised' else ''}{self.answers[ranks[0]].error}"
        return "every rank arrived, and the collective did not finish"

    @property
    def by_node(self) -> list[tuple[Node, Answer]]:
        return [(member.node, answer) for member, answer in zip(self.members, self.answers, strict=True)]

    @property
    def culprits(self) -> list[tuple[Member, Answer]]:
        """Ranks that died or did not arrive. When all did, the cause is one that they share, and none is named.

        After another's failure, ranks are checked within seconds, when a healthy rank may still be loading torch.
        """
        state = "absent" if self.timed_out else "exited"
        named = [pair for pair in zip(self.members, self.answers, strict=True) if pair[1].state == state]
        return named if len(named) < len(self.members) else []


def _by_node(members: Iterable[Member]) -> dict[Node, list[int]]:
    local_ranks: dict[Node, list[int]] = {}
    for member in members:
        local_ranks.setdefault(member.node, []).append(member.local_rank)
    return local_ranks


class ProcessGroup:
    """Each of `parts` forms a communicator. They are of one size, and are called together, so they run side by side."""

    def __init__(self, parts: Sequence[Sequence[Member]], backend: Backend, engine: Engine, share_gpu: bool) -> None:
        self.local_ranks = _by_node(member for part in parts for member in part)
        self.members = [Member(node, rank) for node, ranks in self.local_ranks.items() for rank in ranks]
        self.size, self.node_count = len(parts[0]), len(_by_node(parts[0]))
        self._parts = parts
        self._backend, self._engine, self._share_gpu = backend, engine, share_gpu

    async def start(self, variant: str | None = None, variables: dict[str, str] | None = None) -> list[Any]:
        """Have a process ready for each member. Gives the bytes that each has room for."""
        for pause_s in _BUSY_PAUSES_S:
            try:
                return await self._start(variant, variables or {})
            except GroupFailure as failure:
                if not any(words in str(failure) for words in _BUSY):
                    raise
            await self.kill()
            await asyncio.sleep(pause_s)
        return await self._start(variant, variables or {})

    async def _start(self, variant: str | None, variables: dict[str, str]) -> list[Any]:
        await asyncio.gather(*(n.call(start_ranks, r, variant, variables) for n, r in self.local_ranks.items()))
        shares_memory = self._backend == "gloo" or self._share_gpu
        sharers = max(node.ranks for node in self.local_ranks) if shares_memory else 1
        return await self.call(
            "device:prepare",
            START_TIMEOUT_S,
            backend=self._backend,
            engine=self._engine,
            share_gpu=self._share_gpu,
            local_ranks=sharers,
        )

    async def join(self, variables: dict[str, str], timeout_s: float) -> None:
        """Form a fresh communicator, with `variables` set while it lives."""
        leaders = _by_node(part[0] for part in self._parts)
        places = await self._call("communicator:rendezvous", timeout_s, leaders, lambda n: {"address": n.address})
        place_of = dict(zip((Member(n, r) for n, ranks in leaders.items() for r in ranks), places, strict=True))
        seats: dict[Node, dict[int, tuple[Any, int]]] = defaultdict(dict)
        for part in self._parts:
            for rank, member in enumerate(part):
                seats[member.node][member.local_rank] = place_of[part[0]], rank
        await self._call(
            "communicator:join",
            timeout_s,
            self.local_ranks,
            lambda node: {"seats": seats[node], "size": self.size, "variables": variables, "address": node.address},
        )

    async def leave(self, timeout_s: float) -> None:
        """Ranks that cannot leave their communicator are replaced; what they measured stands."""
        try:
            await self.call("communicator:leave", timeout_s)
        except GroupFailure:
            await self.kill()

    async def call(self, function: str, timeout_s: float, **arguments: Any) -> list[Any]:
        """Run `module:function` of node/ranks on every member. Gives their values, or raises GroupFailure."""
        return await self._call(function, timeout_s, self.local_ranks, lambda node: arguments)

    async def kill(self) -> None:
        kills = (node.call(kill_ranks, ranks) for node, ranks in self.local_ranks.items())
        await asyncio.gather(*kills, return_exceptions=True)  # a lost node's ranks end with their agent

    async def _call(
        self, function: str, timeout_s: float, who: dict[Node, list[int]], arguments: Callable[[Node], Message]
    ) -> list[Any]:
        failure = asyncio.Event()

        async def ask(node: Node) -> list[Answer]:
            answers = []
            with contextlib.suppress(NodeLost):  # the next check finds that again
                answers = await node.call(call_ranks, function, who[node], arguments(node))
            if not answers or any(answer.state != "done" for answer in answers):
                failure.set()
            return answers

        asked: asyncio.Future[Any] = asyncio.gather(*map(ask, who))
        failed = asyncio.create_task(failure.wait())
        try:
            await asyncio.wait([asked, failed], timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
            if failure.is_set():
                await asyncio.wait([asked], timeout=SECONDARY_ERRORS_S)
            if asked.done() and not failure.is_set():
                by_node = asked.result()
            else:
                by_node = await asyncio.gather(*(node.call(rank_states, ranks) for node, ranks in who.items()))
        finally:
            failed.cancel()
            if asked.cancel():
                await asyncio.gather(asked, return_exceptions=True)
        answers = [answer for of_node in by_node for answer in of_node]
        if any(answer.state != "done" for answer in answers):
            raise GroupFailure([Member(node, rank) for node, ranks in who.items() for rank in ranks], answers)
        return [answer.value for answer in answers]
