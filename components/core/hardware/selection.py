"""How NCCL reads NCCL_IB_HCA, NCCL_SOCKET_IFNAME and whole numbers."""

import re
from dataclasses import dataclass

# NCCL drops later entries without a word.
MAX_ENTRIES = {"NCCL_IB_HCA": 32, "NCCL_SOCKET_IFNAME": 16}


@dataclass(frozen=True, kw_only=True)
class Selection:
    """`[^][=]name[:port],...`: the marks count only at the very start, and then for the whole list."""

    exclude: bool
    exact: bool
    entries: list[tuple[str, int | None]]

    def selects(self, name: str, port: int | None = None) -> bool:
        listed = not self.entries or any(self.matches(entry, name, port) for entry in self.entries)
        return listed != self.exclude

    def matches(self, entry: tuple[str, int | None], name: str, port: int | None = None) -> bool:
        """Names are literal prefixes, with no wildcards and no trimming."""
        prefix, wanted_port = entry
        named = name == prefix if self.exact else name.startswith(prefix)
        return named and (port is None or wanted_port in (None, port))


def parse_selection(variable: str, value: str) -> Selection:
    rest = value.removeprefix("^")
    entries: list[tuple[str, int | None]] = []
    for entry in rest.removeprefix("=").split(","):
        name, port, *_ = *entry.split(":"), ""
        if name:
            number = re.match(r"\s*[-+]?[0-9]{1,9}", port)
            atoi = int(number[0]) if number else 0
            entries.append((name, atoi if port and atoi != -1 else None))
    return Selection(exclude=rest != value, exact=rest.startswith("="), entries=entries[: MAX_ENTRIES[variable]])


def nccl_integer(value: str) -> int:
    """As strtoll with base 0 reads it: 0x10 is 16, 010 is 8, 4M is 4, and `true` is 0."""
    match = re.match(r"\s*([-+]?)(?:0[xX]([0-9a-fA-F]{1,16})|(0[0-7]{0,22})|([0-9]{1,19}))", value)
    if not match:
        return 0
    sign, hexadecimal, octal, decimal = match.groups()
    return int(sign + (hexadecimal or octal or decimal), 16 if hexadecimal else 8 if octal else 10)
