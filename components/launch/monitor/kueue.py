"""What Kueue says about a launch, read from the status of its Workloads."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, field

from kubernetes.utils import parse_quantity

from ...core.types.findings import Finding
from ...kube.api import Api, ApiError
from ...kube.kinds import Object, true_condition
from ...kube.watching import Streams
from ..manifests.queues import WORKLOADS
from .failures import queue_eviction

_SETTLING_S = 3  # Kueue's caches may not have a queue that was made a moment ago
_TOO_LARGE = re.compile(
    r"insufficient quota for \S+ in flavor \S+ (?:previously considered podsets requests \((\S+)\) \+ )?"
    r"(?:current podset request \((\S+)\)|request) > maximum capacity \((?:(\S+) > )?(\S+)\)"
)
# Waiting changes none of these. A queue that is full, stopped or inactive may still admit the workload later.
_LASTING = re.compile(
    rf"{_TOO_LARGE.pattern}|\w+Queue \S+ (?:doesn't exist|is terminating or missing)"
    r"|resource \S+ unavailable in ClusterQueue|flavor \S+ doesn't match node affinity"
    r"|untolerated taint \{.*?\} in flavor [^\s,;]+|Workload namespace doesn't match ClusterQueue selector"
    r"|couldn't assign flavors to pod set [^\s:]+:"
)


@dataclass(frozen=True)
class Pending:
    """Why Kueue has reserved no quota for a Workload."""

    message: str
    since: float = field(default_factory=time.monotonic, compare=False)

    @property
    def words(self) -> str:
        return f"Kueue says: {self.message}"

    @property
    def is_final(self) -> bool:
        """Kueue gives a reason for each flavor. It is final only if all of them are."""
        return time.monotonic() - self.since > _SETTLING_S and not _LASTING.sub("", self.message).strip(" ,;")

    def pods_that_fit(self, asked: int) -> int:
        """In the whole of the largest quota that was too small."""
        shares = [
            parse_quantity(capacity) / sum(parse_quantity(amount) for amount in requests if amount)
            for *requests, capacity in _TOO_LARGE.findall(self.message)
        ]
        return min(int(round(asked * max(shares, default=0), 6)), asked - 1)


class Workloads:
    def __init__(self, launch_name: str) -> None:
        self._launch_name = launch_name
        self._admitted: set[str] = set()
        self.readable = False
        self.pending: dict[str, Pending | None] = {}  # for each Workload, by the name of the object that it is for
        self.eviction: Finding | None = None

    def watch(self, api: Api, streams: Streams) -> None:
        """Does nothing without Kueue, or without the right to read its Workloads."""
        for kind in WORKLOADS:
            with suppress(ApiError):
                api.request("GET", api.path(kind), limit=1)
                streams.watch(kind, "", self.see)  # they carry none of our labels
                self.readable = True
                return

    def see(self, workload: Object, gone: bool) -> None:
        owners = [owner["name"] for owner in workload["metadata"].get("ownerReferences", [])]
        name = min(owners, default="")
        if gone or not name.startswith(self._launch_name) or name.endswith("-deadline"):
            return
        conditions = workload.get("status", {}).get("conditions", [])
        unreserved = (c for c in conditions if c["type"] == "QuotaReserved" and c["status"] == "False")
        pending = next((Pending(c["message"]) for c in unreserved if c["message"]), None)
        if self.pending.setdefault(name, pending) != pending:
            self.pending[name] = pending
        if true_condition(workload, "Admitted"):
            self._admitted.add(name)
        # One that loses its quota before it was admitted goes back in the queue, and nothing is lost.
        evicted = true_condition(workload, "Evicted")
        if evicted and (name in self._admitted or evicted["reason"].startswith("Deactivated")):
            self.eviction = self.eviction or queue_eviction(evicted["reason"], evicted["message"])

    def first_pending(self) -> Pending | None:
        return next(filter(None, self.pending.values()), None)
