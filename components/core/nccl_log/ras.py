"""The answers of NCCL's RAS, as text or JSON: which ranks are gone, and which are behind."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..types.findings import Finding
from ..types.registry import new_finding

_START = re.compile(r"^Job summary$", re.MULTILINE)
_PROCESS = re.compile(r"Process (\d+) on node (\S+)")
_RANK = re.compile(r"Rank (\d+) .{0,200}managed by process (\d+) on node (\S+)")
_COUNT = re.compile(r"launched (?:up to operation (\d+)|any operations)")
_MOST = 16


class _Process(NamedTuple):
    host: str  # its address
    pid: int
    rank: int | None
    behind: str = ""  # the operation counts, if it answers


def is_ras(start: str) -> bool:
    return bool(_START.search(start) or re.match(r'\s*\{\s*"nccl_version"', start) or '"communicators"' in start)


def ras_findings(texts: Sequence[str]) -> list[Finding]:
    """Counts differ in any busy job, so a rank is only blamed for them if two queries gave the same."""
    queries = [query for text in texts for query in _queries(text)]
    findings = []
    for process in queries[-1][:_MOST] if queries else []:
        who = f"Rank {process.rank} (process {process.pid})" if process.rank is not None else f"Process {process.pid}"
        place: dict[str, Any] = {"node": process.host, "rank": process.rank}
        if not process.behind:
            findings.append(new_finding("rank-unresponsive", f"{who} does not answer NCCL's RAS.", **place))
        elif len(queries) > 1 and process in queries[-2]:
            findings.append(
                new_finding("rank-absent", f"{who} stays behind in two queries: {process.behind}.", **place)
            )
        elif len(queries) == 1:
            fix = "That is normal under load. Give a second query, made some seconds later."
            message = f"{who} is behind: {process.behind}."
            findings.append(new_finding("rank-absent", message, status="unknown", fix=fix, **place))
    return findings


def _queries(text: str) -> Iterator[list[_Process]]:
    if not text.lstrip().startswith("{"):
        yield from (list(dict.fromkeys(_from_text(query))) for query in _START.split(text)[1:])
        return
    while text := text.lstrip():
        query, end = json.JSONDecoder().raw_decode(text)
        text = text[end:]
        # A rank's number is that of its communicator, so the largest one speaks for each process.
        found = [p for comm in sorted(query["communicators"], key=lambda c: -len(c["ranks"])) for p in _from_json(comm)]
        yield list({process[:2]: process for process in reversed(found)}.values())[::-1]


def _from_json(communicator: dict[str, Any]) -> Iterator[_Process]:
    for rank in communicator.get("missing_ranks") or []:
        if rank["status"].get("unresponsive") or rank["status"].get("considered_dead"):
            yield _Process(str(rank["host"]), int(rank["pid"]), int(rank["rank"]))
    counts = [sum(rank["collective_counts"].values()) for rank in communicator["ranks"]]
    if 2 * Counter(counts)[least := min(counts, default=0)] <= len(counts):
        for rank, count in zip(communicator["ranks"], counts, strict=True):
            if count == least:
                behind = f"it has launched {least} operations, and others {max(counts)}"
                yield _Process(str(rank["host"]), int(rank["pid"]), int(rank["rank"]), behind)


def _from_text(query: str) -> Iterator[_Process]:
    blocks = re.split(r"\n\s*\n", query)
    missing = re.findall(r"The missing rank: (\d+)", query)
    for block in blocks:
        if re.match(r"\s*(INCOMPLETE|DEAD)\b", block):
            gone = _PROCESS.findall(block)
            rank = int(missing[0]) if len(gone) == 1 and missing else None
            yield from (_Process(host, int(pid), rank) for pid, host in gone)
        for kind in re.split(r"different \w+ operation counts", block)[1:]:
            counts, listed = list[int](), list[Any]()  # the ranks of a small group follow its count, or share its line
            for line in kind.splitlines():
                counts += [int(count or 0) for count in _COUNT.findall(line)]
                listed += [(counts[-1], *rank) for rank in _RANK.findall(line) if counts]
            for count, number, pid, host in listed:
                if count == min(counts) < max(counts):
                    behind = f"it has launched {count} operations, and others {max(counts)}"
                    yield _Process(host, int(pid), int(number), behind)
