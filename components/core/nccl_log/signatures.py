"""Finding the lines of a log that match a signature. The signatures are in core/types/registry/logs.ini."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..types.registry import table


class Signature(NamedTuple):
    code: str
    role: str
    meaning: str
    fix: str


BY_CODE = {code: Signature(code, e.role, e.cause.rstrip("."), e.fix) for code, e in table("logs").items() if e.match}
_RULES = [
    (text, re.compile(pattern.strip()), BY_CODE[code])
    for code, entry in table("logs").items()
    for _, text, pattern in (line.split('"', 2) for line in entry.match)
]
LAST_ERROR = "Last error:"
MARKS = list(dict.fromkeys([LAST_ERROR, *(text for text, _, _ in _RULES)]))
# A sweep asks for these on purpose.
REFUSALS = ("unsupported-algorithm", "setting-forbidden")

# Progress bars and torn output make lines of megabytes. NCCL's own are at most 2 KiB.
_REACH_BEFORE, _REACH_AFTER = 400, 2100


def lines_with(mark: str, text: str) -> Iterator[tuple[int, int, str]]:
    """Each line of `text` that holds `mark`: where the line starts, where the mark is in it, and the line."""
    at = text.find(mark)
    while at >= 0:
        start = text.rfind("\n", max(at - _REACH_BEFORE, 0), at) + 1 or max(at - _REACH_BEFORE, 0)
        end = text.find("\n", at, at + _REACH_AFTER)
        end = end if end >= 0 else at + _REACH_AFTER
        yield start, at - start, text[start:end]
        at = text.find(mark, end)


def _last_errors(text: str) -> Iterator[tuple[int, str]]:
    """torch repeats NCCL's last warning, if there was one, on a line of its own."""
    for start, at, line in lines_with(LAST_ERROR, text):
        start += len(line) + 1
        following = text[start : start + _REACH_AFTER].partition("\n")[0]
        if line.rstrip().endswith(LAST_ERROR) and following[at:].strip() and "Exception raised from" not in following:
            yield start, following


def find_signatures(text: str, marks: Collection[str] = MARKS) -> Iterator[tuple[int, str, Signature]]:
    """Each line of `text` that has a signature, in order, with the offset at which it starts."""
    last_errors = dict(_last_errors(text)) if LAST_ERROR in marks else {}
    lines = {start: line for mark in marks for start, _, line in lines_with(mark, text)} | last_errors
    rules = [rule for rule in _RULES if rule[0] in marks]
    for start, line in sorted(lines.items()):
        for mark, pattern, signature in rules:
            if mark in line and pattern.search(line):
                yield start, line, signature
                break
        else:
            if start in last_errors:
                yield start, line, BY_CODE["nccl-warning"]


def signature_code(text: str) -> str | None:
    """The code that best explains a failure whose messages are `text`.

    A fault outranks a refused setting, so that a real failure is never passed off as `unsupported`.
    """
    roles = ("cause", "link", "refusal", "secondary", "survivable")
    ranked = [
        (roles.index("refusal" if signature.code in REFUSALS else signature.role), start, signature.code)
        for start, _, signature in find_signatures(text)
        if signature.role in roles
    ]
    return min(ranked)[2] if ranked else None
