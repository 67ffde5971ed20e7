"""Messages between node 0, the agents and their ranks: one JSON object a line."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any

from ..core.codec import encode

MAX_MESSAGE_BYTES = 64 << 20
HEARTBEAT_S = 2.0
Message = dict[str, Any]


def to_line(message: Message) -> bytes:
    return json.dumps(message, default=encode, separators=(",", ":")).encode() + b"\n"


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @property
    def local_address(self) -> str:
        return str(self._writer.get_extra_info("sockname")[0]).removeprefix("::ffff:")

    def send(self, message: Message) -> None:
        if not self._writer.is_closing():
            self._writer.write(to_line(message))

    async def receive(self, silence_s: float | None = None) -> Message | None:
        """The next message, or None if the other side has gone, been silent for too long, or is not one of ours."""
        try:
            message = json.loads(await asyncio.wait_for(self._reader.readline(), silence_s))
        except (OSError, ValueError, asyncio.TimeoutError):
            return None
        return message if isinstance(message, dict) else None

    async def messages(self, silence_s: float | None = None) -> AsyncIterator[Message]:
        while (message := await self.receive(silence_s)) is not None:
            if message:
                yield message

    async def beat(self) -> None:
        while not self._writer.is_closing():
            self.send({})
            await asyncio.sleep(HEARTBEAT_S)

    def close(self) -> None:
        self._writer.close()
