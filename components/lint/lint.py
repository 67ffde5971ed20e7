"""From a manifest's objects to findings, each with its place."""

from dataclasses import dataclass
from typing import get_args

from ..core.nccl_log.scanner import quote
from ..core.types.findings import Finding
from ..core.types.registry import table
from ..readers.manifest import Field
from . import devices, lifetime, ranks, settings, validity
from .jobs import Job, find_jobs
from .problem import Problem, Severity

_CHECKS = (*validity.CHECKS, *settings.CHECKS, *ranks.CHECKS, *lifetime.CHECKS, *devices.CHECKS)


@dataclass(frozen=True, kw_only=True)
class LintFinding(Finding):
    file: str
    line: int
    object: str  # Kind/name
    path: str  # of the field, in its document


def problems_of(job: Job) -> list[Problem]:
    return [problem for check in _CHECKS for problem in check(job)]


def lint(objects: list[Field]) -> list[LintFinding]:
    """Failures first. A mistake that a job makes in several places is one finding, which lists them."""
    findings = []
    for job in find_jobs(objects):
        alike: dict[tuple[str, ...], list[Problem]] = {}
        for problem in problems_of(job):
            alike.setdefault((problem.code, problem.status, problem.message), []).append(problem)
        findings += [_finding(job, problems) for problems in alike.values()]
    return sorted(findings, key=lambda finding: (get_args(Severity).index(finding.status), finding.line))


def _finding(job: Job, problems: list[Problem]) -> LintFinding:
    first = problems[0]
    line, *others = sorted({problem.line or problem.field.line(problem.holding) for problem in problems[:10]})
    file = first.field.origin.file
    also = f" Also at line{'s' * (len(others) > 1)} {', '.join(map(str, others))}." if others else ""
    return LintFinding(
        code=first.code,
        status=first.status,
        message=f"{file}:{line}: {quote(first.message)}{also}",
        fix=quote(first.fix or table("manifests")[first.code].fix),
        file=file,
        line=line,
        object=f"{job.source.get('kind').text}/{job.name}",
        path="".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first.field.path).lstrip("."),
    )
