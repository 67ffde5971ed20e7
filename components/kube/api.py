"""A client for the Kubernetes API server, with objects as plain dictionaries.

The official client's typed models need far more time and memory than JSON, which matters at a thousand nodes.
"""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import urllib3
import yaml
from kubernetes import client, config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from ..model.config.kubernetes import Kubernetes
from ..model.errors import CannotComplete, InputError
from .kinds import POD, SECRET, Kind, Object, kind_of

log = logging.getLogger(__name__)

CONCURRENCY = 16  # requests at once, for each kind of work
_CONFLICT_TRIES = 10  # concurrent requests conflict over a quota's count, and GKE has a quota in every namespace
_PAGE = 250
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_TIMEOUTS_S = (10, 70)  # to connect, and to read


class ApiError(CannotComplete):
    """`status` is the HTTP status, or 0 if the server did not answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def transient(self) -> bool:
        return self.status in (0, 429) or self.status >= 500


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """Suppress an ApiError that has one of these HTTP statuses."""
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


class Api:
    def __init__(self, configuration: client.Configuration, namespace: str) -> None:
        self.namespace = namespace
        self._client = client.ApiClient(configuration)
        self._client.user_agent = "nccl-sweep"

    def path(self, kind: Kind, name: str = "") -> str:
        scope = f"/namespaces/{self.namespace}" if kind.namespaced else ""
        return f"{kind.root}{scope}/{kind.plural}/{name}".rstrip("/")

    def request(self, method: str, path: str, body: Object | None = None, **query: Any) -> Object:
        with self._response(method, path, body, query) as response:
            answer: Object = json.loads(response.data)
        return answer

    def pages(self, kind: Kind, **query: Any) -> Iterator[Object]:
        while True:
            page = self.request("GET", self.path(kind), limit=_PAGE, **query)
            yield page
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    def items(self, kind: Kind, **query: Any) -> Iterator[Object]:
        return (item for page in self.pages(kind, **query) for item in page["items"])

    def items_if_any(self, kind: Kind, **query: Any) -> list[Object]:
        """None if the cluster lacks the kind, or this account may not list it."""
        with ignoring(403, 404):
            return list(self.items(kind, **query))
        return []

    def create(self, obj: Object, dry_run: bool = False) -> Object:
        kind, tries_left = kind_of(obj), _CONFLICT_TRIES
        while True:
            try:
                return self.request("POST", self.path(kind), obj, fieldValidation="Strict", dryRun=dry_run and "All")
            except ApiError as error:
                tries_left -= 1
                if kind == SECRET and "already exists" in str(error):  # as below, but a run may not list Secrets
                    return obj
                if error.status != 409 or not tries_left:
                    raise
            # Names are random, so one that exists is our own request, repeated after its answer was lost.
            if kind != SECRET:
                for existing in self.items(kind, fieldSelector=f"metadata.name={obj['metadata']['name']}"):
                    return existing

    def delete(self, kind: Kind, name: str) -> None:
        with ignoring(404):  # without a policy, a Job leaves its pods behind
            self.request("DELETE", self.path(kind, name), {"propagationPolicy": "Background"})

    def serves(self, kind: Kind) -> bool:
        with ignoring(404):
            return any(resource["name"] == kind.plural for resource in self.request("GET", kind.root)["resources"])
        return False

    def lines(self, path: str, **query: Any) -> Iterator[str]:
        """Stream a watch or a log."""
        with self._response("GET", path, None, query) as response:
            for line in response:
                yield line.decode(errors="replace").rstrip("\r\n")

    def log(self, pod: str, container: str, **query: Any) -> Iterator[str]:
        return self.lines(f"{self.path(POD, pod)}/log", container=container, **query)

    @contextmanager
    def _response(self, method: str, path: str, body: Object | None, query: Object) -> Iterator[Any]:
        log.debug("%s %s %s", method, path, query)
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            response = self._client.call_api(
                path,
                method,
                query_params=[(key, value) for key, value in query.items() if value not in ("", None, False)],
                header_params={"Content-Type": media},
                body=body,
                auth_settings=["BearerToken"],
                _preload_content=False,
                _return_http_data_only=True,
                _request_timeout=_TIMEOUTS_S,
            )
            with closing(response):
                yield response
        except client.ApiException as error:
            raise ApiError(error.status or 0, _message(error)) from error
        except urllib3.exceptions.HTTPError as error:
            host, reason = self._client.configuration.host, getattr(error, "reason", error)
            raise ApiError(0, f"the API server {host} does not answer: {reason}") from error


def _message(error: client.ApiException) -> str:
    if error.status == 401:
        return "the API server does not accept these credentials; log in again, or set kubernetes.context"
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(error.body)["message"])
    return f"the API server answered {error.status} {error.reason}"


def connect(settings: Kubernetes, retry: bool = False) -> Api:
    """Find the cluster as kubectl would. A `retry` client retries for a minute if the server is busy or down."""
    configuration = client.Configuration()
    namespace = load_credentials(settings, configuration)
    configuration.connection_pool_maxsize = 3 * CONCURRENCY
    configuration.retries = urllib3.Retry(
        total=18 if retry else 3,
        backoff_factor=0.2,
        backoff_max=4,
        backoff_jitter=0.2,
        status_forcelist=(429, 502, 503, 504),
        allowed_methods=None,
        raise_on_status=False,
    )
    return Api(configuration, settings.namespace or namespace)


def _kubeconfig(settings: Kubernetes) -> tuple[str, bool]:
    """Its paths, and whether any exists."""
    paths = settings.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    return paths, any(Path(path).expanduser().exists() for path in paths.split(os.pathsep))


def knows_a_cluster(settings: Kubernetes) -> bool:
    return bool(settings.kubeconfig or settings.context) or _kubeconfig(settings)[1] or _POD_NAMESPACE.exists()


def load_credentials(settings: Kubernetes, configuration: client.Configuration) -> str:
    """Load the kubeconfig or the pod's service account into `configuration`, and return the default namespace."""
    paths, exists = _kubeconfig(settings)
    try:
        if not exists and not settings.kubeconfig and _POD_NAMESPACE.exists():
            config.load_incluster_config(configuration)
            return _POD_NAMESPACE.read_text().strip()
        if not exists:
            raise InputError(f"{paths}: there is no such kubeconfig; set kubernetes.kubeconfig or KUBECONFIG")
        loader = KubeConfigLoader(KubeConfigMerger(paths).config, settings.context, config_base_path=None)
        loader.load_and_set(configuration)
    except (config.ConfigException, OSError) as error:
        raise InputError(f"{paths}: {error}; check kubernetes.kubeconfig and kubernetes.context") from error
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError) as error:  # its text would show a token
        raise InputError(f"{paths}: is not a kubeconfig; check it with `kubectl config view`") from error
    return str(loader.current_context["context"].get("namespace") or "default")
