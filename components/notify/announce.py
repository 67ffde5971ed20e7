"""Telling whoever the site has chosen. A failure here is said on standard error and changes no result."""

from ..model.config import Config
from ..model.record import Record
from . import pushgateway, webhook
from .tolerance import tolerated


def announce_verdict(config: Config, record: Record, rerun: str | None) -> None:
    swept = record.engine is not None
    if webhook.address() and record.verdict in config.notify.verdicts:
        with tolerated("post to the webhook"):
            webhook.post(webhook.verdict_text(record, config.notify, rerun))
    if pushgateway.address():
        with tolerated("push to the Pushgateway"):
            # A job of its own, so that a passing preflight neither replaces a sweep's metrics nor freshens them.
            pushgateway.push(record, "nccl-sweep" if swept else "nccl-sweep-preflight")
    if config.notify.label_nodes and config.launcher != "local":
        with tolerated("label the nodes"):
            from .labels import update_labels

            update_labels(config, record, swept=swept)


def announce_death(config: Config, run_id: str) -> None:
    if webhook.address() and "incomplete" in config.notify.verdicts:
        with tolerated("post to the webhook"):
            webhook.post(webhook.death_text(config.cluster, run_id, config.notify))
