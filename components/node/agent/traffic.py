"""Which devices a rank's traffic crossed, and what their counters did meanwhile."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...core.hardware.counters import GPU_LIMITS, PORT_LIMITS, Snapshot, growth
from ...core.locate.blame import RailView
from ...core.nccl_log.scanner import scan_lines
from ..probes.snapshot import take_snapshot
from ..probes.sysfs import read
from .host import Host

_INTERFACE = re.compile(r"^\s*([^\s:]+):\s*(?:\d+\s+){8}(\d+)", re.MULTILINE)
_SOCKETS = "socket_sent_bytes"


def look(host: Host) -> Snapshot:
    """With what each interface has sent, for traffic that is not RDMA."""
    snapshot = take_snapshot()
    sent = {name: {_SOCKETS: int(count)} for name, count in _INTERFACE.findall(read(Path("/proc/net/dev")) or "")}
    sent.pop("lo", None)
    return replace(snapshot, counters=sent | snapshot.counters)


def log_sizes(host: Host) -> list[int]:
    return [log.nccl.stat().st_size if log.nccl.exists() else 0 for log in host.logs]


def logged_nics(host: Host, rail: int, sizes_before: list[int]) -> list[str]:
    """The NICs of that local rank's channels since `log_sizes`. In the whole job it may have used others."""
    nics: set[str] = set()
    for index, log in enumerate(host.logs):
        if log.local_rank == rail and log.nccl.exists():
            nics.update(nics_since(log.nccl, sizes_before[index] if index < len(sizes_before) else 0))
    return sorted(nics)


def nics_since(log: Path, offset: int) -> list[str]:
    def lines() -> Iterator[str]:
        position = 0
        with log.open("rb") as file:
            for line in file:
                # The earlier part still holds the table that gives the NICs their names.
                if position >= offset or b" via " not in line:
                    yield line.decode(errors="replace")
                position += len(line)

    return scan_lines(lines()).nics


@dataclass
class Watch:
    """One rail of one node, over the tests of it that were watched."""

    tests: int = 0
    grown: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, before: Snapshot, after: Snapshot) -> None:
        self.tests += 1
        for device, more in growth(before, after).items():
            self.grown[device].update(more)

    def view(self, gpu: str | None, logged: list[str], size_bytes: int) -> RailView:
        """A test sends its message several times over, so a NIC that sent less than a quarter of it had no part."""
        rdma, sockets = (
            sorted(device for device, more in self.grown.items() if more[counter] > self.tests * size_bytes / 4)
            for counter in ("sent_bytes", _SOCKETS)
        )
        errors = {
            device: alarming
            for device, more in self.grown.items()
            if (alarming := {name: count for name, count in more.items() if name in PORT_LIMITS or name in GPU_LIMITS})
        }
        shown_by = "NCCL's log" if logged and not rdma else "the byte counters"
        return RailView(gpu=gpu, nics=rdma or logged or sockets, shown_by=shown_by, errors=errors)
