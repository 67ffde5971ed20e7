"""The active tests' results, each judged against its peers': no table knows what a model of GPU should reach."""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..core.types.findings import Finding, FindingStatus
from ..core.types.registry import found


class Test(NamedTuple):
    name: str
    unit: str
    warn_below: float  # shares of the median
    fail_below: float


# Wider than a burn-in's limits, since these last milliseconds. GPUs that share a PCIe switch also share its bandwidth.
TESTS = {
    "gpu-matmul": Test("matrix product", "TFLOP/s", 0.85, 0.70),
    "gpu-copy": Test("copy from the host", "GB/s", 0.70, 0.40),
    "node-all-reduce": Test("all-reduce inside the node", "GB/s", 0.85, 0.70),
}


@dataclass(frozen=True, kw_only=True)
class Speed:
    node: str
    device: str | None = None
    kind: Hashable  # only speeds of one kind are compared
    value: float
    confirmed: bool = False  # it is the better of two measurements


def laggards(code: str, speeds: list[Speed]) -> list[Speed]:
    """Those to measure again."""
    return [speed for speed, median, _ in _beside_peers(speeds) if speed.value < TESTS[code].warn_below * median]


def judge_speeds(code: str, speeds: list[Speed]) -> Iterator[Finding]:
    test, results = TESTS[code], list(_beside_peers(speeds))
    slow = [result for result in results if result[0].value < test.warn_below * result[1]]
    for speed, median, count in slow:
        # Of two, either could be the odd one.
        fails = speed.value < test.fail_below * median and count > 2
        status: FindingStatus = "unknown" if not speed.confirmed else "fail" if fails else "warn"
        share = test.fail_below if fails else test.warn_below
        times = "twice" if speed.confirmed else "once, and could not be measured again"
        message = f"Its {test.name} ran at under {share:.0%} of the median of its peers, {times}."
        evidence = [f"{speed.value:.4g} {test.unit}; the median of {count} is {median:.4g} {test.unit}"]
        fix = None if speed.confirmed else "Run the sweep again."
        yield replace(found(code, status, message, speed.device, fix=fix, evidence=evidence), node=speed.node)
    if results and not slow:
        values = [speed.value for speed in speeds]
        low, high = f"{min(values):.4g}", f"{max(values):.4g}"
        span = low if low == high else f"{low} to {high}"
        compared = any(count > 1 for _, _, count in results)
        peers = "none lags its peers" if compared else "there is no peer, so its speed is not judged"
        yield found(code, "pass", f"The {test.name} ran without error at {span} {test.unit}; {peers}.")


def _beside_peers(speeds: list[Speed]) -> Iterator[tuple[Speed, float, int]]:
    kinds = defaultdict(list)
    for speed in speeds:
        kinds[speed.kind].append(speed)
    for peers in kinds.values():
        median = statistics.median_high(peer.value for peer in peers)
        yield from ((speed, median, len(peers)) for speed in peers)
