"""A folder or a bucket of objects that are written once."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import fsspec

from ...model.config.judging import endpoint_fault, url_fault
from ...model.errors import InputError
from ...model.files import write_text

_EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs"}
_DEPTH = 3  # cluster, .baselines, object


class StoreError(InputError):
    """The store cannot be reached, or refuses."""


class Store:
    """Names are relative to the URL, with forward slashes."""

    def __init__(self, url: str, endpoint: str | None = None) -> None:
        if fault := url_fault(url):
            raise InputError(f"the history's URL {fault}")
        if endpoint and (fault := endpoint_fault(endpoint)):
            raise InputError(f"the history's endpoint {fault}")
        self.url = url
        self._scheme = url.partition("://")[0] if "://" in url else "file"
        try:
            with self._trying("opened"):
                self._files, root = fsspec.core.url_to_fs(url, **_options(self._scheme, endpoint))
        except ImportError:
            extra = _EXTRAS[self._scheme]
            raise StoreError(f"{url}: needs a driver; install it with `pip install 'nccl-sweep[{extra}]'`") from None
        self._root = root.rstrip("/")

    def sizes(self) -> dict[str, int]:
        """Every object, with its size in bytes."""
        with self._trying("listed"):
            # A bucket is listed flat, a thousand objects to a request; a depth would list it folder by folder.
            walk = {"maxdepth": _DEPTH} if self._scheme == "file" else {}
            found = self._files.find(self._root, detail=True, **walk)
        inside = f"{self._root}/"
        return {path.removeprefix(inside): info["size"] for path, info in found.items() if path.startswith(inside)}

    def read(self, names: Sequence[str]) -> list[bytes | Exception]:
        """All at once, since each takes a round trip."""
        paths = [f"{self._root}/{name}" for name in names]
        whole = [None] * len(paths)
        with self._trying("read"):
            # Unlike `cat`, this does not take a name with brackets or stars for a pattern.
            return list(self._files.cat_ranges(paths, whole, whole, on_error="return"))

    def add(self, name: str, text: str) -> None:
        """Whole or not at all: a file is renamed into place, and a bucket shows an object only when it is complete."""
        path = f"{self._root}/{name}"
        with self._trying("written"):
            if self._files.exists(path):
                return
            if self._scheme == "file":
                write_text(Path(path), text)
            else:
                self._files.pipe_file(path, text.encode())

    def probe(self, folder: str) -> None:
        token = uuid4().hex
        name = f"{folder}/.probe-{token}"
        self.add(name, token)
        with self._trying("read"):
            if self._files.cat_file(f"{self._root}/{name}") != token.encode():
                raise OSError("what was written did not come back")
        with suppress(OSError):  # nothing else needs the right to delete
            self._files.rm_file(f"{self._root}/{name}")

    @contextmanager
    def _trying(self, done: str) -> Iterator[None]:
        try:
            yield
        except ImportError:
            raise
        except Exception as error:  # each driver has exceptions of its own
            cause = error.__cause__ if isinstance(error, InputError) else error
            reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
            check = (
                "the folder and its permissions" if self._scheme == "file" else "the bucket, endpoint and credentials"
            )
            raise StoreError(f"{self.url}: the history cannot be {done}: {reason}; check {check}") from error


def _options(scheme: str, endpoint: str | None) -> dict[str, Any]:
    if scheme == "file":
        return {}
    options: dict[str, Any] = {"skip_instance_cache": True, "use_listings_cache": False}
    if scheme == "s3":
        # The driver retries too; with botocore's own five tries on top, a dead server takes minutes to report.
        return options | {"endpoint_url": endpoint, "config_kwargs": {"retries": {"total_max_attempts": 2}}}
    key = os.environ.get("GOOGLE_CREDENTIALS")
    return options | ({"token": json.loads(key)} if key else {})
