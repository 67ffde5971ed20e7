"""Checks of the kernel log: which Xids blame the node, and which the application."""

from collections.abc import Iterator

from ..core.hardware.facts import KernelEvent
from ..core.types.findings import Finding
from ..core.types.registry import found, table
from .subject import Subject

# By the immediate action in NVIDIA's Xid catalogue of October 2025.
HARDWARE_XIDS = {
    46: "the GPU stopped processing", 48: "a double-bit ECC error", 54: "auxiliary power is not connected",
    62: "a microcontroller halted", 64: "a row could not be remapped", 74: "an NVLink error",
    79: "the GPU fell off the bus", 95: "a memory error that was not contained", 110: "a security fault",
    119: "the GSP timed out", 120: "a GSP error", 136: "link training failed", 140: "an unrecovered ECC error",
    143: "the GPU did not initialise", 151: "a key rotation error", 155: "an NVLink error",
    156: "a resource was retired", 158: "a fatal timeout",
    **dict.fromkeys(range(144, 151), "an NVLink error"),
}  # fmt: skip
WARNING_XIDS = {
    63: "a memory row was marked for remapping",
    92: "a high rate of single-bit ECC errors",
    94: "a memory error that was contained",
    109: "a context switch timed out",  # NVIDIA's catalogue says to reset, and its device plugin ignores it
}
APPLICATION_XIDS = {8, 11, 13, 25, 31, 32, 43, 45, 68, 69}
# These only announce or follow something else.
SILENT_XIDS = {93, 121, 137, 154}
_FATAL_SXIDS = {10003, 12020, 22003, 22011, *range(23001, 23018)}
_FLAPS = 5  # in a day, as Azure's node health checks have it


def check_kernel_log(subject: Subject) -> Iterator[Finding]:
    facts = subject.facts
    if facts.kernel_events is None:
        if facts.gpu_count != 0:
            fix = "Make /dev/kmsg readable: as root, with CAP_SYSLOG, or in a namespace that admits privileged pods."
            yield found("gpu-xid", "unknown", "The kernel log could not be read for Xid and SXid errors.", fix=fix)
        return
    findings = [finding for event in facts.kernel_events if (finding := _JUDGES[event.kind](event, subject))]
    yield from findings
    if facts.gpu_count != 0 and not any(finding.code == "gpu-xid" for finding in findings):
        yield found("gpu-xid", "pass", "The kernel log has no hardware Xid in its last day.")


def _evidence(event: KernelEvent) -> list[str]:
    return [event.line, *([f"{event.count} such lines"] if event.count > 1 else [])]


def _xid(event: KernelEvent, subject: Subject) -> Finding | None:
    code = event.code or 0
    if code in SILENT_XIDS:
        return None
    if code in APPLICATION_XIDS:
        message = f"Xid {code} in the kernel log is an application's fault, not the node's."
        fix = table("checks")["gpu-xid-application"].fix
        return found("gpu-xid-application", "pass", message, event.device, fix=fix, evidence=_evidence(event))
    meaning = (HARDWARE_XIDS | WARNING_XIDS).get(code, "see NVIDIA's Xid catalogue")
    message = f"The kernel log has Xid {code} in its last day ({meaning}); expected none."
    if code in HARDWARE_XIDS and event.fatal is not False:
        return found("gpu-xid", "fail", message, event.device, evidence=_evidence(event))
    fix = "Reset the GPU when it is next free, and drain the node if this comes back."
    return found("gpu-xid", "warn", message, event.device, fix=fix, evidence=_evidence(event))


def _sxid(event: KernelEvent, subject: Subject) -> Finding:
    fatal = event.fatal or event.code in _FATAL_SXIDS
    message = (
        f"An NVSwitch logged {'fatal' if fatal else 'non-fatal'} SXid {event.code} in the last day; expected none."
    )
    fix = None if fatal else "Watch the node, and drain it if this comes back."
    return found(
        "nvswitch-sxid", "fail" if fatal else "warn", message, event.device, fix=fix, evidence=_evidence(event)
    )


def _peermem(event: KernelEvent, subject: Subject) -> Finding:
    message = "nvidia-peermem logged errors in the last day; expected none."
    return found("peermem-error", "warn", message, evidence=_evidence(event))


def _flapping(event: KernelEvent, subject: Subject) -> Finding | None:
    netdevs = {port.netdev for port in subject.ports if port.netdev}
    ours = event.device in netdevs if netdevs else (event.device or "").startswith("ib")
    if not ours or event.count < _FLAPS:
        return None
    message = f"It lost its link {_FLAPS} times or more in the last day; expected it to stay up."
    return found("link-flapping", "warn", message, event.device, evidence=_evidence(event))


def _hot_adapter(event: KernelEvent, subject: Subject) -> Finding:
    message = "The adapter reported a high temperature in the last day; expected no such report."
    return found("nic-temperature", "warn", message, event.device, evidence=_evidence(event))


_JUDGES = {"xid": _xid, "sxid": _sxid, "peermem": _peermem, "link-down": _flapping, "nic-hot": _hot_adapter}
