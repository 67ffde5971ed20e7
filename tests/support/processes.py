"""Finding the processes that a run started, by descent from the one that the test started."""

import contextlib
from pathlib import Path


def descendants(pid):
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, children.read_text().split()):
                found += [child, *descendants(child)]
    return found


def with_role(pid, role):
    return [child for child in descendants(pid) if role.encode() in _words(child, "cmdline")]


def rank_process(pid, local_rank):
    (rank,) = (child for child in with_role(pid, "rank") if b"LOCAL_RANK=%d" % local_rank in _words(child, "environ"))
    return rank


def alive(pid):
    return bool(_words(pid, "cmdline")[0])  # a zombie's is empty


def _words(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes().split(b"\0")
    except OSError:
        return [b""]
