"""Telling whoever the site has chosen. A failure here is said on standard error and changes no result."""

import socket

from ..model.config import Config
from ..model.record import Record
from . import pushgateway, webhook
from .origin import Origin, unnamed_origin
from .tolerance import tolerated


def announce_verdict(config: Config, record: Record, origin: Origin | None) -> None:
    swept, origin = record.engine is not None, origin or unnamed_origin(config)
    # Without its history a run cannot see a regression, and neither can the next ones.
    blind = any(finding.code == "history-unavailable" for finding in record.findings)
    if webhook.address() and {record.verdict, "incomplete" if blind else record.verdict} & set(config.notify.verdicts):
        with tolerated("post to the webhook"):
            webhook.post(webhook.verdict_text(record, config.notify, origin.rerun))
    if pushgateway.address():
        with tolerated("push to the Pushgateway"):
            # A job of its own, so that a passing preflight neither replaces a sweep's metrics nor freshens them.
            job = "nccl-sweep-qualify" if record.qualifies else "nccl-sweep" if swept else "nccl-sweep-preflight"
            pushgateway.push(record, job, origin.settings)
    if config.notify.label_nodes and config.launcher != "local":
        with tolerated("label the nodes"):
            from .labels import update_labels

            update_labels(config, record, swept=swept)


def announce_refusal(config: Config, reason: str, origin: Origin | None) -> None:
    """For a run from the shell that ends without a record. Under cron, nobody reads its standard error."""
    origin = origin or unnamed_origin(config)
    if webhook.address() and "incomplete" in config.notify.verdicts:
        with tolerated("post to the webhook"):
            webhook.post(webhook.refusal_text(config.cluster, reason, origin.rerun))
    if pushgateway.address():
        with tolerated("push to the Pushgateway"):
            pushgateway.push(Record(run_id="", cluster=config.cluster, complete=False), "nccl-sweep", origin.settings)


def announce_bad_configuration(reason: str) -> None:
    if webhook.address():
        with tolerated("post to the webhook"):
            webhook.post(webhook.refusal_text(socket.gethostname(), reason, None))


def announce_death(config: Config, run_id: str) -> None:
    if webhook.address() and "incomplete" in config.notify.verdicts:
        with tolerated("post to the webhook"):
            webhook.post(webhook.death_text(config.cluster, run_id, config.notify))
