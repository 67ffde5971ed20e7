"""The cluster under test: its nodes, namespaces, accounts, and what is left in them."""

import contextlib
import json
import os
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

from kubernetes import client, config

from tests.support.cluster.api import Api
from tests.support.waiting import wait_until

GPU = "nvidia.com/gpu"
CREATOR = "test.nccl-sweep/pid"
# Kubernetes puts these in every namespace.
BUILT_IN = {"ServiceAccount/default", "ConfigMap/kube-root-ca.crt"}


@dataclass(frozen=True)
class Images:
    worker: str = "localhost/worker:lab"
    steps: str = "localhost/steps:lab"
    no_torch: str = "localhost/no-torch:lab"
    no_python: str = "localhost/no-python:lab"


class Cluster:
    def __init__(self, kubeconfig, images):
        self.kubeconfig = Path(kubeconfig)
        self.images = images
        self.client = config.new_client_from_config(str(kubeconfig))
        self.core = client.CoreV1Api(self.client)
        self.api = Api(self.client)
        workers = self.api.list("v1", "Node", labels="!node-role.kubernetes.io/control-plane")
        self.nodes = sorted(node["metadata"]["name"] for node in workers)

    def kubectl(self, *args, stdin=None):
        command = ["kubectl", "--kubeconfig", self.kubeconfig, *args]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def node(self, name):
        return self.api.get("v1", "Node", name)

    def set_capacity(self, node, resources):
        """Advertise extended resources, as a device plugin would. None withdraws one."""
        amounts = {name: None if n is None else str(n) for name, n in resources.items()}
        status = {"capacity": amounts, "allocatable": amounts}
        self.api.patch(self.node(node), {"status": status}, "status")

    def log(self, namespace, pod, container=None):
        response = self.core.read_namespaced_pod_log(pod, namespace, container=container, _preload_content=False)
        return response.data.decode()

    def pods(self, namespace, labels=""):
        return self.api.list("v1", "Pod", namespace, labels)

    def describe(self, namespace):
        """Pods, warnings and the ends of logs, to explain a failure."""
        parts = [
            self.kubectl("-n", namespace, "get", "pods", "-o", "wide"),
            self.kubectl("-n", namespace, "get", "events", "--field-selector", "type=Warning"),
        ]
        for pod in self.pods(namespace):
            name = pod["metadata"]["name"]
            with contextlib.suppress(client.ApiException):
                text = self.log(namespace, name, pod["spec"]["containers"][0]["name"])
                parts.append(f"--- {name}\n{text[-2000:]}")
        return "\n".join(parts)

    @contextlib.contextmanager
    def namespace(self, enforce=None, name=None):
        """A fresh namespace, under the Pod Security level `enforce` if one is given."""
        name = name or f"test-{uuid.uuid4().hex[:8]}"
        labels = {CREATOR: str(os.getpid())}
        if enforce:
            labels["pod-security.kubernetes.io/enforce"] = enforce
        self.api.create(
            {
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {"name": name, "labels": labels},
            }
        )
        try:
            wait_until(
                lambda: self.api.get("v1", "ServiceAccount", "default", name),
                "a service account",
            )
            yield name
        finally:
            self.remove_namespace(name)

    def remove_namespace(self, name):
        """Return once its pods are gone, so that the next test finds the GPUs free."""

        def emptied():
            pods = self.pods(name)
            for pod in pods:
                self.api.delete(pod, gracePeriodSeconds=1)
            return not pods

        self.api.delete({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        wait_until(emptied, f"the pods of {name} to go")

    def remove_abandoned_namespaces(self):
        """Clean up after test processes that were killed."""
        for namespace in self.api.list("v1", "Namespace", labels=CREATOR):
            try:
                os.kill(int(namespace["metadata"]["labels"][CREATOR]), 0)
            except ProcessLookupError:
                self.remove_namespace(namespace["metadata"]["name"])

    def objects(self, namespace):
        """Every object in the namespace as `Kind/name`, but for events and built-in ones."""
        versions = [v["groupVersion"] for g in self.api.request("GET", "/apis")["groups"] for v in g["versions"]]
        found = {
            f"{resource['kind']}/{item['metadata']['name']}"
            for version in ["v1", *versions]
            for resource in self.api.resources(version)
            if resource["namespaced"] and "list" in resource["verbs"] and resource["kind"] != "Event"
            for item in self.api.list(version, resource["kind"], namespace)
        }
        return sorted(found - BUILT_IN)

    def leftovers(self, namespace, keep=(), timeout_s=60):
        """The objects besides `keep` that are still there once deletions have had time to finish."""

        def left():
            return [name for name in self.objects(namespace) if name not in keep]

        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not left(), "an empty namespace", timeout_s)
            return []
        return left()

    def write_kubeconfig(self, path, server=None, token=None):
        """Write this cluster's kubeconfig with another address or another user."""
        settings = json.loads(self.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
        if server:
            settings["clusters"][0]["cluster"]["server"] = server
        if token:
            settings["users"][0]["user"] = {"token": token}
        path.write_text(json.dumps(settings))
        return path

    def token(self, namespace, service_account):
        return self.kubectl("-n", namespace, "create", "token", service_account).strip()


class NodeChanges:
    """Changes to Node objects that last for one test, whoever makes them."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._before = {name: cluster.node(name) for name in cluster.nodes}

    def set_capacity(self, node, resources):
        self._cluster.set_capacity(node, resources)

    def set_labels(self, node, labels):
        self._cluster.api.patch(self._before[node], {"metadata": {"labels": labels}})

    def taint(self, node, key, value="", effect="NoSchedule"):
        self._cluster.kubectl("taint", "node", node, f"{key}={value}:{effect}")

    def cordon(self, node):
        self._cluster.api.patch(self._before[node], {"spec": {"unschedulable": True}})

    def undo(self):
        for name, before in self._before.items():
            now = self._cluster.node(name)
            metadata = {
                key: dict.fromkeys(now["metadata"].get(key, {})) | before["metadata"].get(key, {})
                for key in ("labels", "annotations")
            }
            spec = {key: before["spec"].get(key) for key in ("taints", "unschedulable")}
            self._cluster.api.patch(now, {"metadata": metadata, "spec": spec})
            own = [c for c in now["status"]["conditions"] if not c["type"].startswith("NcclSweep")]
            self._cluster.api.patch(now, {"status": {"conditions": own}}, "status")
            old = before["status"]["capacity"]
            extended = [key for key in now["status"]["capacity"] | old if "/" in key]
            self._cluster.set_capacity(name, {key: old.get(key) for key in extended})
