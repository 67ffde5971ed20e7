"""Recent GPU and fabric events in the kernel log: /dev/kmsg itself, or a saved log in its place."""

import io
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from ...core.hardware.facts import KernelEvent
from .sysfs import read_match

RECENT_S = 24 * 3600
_MAX_EVENTS = 64
_MAX_LINE_CHARACTERS = 240

_PCI = r"(?P<device>[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})"
# Kind, the code where the line has none, and the pattern. An SXid's `Severity` and `Data` lines only repeat it.
_PATTERNS = [
    (kind, code, re.compile(pattern))
    for kind, code, pattern in (
        ("xid", None, rf"NVRM: Xid \((?:PCI:)?{_PCI}[^)]*\): (?P<code>[0-9]{{1,6}})"),
        ("xid", 79, rf"NVRM:.*?{_PCI}.*fallen off the bus"),
        ("xid", 79, r"NVRM:.*fallen off the bus"),
        ("sxid", None, rf"SXid \((?:PCI:)?{_PCI}[^)]*\): (?P<code>[0-9]{{1,6}}), (?!Severity|Data)"),
        ("sxid", None, rf"NVSwitch (?:non-)?fatal error (?P<code>[0-9]{{1,6}}) .*? bus id (?:0000)?{_PCI}"),
        ("peermem", None, r"nvidia-peermem .*ERROR"),
        ("link-down", None, r"(?P<device>[\w.-]{1,15}): (?:[Ll]ost carrier|Link down)"),
        ("nic-hot", None, rf"mlx5_core {_PCI}.*High [Tt]emperature"),
    )
]
_WORTH_A_LOOK = re.compile(r"NVRM|SXid|NVSwitch|peermem|ost carrier|Link down|mlx5_core")
_FATAL = re.compile(r"\b(non-?)?fatal\b", re.IGNORECASE)
_RAW_STAMP = re.compile(r"[0-9]+,[0-9]+,([0-9]{1,18}),[^;]*;")
_DMESG_STAMP = re.compile(r"\[ *([0-9]{1,12}\.[0-9]+)\]")
_DATES = [
    (re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}"), "%Y-%m-%dT%H:%M:%S"),
    (re.compile(r"[A-Z][a-z]{2} +[0-9]{1,2} [0-9:]{8} [0-9]{4}"), "%b %d %H:%M:%S %Y"),
    (re.compile(r"[A-Z][a-z]{2} +[0-9]{1,2} [0-9]{4} [0-9:]{8}"), "%b %d %Y %H:%M:%S"),
]
_SYSLOG_DATE = re.compile(r"[A-Z][a-z]{2} +[0-9]{1,2} [0-9:]{8}")
_SINCE_BOOT_S = 1e9  # a smaller stamp counts from boot, and a larger one is a date


def read_kernel_events(root: Path) -> list[KernelEvent] | None:
    """Of the last day. A saved log is taken as of proc/uptime beside it, or else as of its own last line."""
    path = root / "dev/kmsg"
    try:
        if path.is_char_device():
            return _events(_records(path), time.monotonic())
        uptime = read_match(root / "proc/uptime", r"^([0-9]+)")
        with path.open("rb") as file:
            text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")
            # UTF-16 or gzip would match nothing, and so pass.
            return None if b"\0" in file.peek(64)[:64] else _events(text, float(uptime or 0))
    except OSError:
        return None


def _records(path: Path) -> Iterator[str]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        while True:
            with suppress(BrokenPipeError):  # records were overwritten meanwhile; the next read goes on after them
                if not (record := os.read(descriptor, 8192)):
                    return
                yield record.decode(errors="replace").partition("\n")[0]
    except BlockingIOError:
        return
    finally:
        os.close(descriptor)


def _events(lines: Iterable[str], uptime_s: float) -> list[KernelEvent] | None:
    stamped, last_line = [], ""
    for line in (line.replace("\N{NO-BREAK SPACE}", " ") for line in lines):  # as pasted from a ticket
        last_line = line if line[:1].strip() else last_line
        if _WORTH_A_LOOK.search(line) and (event := _event(line[:1000])):
            stamped.append((_stamp_s(line), event))
    if not last_line:  # a kernel's log is never empty; some runtimes put /dev/null in its place
        return None
    end_s = max([_stamp_s(last_line) or 0, *(at_s or 0 for at_s, _ in stamped)])
    now_s = max(end_s, uptime_s) if end_s < _SINCE_BOOT_S else end_s
    merged: dict[tuple[object, ...], KernelEvent] = {}
    for at_s, event in stamped:
        if at_s is None or now_s - at_s <= RECENT_S:
            key = (event.kind, event.code, event.device, event.fatal)
            merged[key] = replace(event, count=merged[key].count + 1) if key in merged else event
    # Pods coming and going take many interfaces down, and must not crowd out a GPU's fault.
    return sorted(merged.values(), key=lambda event: (event.code is None, -event.count))[:_MAX_EVENTS]


def _event(line: str) -> KernelEvent | None:
    for kind, code, pattern in _PATTERNS:
        if match := pattern.search(line):
            parts = match.groupdict()
            device, severity = parts.get("device"), _FATAL.search(line, match.start())
            text = "".join(filter(str.isprintable, _RAW_STAMP.sub("", line, count=1)))
            return KernelEvent(
                kind=kind,
                code=int(parts["code"]) if "code" in parts else code,
                device=device if device is None or kind == "link-down" else f"{device.lower()}.0",
                fatal=not severity[1] if severity else None,
                line=text[:_MAX_LINE_CHARACTERS],
            )
    return None


def _stamp_s(line: str) -> float | None:
    head = line[:64]
    if raw := _RAW_STAMP.match(head):
        return int(raw[1]) / 1e6
    # Syslog leaves the year out; only differences count, and a leap year has every day.
    dates = [(match[0], form) for pattern, form in _DATES if (match := pattern.search(head))]
    dates += [(f"2024 {match[0]}", "%Y %b %d %H:%M:%S")] if (match := _SYSLOG_DATE.match(head)) else []
    for text, form in dates:
        with suppress(ValueError):
            return datetime.strptime(text, form).replace(tzinfo=timezone.utc).timestamp()
    since_boot = _DMESG_STAMP.search(head)
    return float(since_boot[1]) if since_boot else None
