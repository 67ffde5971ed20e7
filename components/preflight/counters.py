"""Error counters, judged by their growth: the totals reach back to the last reboot, and prove nothing."""

from collections.abc import Iterator
from dataclasses import replace

from ..core.hardware.counters import GPU_LIMITS, PORT_LIMITS, Limit, Snapshot, growth, saturated
from ..core.hardware.facts import NodeFacts
from ..core.types.findings import Finding, FindingStatus
from ..core.types.policy import Policy
from ..core.types.registry import found, or_pass
from .subject import Subject, subjects


def judge_growth(facts: NodeFacts, before: Snapshot, after: Snapshot, policy: Policy) -> list[Finding]:
    """The alarms that one node's counters raise between two snapshots."""
    findings = policy.apply(check_growth(subjects([facts], policy)[0], before, after))
    return [replace(finding, node=facts.node) for finding in findings if finding.status in ("warn", "fail")]


def check_growth(subject: Subject, before: Snapshot, after: Snapshot) -> Iterator[Finding]:
    grown, both = growth(before, after), before.counters.keys() & after.counters.keys()
    code, ports = _port_code(subject), [port.label for port in subject.ports] if subject.on_rdma else []
    alarms = [alarm for label in ports for alarm in _alarms(code, label, grown, PORT_LIMITS)]
    yield from alarms
    if not both.issuperset(ports):
        fix = "Run with hostNetwork, or give the pod its own RDMA devices: shared ones show no counters in a pod."
        yield found(code, "unknown", "The fabric's error counters could not be read.", fix=fix)
    elif ports and not alarms:
        yield found(code, "pass", "No error counter of the fabric grew beyond its limit during the sweep.")
    if gpus := [gpu.label for gpu in subject.facts.gpus or [] if gpu.label in both]:
        alarms = [alarm for label in gpus for alarm in _alarms("gpu-counters", label, grown, GPU_LIMITS)]
        yield from or_pass("gpu-counters", alarms, "No error counter of a GPU grew beyond its limit during the sweep.")
    for label in after.slowed:
        yield found("gpu-slowdown", "warn", "It was in hardware slowdown after the sweep; expected full speed.", label)


def saturation(subject: Subject) -> Iterator[Finding]:
    for port in subject.ports:
        if stuck := saturated(port.counters):
            message = f"Stuck at the maximum, so that growth cannot be seen: {', '.join(stuck)}."
            fix = "Clear the port's counters with perfquery -R."
            yield found(_port_code(subject), "unknown", message, port.label, fix=fix)


def _port_code(subject: Subject) -> str:
    return "efa-counters" if subject.port_kind == "efa" else "rdma-counters"


def _alarms(code: str, device: str, grown: dict[str, dict[str, int]], limits: dict[str, Limit]) -> Iterator[Finding]:
    for name, more in grown.get(device, {}).items():
        if (limit := limits.get(name)) and more >= limit.warn:
            status: FindingStatus = "fail" if limit.fail and more >= limit.fail else "warn"
            passed = limit.fail if status == "fail" else limit.warn
            wanted = "expected no growth" if limit.warn == 1 else f"expected under {limit.warn}"
            message = f"{name} grew by {passed} or more during the run; {wanted}."
            yield found(code, status, message, device, evidence=[f"{name} +{more}"])
