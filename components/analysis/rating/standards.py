"""What a site holds a run to: from a configuration, or as the run's own record has it."""

from dataclasses import dataclass, replace

from pydantic import BaseModel, ValidationError

from ...core.hardware.ceiling import Wire, find_wire
from ...core.hardware.fabric_detection import detect_fabric
from ...core.hardware.fabrics import AUTO
from ...core.hardware.facts import NodeFacts
from ...core.hardware.topology import MNNVL, domains
from ...core.thresholds.reference import Limit
from ...core.types.policy import Machine, Policy, Severity
from ...model.config import Config
from ...model.config.expect import Expect, machine_row, to_policy
from ...model.config.judging import Floor
from ...model.errors import InputError
from ...model.record import Record

_SECTIONS = {"fabric", "machine", "expect", "checks", "floors"}


class _Recorded(BaseModel):
    fabric: str = ""  # not known, as of an imported run
    machine: str | None = None
    expect: Expect = Expect()
    checks: dict[str, Severity] = {}
    floors: list[Floor] = []


@dataclass(frozen=True, kw_only=True)
class Standards:
    policy: Policy
    floors: list[Limit]
    machine: Machine | None  # None also where the run did not measure that machine's hardware
    wire: Wire | None
    gpu: str  # the model; empty where the run did not measure it
    one_rack: bool  # nothing says that its nodes could not all use NVLink
    imported_figures: set[tuple[int | None, float | None]]  # size and bus bandwidth, as printed


def adopt(record: Record, config: Config) -> None:
    """Have the record hold what the configuration sets, so that it says what it was judged by."""
    stated = config.model_dump(mode="json", include=_SECTIONS & config.model_fields_set)
    for group in record.groups():
        group.config = {**group.config, **stated}
        group.site.machine_type = group.site.machine_type or config.machine


def to_limits(floors: list[Floor]) -> list[Limit]:
    return [replace(Limit(**floor.model_dump()), machine=machine_name(floor.machine)) for floor in floors]


def machine_name(machine_type: str | None) -> str | None:
    machine = machine_row(machine_type)
    return machine.name if machine else machine_type


def standards_of(group: Record) -> Standards:
    try:
        recorded = _Recorded.model_validate(group.config)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = ".".join(map(str, error["loc"]))
        raise InputError(f"run {group.run_id}: config.{place}: {error['msg']}; give a run.json as written") from None
    # Ranks that share a GPU, or that run on CPUs, use none of the hardware that the figures are for.
    real = group.backend != "gloo" and not group.site.shared_gpu
    policy = to_policy(_fabric(group, recorded.fabric), recorded.machine, recorded.expect, recorded.checks)
    policy = replace(policy, fabric=detect_fabric(group.facts, policy))
    swept, machine = set(group.nodes), machine_row(recorded.machine or group.site.machine_type)
    facts = [node for node in group.facts if node.node in swept]
    return Standards(
        policy=policy,
        floors=to_limits(recorded.floors),
        machine=machine if real else None,
        wire=find_wire(policy, group.site.machine_type, facts, group.software.gpu) if real else None,
        gpu=(group.software.gpu or (machine and machine.expected.gpu_model) or "") if real else "",
        one_rack=group.software.settings.get(MNNVL) != "0" and len(_domains(group, facts)) <= 1,
        imported_figures={(m.size_bytes, m.busbw_gb_per_s) for m in group.measurements if group.source},
    )


def _domains(group: Record, facts: list[NodeFacts]) -> set[str]:
    seen = {gpu.nvlink_domain for node in facts for gpu in node.gpus or [] if gpu.nvlink_domain}
    return set(domains(group.site.places)) or seen


def _fabric(group: Record, configured: str) -> str:
    """What is written goes before what the run found. Where there are no nodes to look at, it is not known."""
    if configured and configured != AUTO:
        return configured
    if group.site.fabric not in (None, "tcp", AUTO) or (group.site.fabric == "tcp" and not configured):
        return group.site.fabric or ""
    return AUTO if group.facts else ""
