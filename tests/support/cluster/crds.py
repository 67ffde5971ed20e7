"""Kinds that a test needs the cluster to serve, with no controller behind them."""

import contextlib

from tests.support.waiting import wait_until

CRD = "apiextensions.k8s.io/v1", "CustomResourceDefinition"


def any_fields(api_version, kind, plural):
    """A definition that accepts every object, for tests that only ask whether a kind is there."""
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions}
    return {"apiVersion": CRD[0], "kind": CRD[1], "metadata": {"name": f"{plural}.{group}"}, "spec": spec}


@contextlib.contextmanager
def defined(api, crd):
    """Does nothing if the cluster has the kind already."""
    spec = crd["spec"]
    kind = f"{spec['group']}/{spec['versions'][0]['name']}", spec["names"]["kind"]
    if api.serves(*kind):
        yield
        return
    api.create({key: value for key, value in crd.items() if key != "status"})
    try:
        wait_until(lambda: api.serves(*kind), f"the server to serve {kind}")
        yield
    finally:
        api.delete(crd)
        wait_until(lambda: not api.refresh(crd), f"{kind} to go")
