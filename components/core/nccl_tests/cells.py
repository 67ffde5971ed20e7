"""From the rows that nccl-tests printed to measurements, with the figures as printed."""

from collections.abc import Mapping

from ..types.cells import Measurement, Timing
from .output import Run
from .rows import TYPES, Figures, Row

WITHOUT_MPI = "nccl-tests-without-mpi"


def row_measurements(run: Run, row: Row, collective: str | None) -> list[Measurement]:
    """One for each placement, with nothing yet about where it ran or what was asked of NCCL."""
    return [
        Measurement(
            collective=collective,
            size_bytes=row.size_bytes,
            dtype=TYPES[row.type][0] if row.type in TYPES else row.type,
            in_place=in_place,
            timing=_timing(run),
            time_us=figures.time_us,
            algbw_gb_per_s=figures.algbw_gb_per_s,
            busbw_gb_per_s=figures.busbw_gb_per_s,
            wrong=_wrong(run, figures),
            time_min_us=figures.time_min_us,
            time_max_us=figures.time_max_us,
            time_stdev_us=figures.time_stdev_us,
            iterations=run.iterations and run.iterations * (run.graph_launches or 1),
        )
        for in_place, figures in row.figures.items()
    ]


def asked_by(settings: Mapping[str, str]) -> tuple[str, str]:
    """The algorithm and the protocol."""
    algorithm, protocol = (settings.get(name, "").strip().lower() or "default" for name in ("NCCL_ALGO", "NCCL_PROTO"))
    return algorithm, protocol


def _timing(run: Run) -> Timing | None:
    if run.layout and run.layout.cpu_time:
        return "host"
    if run.graph_launches is None:
        return None
    return "graph" if run.graph_launches else "eager"


def _wrong(run: Run, figures: Figures) -> int | None:
    if figures.check is None:
        return None
    if figures.deviation:  # only the footer says whether it was within bounds, and not for which row
        return 0 if run.out_of_bounds == 0 or figures.check == 0 else None
    return int(figures.check)
