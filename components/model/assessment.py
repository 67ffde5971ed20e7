"""What analysis adds to a record: whether its numbers are good, and how they stand against earlier runs."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from ..core.sweep.series import Series

Rating = Literal["good", "slow", "unknown"]


class Ceiling(BaseModel):
    """The most that the hardware allows one curve."""

    busbw_gb_per_s: float
    source: str  # such as "8 ports of 400 Gb/s on each node, as preflight found"
    share: float  # of the plateau, or of the peak where none was reached; 1.0 is the ceiling
    note: str | None = None  # why this curve may pass the wire rate, or does not judge the fabric
    wire_gb_per_s: float | None = None  # where that is lower, because the algorithm sends less than all data

    @property
    def yardstick(self) -> tuple[str, float, float]:
        """What pages show: its name, its bandwidth and the curve's share. NVLink keeps curves from the higher one."""
        if self.wire_gb_per_s:
            return "wire rate", self.wire_gb_per_s, self.share * self.busbw_gb_per_s / self.wire_gb_per_s
        return "ceiling", self.busbw_gb_per_s, self.share


class Published(BaseModel):
    """Somebody else's measurement of the same machine, collective, node count and size."""

    busbw_gb_per_s: float
    size_bytes: int
    share: float  # this run at that size, over the published figure
    conditions: str
    source: str
    over_nvlink: bool = False  # between the nodes of one rack


class Dip(BaseModel):
    """A size that moves data more slowly than a smaller one did."""

    size_bytes: int
    busbw_gb_per_s: float
    depth: float  # 0.3 is 30% under the best smaller size


class Usual(BaseModel):
    """What the baseline runs gave at one size."""

    size_bytes: int
    time_us: float
    busbw_gb_per_s: float | None = None
    noise: float  # one standard deviation between runs, as a fraction; assumed where the runs are too few
    change: float  # this run's speed against it: -0.1 is 10% less bandwidth


class Curve(BaseModel):
    """One series of the main sweep, or of a smaller node count."""

    series: Series
    label: str
    main: bool = True  # false for `sweep.node_counts`
    latency_floor_us: float | None = None  # None if the sweep has no small sizes
    peak_busbw_gb_per_s: float | None = None
    peak_size_bytes: int | None = None
    plateau_busbw_gb_per_s: float | None = None  # None if the sweep stopped before its plateau
    half_size_bytes: int | None = None  # the smallest measured size that reaches half of the plateau
    dips: list[Dip] = []
    ceiling: Ceiling | None = None
    published: Published | None = None
    floor_busbw_gb_per_s: float | None = None  # the site's floor for the plateau
    baseline_runs: int = 0
    usual: list[Usual] = []

    @property
    def busbw_gb_per_s(self) -> float | None:
        """The one figure that stands for the curve."""
        return self.plateau_busbw_gb_per_s or self.peak_busbw_gb_per_s


class Regression(BaseModel):
    """A slowdown against the baseline: of neighbouring sizes, of some nodes in a fixed test, or of a replay."""

    series: Series
    sizes_bytes: list[int]
    nodes: list[str] = []  # empty for the main sweep
    loss: float  # 0.1 is 10% less bandwidth
    confirmed: bool | None = None  # whether it was there when measured again; None if it was not measured again


class Change(BaseModel):
    what: str  # driver, NCCL, firmware, NCCL_IB_HCA, nodes, ...
    before: str | None = None
    after: str | None = None

    def __str__(self) -> str:
        return f"{self.what} {self.before or 'unset'} -> {self.after or 'unset'}"


class Assessment(BaseModel):
    rating: Rating = "unknown"
    summary: str = ""  # in plain words: whether the number is good, or why there is no basis to say
    curves: list[Curve] = []  # the first is the one that the summary speaks of
    baseline_runs: int = 0
    baseline_pinned: bool = False
    baseline_summary: str = ""  # for the headline too; it says so when there is no baseline
    replay_summary: str = ""  # the same for the step of a replay
    replay: Curve | None = None  # what that step was judged against
    pinned_run_ids: list[str] = []  # the pin that was in force, so that it outlives the store's own note of it
    # The smallest slowdown that would have been seen nine times in ten, at the largest sizes. 0.1 is 10%.
    detectable_loss: float | None = None
    regressions: list[Regression] = []
    unclear: list[Regression] = []  # slowdowns that noise may explain
    changes: list[Change] = []  # since the latest baseline run
    stale_nodes: dict[str, datetime | None] = {}  # not swept for a week, with when they last were
