"""The message for a webhook, in Slack's format."""

import html
import json
import os
from urllib.parse import quote

from ..core.types.formatting import one_line, shorten
from ..model.config.notify import Notify
from ..model.record import Record
from ..report.findings import MergedFinding as Folded
from ..report.findings import merge_findings as fold_findings
from ..report.headline import headline_text
from .delivery import deliver

_MAX_ITEMS = 8
_MAX_LINE_CHARACTERS = 400


def address() -> str:
    return os.environ.get("NCCL_SWEEP_WEBHOOK_URL", "").strip()


def verdict_text(record: Record, settings: Notify, rerun: str | None) -> str:
    findings = [f for group in record.groups() for f in group.findings if f.status in ("fail", "warn")]
    changes = [str(change) for group in record.groups() if group.assessment for change in group.assessment.changes]
    lines = [
        f"nccl-sweep on {record.cluster}: {record.verdict}",
        headline_text(record),
        *_listed("What changed", list(dict.fromkeys(changes))),
        *_listed("Findings", [_finding_line(finding) for finding in fold_findings(findings)]),
        _run_line(record.run_id, settings),
    ]
    return "\n".join([*lines, f"Rerun: {rerun}"] if rerun else lines)


def death_text(cluster: str, run_id: str, settings: Notify) -> str:
    return (
        f"nccl-sweep on {cluster}: the run ended without a verdict, so nothing is known about the cluster's health.\n"
        "It had bad input, was stopped, ran past its deadline or lost a step's pod; the failed step's log says which.\n"
        f"{_run_line(run_id, settings)}"
    )


def refusal_text(cluster: str, reason: str, rerun: str | None) -> str:
    lines = [
        f"nccl-sweep on {cluster}: the run ended without a verdict, so nothing is known about the cluster's health.",
        *_listed("Why", reason.splitlines()),
    ]
    return "\n".join([*lines, f"Rerun: {rerun}"] if rerun else lines)


def post(text: str) -> None:
    # With these three characters escaped and formatting off, a name cannot become a mention or a link.
    message = {"text": html.escape(text, quote=False), "mrkdwn": False}
    deliver("POST", address(), json.dumps(message).encode(), "application/json")


def _listed(title: str, items: list[str]) -> list[str]:
    if not items:
        return []
    lines = [f"• {shorten(one_line(item), _MAX_LINE_CHARACTERS)}" for item in items[:_MAX_ITEMS]]
    rest = len(items) - len(lines)
    return [f"{title}:", *lines, *([f"• and {rest} more in the report"] if rest else [])]


def _finding_line(finding: Folded) -> str:
    return f"{finding.status} {finding.code}{f' ({finding.where})' if finding.where else ''}: {finding.message}"


def _run_line(run_id: str, settings: Notify) -> str:
    return f"Run: {settings.run_url.replace('{run}', quote(run_id, safe='')) if settings.run_url else run_id}"
