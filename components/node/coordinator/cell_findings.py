"""What a failed or wrong cell says about the cluster."""

from ...core.types.cells import Measurement
from ...core.types.findings import Finding
from ...core.types.formatting import format_size
from .measuring import Outcome

_CULPRITS = {
    "exited": ("rank-crashed", "Look for an Xid in the node's kernel log, and for whatever sent the signal."),
    "absent": ("rank-hung", "Check that GPU, and look for an Xid in the node's kernel log."),
}


def cell_findings(outcome: Outcome, in_main_sweep: bool) -> list[Finding]:
    """Other phases expect cells to fail without a culprit, and draw their own conclusions."""
    m, failure = outcome.measurement, outcome.failure
    if m.wrong:
        return [_wrong_values(outcome)]
    if failure is None:
        return []
    findings = [
        Finding(
            code=_CULPRITS[answer.state][0],
            status="warn" if m.variant else "fail",
            node=member.node.name,
            device=f"local rank {member.local_rank}",
            message=f"The rank {answer.error} in {_describe(m)}, while its peers waited for it.",
            fix=_CULPRITS[answer.state][1],
        )
        for member, answer in failure.culprits
    ]
    if findings or not in_main_sweep:
        return findings
    return [
        Finding(
            code=f"cell-{m.status}",
            status="fail",
            message=f"{_describe(m)} {'hung' if m.status == 'timeout' else 'failed'}: {m.reason}",
            fix="See the other findings for a cause; `locate: always` tests the nodes in pairs.",
        )
    ]


def _wrong_values(outcome: Outcome) -> Finding:
    # No node is blamed: a wrong value is seen where it arrives, not where it was made.
    m = outcome.measurement
    forced = " LL128 was forced, which corrupts data on paths that do not support it." if m.protocol == "ll128" else ""
    return Finding(
        code="wrong-values",
        status="fail",
        message=f"{_describe(m)} gave {m.wrong:,} wrong element{'' if m.wrong == 1 else 's'}; none is allowed.",
        fix=f"Do not train on these nodes until the cause is found.{forced}",
        evidence=[
            f"{member.node.name}, local rank {member.local_rank}: {n:,} wrong" for member, n in outcome.wrong[:8]
        ],
    )


def _describe(m: Measurement) -> str:
    details = [word for word in (m.dtype, m.algorithm, m.protocol, m.variant) if word not in (None, "default")]
    return f"{m.collective} of {format_size(m.size_bytes)} ({', '.join(map(str, details))})"
