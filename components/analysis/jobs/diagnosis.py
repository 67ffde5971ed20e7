"""One answer from a job's logs, dumps and RAS, and the command that tests its suspects on the hardware."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...core.nccl_log import diagnosis
from ...core.nccl_log.signatures import BY_CODE
from ...core.nccl_log.summary import LogSummary
from ...core.types.findings import Finding
from ...core.types.registry import new_finding
from ...model.dumps import Dump
from .post_mortem import post_mortem


@dataclass
class Diagnosis:
    findings: list[Finding]
    decided: bool  # it shows a fault, or a job that is well
    next_command: str | None


def diagnose_job(
    summary: LogSummary, dumps: Mapping[int, Dump], unreadable: Sequence[str], ras: Sequence[Finding]
) -> Diagnosis:
    hosts = summary.hosts_by_rank() if summary.world > max(dumps, default=0) else {}
    named = {address: name for name, host in summary.hosts.items() if name for address in host.addresses}
    logged = diagnosis.diagnose(summary) if summary.lines else []
    found = post_mortem(dumps, hosts, summary.world, _dumped_at_an_exit(summary)) if dumps else []
    found += [new_finding("dumps", f"{problem}.", status="unknown") for problem in unreadable[:3]]
    for finding in ras:  # which knows hosts by their addresses
        by_rank = None if finding.rank is None else hosts.get(finding.rank)
        found.append(replace(finding, node=named.get(finding.node or "") or by_rank or finding.node))
    decided = any(f.status != "unknown" for f in found) or diagnosis.is_decided(logged, summary)
    if any(finding.status == "fail" for finding in found):
        logged = [
            _secondary(finding) for finding in logged if (finding.code, finding.status) != ("transport", "unknown")
        ]
    findings = sorted([*found, *logged], key=lambda finding: ("fail", "warn", "unknown", "pass").index(finding.status))
    return Diagnosis(findings, decided, _next_command(findings, [name for name in summary.hosts if name]))


def _dumped_at_an_exit(summary: LogSummary) -> bool:
    """Whether torch's watchdog acted after a peer had gone, and the logs know no other cause."""
    found = diagnosis.symptoms(summary)
    codes = {symptom.signature.code for symptom in found}
    return codes >= {"peer-exited", "watchdog-timeout"} and not diagnosis.first_cause(found, summary)


def _secondary(finding: Finding) -> Finding:
    """The timeouts in the log, now that their cause is known."""
    if finding.code in BY_CODE and BY_CODE[finding.code].role in ("secondary", "vague") and finding.status == "fail":
        return replace(
            finding, status="warn", message=f"Secondary error: {finding.message.partition(': ')[2]}", fix=None
        )
    return finding


def _next_command(findings: Sequence[Finding], hosts: list[str]) -> str | None:
    failures = [finding for finding in findings if finding.status == "fail"]
    if not failures or failures[0].code == "collective-order":
        return None
    first = failures[0]
    if first.code == "collective-stuck" or (
        first.code in BY_CODE and BY_CODE[first.code].role in ("link", "secondary")
    ):
        names = (first.nodes if first.code == "collective-stuck" else hosts) or ["THE_JOBS_NODES"]
        among = [f"--set=kubernetes.node_names={','.join(names)}"] * (names[1:] != [] or names == ["THE_JOBS_NODES"])
        return shlex.join(["nccl-sweep", "run", "auto-job", "--set=locate=always", *among])
    suspects = [
        f.node or f"NODE_OF_RANK_{f.rank}" for f in failures if f.code == first.code and (f.node or f.rank is not None)
    ]
    options = [word for node in dict.fromkeys(suspects) for word in ("--node", node)]
    return shlex.join(["nccl-sweep", "qualify", "auto-job", *options]) if options else None
