"""Adding updates to a record, and keeping it on disk as it grows."""

import dataclasses
import threading
import time
from collections.abc import Callable
from pathlib import Path

from .. import __version__
from ..core.hardware.fabric_detection import detect_fabric
from ..core.hardware.fabrics import AUTO
from ..core.protocol.updates import Progress, Update
from ..core.types.codec import encode
from ..core.types.findings import Finding
from ..core.types.software import Software, communication_settings
from .config.expect import Expect, to_policy
from .plan import Plan
from .record import Record, Site, write_record
from .verdict import settle

RecordPath = Path | Callable[[Record], Path]  # or a function that chooses one, at each save

# The other sections can hold credentials or addresses.
_RECORDED_SECTIONS = {
    "launcher", "fabric", "nodes", "machine", "expect", "checks", "sweep", "locate", "search", "profile",
    "acceptance", "floors",
}  # fmt: skip


def new_record(plan: Plan) -> Record:
    """The record of a run, or of one more group of it, before anything is known."""
    config = plan.config
    in_use = {name for name, used in (("qualify", config.qualifies), ("replay", config.replay.workload)) if used}
    return Record(
        run_id=plan.run_id,
        started_at=plan.started_at,
        cluster=config.cluster,
        complete=False,
        site=Site(
            launcher=config.launcher,
            fabric=None if config.fabric == AUTO else config.fabric,
            machine_type=config.machine,
        ),
        software=Software(nccl_sweep=__version__, settings=communication_settings(config.env)),
        config=config.model_dump(mode="json", include=_RECORDED_SECTIONS | in_use)
        | {"tuning": config.tuning.recorded()},
    )


class Recorder:
    """Safe to call from several threads."""

    def __init__(self, record: Record, path: RecordPath, on_progress: Callable[[Progress], None] | None = None) -> None:
        self.record = record
        self._path_for = path if callable(path) else lambda _: path
        self._on_progress = on_progress
        self._lock = threading.RLock()
        self._next_save = 0.0
        self._unsaved = False

    def apply(self, update: Update, group: Record | None = None) -> None:
        with self._lock:
            _add(group or self.record, update)
            already_unsaved = self._unsaved
            self._unsaved |= dataclasses.replace(update, progress=None) != Update()
            if update.progress and self._on_progress:
                self._on_progress(update.progress)
            wait_s = self._next_save - time.monotonic()
            if wait_s <= 0:
                self._save_changes()
            elif self._unsaved and not already_unsaved:  # the next update may never come, if a rank hangs
                timer = threading.Timer(wait_s, self._save_changes)
                timer.daemon = True
                timer.start()

    def _save_changes(self) -> None:
        with self._lock:
            if self._unsaved:
                self.save()

    def note(self, finding: Finding, group: Record | None = None) -> None:
        self.apply(Update(findings=[finding]), group)

    def save(self) -> None:
        with self._lock:
            started = time.monotonic()
            write_record(settle(self.record), self._path_for(self.record))
            self._unsaved = False
            # Saving must not take over a tenth of the time.
            cost_s = time.monotonic() - started
            self._next_save = started + 10 * cost_s


def _add(record: Record, update: Update) -> None:
    if participants := update.participants:
        record.backend, record.nodes, record.ranks = participants.backend, participants.nodes, participants.ranks
        record.engine = participants.engine
        record.planned_cells, record.site.shared_gpu = participants.planned_cells, participants.shared_gpu
        record.selected_nodes = list(dict.fromkeys(record.selected_nodes + participants.nodes))
    if update.software:
        known = {name: value for name, value in encode(update.software).items() if value not in (None, {})}
        record.software = dataclasses.replace(record.software, **known)
    if update.facts:
        record.facts = list({facts.node: facts for facts in record.facts + update.facts}.values())
        record.selected_nodes = list(dict.fromkeys(record.selected_nodes + [facts.node for facts in update.facts]))
        record.site.machine_type = record.site.machine_type or update.facts[0].machine_type
        if record.config.get("fabric") == AUTO:
            record.site.fabric = _found_fabric(record)
    if places := update.places:
        record.site.places = places
        for label in {label for place in places.values() for label in place}:
            record.site.topology[label] = sorted({place[label] for place in places.values() if label in place})
    if update.findings or update.withdrawn:
        kept = {_identity(finding): finding for finding in record.findings}
        for finding in update.withdrawn:
            kept.pop(_identity(finding), None)
        record.findings = list((kept | {_identity(finding): finding for finding in update.findings}).values())
    for section, measurements in update.measurements.items():
        record.section(section).extend(measurements)
    record.evidence += update.evidence
    record.workload += update.workload
    record.step_times += update.step_times
    record.commands += update.commands
    record.training = update.training or record.training
    if update.complete is not None:
        record.complete = update.complete


def _found_fabric(record: Record) -> str:
    """A pod that was given no adapter may not see those that preflight did."""
    policy = to_policy(AUTO, record.config.get("machine"), Expect(**record.config.get("expect", {})), {})
    found = detect_fabric(record.facts, policy)
    return (record.site.fabric or found) if found == "tcp" and record.site.launcher != "local" else found


def _identity(finding: Finding) -> tuple[str | None, ...]:
    """The preflight step and the sweep's own pods may see the same thing; it is one finding."""
    return finding.code, finding.status, finding.node, finding.device, finding.message
