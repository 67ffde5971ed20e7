"""The registry of finding codes: one table for each kind of finding, and one section for each code.

`nccl-sweep explain` and the manual's index are made from it. A code can be in several tables, if a check, a log and a
manifest can all show the same fault.
"""

import configparser
import functools
import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from ..findings import Finding, FindingStatus

TABLES = {
    "checks": "Node checks",
    "judgements": "Judgements of a result",
    "runs": "Failures of a run",
    "kubernetes": "Failures on Kubernetes",
    "logs": "Log signatures",
    "manifests": "Mistakes in a manifest",
}


@dataclass(frozen=True, kw_only=True)
class Entry:
    severity: FindingStatus  # the worst that it gets, unless the site sets `checks`
    scope: Literal["device", "node", "nodes", "run", "manifest"]  # what a finding is about
    cause: str
    fix: str
    source: str = ""  # what a check reads
    role: str = ""  # of a log signature
    match: tuple[str, ...] = ()  # of a log signature


@functools.cache
def table(name: str) -> dict[str, Entry]:
    parser = configparser.ConfigParser(interpolation=None, comment_prefixes="#")
    parser.read_string((pkgutil.get_data(__name__, f"{name}.ini") or b"").decode())
    entries = {}
    for code in parser.sections():
        fields: dict[str, Any] = {key: text.replace("\n", " ") for key, text in parser[code].items()}
        fields["match"] = tuple(parser[code].get("match", "").strip().splitlines())
        entries[code] = Entry(**fields)
    return entries


def entries(code: str) -> dict[str, Entry]:
    """By table. Empty for an unknown code."""
    return {name: table(name)[code] for name in TABLES if code in table(name)}


def new_finding(
    code: str, message: str, *, status: FindingStatus | None = None, fix: str | None = None, **fields: Any
) -> Finding:
    """A finding with its code's severity and fix, unless others are given. `fix=""` gives it none."""
    entry = next(table(name)[code] for name in TABLES if code in table(name))
    status = status or entry.severity
    if fix is None and status != "pass" and status in ("warn", "fail", entry.severity):
        fix = entry.fix
    return Finding(code=code, status=status, message=message, fix=fix or None, **fields)


def found(
    code: str,
    status: FindingStatus,
    message: str,
    device: str | None = None,
    *,
    fix: str | None = None,
    evidence: Iterable[str] = (),
) -> Finding:
    """The short form for node checks. Figures that differ from node to node belong in `evidence`."""
    return new_finding(code, message, status=status, device=device, fix=fix, evidence=list(evidence))


def or_pass(code: str, findings: Iterable[Finding], message: str) -> list[Finding]:
    """The findings, or else one that says what was found to be healthy."""
    return list(findings) or [found(code, "pass", message)]
