"""One row for each node: pass, fail or untested."""

from collections import defaultdict
from collections.abc import Iterator

from ..core.hardware.facts import NodeFacts
from ..core.locate.acceptance import best_alone, best_by_rail
from ..core.locate.blame import CODES
from ..core.locate.intermittent import INTERMITTENT
from ..core.locate.pairing import SOAK, WITHOUT_BLAMED
from ..core.sweep.series import by_series
from ..core.thresholds.floors import applies, read_floor
from ..core.thresholds.reference import Limit
from ..core.types.findings import Finding
from ..core.types.registry import new_finding
from ..model.advice import NodeAcceptance
from ..model.config.expect import machine_row
from ..model.config.locating import Acceptance
from ..model.record import Record

_NOT_ACCEPTED = "not-accepted"
# Faults of the whole job that do not go away with the blamed nodes, or are not known to.
_NEVER_EXCUSED = {"wrong-values", "soak-failed", "soak-sag", "dead-fabric", "dead-uplink", "slow-uplink", "slow-fabric"}


def accept(record: Record) -> None:
    """Under the acceptance profile, set `acceptance` in each group, and fail the run for every untested node."""
    if record.config.get("profile") != "acceptance":
        return
    settings = Acceptance.model_validate(record.config.get("acceptance", {}))
    groups = record.groups()
    # A node belongs to the group that swept it, or else checked it, or else was the last to select it.
    home = {name: group for group in groups for name in group.selected_nodes}
    home |= {facts.node: group for group in groups for facts in group.facts}
    home |= {name: group for group in groups for name in group.nodes}
    facts = {facts.node: facts for group in groups for facts in group.facts}
    for group in groups:
        group.findings = [finding for finding in group.findings if finding.code != _NOT_ACCEPTED]
    by_node = _by_node([finding for group in groups for finding in group.findings])
    for group in groups:
        tested = _Tested(group, settings)
        names = [name for name, own in home.items() if own is group]
        group.acceptance = [tested.row(name, by_node[name], facts.get(name)) for name in names]
        group.findings += [_not_accepted(row) for row in group.acceptance if row.result == "untested"]


def _by_node(findings: list[Finding]) -> dict[str, list[Finding]]:
    by_node = defaultdict(list)
    for finding in findings:
        for name in finding.all_nodes:
            by_node[name].append(finding)
    return by_node


class _Tested:
    """What one group's nodes went through."""

    def __init__(self, group: Record, settings: Acceptance) -> None:
        self._group, self._settings = group, settings
        self._swept = set(group.nodes)
        self._alone, self._rails = best_alone(group.node_measurements), best_by_rail(group.pair_measurements)
        soaks = [m for m in group.repeat_measurements if m.purpose == SOAK]
        passed = any(finding.code == "soak" for finding in group.findings)
        self._soaked = set(soaks[-1].nodes) if soaks and passed else set()
        self._shared, self._floor_unapplied = _shared_faults(group), None in _floors_met(group)
        self._searched = any(
            (f.code in (*CODES, INTERMITTENT) and f.code != "slow-rack")
            or (f.code == "search" and (f.status == "pass" or f.all_nodes))
            for f in group.findings
        )
        self._doubts = [f.code for f in group.findings if f.code in CODES and f.status == "warn" and not f.all_nodes]

    def row(self, name: str, findings: list[Finding], facts: NodeFacts | None) -> NodeAcceptance:
        faults = [f.code for f in findings if f.status == "fail"] or (self._shared if name in self._swept else [])
        gaps = list(self._gaps(name, findings))
        warnings = [f.code for f in findings if f.status == "warn"] + self._doubts * (name in self._swept)
        if self._group.nodes == [name]:
            warnings.append("no-peer")
        row = NodeAcceptance(
            node=name,
            result="fail" if faults else "untested" if gaps else "pass",
            reasons=list(dict.fromkeys(faults or gaps)),
            warnings=list(dict.fromkeys(warnings)),
            node_busbw_gb_per_s=self._alone.get(name),
            rail_busbw_gb_per_s=min(self._rails.get(name, {}).values(), default=None),
        )
        return identified(row, facts)

    def _gaps(self, name: str, findings: list[Finding]) -> Iterator[str]:
        settings, unknown = self._settings, {f.code for f in findings if f.status == "unknown"}
        if name not in self._swept:
            yield "not-swept"
            return
        wants_pairs = len(self._swept) > 1 or settings.min_rail_busbw_gb_per_s
        if wants_pairs and (not self._searched or name not in self._rails or "search" in unknown):
            yield "pairs-untested"
        # It was slow, and the search could not say whether it or its partner, or its rack, is the cause.
        if any(f.code in CODES and f.status == "warn" and not f.node for f in findings):
            yield "not-cleared"
        if any(f.code == INTERMITTENT for f in findings):
            yield INTERMITTENT
        if settings.min_node_busbw_gb_per_s and name not in self._alone:
            yield "floor-untested"
        if settings.soak_s and name not in self._soaked:
            yield "not-soaked"
        if "soak-hot" in unknown:
            yield "temperature-unread"
        if self._floor_unapplied:
            yield "floor-untested"
        if any(f.code == "node-lost" for f in findings):
            yield "node-lost"


def identified(row: NodeAcceptance, facts: NodeFacts | None) -> NodeAcceptance:
    """With its GPUs' serials and its NICs' GUIDs."""
    row.gpu_serials = [gpu.serial for gpu in (facts and facts.gpus) or [] if gpu.serial]
    row.nic_guids = list(dict.fromkeys(port.guid for port in (facts and facts.ports) or [] if port.guid))
    return row


def _shared_faults(group: Record) -> list[str]:
    """What failed for the job as a whole fails every node, unless it went away with the blamed ones."""
    unplaced = (f for f in group.findings if not f.node and not (f.nodes and f.code in CODES))
    codes = {f.code for f in unplaced if f.status == "fail"} - {"below-floor"}
    if _ran_without_blamed(group):
        codes &= _NEVER_EXCUSED
    return sorted(codes) + ["below-floor"] * (False in _floors_met(group))


def _ran_without_blamed(group: Record) -> bool:
    return any(finding.code == "blame-removed" for finding in group.findings)


def _floors_met(group: Record) -> list[bool | None]:
    """The site's floors, for the nodes that are not blamed. None where one could not be applied."""
    if not _ran_without_blamed(group):
        return [{"pass": True, "fail": False}.get(f.status) for f in group.findings if f.code == "below-floor"]
    rest = (m for m in group.scaling_measurements if m.purpose == WITHOUT_BLAMED)
    curves, row = by_series(group.backend, group.engine, rest), machine_row(group.site.machine_type)
    machine = row.name if row else group.site.machine_type
    met: list[bool | None] = []
    for floor in group.config.get("floors", []):
        if floor["node_count"] in (None, len(group.nodes)) and floor["machine"] in (None, machine):
            limit = Limit(**floor | {"node_count": None})
            readings = [read_floor(limit, s, points) for s, points in curves.items() if applies(limit, s, machine)]
            met += [reading.met if reading else None for reading in readings] or [None]
    return met


def _not_accepted(row: NodeAcceptance) -> Finding:
    return new_finding(
        _NOT_ACCEPTED,
        f"It was not shown to be healthy ({', '.join(row.reasons)}), and so is not accepted.",
        node=row.node,
    )
