"""The `expect` and `checks` sections of the configuration."""

from typing import Literal

from ..preflight.policy import Policy
from .section import Section

MachineName = str
Checks = dict[str, Literal["off", "warn", "fail"]]


class Expect(Section):
    rdma_ports: int | None = None
    rdma_rate_gbit_per_s: float | None = None


def to_policy(fabric: str, machine: MachineName | None, expect: Expect, checks: Checks) -> Policy:
    return Policy(fabric=fabric)
