"""The file that nccl-tests writes with -J."""

import math
import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, BaseModel, Field, ValidationError

from ..core.nccl_tests.options import read_timing_options
from ..core.nccl_tests.output import PROGRAMS, Device, Run, release_name
from ..core.nccl_tests.rows import Figures, Layout, Row
from ..core.types.software import Software, communication_settings
from ..model.errors import InputError
from .nccl_tests_record import Circumstances

_Figure = Annotated[float, AfterValidator(lambda value: value if math.isfinite(value) else None)]
_Count = Annotated[int, Field(ge=0, lt=1 << 60)]
_PerProcess = Annotated[int, Field(ge=1, le=128)]


class _Placement(BaseModel):
    time: Annotated[float, Field(validation_alias=AliasChoices("time", "cpu_time"), ge=0, allow_inf_nan=False)]
    cpu_time: float | None = None
    alg_bw: _Figure | None
    bus_bw: _Figure | None
    nwrong: _Figure | None


class _Spread(BaseModel):
    min_us: _Figure | None = None
    max_us: _Figure | None = None
    stdev_us: _Figure | None = None


class _Result(BaseModel):
    size: _Count
    count: _Count
    type: str
    redop: str = ""
    root: int | None = None
    out_of_place: _Placement | None = None
    out_of_place_per_iter: _Spread = _Spread()
    in_place: _Placement | None = None
    in_place_per_iter: _Spread = _Spread()


class _Device(BaseModel):
    hostname: str = ""
    device_info: str = ""
    group: int = 0


class _Config(BaseModel):
    nthreads: _PerProcess = 1
    ngpus: _PerProcess = 1
    iterations: _Count | None = None
    graph: _Count = 0
    devices: list[_Device] = []


class _Bounds(BaseModel):
    count: _Count | None = None


class _Average(BaseModel):
    bandwidth: _Figure | None = None


class _Document(BaseModel):
    start_time: datetime | None = None
    end_time: datetime | None = None
    args: list[str] = []
    env: list[str] = []
    nccl_version: _Count | None = None
    config: _Config = _Config()
    results: list[_Result] = []
    out_of_bounds: _Bounds = _Bounds()
    average_bus_bandwidth: _Average | None = None


def parse_document(data: dict[str, Any], source: str) -> tuple[Run, Circumstances]:
    """`data` may be the first part of a document, which is what a crash leaves."""
    document = _validate(data, source)
    config = document.config
    # The list has one device for each process.
    devices = [device for device in config.devices for _ in range(config.nthreads * config.ngpus)]
    program = re.search(rf"(?<![a-z_])({'|'.join(PROGRAMS)})_perf[^/]*$", "".join(document.args[:1]))
    placements = [p for result in document.results for p in (result.out_of_place, result.in_place) if p]
    run = Run(
        program=program[1] if program else None,
        library=release_name(document.nccl_version) if document.nccl_version else None,
        iterations=config.iterations,
        graph_launches=config.graph,
        devices={rank: Device(d.hostname, d.device_info, d.group) for rank, d in enumerate(devices) if d.hostname},
        layout=Layout(cpu_time=any(placement.cpu_time is not None for placement in placements)),
        rows=[row for result in document.results if (row := _row(result)).figures],
        out_of_bounds=document.out_of_bounds.count,
        average_busbw_gb_per_s=document.average_bus_bandwidth.bandwidth if document.average_bus_bandwidth else None,
        footers=int(document.average_bus_bandwidth is not None),
    )
    environment = {name: value for name, _, value in (entry.partition("=") for entry in document.env)}
    software = Software(settings=communication_settings(environment))
    return run, Circumstances(
        software=software,
        settings_known=bool(document.env),
        timing_options=read_timing_options(" ".join(document.args[1:])),
        started_at=document.start_time,
        finished_at=document.end_time,
    )


def _validate(data: dict[str, Any], source: str) -> _Document:
    results = data.get("results")
    if "out_of_bounds" not in data and isinstance(results, list) and results:
        try:
            _Result.model_validate(results[-1])
        except ValidationError:  # the row that was being written
            data = {**data, "results": results[:-1]}
    try:
        return _Document.model_validate(data)
    except ValidationError as invalid:
        error = invalid.errors()[0]  # never its value, which may come from the environment
        place = ".".join(map(str, error["loc"]))
        raise InputError(f"{source}: {place}: {error['msg']}; give the file as nccl-tests wrote it with -J") from None


def _row(result: _Result) -> Row:
    row = Row(
        size_bytes=result.size, count=result.count, type=result.type, redop=result.redop or None, root=result.root
    )
    for in_place, placement, spread in (
        (False, result.out_of_place, result.out_of_place_per_iter),
        (True, result.in_place, result.in_place_per_iter),
    ):
        if placement:
            row.figures[in_place] = Figures(
                time_us=placement.time,
                algbw_gb_per_s=placement.alg_bw,
                busbw_gb_per_s=placement.bus_bw,
                check=placement.nwrong,
                time_min_us=spread.min_us,
                time_max_us=spread.max_us,
                time_stdev_us=spread.stdev_us,
            )
    return row
