"""torch's flight-recorder dumps, as pickle or JSON. A dump is data: nothing in it is ever imported or called."""

import functools
import io
import json
import math
import pickle
import re
import resource
import signal
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, NoReturn

from ..model.dumps import Call, Dump, Entry, Group, State
from ..model.errors import InputError
from ..model.files import read_bytes
from ..model.forking import forked_pool

MAX_DUMP_BYTES, MAX_RANKS, MAX_ENTRIES = 128 << 20, 100_000, 10_000_000
_READ_S, _READ_BYTES = 60, 2 << 30  # for one dump; a small pickle can ask for any time and memory
_RANK = re.compile(r"(\d{1,9})(?:\.[A-Za-z]\w*)*$")
_TYPES = {
    "Float": ("float32", 4), "Half": ("float16", 2), "BFloat16": ("bfloat16", 2), "Double": ("float64", 8),
    "Char": ("int8", 1), "Byte": ("uint8", 1), "Int": ("int32", 4), "Long": ("int64", 8), "Short": ("int16", 2),
    "ComplexFloat": ("complex64", 8), "ComplexDouble": ("complex128", 16),
}  # fmt: skip
_OPERATIONS = {
    "barrier": "barrier", "allreduce": "all_reduce", "allgather": "all_gather", "reducescatter": "reduce_scatter",
    "alltoall": "alltoall",
}  # fmt: skip
_STATES: dict[str, State] = {"completed": "done", "started": "started"}
_LIBRARY = re.compile(r"(^|/)torch/|^<|/(contextlib|threading|runpy)\.py$")


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError("it names Python code, which no dump does")


def is_dump(start: bytes) -> bool:
    keys = rb'"(pg_config|pg_status|entries|comm_lib_version|nccl_version|nccl_comm_state)"'
    return bool(re.match(rb"\x80[\2-\5]", start) or (re.match(rb"\W*\{", start) and re.search(keys, start)))


def rank_of(path: Path) -> int | None:
    """Only its name says which rank a dump is from."""
    return int(match[1]) if (match := _RANK.search(path.name)) else None


def read_dumps(paths: Sequence[Path]) -> tuple[dict[int, Dump], list[str]]:
    """By rank; and why the others could not be read, as when a rank died while it wrote."""
    dumps: dict[int, Dump] = {}
    problems, entries = [], 0
    try:
        with forked_pool(len(paths), _limit_memory) as pool:
            for dump in pool.map(_read, paths):
                if isinstance(dump, str):
                    problems.append(dump)
                    continue
                if (entries := entries + len(dump.entries)) > MAX_ENTRIES:
                    pool.shutdown(cancel_futures=True)
                    raise InputError(f"the dumps hold more than the limit of {MAX_ENTRIES:,} entries; give fewer")
                dumps[dump.rank] = _either(dumps.get(dump.rank, dump), dump)
    except BrokenProcessPool:
        raise InputError(
            f"{paths[0].parent}: a dump took over {_READ_S} s or broke its reader; torch did not write it"
        ) from None
    return dumps, problems


def _either(first: Dump, second: Dump) -> Dump:
    """Of the pickle and the JSON of one rank, the one that has lines of code."""
    if [entry.time_ns for entry in first.entries[-1:]] != [entry.time_ns for entry in second.entries[-1:]]:
        raise InputError(f"{first.source} and {second.source} are both of rank {first.rank}; give one attempt's dumps")
    return first if any(entry.call.line for entry in first.entries) else second


def _limit_memory() -> None:
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (used + _READ_BYTES if hard < 0 else hard, hard))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)


def _read(path: Path) -> Dump | str:
    if (rank := rank_of(path)) is None or rank >= MAX_RANKS:
        return f"{path}: only a dump's name gives its rank; end it with that, under {MAX_RANKS:,}, as in trace_rank_3"
    signal.alarm(_READ_S)
    try:
        data = read_bytes(path, MAX_DUMP_BYTES)
        document = _DataOnly(io.BytesIO(data)).load() if data.startswith(b"\x80") else json.loads(data)
        return Dump(rank, str(path), _entries(document), path.stat().st_mtime_ns)
    except InputError as error:
        return str(error)
    except Exception as error:  # unpickling can raise nearly anything
        return f"{path}: is not a whole flight-recorder dump: {type(error).__name__}: {str(error)[:200]}"
    finally:
        signal.alarm(0)


def _entries(document: dict[str, Any]) -> list[Entry]:
    configs, known = document.get("pg_config", {}), dict[Any, Any]()
    given = document["entries"] if "entries" in document or "pg_config" not in document else []
    entries: list[Entry] = []
    completed, batch = set(), None  # the groups with a later collective that is done, on the same stream
    for entry in reversed(given):
        name, description = map(str, entry["process_group"])
        if name not in known:
            ranks = configs.get(name, {}).get("ranks", [])
            known[name] = Group(
                name, description, tuple(map(int, json.loads(ranks) if isinstance(ranks, str) else ranks))
            )
        backend, operation, peer = _operation(entry["profiling_name"])
        types = entry.get("input_dtypes") or entry.get("output_dtypes") or [""]
        dtype, width = _TYPES.get(types[0], (str(types[0]).lower(), 1))
        given_bytes, got_bytes = (
            int(width * sum(map(math.prod, entry.get(key) or []))) for key in ("input_sizes", "output_sizes")
        )
        call = Call(operation, given_bytes, got_bytes, dtype, peer, _line(entry.get("frames") or []))
        number = entry.get("collective_seq_id" if peer is None else "p2p_seq_id", entry.get("seq_id"))
        state = _STATES.get(entry["state"], "ended" if backend == "gloo" and entry.get("retired") else "queued")
        if operation == "coalesced":  # it closes a batch, whose parts have no state of their own
            batch = (name, entry.get("collective_seq_id"), entry.get("p2p_seq_id")), state
        elif batch and batch[0] == (name, entry.get("collective_seq_id"), entry.get("p2p_seq_id")):
            state = batch[1]
        if peer is None and operation != "coalesced" and (state == "done" or name in completed):
            state = "done"
            completed.add(name)
        if operation != "coalesced":
            times_ns = int(entry.get("time_created_ns") or 0), int(entry.get("timeout_ms") or 0) * 10**6
            entries.append(Entry(known[name], int(number), known.setdefault(call, call), state, *times_ns))
    return entries[::-1]


@functools.lru_cache(maxsize=4096)
def _operation(profiling_name: str) -> tuple[str, str, int | None]:
    """The backend, the operation and its peer, from such as `nccl:_all_gather_base` and `nccl:send 1->2`."""
    backend, _, name = profiling_name.rpartition(":")
    if exchange := re.match(r"(send|recv)\w*(?: \d+(?:->|<-)(\d+))?", name):
        return backend, exchange[1], int(exchange[2] or -1)
    bare = name.replace("_", "").lower()
    return backend, next((ours for theirs, ours in _OPERATIONS.items() if theirs in bare), name[:60]), None


def _line(frames: list[dict[str, Any]]) -> str:
    """The innermost that is not in a library."""
    own = (frame for frame in frames if not _is_library(frame["filename"]))
    return next((f"{frame['filename']}:{frame['line']} in {frame['name']}"[-300:] for frame in own), "")


@functools.lru_cache(maxsize=4096)
def _is_library(filename: str) -> bool:
    return bool(_LIBRARY.search(filename))
