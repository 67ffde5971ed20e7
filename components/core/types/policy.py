"""What the checks expect, and how much each one counts."""

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from .findings import Finding

Severity = Literal["off", "warn", "fail"]
# What a site says of a check holds for the log's word on the same thing, unless it names that too.
_FOLLOWS = {"gdr-disabled": "gpudirect"}


@dataclass(frozen=True, kw_only=True)
class Expected:
    """What one node must have. None is no expectation."""

    gpus: int | None = None
    gpu_model: str | None = None
    min_driver: str | None = None
    nvlinks: int | None = None
    rdma_ports: int | None = None
    rdma_rate_gbit_per_s: float | None = None
    rdma_firmware: str | None = None
    rdma_mtu_bytes: int | None = None

    @property
    def names_rdma(self) -> bool:
        return bool(self.rdma_ports or self.rdma_rate_gbit_per_s or self.rdma_firmware or self.rdma_mtu_bytes)


@dataclass(frozen=True, kw_only=True)
class Machine:
    """A row of the machine table."""

    name: str
    pattern: str  # matches its instance types and product names
    fabrics: list[str]  # its RDMA figures hold for these
    expected: Expected


def find_machine(machines: Iterable[Machine], machine_type: str | None) -> Machine | None:
    """By a row's name, an instance type or a product name."""
    for machine in machines:
        if machine_type == machine.name or re.fullmatch(machine.pattern, machine_type or "", re.IGNORECASE):
            return machine
    return None


@dataclass(frozen=True, kw_only=True)
class Policy:
    fabric: str
    expected: Expected = Expected()  # from the configuration
    machine: str | None = None  # the row that the configuration names
    machines: list[Machine] = field(default_factory=list)
    severities: dict[str, Severity] = field(default_factory=dict)

    def apply(self, findings: Iterable[Finding]) -> list[Finding]:
        """Drop the checks that the site has turned off, and give alarms the severity that it chose."""
        kept = []
        for finding in findings:
            severity = self.severities.get(finding.code) or self.severities.get(_FOLLOWS.get(finding.code, ""))
            if severity is None:
                kept.append(finding)
            elif severity != "off":
                alarm = finding.status in ("warn", "fail")
                kept.append(dataclasses.replace(finding, status=severity) if alarm else finding)
        return kept
