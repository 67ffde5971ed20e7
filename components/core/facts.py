"""What was read from a node. A value that could not be read is None."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Gpu:
    index: int
    name: str | None = None
    serial: str | None = None


@dataclass(frozen=True, kw_only=True)
class Port:
    device: str
    port: int
    guid: str | None = None
    firmware: str | None = None
    rate_gbit_per_s: float | None = None
    counters: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class NodeFacts:
    node: str
    machine_type: str | None = None
    driver: str | None = None
    gpus: list[Gpu] | None = None
    ports: list[Port] | None = None
