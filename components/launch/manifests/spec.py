"""A launch, which is one set of pods: its size, its placement, and the names and labels of its objects."""

import hashlib
import math
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...kube.dra import Offer
from ...kube.kinds import POD, Object
from ...model.config import Config
from ...model.config.kubernetes import LABEL_VALUE, OWN_LABEL_PREFIX, Kubernetes

RUN_LABEL = f"{OWN_LABEL_PREFIX}run"
LAUNCH_LABEL = f"{OWN_LABEL_PREFIX}launch"  # a run has one launch for preflight, and one for each group of nodes
ROLE_LABEL = f"{OWN_LABEL_PREFIX}role"  # preflight, worker, launcher, deadline or turn


def run_label(run_id: str) -> str:
    """The id itself if it is a valid label value, and otherwise a similar value that is just as unique."""
    if run_id and re.fullmatch(LABEL_VALUE, run_id, re.ASCII):
        return run_id
    readable = re.sub("[^A-Za-z0-9]+", "-", run_id)[:40].strip("-") or "run"
    return f"{readable}-{hashlib.sha256(run_id.encode(errors='replace')).hexdigest()[:16]}"


def launch_name() -> str:
    """Random, so that neither another run nor a retried step collides; and short enough for every kind's suffixes."""
    return f"nccl-sweep-{secrets.token_hex(4)}"


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """What each node of a launch offers."""

    gpus: int
    instance_type: str | None = None
    allocatable: Mapping[str, int] | None = None  # None where there is no node to ask
    offer: Offer = field(default_factory=Offer)  # through DRA, on the node that has the most
    arm: bool = False
    in_racks: bool = False  # some of the nodes share an NVLink domain


@dataclass(frozen=True, kw_only=True)
class Launch:
    config: Config
    run_id: str
    namespace: str | None
    name: str = field(default_factory=launch_name)
    size: int = 1  # pods asked for
    minimum: int = 1
    hardware: Hardware = Hardware(gpus=0)
    affinity: Object = field(default_factory=dict)
    tolerations: list[Object] = field(default_factory=list)
    priority_class: str | None = None
    needs_new_nodes: bool = False

    @property
    def settings(self) -> Kubernetes:
        return self.config.kubernetes

    @property
    def own_labels(self) -> dict[str, str]:
        return {RUN_LABEL: run_label(self.run_id), LAUNCH_LABEL: self.name}

    @property
    def selector(self) -> str:
        return f"{LAUNCH_LABEL}={self.name}"

    @property
    def run_s(self) -> int:
        """The time allowed after the agents have connected: their own limit, plus time to report."""
        limit_s = self.config.timeouts.run_s
        return math.ceil(limit_s + min(max(limit_s / 20, 15), 300))

    @property
    def deadline_s(self) -> int:
        """The workload's deadline. Kubernetes counts the time that pods are Pending, but not the time in Kueue."""
        waits = self.settings.waits
        pending_s = waits.queue_s if self.needs_new_nodes or self.settings.gang_scheduler else waits.schedule_s
        return math.ceil(pending_s + waits.start_s + self.config.timeouts.straggler_s + self.run_s)

    def metadata(self, suffix: str = "") -> Object:
        labels = {"app.kubernetes.io/managed-by": "nccl-sweep"} | self.settings.labels | self.own_labels
        namespace = {"namespace": self.namespace} if self.namespace else {}
        return {"name": self.name + suffix, **namespace, "labels": labels}

    def pod(self, suffix: str, template: Object) -> Object:
        return POD.make(self.metadata(suffix) | template["metadata"], spec=template["spec"])
