"""The message for a webhook, in Slack's format."""

import html
import json
import os
from urllib.parse import quote

from ..core.types.formatting import listed, one_line, shorten, timestamp
from ..model.config.notify import Notify
from ..model.record import Record
from ..report.findings import MergedFinding, merge_findings
from ..report.headline import all_findings, limits, main_finding, reason
from .delivery import deliver
from .memory import Alert

_MAX_ITEMS = 8
_MAX_LINE_CHARACTERS = 400


def address() -> str:
    return os.environ.get("NCCL_SWEEP_WEBHOOK_URL", "").strip()


def verdict_text(record: Record, settings: Notify, rerun: str | None, earlier: Alert | None, now: Alert | None) -> str:
    """`earlier` and `now` are the alert before and after this run."""
    cluster, since = record.cluster, timestamp(earlier.since) if earlier else ""
    new = set(now.problems) - set(earlier.problems if earlier else ()) if now else set()
    findings = [f for f in all_findings(record) if f.status in ("fail", "warn")]
    fresh = [f for f in findings if (f.code, f.node) in new] if earlier and record.verdict == "fail" else []
    first = next(iter(merge_findings(fresh)), None) or main_finding(record)
    if now:
        still = f"Still failing on {cluster} since {since} ({now.runs} runs)"
        state = still if earlier and not new else f"New on {cluster}" + f", failing since {since}" * bool(earlier)
        what = f"{_finding_line(first)} {first.fix or ''}" if first else reason(record)
    else:
        state, first = f"Resolved on {cluster}, failing since {since}" if earlier else f"On {cluster}", None
        tested = {node for group in record.groups() for node in group.nodes or [facts.node for facts in group.facts]}
        gone = {node for _, node in earlier.problems if node and node not in tested} if earlier else ()
        what = f"Not tested this time: {listed(sorted(gone))}." if gone else ""
    others = [finding for finding in findings if not first or finding not in first.members]
    changes = [str(change) for group in record.groups() if group.assessment for change in group.assessment.changes]
    lines = [
        shorten(one_line(f"{state}: {record.verdict}. {what}"), 2 * _MAX_LINE_CHARACTERS),
        *_listed("Also", [f"{finding.status} {_finding_line(finding)}" for finding in merge_findings(others)]),
        *_listed("What changed", list(dict.fromkeys(changes))),
        " ".join(limits(record)),
        _run_line(record.run_id, settings),
        f"Rerun: {rerun}" if rerun and now else "",
    ]
    return "\n".join(filter(None, lines))


def death_text(cluster: str, run_id: str, settings: Notify) -> str:
    return (
        f"nccl-sweep on {cluster}: the run ended without a verdict, so nothing is known about the cluster's health.\n"
        "It had bad input, was stopped, ran past its deadline or lost a step's pod; the failed step's log says which.\n"
        f"{_run_line(run_id, settings)}"
    )


def refusal_text(cluster: str, why: str, rerun: str | None) -> str:
    lines = [
        f"nccl-sweep on {cluster}: the run ended without a verdict, so nothing is known about the cluster's health.",
        *_listed("Why", why.splitlines()),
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


def _finding_line(finding: MergedFinding) -> str:
    return shorten(str(finding), _MAX_LINE_CHARACTERS)


def _run_line(run_id: str, settings: Notify) -> str:
    return f"Run: {settings.run_url.replace('{run}', quote(run_id, safe='')) if settings.run_url else run_id}"
