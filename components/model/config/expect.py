"""The `expect` and `checks` sections of the configuration, and the machine table."""

import difflib
import functools
from importlib.resources import files
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BeforeValidator, Field

from ...core.types.policy import Expected, Machine, Policy, Severity, find_machine
from ...core.types.registry import table
from .section import Section

# With the node checks and the log signatures, these are what `checks` governs.
JUDGEMENTS = (
    "regression", "below-floor", "below-ceiling", "below-published", "bandwidth-dip", "stale-nodes",
    "history-unavailable", "history-unreadable", "too-noisy", "baseline-lost",
    "slow-node", "slow-rail", "slow-link", "slow-uplink", "slow-fabric", "slow-rack", "slow-switch", "nvlink-unused",
    "intermittent", "sample-only",
)  # fmt: skip


@functools.cache
def machine_rows() -> dict[str, dict[str, Any]]:
    """The machine table as it is written."""
    return dict(yaml.safe_load(files("nccl_sweep.configs").joinpath("machines/machines.yaml").read_bytes()))


@functools.cache
def machine_table() -> list[Machine]:
    return [
        Machine(name=name, pattern=row["pattern"], fabrics=row["fabrics"], expected=Expected(**row["expected"]))
        for name, row in machine_rows().items()
    ]


def machine_row(machine_type: str | None) -> Machine | None:
    """By a row's name, an instance type or a product name."""
    return find_machine(machine_table(), machine_type)


def _machine_name(value: str) -> str:
    if machine := machine_row(value.lower()):
        return machine.name
    names = ", ".join(machine.name for machine in machine_table())
    raise ValueError(f"is not in the machine table; choose from {names}, or describe the machine under `expect`")


def _check_code(code: str) -> str:
    codes = (*table("checks"), *JUDGEMENTS, *table("logs").keys() - {"transport"})
    if code in codes:
        return code
    close = difflib.get_close_matches(code, codes, n=1)
    raise ValueError(
        "is not a check; " + (f"did you mean {close[0]}?" if close else "docs/reference/findings.md lists them")
    )


def _severity(value: Any) -> Any:
    return "off" if value is False else value  # YAML 1.1 reads a bare `off` as false


MachineName = Annotated[str, AfterValidator(_machine_name)]
Checks = dict[Annotated[str, AfterValidator(_check_code)], Annotated[Severity, BeforeValidator(_severity)]]
_Count = Annotated[int, Field(ge=0, le=1024)]
_Text = Annotated[str, Field(min_length=1, max_length=100)]


class Expect(Section):
    gpus: _Count | None = None
    """The GPUs that the sweep must see on each node."""
    gpu_model: _Text | None = None
    """Words that each GPU's name must hold, such as `H100`."""
    min_driver: Annotated[str, Field(pattern=r"^[0-9]{1,4}(\.[0-9]{1,4}){0,2}$")] | None = None
    """The oldest NVIDIA driver to accept, such as `550` or `550.90.07`."""
    nvlinks: _Count | None = None
    """The NVLinks that must be up on each GPU."""
    rdma_ports: _Count | None = None
    """The fabric's InfiniBand ports, RoCE ports or EFA devices on each node."""
    rdma_rate_gbit_per_s: Annotated[float, Field(gt=0, le=100_000)] | None = None
    """The least rate of each of them."""
    rdma_firmware: _Text | None = None
    """Their firmware version, such as `28.41.1000`."""
    rdma_mtu_bytes: Annotated[int, Field(ge=256, le=65536)] | None = None
    """The least MTU of each RoCE port's interface."""


def to_policy(fabric: str, machine: str | None, expect: Expect, checks: Checks) -> Policy:
    expected = Expected(**expect.model_dump())
    return Policy(fabric=fabric, expected=expected, machine=machine, machines=machine_table(), severities=checks)
