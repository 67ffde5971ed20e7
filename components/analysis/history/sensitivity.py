"""How small a slowdown a run could have seen, and whether it was too noisy to judge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from ...core.thresholds.slowdowns import LARGE_SLOWDOWN, CurveTest
from ...core.types.findings import Finding
from ...core.types.formatting import listed
from ...core.types.registry import new_finding

TOO_NOISY = "too-noisy"


@dataclass(frozen=True)
class Sensitivity:
    """The smallest slowdowns of bandwidth that would have been suspected nine times in ten."""

    usual: float  # at the largest sizes, which show a slow link; in the median curve
    worst: float
    where: str

    def __str__(self) -> str:
        worst = f", and {_share(self.worst)} at the noisiest" if self.worst - self.usual >= 0.01 else ""
        return f"The smallest slowdown that it could have seen is {_share(self.usual)} {self.where}{worst}."


def _share(slowdown: float) -> str:
    return "over 99%" if slowdown > 0.99 else f"{slowdown:.0%}"


def sensitivity(tests: Sequence[CurveTest], in_fixed_tests: Sequence[float], min_slowdown: float) -> Sensitivity | None:
    if curves := [test.detectable(min_slowdown) for test in tests]:
        return Sensitivity(median(curve[-1] for curve in curves), max(map(max, curves)), "at the largest sizes")
    return (
        Sensitivity(median(in_fixed_tests), max(in_fixed_tests), "in a typical node or pair")
        if in_fixed_tests
        else None
    )


def noise_findings(seen: Sensitivity | None, unclear: Sequence[str], min_slowdown: float) -> Iterator[Finding]:
    """A warning, which by default wakes nobody: the cluster may well be healthy."""
    if unclear:
        reason = f"{listed(unclear, 3)}, but scatter or a busy CPU can explain that"
    elif seen and seen.usual > max(LARGE_SLOWDOWN, min_slowdown):
        reason = f"noise would hide a slowdown of {min(seen.usual, 0.99):.0%} {seen.where}"
    else:
        return
    yield new_finding(TOO_NOISY, f"Too noisy to judge: {reason}.")
