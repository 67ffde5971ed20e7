"""The `search`, `acceptance`, `qualify` and `tuning` sections of the configuration."""

import re
from collections import Counter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from ...core.types.software import communication_settings
from .kubernetes import Key, Names
from .section import Environment, Section

Percent = Annotated[float, Field(gt=0, lt=100)]
Bandwidth = Annotated[float, Field(gt=0)]
Span = Annotated[float, Field(ge=0, le=30 * 86400)]

_OURS = ("NCCL_DEBUG", "NCCL_DEBUG_SUBSYS", "NCCL_DEBUG_FILE", "NCCL_COMM_ID")


class Search(Section):
    topology_label: Key | None = None
    """A node label that names the rack or block. By default the cloud's own topology labels, or Kueue's Topology."""
    groups: dict[Annotated[str, Field(min_length=1, max_length=200)], list[str]] = {}
    """The same without labels: each group's name, and the names of its nodes."""
    nvlink_domains: dict[Annotated[str, Field(min_length=1, max_length=200)], list[str]] = {}
    """Each NVLink domain's name, and the names of its nodes. By default NVML or the nodes' labels say."""
    ibnetdiscover: Annotated[str, Field(min_length=1)] | None = None
    """A file with the output of ibnetdiscover, so that a blamed NIC comes with its switch and port."""
    thorough: bool = False
    """Test every pair of nodes, in N-1 rounds. It finds a slow link between two nodes that are each healthy."""
    min_loss_percent: Percent = 10
    """A pair that is less than this under its peers is never suspected, however steady they are."""

    @model_validator(mode="after")
    def _one_group_for_each_node(self) -> Self:
        if self.topology_label and self.groups:
            raise ValueError("topology_label and groups both say where the nodes are; keep one")
        for key, groups in (("groups", self.groups), ("nvlink_domains", self.nvlink_domains)):
            places = Counter(node for nodes in groups.values() for node in set(nodes))
            if twice := next((node for node, count in places.items() if count > 1), None):
                raise ValueError(f'{key} has "{twice}" in more than one group; keep it in one')
        return self


class Acceptance(Section):
    soak_s: Span = 600
    """How long all the nodes are kept under load. 0 leaves the soak out."""
    min_node_busbw_gb_per_s: Bandwidth | None = None
    """The least all-reduce bus bandwidth of each node alone."""
    min_rail_busbw_gb_per_s: Bandwidth | None = None
    """The least all-reduce bus bandwidth of each rail of each node, with its best partner."""
    max_temperature_c: Annotated[int, Field(gt=0, le=150)] | None = None
    """The hottest that a GPU may get in the soak. A GPU that slows itself down fails at any temperature."""
    max_soak_loss_percent: Percent = 10
    """How far bandwidth may sag in the soak, from its level at the start."""


class Qualify(Section):
    enabled: bool = False
    """Whether `compile` grants the permissions for it: to change nodes, and to write Events."""
    nodes: Names = []
    """The candidates. By default every selected node that has the taint."""
    taint: Key = "nccl-sweep/unqualified"
    """The key of the start-up taint. No other is ever added or removed."""
    max_nodes: Annotated[int, Field(ge=1, le=256)] = 16
    """The most tainted nodes for one run. Those that have waited longest go first."""
    max_held_nodes: Annotated[int, Field(ge=0)] = 3
    """A run in which more nodes fail marks none as faulty and adds no taint, since the cause is likely to be shared."""
    retest_s: Span = 0
    """How long a node that failed is left alone, unless it is named."""
    peer_age_s: Span = 7 * 86400
    """A peer must have passed within this time, if two nodes of its kind have."""
    dcgm_level: Annotated[int, Field(ge=0, le=4)] = 1
    """Of `dcgmi diag`, where the image has it. 0 leaves it out. From 2, it runs before any peer is borrowed."""

    @model_validator(mode="after")
    def _is_our_own_taint(self) -> Self:
        if re.match(r"node(-role|\.cloudprovider)?\.kubernetes\.io/|nvidia\.com/gpu$", self.taint):
            raise ValueError(f"the taint {self.taint} is not ours to remove; choose a key that only qualifying uses")
        return self


def _variant_name(name: str) -> str:
    if name == "default":
        raise ValueError("is the name of the unchanged settings, which are always measured; choose another")
    if not re.fullmatch(r"\w[-\w.]{0,62}", name, re.ASCII):
        raise ValueError("is not a variant's name; use up to 63 letters, digits, `-`, `_` and `.`")
    return name


class Tuning(Section):
    confirm_s: Span = 120
    """The most time to spend alternating NCCL's default with what beat it in the sweep. 0 confirms nothing."""
    min_gain_percent: Percent = 5
    """A smaller gain is never recommended, however steady it is."""
    variants: dict[Annotated[str, AfterValidator(_variant_name)], Environment] = {}
    """By name, sets of variables to sweep with fresh ranks, such as `{wide: {NCCL_MIN_NCHANNELS: 32}}`."""

    @model_validator(mode="after")
    def _variants_vary(self) -> Self:
        for name, variables in self.variants.items():
            if not variables:
                raise ValueError(f"variants.{name} sets nothing; give it a variable, or remove it")
            if ours := next((variable for variable in _OURS if variable in variables), None):
                raise ValueError(f"variants.{name}.{ours} would break how the sweep starts and watches NCCL; remove it")
        return self

    def recorded(self) -> dict[str, Any]:
        """For the record. A variant may set any variable, so values that are not on the allow-list become null."""
        variants = {name: dict.fromkeys(env) | communication_settings(env) for name, env in self.variants.items()}
        return self.model_dump(mode="json") | {"variants": variants}
