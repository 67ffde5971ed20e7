"""What the objects of a launch are made from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...kube.kinds import Object
from ...model.config import Config
from ...model.config.kubernetes import Kubernetes
from .naming import LAUNCH_LABEL, RUN_LABEL, run_label


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """What each node of a gang offers."""

    gpus: int
    instance_type: str | None = None
    allocatable: Mapping[str, int] | None = None  # None where there is no node to ask


@dataclass(frozen=True, kw_only=True)
class Launch:
    config: Config
    run_id: str
    name: str
    namespace: str | None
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
        """From when the agents have met: their own limit, and time to report after it."""
        limit_s = self.config.timeouts.run_s
        return math.ceil(limit_s + min(max(limit_s / 20, 15), 300))

    @property
    def deadline_s(self) -> int:
        """For the workload. Kubernetes counts the time that pods are Pending, though not that in Kueue."""
        waits = self.settings.waits
        pending_s = waits.queue_s if self.needs_new_nodes or self.settings.gang_scheduler else waits.schedule_s
        return math.ceil(pending_s + waits.start_s + self.config.timeouts.straggler_s + self.run_s)

    def metadata(self, suffix: str = "") -> Object:
        labels = {"app.kubernetes.io/managed-by": "nccl-sweep"} | self.settings.labels | self.own_labels
        return {
            "name": self.name + suffix,
            **({"namespace": self.namespace} if self.namespace else {}),
            "labels": labels,
        }
