"""The `history` and `floors` sections of the configuration."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from ...core.types.collectives import Algorithm, Collective
from .section import Section, Size

_SCHEMES = ("file", "s3", "gs", "gcs")
# Where a pipeline's steps mount `history.volume_claim`.
CLAIM_MOUNT = "/history"

_ObjectName = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", max_length=253)]


def url_fault(url: str) -> str | None:
    """What is wrong with a history's URL, in words that do not repeat it, since it may hold a credential."""
    if "::" in url.partition("://")[0] or "\0" in url or not url.strip():
        return "is not a folder or a bucket; write /some/folder, s3://bucket/prefix or gs://bucket/prefix"
    if "://" not in url:
        return None
    scheme, _, rest = url.partition("://")
    if scheme not in _SCHEMES or "::" in rest:
        return "is not a folder, S3 or GCS; write /some/folder, s3://bucket/prefix or gs://bucket/prefix"
    if scheme != "file" and ("@" in rest or "?" in rest):
        return "holds a credential or a query; give credentials through history.secret or the environment"
    if scheme != "file" and not rest.partition("/")[0]:
        return f"names no bucket; write {scheme}://bucket/prefix"
    return None


def endpoint_fault(endpoint: str) -> str | None:
    if "@" in endpoint:
        return "holds a credential; give credentials through history.secret or the environment"
    if not endpoint.startswith(("http://", "https://")):
        return "is not an address; write one such as https://minio.example.com:9000"
    return None


class History(Section):
    url: str | None = None
    """A folder, `s3://bucket/prefix` or `gs://bucket/prefix`. With `volume_claim`, a folder on that volume."""
    endpoint: str | None = None
    """The address of an S3 server that is not Amazon's."""
    secret: _ObjectName | None = None
    """In a pipeline: a Secret with the store's credentials. Without it, the pod's own identity is used."""
    volume_claim: _ObjectName | None = None
    """In a pipeline: a PersistentVolumeClaim to keep the history on."""
    min_loss_percent: Annotated[float, Field(gt=0, lt=100)] = 5
    """A smaller slowdown is never a regression, however steady the earlier runs were."""

    @model_validator(mode="after")
    def _is_a_place(self) -> Self:
        if self.url is not None and (fault := url_fault(self.url)):
            raise ValueError(f"url {fault}")
        if self.endpoint is not None and (fault := endpoint_fault(self.endpoint)):
            raise ValueError(f"endpoint {fault}")
        if self.volume_claim and self.in_bucket:
            raise ValueError("url names a bucket and volume_claim names a volume; keep one")
        if (self.secret or self.endpoint) and not self.in_bucket:
            raise ValueError("secret and endpoint are for a bucket; set url to s3://bucket/prefix, or remove them")
        return self

    @property
    def in_bucket(self) -> bool:
        return "://" in (self.url or "").removeprefix("file://")

    def location(self) -> str | None:
        """The URL to open, or None if no history is kept."""
        if not self.volume_claim:
            return self.url
        folder = (self.url or "").removeprefix("file://")
        return folder if f"{folder}/".startswith(f"{CLAIM_MOUNT}/") else f"{CLAIM_MOUNT}/{folder.lstrip('/')}"


class Floor(Section):
    collective: Collective = "all_reduce"
    """The collective that it applies to."""
    algorithm: Algorithm = "default"
    """The algorithm that it applies to."""
    size_bytes: Size | None = None
    """The size that it applies to. By default the plateau for a bandwidth, and the latency floor for a time."""
    node_count: Annotated[int, Field(ge=1)] | None = None
    """Only for sweeps of this many nodes. By default the main sweep, whatever its size."""
    machine: str | None = None
    """Only for this machine type."""
    min_busbw_gb_per_s: Annotated[float, Field(gt=0)] | None = None
    """The least bus bandwidth."""
    max_time_us: Annotated[float, Field(gt=0)] | None = None
    """The longest time for one operation."""

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if (self.min_busbw_gb_per_s is None) == (self.max_time_us is None):
            raise ValueError("a floor has one limit; give either min_busbw_gb_per_s or max_time_us")
        return self
