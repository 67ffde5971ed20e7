"""Telling whoever the site has chosen. A failure here is said on standard error and changes no result."""

import hashlib
import socket
from datetime import UTC, datetime

from ..model.config import Config
from ..model.record import Record
from ..model.verdict import NOT_QUALIFIED
from ..report.headline import all_findings
from . import pushgateway, webhook
from .memory import Alert, Memory
from .origin import Origin, unnamed_origin
from .tolerance import tolerated

_MOST_PROBLEMS = 200


def announce_verdict(config: Config, record: Record, origin: Origin | None, memory: Memory) -> None:
    swept, origin = record.engine is not None, origin or unnamed_origin(config)
    # Jobs of their own, so that a passing preflight neither replaces a sweep's metrics nor resolves its alert.
    job = "nccl-sweep-qualify" if record.qualifies else "nccl-sweep" if swept else "nccl-sweep-preflight"
    if webhook.address():
        with tolerated("post to the webhook"):
            key = hashlib.sha256(repr((job, record.cluster, origin.settings)).encode()).hexdigest()[:32]
            _alert(config, record, origin, memory, key)
    if pushgateway.address():
        with tolerated("push to the Pushgateway"):
            pushgateway.push(record, job, origin.settings)
    if config.notify.label_nodes and config.launcher != "local":
        with tolerated("label the nodes"):
            from .labels import update_labels

            update_labels(config, record, swept=swept)


def _alert(config: Config, record: Record, origin: Origin, memory: Memory, key: str) -> None:
    """The memory changes only once the message has arrived."""
    earlier = None
    with tolerated("read the open alerts"):
        earlier = Alert.model_validate_json(text) if (text := memory.read(key)) else None
    findings = [finding for finding in all_findings(record) if finding.status in ("fail", "warn")]
    # Without its history a run cannot see a regression, and neither can the next ones.
    blind = any(finding.code == "history-unavailable" for finding in findings)
    alerts = blind or record.verdict != "pass"
    wanted = {record.verdict, "incomplete" if blind else record.verdict} & set(config.notify.verdicts)
    resolves = earlier and record.verdict in ("pass", "warn")
    if not (wanted or resolves) or (earlier and earlier.run_id == record.run_id):
        return
    if earlier and record.qualifies and not wanted:  # other nodes' failures stay open
        passed = {row.node for group in record.groups() for row in group.acceptance if row.result == "pass"}
        if left := [
            (code, node) for code, node in earlier.problems if node and node not in passed and code != NOT_QUALIFIED
        ]:
            memory.write(key, earlier.model_copy(update={"problems": left}).model_dump_json())
            return
    problems = {(f.code, f.node) for f in findings if f.status == "fail" or record.verdict != "fail"}
    now = None
    if wanted and alerts:
        # A run that did not finish says nothing of the earlier faults.
        kept = earlier.problems if earlier and (record.verdict == "incomplete" or record.qualifies) else []
        now = Alert(
            since=earlier.since if earlier else record.started_at or datetime.now(UTC),
            runs=earlier.runs + 1 if earlier else 1,
            run_id=record.run_id,
            problems=sorted({*problems, *kept}, key=str)[:_MOST_PROBLEMS],
        )
    webhook.post(webhook.verdict_text(record, config.notify, origin.rerun, earlier, now))
    with tolerated("remember the alert"):
        memory.write(key, now.model_dump_json() if now else None)


def announce_refusal(config: Config, reason: str, origin: Origin | None) -> None:
    """For a run from the shell that ends without a record. Under cron, nobody reads its standard error."""
    origin = origin or unnamed_origin(config)
    if webhook.address() and "incomplete" in config.notify.verdicts:
        with tolerated("post to the webhook"):
            webhook.post(webhook.refusal_text(config.cluster, reason, origin.rerun))
    if pushgateway.address():
        with tolerated("push to the Pushgateway"):
            job = "nccl-sweep-qualify" if config.qualifies else "nccl-sweep"
            pushgateway.push(Record(run_id="", cluster=config.cluster, complete=False), job, origin.settings)


def announce_bad_configuration(reason: str) -> None:
    if webhook.address():
        with tolerated("post to the webhook"):
            webhook.post(webhook.refusal_text(socket.gethostname(), reason, None))


def announce_death(config: Config, run_id: str) -> None:
    if webhook.address() and "incomplete" in config.notify.verdicts:
        with tolerated("post to the webhook"):
            webhook.post(webhook.death_text(config.cluster, run_id, config.notify))
