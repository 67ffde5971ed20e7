"""Kubernetes objects of any kind as plain dictionaries, through the official client."""

import json

from kubernetes.client import ApiException

STRICT = {"fieldValidation": "Strict"}


def has_condition(obj, *types):
    conditions = (obj or {}).get("status", {}).get("conditions") or []
    return any(c["type"] in types and c["status"] == "True" for c in conditions)


def _root(api_version):
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


class Api:
    def __init__(self, api_client):
        self._client = api_client
        self._plurals = {}

    def request(self, method, path, body=None, **query):
        media = "merge-patch+json" if method == "PATCH" else "json"
        response = self._client.call_api(
            path,
            method,
            query_params=list(query.items()),
            header_params={"Content-Type": f"application/{media}"},
            body=body,
            auth_settings=["BearerToken"],
            _preload_content=False,
            _return_http_data_only=True,
            _request_timeout=120,
        )
        return json.loads(response.data)

    def resources(self, api_version):
        listed = self.request("GET", _root(api_version))["resources"]
        return [resource for resource in listed if "/" not in resource["name"]]

    def serves(self, api_version, kind):
        try:
            return any(resource["kind"] == kind for resource in self.resources(api_version))
        except ApiException as error:
            if error.status != 404:
                raise
        return False

    def path(self, api_version, kind, namespace=None, name=None):
        if (api_version, kind) not in self._plurals:
            for resource in self.resources(api_version):
                self._plurals[api_version, resource["kind"]] = (
                    resource["name"],
                    resource["namespaced"],
                )
        if (api_version, kind) not in self._plurals:
            raise ApiException(status=404, reason=f"{api_version} has no {kind}")
        plural, namespaced = self._plurals[api_version, kind]
        scope = f"/namespaces/{namespace}" if namespace and namespaced else ""
        return f"{_root(api_version)}{scope}/{plural}" + (f"/{name}" if name else "")

    def _path_of(self, obj):
        meta = obj["metadata"]
        return self.path(obj["apiVersion"], obj["kind"], meta.get("namespace"), meta["name"])

    def create(self, obj, namespace=None, dry_run=False):
        """Create the object. A field that its schema does not know is an error."""
        path = self.path(
            obj["apiVersion"],
            obj["kind"],
            namespace or obj["metadata"].get("namespace"),
        )
        return self.request("POST", path, obj, **STRICT, **({"dryRun": "All"} if dry_run else {}))

    def get(self, api_version, kind, name, namespace=None):
        """The object, or None."""
        try:
            return self.request("GET", self.path(api_version, kind, namespace, name))
        except ApiException as error:
            if error.status != 404:
                raise
        return None

    def refresh(self, obj):
        meta = obj["metadata"]
        return self.get(obj["apiVersion"], obj["kind"], meta["name"], meta.get("namespace"))

    def list(self, api_version, kind, namespace=None, labels=""):
        listed = self.request("GET", self.path(api_version, kind, namespace), labelSelector=labels)
        return [{**item, "apiVersion": api_version, "kind": kind} for item in listed["items"]]

    def patch(self, obj, changes, subresource=""):
        """Apply a JSON merge patch, in which None removes a key."""
        return self.request("PATCH", f"{self._path_of(obj)}/{subresource}".rstrip("/"), changes)

    def delete(self, obj, propagation="Background", **options):
        """Delete the object if it is still there."""
        try:
            self.request(
                "DELETE",
                self._path_of(obj),
                {"propagationPolicy": propagation, **options},
            )
        except ApiException as error:
            if error.status != 404:
                raise
