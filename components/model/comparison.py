"""Two or more clusters or configurations, side by side."""

from typing import Literal

from pydantic import BaseModel

from .assessment import Curve

# What a ratio's interval rests on: the spread between repeated runs, or an assumed spread for a single run.
Uncertainty = Literal["repeats", "assumed"]


class Side(BaseModel):
    name: str
    run_ids: list[str]
    shared_gpu: bool = False
    backend: str | None = None
    price: float | None = None  # of one GPU for an hour


class Point(BaseModel):
    size_bytes: int
    time_us: float  # the median of the side's runs
    busbw_gb_per_s: float | None = None


class Ratio(BaseModel):
    """This side's speed over the reference side's: above 1 is faster. `low` and `high` are 3 standard errors off."""

    size_bytes: int
    ratio: float
    low: float
    high: float


class Line(BaseModel):
    side: str
    label: str  # the side's name, with its node count or forced algorithm where the lines differ in those
    runs: int
    curve: Curve  # plateau, latency floor, and the share of its own ceiling where that has a source
    points: list[Point]
    ratios: list[Ratio] = []  # empty for the reference
    uncertainty: Uncertainty = "assumed"

    def busbw_at(self, size_bytes: int) -> float:
        """Or at the nearest size, since sizes are rounded to the ranks."""
        return min(self.points, key=lambda point: abs(point.size_bytes - size_bytes)).busbw_gb_per_s or 0


class Panel(BaseModel):
    """One collective: a line for each side that has it. The first line is the reference."""

    title: str
    collective: str | None
    conclusion: str
    size_bytes: int | None = None  # at which the conclusion compares the sides
    lines: list[Line]


class ScalingPoint(BaseModel):
    node_count: int
    busbw_gb_per_s: float  # at the scaling's size
    latency_floor_us: float | None = None


class Scaling(BaseModel):
    """One side's bandwidth by node count. Sides that each ran on one node count, all different, make one line."""

    label: str
    collective: str | None
    size_bytes: int
    points: list[ScalingPoint]


class Difference(BaseModel):
    what: str
    values: list[str | None]  # by side; None is not known, or not set


class ReplayRow(BaseModel):
    what: str
    times_us: list[float]  # by side, in one training step


class Comparison(BaseModel):
    conclusion: str
    warnings: list[str] = []  # where the runs are not like for like
    sides: list[Side]
    panels: list[Panel] = []  # the conclusion is the first one's
    scaling: list[Scaling] = []
    replay: list[ReplayRow] = []  # if every side replays a job, the conclusion is about that
    differences: list[Difference] = []
