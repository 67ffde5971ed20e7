"""Watches and log streams that survive a dropped connection, an expired watch and a short API server outage."""

import json
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .api import Api, ApiError, ignoring
from .kinds import Kind, Object

log = logging.getLogger(__name__)

_OUTAGE_LIMIT_S = 300
_WATCH_S = 50  # below the client's read timeout, so that a dead connection can be told from a quiet one
_RECONNECT_S = 0.5


class Streams:
    """Each stream has a thread. All handlers run in the thread that calls `deliver`, so they need no lock."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._calls: queue.SimpleQueue[Callable[[], None] | Exception] = queue.SimpleQueue()
        self.stopped = threading.Event()

    def stop(self) -> None:
        self.stopped.set()

    def post(self, handler: Callable[..., None], *arguments: Any) -> None:
        """Queue a call for `deliver`, from any thread."""
        self._calls.put(partial(handler, *arguments))

    def deliver(self, duration_s: float) -> None:
        """Run handlers for this long. Raises the error of a stream that has failed for good."""
        until = time.monotonic() + duration_s
        while (left_s := until - time.monotonic()) > 0:
            try:
                call = self._calls.get(timeout=left_s)
            except queue.Empty:
                return
            if isinstance(call, Exception):
                raise call
            call()

    def watch(self, kind: Kind, selector: str, handler: Callable[[Object, bool], None]) -> None:
        """Call `handler(object, gone)` for each object, and again whenever it changes."""
        watch = _Watch(self._api, kind, selector)

        def read() -> bool:
            for obj, gone in watch.changes():
                if self.stopped.is_set():
                    break
                obj["metadata"].pop("managedFields", None)
                self.post(handler, obj, gone)
            return False

        threading.Thread(target=self._repeat, args=(read,), daemon=True).start()

    def follow_log(
        self,
        pod: str,
        container: str,
        on_line: Callable[[str], None],
        at_end: Callable[[], None],
        over: threading.Event,
    ) -> None:
        """Follow a log until `over`. Each reconnect starts at the first line, so lines may repeat but none is lost."""

        def read() -> bool:
            last_pass = over.is_set()  # a stream that began before the container ended may have been cut short
            with ignoring(400, 404):  # the container has not started, or is gone
                for line in self._api.log(pod, container, follow=not last_pass and "true"):
                    self.post(on_line, line)
            if last_pass:
                self.post(at_end)
            return last_pass

        threading.Thread(target=self._repeat, args=(read,), daemon=True).start()

    def _repeat(self, read: Callable[[], bool]) -> None:
        failing_since = None
        while not self.stopped.is_set():
            began = time.monotonic()
            try:
                if read():
                    return
                failing_since = None
            except Exception as error:
                log.info("A stream from the API server broke: %s", error)
                now = time.monotonic()
                # A stream that lasted this long had been working.
                failing_since = now if failing_since is None or now - began > 65 else failing_since
                if not (isinstance(error, ApiError) and error.transient) or now - failing_since > _OUTAGE_LIMIT_S:
                    self._calls.put(error)
                    return
            self.stopped.wait(_RECONNECT_S)


class _Watch:
    def __init__(self, api: Api, kind: Kind, selector: str) -> None:
        self._api, self._kind, self._selector = api, kind, selector
        self._version = ""
        self._names: dict[str, str] = {}  # by uid

    def changes(self) -> Iterator[tuple[Object, bool]]:
        """Each changed object, and whether it is gone, until the connection ends. The next call resumes there."""
        try:
            if not self._version:
                yield from self._list()
            yield from self._follow()
        except ApiError as error:
            if error.status != 410:
                raise
            self._version = ""  # it has expired

    def _list(self) -> Iterator[tuple[Object, bool]]:
        unseen = dict(self._names)
        for page in self._api.pages(self._kind, labelSelector=self._selector):
            for obj in page["items"]:
                unseen.pop(obj["metadata"]["uid"], None)
                yield self._track(obj, gone=False)
        for uid, name in unseen.items():  # deleted while nothing was watching
            yield self._track({"metadata": {"uid": uid, "name": name}}, gone=True)
        self._version = page["metadata"]["resourceVersion"]

    def _follow(self) -> Iterator[tuple[Object, bool]]:
        options = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": _WATCH_S}
        path = self._api.path(self._kind)
        for line in self._api.lines(path, labelSelector=self._selector, resourceVersion=self._version, **options):
            change = json.loads(line)
            obj = change["object"]
            if change["type"] == "ERROR":
                raise ApiError(obj["code"], obj["message"])
            self._version = obj["metadata"]["resourceVersion"]
            if change["type"] != "BOOKMARK":
                yield self._track(obj, gone=change["type"] == "DELETED")

    def _track(self, obj: Object, gone: bool) -> tuple[Object, bool]:
        metadata = obj["metadata"]
        if gone:
            self._names.pop(metadata["uid"], None)
        else:
            self._names[metadata["uid"]] = metadata["name"]
        return obj, gone
