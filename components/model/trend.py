"""One cluster over time."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from .assessment import Change
from .record import Verdict


class TrendRun(BaseModel):
    run_id: str
    started_at: datetime | None
    verdict: Verdict
    node_count: int | None = None
    regression: bool = False
    mark: Literal["pinned", "accepted", "excluded"] | None = None


class TrendPoint(BaseModel):
    run_id: str
    started_at: datetime | None
    value: float
    regression: bool = False  # of this very cell


class Shift(BaseModel):
    """A lasting change of level. `run_id` is the first run at the new one."""

    run_id: str
    started_at: datetime | None
    before: float
    after: float
    worse: bool
    changes: list[Change] = []


class TrendLine(BaseModel):
    """One cell, in runs that may be compared with each other."""

    label: str  # such as "all_reduce, 16 nodes, at 8 GiB"
    metric: Literal["busbw_gb_per_s", "time_us"]
    points: list[TrendPoint]  # oldest first
    shifts: list[Shift] = []


@dataclass(slots=True, kw_only=True)
class NodeResult:
    """What one run says of one node."""

    node: str
    run_id: str
    started_at: datetime | None
    result: Literal["pass", "fail", "untested"]
    codes: list[str]  # that it failed on
    rails: dict[int, float]  # the bus bandwidth of each with its best partner, where they were tested one by one
    cell: str  # what was measured on them


class NodeTrend(BaseModel):
    """A node's latest figures in the fixed tests, and the medians of its earlier ones."""

    node: str
    last_swept: datetime | None = None
    stale: bool = False  # not swept in the week before the latest run
    alone_busbw_gb_per_s: float | None = None
    usual_alone_busbw_gb_per_s: float | None = None
    pair_busbw_gb_per_s: float | None = None
    usual_pair_busbw_gb_per_s: float | None = None
    last_passed: datetime | None = None
    failing: bool = False  # its latest result is a failure
    failures: int = 0  # how often it began to fail
    failure_codes: list[str] = []  # the most frequent first
    results: list[NodeResult] = []  # the latest that hold rails or a failure, oldest first


class Trend(BaseModel):
    cluster: str | None
    summary: str
    runs: list[TrendRun]  # oldest first
    lines: list[TrendLine] = []  # the most telling first
    nodes: list[NodeTrend] = []
    unreadable: list[str] = []  # a message for each object that was passed over
