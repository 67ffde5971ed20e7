"""The answers of NCCL's RAS, as text or JSON: which ranks are gone, and which are behind."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..types.findings import Finding
from ..types.registry import new_finding

_START = re.compile(r"^ *Job summary *$", re.MULTILINE)
_JSON_START = re.compile(r"^ *(?=\{)", re.MULTILINE)  # past a prompt, as between two queries
_PROCESS = re.compile(r"Process (\d+) on node (\S+)")
_RANK = re.compile(r"Rank (\d+) .{0,200}managed by process (\d+) on node (\S+)")
_COUNT = re.compile(r"launched (?:up to operation (\d+)|any operations)")
_GROUP = re.compile(r"^ +(\d+) +\d+ +[\d-]+ +[\d-]+ +(\d+) +(\d+) +[A-Z]", re.MULTILINE)  # ranks in each, and in all
_GPUS = re.compile(r"\(total\) +\(total\)\s+(?:\d+ +)*(\d+)\s*$", re.MULTILINE)  # the summary's last column
_MISSING = re.compile(r"(?:The missing rank:|Missing communicator data from 1 rank\s+Rank) (\d+)")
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
    if _START.search(text):
        yield from (_suspects(list(_from_text(query))) for query in _START.split(text)[1:])
        return
    while start := _JSON_START.search(text):
        query, end = json.JSONDecoder().raw_decode(text, start.end())
        text = text[end:]
        yield _suspects(list(_from_json(query["communicators"])))


def _suspects(found: list[_Process]) -> list[_Process]:
    """Those that are gone. Or else those behind in the most communicators: whoever waits in one is behind in others."""
    gone = [process for process in found if not process.behind]
    counts = Counter(process[:2] for process in found)
    kept = gone or [process for process in found if counts[process[:2]] == max(counts.values())]
    return list({process[:2]: process for process in sorted(kept, key=lambda p: p.rank is not None)}.values())


def _from_json(communicators: list[dict[str, Any]]) -> Iterator[_Process]:
    def place(rank: dict[str, Any]) -> tuple[str, int]:
        return str(rank["host"]), int(rank["pid"])

    # A rank's number is that of its communicator, so only one that holds every process gives the job's.
    members = [{place(r): int(r["rank"]) for r in (*c["ranks"], *c.get("missing_ranks", []))} for c in communicators]
    everyone = set().union(*members)
    numbers = next((own for own in members if own.keys() == everyone), {})
    behind, ahead = [], set()
    for communicator in communicators:
        for rank in communicator.get("missing_ranks", []):
            if rank["status"].get("unresponsive") or rank["status"].get("considered_dead"):
                yield _Process(*place(rank), numbers.get(place(rank)))
        counts = {place(rank): sum(rank["collective_counts"].values()) for rank in communicator["ranks"]}
        if (least := min(counts.values(), default=0)) < (most := max(counts.values(), default=0)):
            ahead |= {process for process, count in counts.items() if count == most}
            behind += [(process, _behind(least, most)) for process, count in counts.items() if count == least]
    yield from (_Process(*process, numbers.get(process), words) for process, words in behind if process not in ahead)


def _from_text(query: str) -> Iterator[_Process]:
    sizes = {group: (int(each), int(total)) for group, each, total in _GROUP.findall(query)}
    world = max([*map(int, _GPUS.findall(query)), *map(max, sizes.values())], default=0)

    def spans_the_job(block: str) -> bool:
        group = re.match(r"\s*#(\d+)-", block)
        return not sizes or bool(group and sizes.get(group[1], (0, 0))[0] == world)

    blocks = re.split(r"\n\s*\n", query)
    missing = [int(number) for block in filter(spans_the_job, blocks) for number in _MISSING.findall(block)]
    for block in blocks:
        if re.match(r"\s*(INCOMPLETE|DEAD)\b", block):
            gone = _PROCESS.findall(block)
            yield from (
                _Process(host, int(pid), missing[0] if missing and not gone[1:] else None) for pid, host in gone
            )
        behind = {}
        for kind in re.split(r"different \w+ operation counts", block)[1:]:
            counts, listed = list[int](), list[Any]()  # the ranks of a small group follow its count, or share its line
            for line in kind.splitlines():
                counts += [int(count or 0) for count in _COUNT.findall(line)]
                listed += [(counts[-1], *rank) for rank in _RANK.findall(line) if counts]
            for count, number, pid, host in listed:
                if count == min(counts) < max(counts):
                    rank = int(number) if spans_the_job(block) else None
                    behind[host, pid] = _Process(host, int(pid), rank, _behind(count, max(counts)))
        yield from behind.values()


def _behind(count: int, most: int) -> str:
    return f"it has launched {count} operations, and others {most}"
