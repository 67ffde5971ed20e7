"""Installs and removes the operators' own CustomResourceDefinitions."""

import gzip
import uuid

import yaml

from tests.cluster.api import has_condition
from tests.cluster.waiting import wait_until

CRD = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
INSTALLED_AS = "test.nccl-sweep/crd"
# The two MPIJob files define the same name, so installing one removes the other.
FILES = {
    "pytorchjob": "pytorchjob-v1.yaml.gz",
    "mpijob": "mpijob-v2beta1.yaml.gz",
    "mpijob-v1alpha2": "mpijob-v1alpha2-multiversion.yaml",
    "jobset": "jobset-v1alpha2.yaml.gz",
    "trainjob": "trainjob-v1alpha1.yaml.gz",
    "trainingruntime": "trainingruntime-v1alpha1.yaml.gz",
    "clustertrainingruntime": "clustertrainingruntime-v1alpha1.yaml.gz",
    "workflow": "argo-workflow.yaml.gz",
    "workflowtemplate": "argo-workflowtemplate.yaml.gz",
    "cronworkflow": "argo-cronworkflow.yaml.gz",
    "networkattachmentdefinition": "networkattachmentdefinition-v1.yaml",
    "podgroup-scheduler-plugins": "podgroup-scheduler-plugins-v1alpha1.yaml",
    "podgroup-volcano": "podgroup-volcano-v1beta1.yaml",
}


class Crds:
    """Definitions stay installed from one test to the next; each test says what it needs."""

    def __init__(self, api, folder):
        self._api = api
        self._folder = folder

    def _installed(self, name):
        return self._api.list(*CRD, labels=f"{INSTALLED_AS}={name}")

    def install(self, *names):
        for name in names:
            if not self._installed(name):
                self._create(name)

    def remove(self, *names):
        for name in names:
            for crd in self._installed(name):
                self._delete(crd)

    def _delete(self, crd):
        self._api.delete(crd)
        wait_until(lambda: not self._api.get(*CRD, crd["metadata"]["name"]), "the CRD to go")

    def _create(self, name):
        path = self._folder / FILES[name]
        with (gzip.open if path.suffix == ".gz" else open)(path) as file:
            crd = yaml.load(file, yaml.CSafeLoader)
        crd["metadata"].setdefault("labels", {})[INSTALLED_AS] = name
        crd.pop("status", None)
        if name == "mpijob-v1alpha2":
            # Stored as v2beta1, as the file has it, a v1alpha2 job would lose the fields that differ.
            for version in crd["spec"]["versions"]:
                version["storage"] = version["name"] == "v1alpha2"
        self._delete(crd)
        self._api.create(crd)
        wait_until(
            lambda: has_condition(self._api.refresh(crd), "Established"),
            f"the {name} CRD",
        )
        spec = crd["spec"]
        version = next(version["name"] for version in spec["versions"] if version["served"])
        wait_until(
            lambda: self._served(spec["group"], version, spec["names"]["kind"]),
            "discovery",
        )

    def _served(self, group, version, kind):
        groups = self._api.request("GET", "/apis")["groups"]
        api_version = f"{group}/{version}"
        if not any(v["groupVersion"] == api_version for g in groups for v in g["versions"]):
            return False
        return any(resource["kind"] == kind for resource in self._api.resources(api_version))

    def await_garbage_collector(self, api_version, kind, namespace):
        """The collector looks for new kinds every 30 s; until then, owners take nothing with them."""
        metadata = {"name": f"probe-{uuid.uuid4().hex[:8]}"}
        probe = self._api.create({"apiVersion": api_version, "kind": kind, "metadata": metadata}, namespace)
        self._api.delete(probe, "Foreground")
        wait_until(
            lambda: not self._api.refresh(probe),
            f"the garbage collector to find {kind}",
        )
