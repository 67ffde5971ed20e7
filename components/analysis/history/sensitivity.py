"""What a comparison with the baseline could not have seen: slowdowns that noise hides, and baselines that are lost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from ...core.thresholds.slowdowns import LARGE_LOSS, CurveTest
from ...core.types.findings import Finding
from ...core.types.formatting import counted, listed
from .baselines import Precedent
from .summary import Past

TOO_NOISY, BASELINE_LOST = "too-noisy", "baseline-lost"
_NOISY_FIX = (
    "Run it when the nodes and the fabric are quiet, or with `sweep.depth: thorough`. "
    "`nccl-sweep baseline exclude` takes a bad run out of the baseline."
)


@dataclass(frozen=True)
class Sensitivity:
    """The smallest losses of bandwidth that would have been suspected nine times in ten."""

    usual: float  # at the largest sizes, which show a slow link; in the median curve
    worst: float
    where: str

    def __str__(self) -> str:
        worst = f", and {_share(self.worst)} at the noisiest" if self.worst - self.usual >= 0.01 else ""
        return f"The smallest slowdown that it could have seen is {_share(self.usual)} {self.where}{worst}."


def _share(loss: float) -> str:
    return "over 99%" if loss > 0.99 else f"{loss:.0%}"


def sensitivity(tests: Sequence[CurveTest], in_shapes: Sequence[float], min_loss: float) -> Sensitivity | None:
    if curves := [test.detectable(min_loss) for test in tests]:
        return Sensitivity(median(curve[-1] for curve in curves), max(map(max, curves)), "at the largest sizes")
    return Sensitivity(median(in_shapes), max(in_shapes), "in a typical node or pair") if in_shapes else None


def noise_findings(seen: Sensitivity | None, unclear: Sequence[str], min_loss: float) -> Iterator[Finding]:
    """A warning, which by default wakes nobody: the cluster may well be healthy."""
    if unclear:
        reason = f"{listed(unclear, 3)}, but the measurements scatter enough to explain that"
    elif seen and seen.usual > max(LARGE_LOSS, min_loss):
        reason = f"noise would hide a slowdown of {min(seen.usual, 0.99):.0%} {seen.where}"
    else:
        return
    yield Finding(code=TOO_NOISY, status="warn", message=f"Too noisy to judge: {reason}.", fix=_NOISY_FIX)


def lost_findings(run: Past, precedent: Precedent) -> Iterator[Finding]:
    alike = precedent.within(run.setting)
    if lost := sorted(precedent.lost_pins):
        rest = "the other pinned runs" if precedent.choice.pinned - precedent.lost_pins else "the latest runs, if any"
        yield Finding(
            code=BASELINE_LOST,
            status="warn",
            message=f"The history has lost {counted(len(lost), 'pinned run')}: {listed(lost)}. "
            f"This run was judged against {rest}.",
            fix="Restore the record, and exempt it from the bucket's lifecycle rule; or `baseline pin` or `unpin`.",
        )
    elif any(alike.remembered(series) for series in run.curves):
        yield Finding(
            code=BASELINE_LOST,
            status="warn",
            message="The history has lost the healthy runs from before the slowdown. This run was judged by their "
            "usual times, which the latest record kept.",
            fix="Fix the slowdown, or run `nccl-sweep baseline accept`.",
        )
