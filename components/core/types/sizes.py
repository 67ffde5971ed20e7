"""Sizes as nccl-tests writes them: 8, 64K, 2G, all in powers of 1024."""

import re

_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
_SIZE = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,9})?) ?(?:([KMGT])(?:I?B|I)?|B)?", re.IGNORECASE | re.ASCII)


def parse_size(text: str) -> int:
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError("is not a size; write bytes, or a number with K, M or G, such as 8, 64K or 2G")
    whole, _, fraction = match[1].partition(".")
    size, rest = divmod(int(whole + fraction) * _UNITS[(match[2] or "").upper()], 10 ** len(fraction))
    if rest:
        raise ValueError("is not a whole number of bytes; write a size such as 8, 64K or 2G")
    return int(size)


def format_size(size_bytes: int) -> str:
    """For people: 8 B, 64 KiB, 1.5 GiB."""
    for unit in "TGMK":
        if size_bytes >= _UNITS[unit]:
            return f"{size_bytes / _UNITS[unit]:.4g} {unit}iB"
    return f"{size_bytes} B"
