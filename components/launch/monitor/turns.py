"""Runs that want the same nodes take turns, whichever engine or shell started them.

A run's place in the queue is a Job with no pod that lists its nodes. The run keeps pushing that Job's deadline back, so
the place of a run that was killed disappears by itself. The queue is one namespace's; across namespaces, the workers'
anti-affinity keeps runs apart.
"""

import math
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime

from ...core.protocol.updates import Progress, Update
from ...kube.api import Api, ApiError
from ...kube.kinds import JOB, Object
from ...model.config.kubernetes import OWN_LABEL_PREFIX
from ..manifests.patching import patched
from ..manifests.spec import ROLE_LABEL, RUN_LABEL, Launch
from .failures import failure
from .lifetime import deadline_job

_NODES = f"{OWN_LABEL_PREFIX}nodes"
_EXPIRY_S, _RENEW_S, _POLL_S = 60, 10, 2
_ANY_NODE = "any"  # for a pool that has yet to grow


@contextmanager
def turn(api: Api, launch: Launch, nodes: Sequence[str], tell: Callable[[Update], None]) -> Iterator[bool]:
    """Wait for the earlier runs on any of these nodes. Gives whether they ended within `waits.queue_s`."""
    # Checksums, since thousands of names would not fit in an annotation. A collision only makes a run wait.
    checksums = " ".join(f"{zlib.crc32(node.encode()):x}" for node in nodes)
    own = {
        "name": f"{launch.name}-turn",
        "labels": {ROLE_LABEL: "turn"},
        "annotations": {_NODES: checksums or _ANY_NODE},
    }
    place, ended = api.create(patched(deadline_job(launch, _EXPIRY_S), {"metadata": own})), threading.Event()
    threading.Thread(target=_renew, args=(api, place["metadata"]["name"], ended), daemon=True).start()
    try:
        yield _wait(api, place, launch.settings.waits.queue_s, tell)
    finally:
        ended.set()
        with suppress(ApiError):  # it expires
            api.delete(JOB, place["metadata"]["name"])


def _wait(api: Api, place: Object, limit_s: float, tell: Callable[[Update], None]) -> bool:
    began = time.monotonic()
    time.sleep(1.1)  # creation times are whole seconds, and every place of the same second must be seen
    while True:
        now = _created(place) + time.monotonic() - began  # by the API server's clock
        places = [other for other in api.items(JOB, labelSelector=f"{ROLE_LABEL}=turn") if not _lapsed(other, now)]
        ahead = [other for other in places if _order(other) < _order(place) and _overlap(other, place)]
        if not ahead:
            return True
        run = min(ahead, key=_order)["metadata"]["labels"][RUN_LABEL]
        if time.monotonic() - began > limit_s:
            reason = f"the run {run} was still using them after {limit_s:g} s (kubernetes.waits.queue_s)"
            tell(Update(findings=[failure("no-capacity", reason)]))
            return False
        tell(Update(progress=Progress(phase=f"waiting for the run {run}, which uses the same nodes")))
        time.sleep(_POLL_S)


def _renew(api: Api, name: str, ended: threading.Event) -> None:
    began = time.monotonic()
    while not ended.wait(_RENEW_S):
        spec = {"activeDeadlineSeconds": math.ceil(time.monotonic() - began + _EXPIRY_S)}
        with suppress(ApiError):  # the next try is soon enough
            api.request("PATCH", api.path(JOB, name), {"spec": spec})


def _created(place: Object) -> float:
    return datetime.fromisoformat(place["metadata"]["creationTimestamp"]).timestamp()


def _lapsed(place: Object, now: float) -> bool:
    """Kubernetes never removes a Job that a queue keeps suspended, since it does not count its deadline."""
    return bool(_created(place) + place["spec"]["activeDeadlineSeconds"] < now)


def _order(place: Object) -> tuple[str, str]:
    return place["metadata"]["creationTimestamp"], place["metadata"]["name"]


def _overlap(first: Object, second: Object) -> bool:
    ours, theirs = (set(place["metadata"]["annotations"][_NODES].split()) for place in (first, second))
    return bool(ours & theirs) or _ANY_NODE in ours | theirs
