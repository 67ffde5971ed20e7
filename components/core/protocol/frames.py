"""Updates as lines of a log: numbered and checksummed, so that a lost or damaged line is noticed.

Each line is `@nccl-sweep <stream> <index>/<count> <crc> <base64>`. Stream 0, 1, 2, ... is one batch of updates,
compressed; stream `all` repeats every update at the end, for a reader that missed some.
"""

import base64
import json
import re
import zlib
from collections.abc import Iterator, Sequence

from ..types.codec import decode, encode
from .updates import Update

_CHUNK = 3000  # under PIPE_BUF, so that no other writer's output lands inside a line
_FRAME = re.compile(r"@nccl-sweep (\d{1,9}|all) (\d{1,9})/(\d{1,9}) ([0-9a-f]{8}) ([A-Za-z0-9+/=]+)")
MARK = "@nccl-sweep "


def to_frames(stream: int | str, updates: Sequence[object]) -> Iterator[str]:
    text = json.dumps(updates, default=encode, separators=(",", ":"))
    payload = base64.b64encode(zlib.compress(text.encode())).decode()
    chunks = [payload[start : start + _CHUNK] for start in range(0, len(payload), _CHUNK)]
    for index, chunk in enumerate(chunks):
        place = f"{stream} {index}/{len(chunks)}"
        yield f"{MARK}{place} {_checksum(place, chunk)} {chunk}"


def _checksum(place: str, chunk: str) -> str:
    return f"{zlib.crc32(f'{place} {chunk}'.encode()):08x}"


class FrameReader:
    """Gives each update once and in order, whatever lines are repeated, and holds back what follows a gap."""

    def __init__(self) -> None:
        self._chunks: dict[str, dict[int, str]] = {}
        self._whole: dict[str, str] = {}
        self._next_batch = 0
        self._given = 0
        self.ended = False  # the last update has been given

    def feed(self, line: str) -> list[Update]:
        """Take one line of the log, with or without a prefix. Lines that are not frames are passed over."""
        match = _FRAME.search(line)
        if not match or self.ended:
            return []
        stream, index, count, checksum, chunk = match.groups()
        if checksum != _checksum(f"{stream} {index}/{count}", chunk):
            return []
        if stream != "all" and int(stream) < self._next_batch:
            return []
        chunks = self._chunks.setdefault(stream, {})
        chunks[int(index)] = chunk
        if len(chunks) == int(count):
            self._whole[stream] = "".join(chunks[i] for i in range(len(chunks)))
            del self._chunks[stream]
        return self._give(self._ready())

    @property
    def gap(self) -> bool:
        """Whether a frame is missing before others that did arrive."""
        return not self.ended and bool(self._whole or self._chunks)

    def salvage(self) -> list[Update]:
        """When the log has ended with a gap: the updates behind it. The caller must report the gap."""
        batches, self._whole = self._whole, {}
        return [update for stream in sorted(batches, key=int) for update in _unpack(batches[stream])]

    def _ready(self) -> list[Update]:
        if "all" in self._whole:
            updates = _unpack(self._whole["all"])[self._given :]
            self._whole.clear()
            return updates
        updates = []
        while str(self._next_batch) in self._whole:
            updates += _unpack(self._whole.pop(str(self._next_batch)))
            self._next_batch += 1
        return updates

    def _give(self, updates: list[Update]) -> list[Update]:
        self._given += len(updates)
        self.ended = any(update.complete is not None for update in updates)
        return updates


def _unpack(payload: str) -> list[Update]:
    return decode(list[Update], json.loads(zlib.decompress(base64.b64decode(payload))))
