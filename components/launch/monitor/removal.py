"""Removing a run's objects, by their label and nothing else."""

import time
from collections.abc import Sequence

from ...kube.api import Api, ApiError
from ...kube.kinds import POD, Kind

_GRACEFUL_S = 30  # after which a pod's kubelet is taken to be gone, and cannot confirm
_LIMIT_S = 90
_REPEAT_S = 3


def remove(api: Api, kinds: Sequence[Kind], selector: str, dry_run: bool = False) -> list[str]:
    """Gives what there was, as `Kind/name`. Returns when the pods are gone, and so their GPUs free."""
    found, errors = [], []
    for kind in kinds:
        try:
            names = _names(api, kind, selector)
            found += [f"{kind.name}/{name}" for name in names]
            if not dry_run:
                _delete(api, kind, names, selector)
        except ApiError as error:
            if error.status == 0:
                raise
            errors.append(error)  # the other kinds can still go
    if errors:
        raise errors[0]
    return list(dict.fromkeys(found))


def _names(api: Api, kind: Kind, selector: str) -> list[str]:
    try:
        return [item["metadata"]["name"] for item in api.items(kind, labelSelector=selector)]
    except ApiError as error:
        if error.status != 404:  # its operator is not installed
            raise
    return []


def _delete(api: Api, kind: Kind, names: list[str], selector: str) -> None:
    if kind != POD:
        for name in names:
            api.delete(kind, name)
        return
    began, asked = time.monotonic(), float("-inf")
    while api.request("GET", api.path(POD), labelSelector=selector, limit=1)["items"]:
        now = time.monotonic()
        if now - began > _LIMIT_S:
            raise ApiError(408, f"pods labelled {selector} are still there after {_LIMIT_S} s; see their finalizers")
        if now - asked > _REPEAT_S:  # a controller may have made one more before its own end
            options = {"gracePeriodSeconds": 0} if now - began > _GRACEFUL_S else {}
            api.request("DELETE", api.path(POD), options, labelSelector=selector)
            asked = time.monotonic()
        time.sleep(0.25)
