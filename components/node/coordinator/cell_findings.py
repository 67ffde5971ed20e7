"""What a failed or wrong cell says about the cluster."""

from ...core.nccl_log.ras import ras_findings
from ...core.types.cells import Measurement
from ...core.types.findings import Finding
from ...core.types.formatting import format_size
from ...core.types.registry import new_finding
from .measuring import Outcome

_CULPRITS = {"exited": "rank-crashed", "absent": "rank-hung"}


def cell_findings(outcome: Outcome, m: Measurement, in_main_sweep: bool) -> list[Finding]:
    """Other phases expect cells to fail without a culprit, and draw their own conclusions."""
    failure = outcome.failure
    if m.wrong:
        return [_wrong_values(outcome, m)]
    if failure is None:
        return []
    findings = [
        new_finding(
            _CULPRITS[answer.state],
            f"The rank {answer.error} in {_describe(m)}, while its peers waited for it.",
            status="warn" if m.variant else "fail",
            node=member.node.name,
            device=f"local rank {member.local_rank}",
        )
        for member, answer in failure.culprits
    ]
    if findings or not in_main_sweep:
        return findings
    return [
        new_finding(
            f"cell-{m.status}",
            f"{_describe(m)} {'hung' if m.status == 'timeout' else 'failed'}: {m.reason}",
            evidence=[f"RAS, {finding.node}: {finding.message}" for finding in ras_findings([outcome.ras])],
        )
    ]


def _wrong_values(outcome: Outcome, m: Measurement) -> Finding:
    # No node is blamed: a wrong value is seen where it arrives, not where it was made.
    forced = " LL128 was forced, which corrupts data on paths that do not support it." if m.protocol == "ll128" else ""
    return new_finding(
        "wrong-values",
        f"{_describe(m)} gave {m.wrong:,} wrong element{'' if m.wrong == 1 else 's'}; none is allowed.",
        fix=f"Do not train on these nodes until the cause is found.{forced}",
        evidence=[
            f"{member.node.name}, local rank {member.local_rank}: {n:,} wrong" for member, n in outcome.wrong[:8]
        ],
    )


def _describe(m: Measurement) -> str:
    details = [word for word in (m.dtype, m.algorithm, m.protocol, m.variant) if word not in (None, "default")]
    return f"{m.collective} of {format_size(m.size_bytes)} ({', '.join(map(str, details))})"
