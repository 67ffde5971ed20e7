"""Reading the kernel's files, any of which may be absent or refuse to be read."""

import re
from pathlib import Path

_MAX_CHARACTERS = 1 << 16


def read(path: Path) -> str | None:
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            return file.read(_MAX_CHARACTERS).strip()
    except OSError:  # a driver answers EINVAL for a value that it does not have
        return None


def read_match(path: Path, pattern: str) -> str | None:
    """The first group of the pattern."""
    match = re.search(pattern, read(path) or "", re.MULTILINE)
    return match[1] if match else None


def read_integer(path: Path) -> int | None:
    """Decimal, or hexadecimal after 0x. Old kernels put `N/A (no PMA)` in a counter."""
    text = read(path) or ""
    if not re.fullmatch(r"-?[0-9]{1,20}|0x[0-9a-fA-F]{1,16}", text):
        return None
    return int(text, 16 if text.startswith("0x") else 10)


def entries(folder: Path) -> list[Path]:
    """In the order in which people count: mlx5_2 before mlx5_10."""
    try:
        return sorted(folder.iterdir(), key=lambda path: re.sub(r"[0-9]+", lambda n: n[0].zfill(8), path.name))
    except OSError:
        return []


def exists(path: Path) -> bool:
    try:
        path.stat()
    except OSError:  # Path.exists raises when a folder on the way is not ours to enter
        return False
    return True


def is_live(root: Path) -> bool:
    """Whether the tree is this process's own, so that system calls speak of the same machine."""
    return root.resolve() == Path("/")
