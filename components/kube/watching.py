"""Watches and logs that outlast a dropped connection, an expired watch and an API server that is briefly away."""

import json
import queue
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from .api import Api, ApiError
from .kinds import Kind, Object

_AWAY_LIMIT_S = 300
_WATCH_S = 50  # under the client's limit for silence, so that a dead connection can be told from a quiet one


class Streams:
    """Threads read; their handlers all run in the thread that calls `deliver`, so they need no lock."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._stopped = threading.Event()

    def stop(self) -> None:
        self._stopped.set()

    def post(self, handler: Callable[..., None], *arguments: Any) -> None:
        self._calls.put(partial(handler, *arguments))

    def deliver(self, duration_s: float) -> None:
        until = time.monotonic() + duration_s
        while (left_s := until - time.monotonic()) > 0:
            try:
                call = self._calls.get(timeout=left_s)
            except queue.Empty:
                return
            call()

    def watch(self, kind: Kind, selector: str, handler: Callable[[Object, bool], None]) -> None:
        """Calls `handler(object, gone)` for each object, and again whenever it changes."""
        self._keep_up(_Watch(self._api, kind, selector, partial(self.post, handler), self._stopped).once)

    def follow_log(
        self,
        pod: str,
        container: str,
        handler: Callable[[str], None],
        at_end: Callable[[], None],
        over: threading.Event,
    ) -> None:
        """After a break it starts again from the first line, so lines may repeat but none is skipped."""

        def once() -> bool:
            last_pass = over.is_set()  # a stream that began before the container ended may have been cut short
            try:
                for line in self._api.log(pod, container, follow=not last_pass and "true"):
                    self.post(handler, line)
            except ApiError as error:
                if error.status not in (400, 404):  # the container has not started, or is gone
                    raise
            if last_pass:
                self.post(at_end)
            return last_pass

        self._keep_up(once)

    def _keep_up(self, once: Callable[[], bool]) -> None:
        threading.Thread(target=self._repeat, args=(once,), daemon=True).start()

    def _repeat(self, once: Callable[[], bool]) -> None:
        failing_since = None
        while not self._stopped.is_set():
            began = time.monotonic()
            try:
                if once():
                    return
                failing_since = None
            except Exception as error:
                now = time.monotonic()
                # A stream that broke after a good while had been working.
                failing_since = now if failing_since is None or now - began > 65 else failing_since
                if not (isinstance(error, ApiError) and error.passing) or now - failing_since > _AWAY_LIMIT_S:
                    self.post(_raise, error)
                    return
            self._stopped.wait(0.5)


def _raise(error: Exception) -> None:
    raise error


class _Watch:
    def __init__(
        self, api: Api, kind: Kind, selector: str, give: Callable[[Object, bool], None], stopped: threading.Event
    ) -> None:
        self._api, self._kind, self._selector, self._give, self._stopped = api, kind, selector, give, stopped
        self._version = ""
        self._known: dict[str, str] = {}  # names by uid

    def once(self) -> bool:
        try:
            self._version = self._version or self._list()
            self._follow()
        except ApiError as error:
            if error.status != 410:
                raise
            self._version = ""  # it has expired
        return False

    def _list(self) -> str:
        unseen = dict(self._known)
        for page in self._api.pages(self._kind, labelSelector=self._selector):
            for obj in page["items"]:
                unseen.pop(obj["metadata"]["uid"], None)
                self._take(obj, False)
        for uid, name in unseen.items():  # deleted while nobody was watching
            self._take({"metadata": {"uid": uid, "name": name}}, True)
        return str(page["metadata"]["resourceVersion"])

    def _follow(self) -> None:
        options = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": _WATCH_S}
        path = self._api.path(self._kind)
        for line in self._api.lines(path, labelSelector=self._selector, resourceVersion=self._version, **options):
            if self._stopped.is_set():
                return
            change = json.loads(line)
            obj = change["object"]
            if change["type"] == "ERROR":
                raise ApiError(obj["code"], obj["message"])
            self._version = obj["metadata"]["resourceVersion"]
            if change["type"] != "BOOKMARK":
                self._take(obj, change["type"] == "DELETED")

    def _take(self, obj: Object, gone: bool) -> None:
        metadata = obj["metadata"]
        metadata.pop("managedFields", None)
        if gone:
            self._known.pop(metadata["uid"], None)
        else:
            self._known[metadata["uid"]] = metadata["name"]
        self._give(obj, gone)
