"""The output of ibnetdiscover: which switch and port each adapter's port is cabled to."""

import re
from pathlib import Path
from typing import NamedTuple

from ..model.errors import InputError
from ..model.files import read_lines

_HEADER = re.compile(r'\s*(?:Ca\s+\d+\s+"H-([0-9a-fA-F]{16})"|Switch\s|Rt\s)')
_LINK = re.compile(r'\s*\[(\d{1,3})\](?:\(\w+\))?\s*"S-([0-9a-fA-F]{16})"\[(\d{1,3})\][^"]*(?:"(.*)")?')


class Cable(NamedTuple):
    switch: str  # with its GUID, since names repeat
    port: int

    def __str__(self) -> str:
        return f"port {self.port} of the switch {self.switch}"


def read_cables(path: Path) -> dict[tuple[str, int], Cable]:
    """By the adapter's node GUID, in 16 lower-case digits, and its port."""
    cables, adapter = {}, None
    for line in read_lines(path):
        if header := _HEADER.match(line):
            adapter = header[1]
        elif adapter and (link := _LINK.match(line)):
            guid = f"0x{link[2].lower()}"
            cables[adapter.lower(), int(link[1])] = Cable(f"{link[4]} ({guid})" if link[4] else guid, int(link[3]))
    if not cables:
        raise InputError(f"{path}: shows no adapter on a switch; give the output of `ibnetdiscover`, with no options")
    return cables
