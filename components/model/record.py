"""The run record: all that one run found. Every later release must open what this one writes."""

import dataclasses
import json
import typing
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from ..core.hardware.facts import NodeFacts
from ..core.types.cells import Backend, CellKey, Engine, Measurement, Section, cell_key
from ..core.types.findings import Evidence, Finding
from ..core.types.software import Software
from ..core.types.workloads import CommandResult, Replayed, StepTime, TrainingResult
from .advice import NodeAcceptance, TuningAdvice
from .assessment import Assessment
from .errors import InputError
from .files import read_bytes, write_text

FORMAT_VERSION = 1
MAX_RECORD_BYTES = 512 << 20
SECTIONS: tuple[Section, ...] = typing.get_args(Section)

Verdict = Literal["pass", "warn", "fail", "incomplete"]
Moment = Annotated[datetime, AfterValidator(lambda moment: moment if moment.tzinfo else moment.replace(tzinfo=UTC))]


def _with_nodes(finding: Finding) -> Finding:
    """Records from before `Finding.nodes` name a finding's nodes in lines of its evidence."""
    lines = [line for line in finding.evidence if line.startswith("involves ")]
    if not lines:
        return finding
    evidence = [line for line in finding.evidence if not line.startswith("involves ")]
    return dataclasses.replace(finding, nodes=[line.removeprefix("involves ") for line in lines], evidence=evidence)


class Site(BaseModel):
    """Where a run ran."""

    launcher: str | None = None
    fabric: str | None = None
    machine_type: str | None = None
    zone: str | None = None
    topology: dict[str, list[str]] = {}  # by label, the values that the swept nodes span
    places: dict[str, dict[str, str]] = {}  # by swept node and label, its NVLink domain and switch tiers
    shared_gpu: bool = False  # several ranks on one GPU: not a measurement of any fabric

    @property
    def on_kubernetes(self) -> bool:
        return self.launcher not in (None, "local")


class Record(BaseModel):
    """One run of nccl-sweep, or one imported run of nccl-tests. A value that is not known is null."""

    model_config = ConfigDict(allow_inf_nan=False)

    format_version: Literal[1] = 1
    run_id: str
    started_at: Moment | None = None
    finished_at: Moment | None = None
    cluster: str | None = None
    verdict: Verdict = "incomplete"
    complete: bool = True  # false if something that was planned was never reached
    backend: Backend | None = None
    engine: Engine | None = None
    ranks: int | None = None
    nodes: list[str] = []  # those in the main sweep
    selected_nodes: list[str] = []  # those that the run was asked about; the ones that were checked have facts
    planned_cells: int | None = None
    source: str | None = None  # the file that it was imported from
    settings_known: bool = False  # of imported output: a variable that is not in `software.settings` was not set
    site: Site = Site()
    software: Software = Software()
    config: dict[str, Any] = {}  # the sections that shaped the measuring and judging
    findings: list[Annotated[Finding, AfterValidator(_with_nodes)]] = []
    measurements: list[Measurement] = []
    node_measurements: list[Measurement] = []
    pair_measurements: list[Measurement] = []
    scaling_measurements: list[Measurement] = []
    variant_measurements: list[Measurement] = []
    repeat_measurements: list[Measurement] = []
    assessment: Assessment | None = None
    tuning: TuningAdvice | None = None
    acceptance: list[NodeAcceptance] = []
    commands: list[CommandResult] = []
    training: TrainingResult | None = None
    workload: list[Replayed] = []  # of a replay
    step_times: list[StepTime] = []  # the default first
    facts: list[NodeFacts] = []
    evidence: list[Evidence] = []
    # A mixed selection of nodes is swept and judged in groups. This record is the first; the verdict covers all.
    other_groups: list["Record"] = []

    @model_validator(mode="after")
    def _measurements_know_their_ranks(self) -> Self:
        node_count = len(self.nodes) or None
        self.measurements = [
            m
            if m.ranks and m.node_count
            else dataclasses.replace(m, ranks=m.ranks or self.ranks, node_count=m.node_count or node_count)
            for m in self.measurements
        ]
        return self

    @property
    def qualifies(self) -> bool:
        return self.config.get("profile") == "qualify"

    def groups(self) -> list["Record"]:
        return [self, *self.other_groups]

    def section(self, name: Section) -> list[Measurement]:
        return typing.cast(list[Measurement], getattr(self, name))

    def all_measurements(self) -> Iterator[tuple[Section, Measurement]]:
        """Of this group."""
        return ((name, measurement) for name in SECTIONS for measurement in self.section(name))

    def assumed_settings(self) -> list[str]:
        """The variables that imported output does not show, and that are taken to have been left to NCCL."""
        if not self.source or self.settings_known or not self.measurements or self.backend == "gloo":
            return []
        return [name for name in ("NCCL_ALGO", "NCCL_PROTO") if name not in self.software.settings]

    def key(self, measurement: Measurement) -> CellKey:
        return cell_key(self.backend, self.engine, measurement)


def parse_record(data: bytes, source: str) -> Record:
    data = data.removeprefix(b"\xef\xbb\xbf")
    try:
        return Record.model_validate_json(data)
    except ValidationError as invalid:
        errors = invalid.errors()
    if version := next((error["input"] for error in errors if error["loc"] == ("format_version",)), None):
        raise InputError(
            f"{source}: has record format {json.dumps(version)}, and this release reads format {FORMAT_VERSION}; "
            "upgrade nccl-sweep to open it"
        )
    place = ".".join(map(str, errors[0]["loc"])) or "the file"
    raise InputError(f"{source}: is not a whole run record: {place}: {errors[0]['msg']}; give a run.json as written")


def read_record(path: Path) -> Record:
    return parse_record(read_bytes(path, MAX_RECORD_BYTES), str(path))


def write_record(record: Record, path: Path) -> None:
    write_text(path, record.model_dump_json() + "\n")
