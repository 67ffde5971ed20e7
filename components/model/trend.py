"""One cluster over time."""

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


class NodeTrend(BaseModel):
    """A node's latest figures in the fixed tests, and the medians of its earlier ones."""

    node: str
    last_swept: datetime | None = None
    stale: bool = False  # not swept in the week before the latest run
    alone_busbw_gb_per_s: float | None = None
    usual_alone_busbw_gb_per_s: float | None = None
    pair_busbw_gb_per_s: float | None = None
    usual_pair_busbw_gb_per_s: float | None = None


class Trend(BaseModel):
    cluster: str | None
    summary: str
    runs: list[TrendRun]  # oldest first
    lines: list[TrendLine] = []  # the most telling first
    nodes: list[NodeTrend] = []
    unreadable: list[str] = []  # a message for each object that was passed over
