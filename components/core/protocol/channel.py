"""Messages between node 0, the agents and their ranks: one JSON object a line."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any

from ..types.codec import to_line

MAX_MESSAGE_BYTES = 64 << 20
HEARTBEAT_S = 2.0
Message = dict[str, Any]


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._unanswered_beats = 0

    @property
    def local_address(self) -> str:
        return str(self._writer.get_extra_info("sockname")[0]).removeprefix("::ffff:")

    def send(self, message: Message) -> None:
        if not self._writer.is_closing():
            self._writer.write(to_line(message))

    async def receive(self) -> Message | None:
        """The next message, or None if the other side has gone or is not one of ours."""
        self._unanswered_beats = 0
        try:
            message = json.loads(await self._reader.readline())
        except (OSError, ValueError):
            return None
        return message if isinstance(message, dict) else None

    async def messages(self) -> AsyncIterator[Message]:
        while (message := await self.receive()) is not None:
            if message:
                yield message

    async def beat(self, silence_s: float) -> None:
        """Show that this side lives, and hang up on a silent one.

        Silence is counted in beats and not by the clock, so that time in which this process stood still, on a blocked
        log or a throttled CPU, is not held against the other side.
        """
        while not self._writer.is_closing():
            if self._unanswered_beats * HEARTBEAT_S >= silence_s:
                self._writer.transport.abort()
            self.send({})
            self._unanswered_beats += 1
            await asyncio.sleep(HEARTBEAT_S)

    def close(self) -> None:
        self._writer.close()
