"""Creating a launch's objects so that none of them outlives it.

They all belong to one Job that runs no pod. If this process is killed outright, that Job meets its deadline,
Kubernetes deletes it, and the rest goes with it: a StatefulSet too, which has no deadline of its own.
"""

import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ...core.types.findings import Finding
from ...kube.api import Api, ApiError
from ...kube.kinds import JOB, Object
from ..manifests.spec import Launch
from ..manifests.template import helper_template
from ..rights import created_kinds
from .failures import failure
from .removal import remove

_WEBHOOK_LAG_S = 3  # a TrainJob's webhook looks for its runtime in a cache, which may not have it yet
_MARGIN_S = 10  # so that a process which is alive reaches its own limit first, and can say which


class Lifetime:
    def __init__(self, api: Api, launch: Launch, limit_s: float) -> None:
        self._api = api
        self._began = time.monotonic()
        metadata = api.create(deadline_job(launch, limit_s))["metadata"]
        self._owner = {
            "apiVersion": JOB.api_version,
            "kind": JOB.name,
            "name": metadata["name"],
            "uid": metadata["uid"],
        }

    def create(self, obj: Object) -> None:
        owned = obj | {"metadata": obj["metadata"] | {"ownerReferences": [self._owner]}}
        try:
            self._api.create(owned)
        except ApiError as error:
            if not re.search("admission webhook.*not found", str(error)):
                raise
            time.sleep(_WEBHOOK_LAG_S)
            self._api.create(owned)

    def end_within(self, limit_s: float) -> None:
        """Once the waiting is over, the time allowed for it need not be added to the deadline."""
        deadline_s = math.ceil(time.monotonic() - self._began + limit_s + _MARGIN_S)
        with suppress(ApiError):  # the first deadline still holds
            path = self._api.path(JOB, self._owner["name"])
            self._api.request("PATCH", path, {"spec": {"activeDeadlineSeconds": deadline_s}})


def deadline_job(launch: Launch, limit_s: float) -> Object:
    spec = {
        "parallelism": 0,
        "completions": 1,
        "activeDeadlineSeconds": math.ceil(limit_s + _MARGIN_S),
        "ttlSecondsAfterFinished": 0,
        "template": helper_template(launch, "deadline", ["true"]),
    }
    return JOB.make(launch.metadata("-deadline"), spec=spec)


@contextmanager
def lifetime(api: Api, launch: Launch, limit_s: float, note: Callable[[Finding], None]) -> Iterator[Lifetime]:
    try:
        yield Lifetime(api, launch, limit_s)
    finally:
        try:
            remove(api, created_kinds(launch.config), launch.selector)
        except ApiError as error:
            note(failure("cleanup-failed", str(error)))
