"""One rank, as its agent sees it: a child process that answers one call at a time."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ...core.protocol.channel import MAX_MESSAGE_BYTES, Channel, Message

_PING_S = 5.0


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What came of a call on one rank.

    done: it returned `value`. raised: it raised. exited: its process ended. waiting: it is in the collective, waiting
    for others. absent: it never entered the collective, or has stopped responding.
    """

    state: Literal["done", "raised", "exited", "waiting", "absent"]
    value: Any = None
    error: str = ""


class RankProcess:
    def __init__(self, process: asyncio.subprocess.Process, channel: Channel, output: Path) -> None:
        self._process, self._channel, self._output = process, channel, output
        self._answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._pong: asyncio.Future[bool] | None = None
        self._listening = asyncio.create_task(self._listen())

    @classmethod
    async def start(cls, engine: str, environment: dict[str, str], output: Path) -> "RankProcess":
        ours, theirs = socket.socketpair()
        with theirs, output.open("wb") as file:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, sys.argv[0], "rank", "--engine", engine, "--channel", str(theirs.fileno())),
                env=environment,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                pass_fds=[theirs.fileno()],
            )
        return cls(process, Channel(*await asyncio.open_connection(sock=ours, limit=MAX_MESSAGE_BYTES)), output)

    @property
    def pid(self) -> int:
        return self._process.pid

    def call(self, function: str, arguments: Message) -> "asyncio.Future[Answer]":
        if not self._listening.done():  # otherwise the answer stays that it has exited
            self._answer = asyncio.get_running_loop().create_future()
            self._channel.send({"function": function, "arguments": arguments})
        return self._answer

    async def state(self) -> Answer:
        """The answer to the last call, or where the rank is stuck."""
        if not self._answer.done():
            self._pong = asyncio.get_running_loop().create_future()
            self._channel.send({"ping": True})
            either: list[asyncio.Future[Any]] = [self._pong, self._answer]
            await asyncio.wait(either, timeout=_PING_S, return_when=asyncio.FIRST_COMPLETED)
        if self._answer.done():
            return self._answer.result()
        if self._pong and self._pong.done():
            arrived = self._pong.result()
            return Answer(state="waiting") if arrived else Answer(state="absent", error="never entered the collective")
        return Answer(state="absent", error="stopped responding")

    async def kill(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        # A process stuck in the GPU's driver cannot be killed; the run goes on without waiting for it.
        await asyncio.wait([self._listening], timeout=30)

    async def _listen(self) -> None:
        async for message in self._channel.messages():
            if "arrived" in message:
                if self._pong and not self._pong.done():
                    self._pong.set_result(message["arrived"])
            elif not self._answer.done():
                self._answer.set_result(Answer(**message))
        self._channel.close()
        status = await self._process.wait()
        how = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        last_line = self._output.read_bytes()[-400:].decode(errors="replace").strip().rpartition("\n")[2]
        if self._answer.done():
            self._answer = asyncio.get_running_loop().create_future()
        self._answer.set_result(Answer(state="exited", error=f"{how}: {last_line}" if status > 0 else how))
