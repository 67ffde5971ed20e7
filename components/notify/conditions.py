"""The result of qualifying, where Kubernetes' own tools look: a node condition, an Event and the taint."""

import secrets
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ..core.types.formatting import one_line, shorten
from ..kube.api import Api, ApiError, connect, ignoring
from ..kube.kinds import EVENT, NODE, Object
from ..kube.nodes import QUALIFIED, parse_node
from ..model.advice import NodeAcceptance
from ..model.errors import CannotComplete
from ..model.plan import Plan
from ..model.record import Record
from ..model.verdict import NOT_QUALIFIED

_FRESH = timedelta(hours=1)  # a step may be retried days later
_TRIES = 10


class _Result(NamedTuple):
    status: str  # True, False or Unknown
    reason: str
    message: str


def update_nodes(plan: Plan, record: Record) -> bool:
    """Gives whether there is any news. A run that was interrupted changes nothing."""
    groups, cap = record.groups(), plan.config.qualify.max_held_nodes
    cut_short = any(finding.code in ("interrupted", "step-failed") for group in groups for finding in group.findings)
    if cut_short:
        return True
    if not record.finished_at or datetime.now(UTC) - record.finished_at > _FRESH:
        raise CannotComplete("the result is over an hour old, so no node was changed; qualify them again")
    rows = [(group, row) for group in groups for row in group.acceptance]
    failed = {row.node for _, row in rows if row.result == "fail"} - set(plan.qualifying.failed_before)
    api, news, errors = connect(plan.config.kubernetes, retry=True), False, []
    for group, row in rows:
        result = _result(group, row)
        if row.node in failed and len(failed) > cap:
            words = f"{len(failed)} nodes failed, and qualify.max_held_nodes is {cap}. {result.message}"
            result = _Result("Unknown", "TooManyFailures", words)
        try:
            news |= _update(api, plan, row.node, result)
        except ApiError as error:
            errors.append(f"the node {row.node} was not changed: {error}")
    if errors:
        raise CannotComplete("\n".join(errors))
    return news


def _result(group: Record, row: NodeAcceptance) -> _Result:
    code = {"pass": "rails", "untested": NOT_QUALIFIED}.get(row.result) or row.reasons[0]
    said = [f for f in group.findings if (f.node, f.code) == (row.node, code)]
    finding = next((finding for finding in said if finding.status == "fail"), said[0])
    status = {"pass": "True", "fail": "False"}.get(row.result, "Unknown")
    reason = "Passed" if row.result == "pass" else row.reasons[0].title().replace("-", "")
    return _Result(status, reason, f"{finding.device}: {finding.message}" if finding.device else finding.message)


def _update(api: Api, plan: Plan, name: str, result: _Result) -> bool:
    """Gives whether its state is new. Others change taints too, so each patch names the version that it read."""
    key, now = plan.config.qualify.taint, f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    message = f"{shorten(one_line(result.message), 800)} (run {plan.run_id}, boot {plan.qualifying.boots.get(name)})"
    first = None
    for _ in range(_TRIES):
        with ignoring(409):
            obj = api.request("GET", api.path(NODE, name))
            node, taints = parse_node(obj), obj["spec"].get("taints", [])
            first = node.qualified if first is None else first
            others = [taint for taint in taints if taint["key"] != key]
            if node.boot != plan.qualifying.boots.get(name):
                raise ApiError(0, "it has been rebooted or replaced since it was tested")
            condition = {"type": QUALIFIED, **result._replace(message=message)._asdict(), "lastTransitionTime": now}
            if result.status == "Unknown" and (first.get("status") == "False" or others == taints):
                condition = dict(first)  # not knowing replaces neither a failure nor what a node in service has
            elif first.get("status") == result.status:
                condition["lastTransitionTime"] = first.get("lastTransitionTime")
            if condition and (others != taints or result.status != "Unknown"):
                conditions = [other for other in obj["status"]["conditions"] if other["type"] != QUALIFIED]
                status = {"conditions": [*conditions, condition | {"lastHeartbeatTime": now}]}
                obj = api.request("PATCH", f"{api.path(NODE, name)}/status", _at_version(obj, status=status))
            held = taints if others != taints else [*taints, {"key": key, "effect": "NoSchedule"}]
            if (wanted := {"True": others, "False": held}.get(result.status, taints)) != taints:
                api.request("PATCH", api.path(NODE, name), _at_version(obj, spec={"taints": wanted}))
            is_new = (first.get("status"), first.get("reason")) != (condition.get("status"), condition.get("reason"))
            if is_new or result.status != "Unknown" or others == taints:
                api.request("POST", "/api/v1/namespaces/default/events", _event(obj, result, message, now))
            return is_new or wanted != taints
    raise ApiError(409, "it keeps changing")


def _at_version(obj: Object, **fields: Object) -> Object:
    return {"metadata": {"resourceVersion": obj["metadata"]["resourceVersion"]}, **fields}


def _event(node: Object, result: _Result, message: str, now: str) -> Object:
    name = node["metadata"]["name"]
    return EVENT.make(
        {"name": f"{name[:200]}.{secrets.token_hex(8)}"},
        involvedObject={"kind": NODE.name, "name": name, "uid": name},  # as the kubelet does, and kubectl expects
        type="Normal" if result.status == "True" else "Warning",
        reason={"True": "Qualified", "False": "QualificationFailed"}.get(result.status, "NotQualified"),
        message=message,
        source={"component": "nccl-sweep"},
        firstTimestamp=now,
        lastTimestamp=now,
        count=1,
    )
