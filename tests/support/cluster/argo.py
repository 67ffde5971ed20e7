"""The real Argo Workflows, installed in one namespace with upstream's rights and an artifact repository in S3."""

import contextlib
import os

import requests
import yaml
from kubernetes.client import ApiException

from tests.support.cluster.programs import binary, free_ports, running, source
from tests.support.waiting import wait_until

ARGO = "argoproj.io/v1alpha1"
_HEALTH_PORT = 6060  # the controller's, which is fixed
# As Argo's "Workflow Pod Security Context" page advises, with the user of its non-root executor image.
HARDENED = {
    "executor": {"securityContext": {"runAsUser": 8737, "runAsNonRoot": True, "readOnlyRootFilesystem": True}},
    "mainContainer": {"securityContext": {"readOnlyRootFilesystem": True}},
}


def install_definitions(cluster):
    """They are megabytes long, so they stay installed."""
    installed = cluster.kubectl("get", "crd", "-o", "name")
    paths = {path.stem.partition("_")[2]: path for path in source("argo").glob("manifests/base/crds/full/argo*.yaml")}
    for plural, path in paths.items():
        if f"/{plural}.argoproj.io" not in installed:
            cluster.kubectl("create", "--validate=false", "-f", path)

    def served():
        return cluster.api.serves(ARGO, "Workflow") and len(cluster.api.resources(ARGO)) == len(paths)

    wait_until(served, "Argo's kinds")


class Argo(contextlib.ExitStack):
    def __init__(self, cluster, namespace, folder, s3_endpoint, bucket):
        super().__init__()
        self.cluster, self.namespace, self.folder = cluster, namespace, folder
        keys = {f"{key}KeySecret": {"name": "s3", "key": key} for key in ("access", "secret")}
        self._s3 = {"endpoint": s3_endpoint.removeprefix("http://"), "bucket": bucket, "insecure": True, **keys}

    def kubectl(self, *arguments, stdin=None):
        return self.cluster.kubectl("-n", self.namespace, *arguments, stdin=stdin)

    def start(self, **settings):
        """`settings` are keys of the controller's ConfigMap."""
        manifests = source("argo") / "manifests"
        for part in ("workflow-controller", "argo-server"):
            self.kubectl("apply", "-f", manifests / f"base/{part}/{part}-sa.yaml")
            self.kubectl("apply", "-k", manifests / f"namespace-install/{part}-rbac")
        self.kubectl(
            "create", "secret", "generic", "s3", "--from-literal=access=writer", "--from-literal=secret=writer-secret"
        )
        # The lab's containers all see the checkout, so any of its images can be the executor's.
        path = {"name": "PATH", "value": "/.host/checkout/.cache/cluster/go/bin:/usr/bin"}
        executor = {"image": self.cluster.images.no_python, "env": [path], **settings.pop("executor", {})}
        settings |= {"executor": executor, "artifactRepository": {"s3": self._s3 | {"region": "us-east-1"}}}
        settings |= {"metricsConfig": {"enabled": False}}
        data = {key: yaml.safe_dump(value) for key, value in settings.items()}
        config_map = {"kind": "ConfigMap", "metadata": {"name": "workflow-controller-configmap"}, "data": data}
        self.cluster.api.create({"apiVersion": "v1", **config_map}, self.namespace)
        variables = {"LEADER_ELECTION_DISABLE": "true", "DEFAULT_REQUEUE_TIME": "1s"}
        self._run([binary("workflow-controller")], "argo", _HEALTH_PORT, variables)

    def _run(self, command, account, port, variables):
        token = self.cluster.token(self.namespace, account)
        kubeconfig = self.cluster.write_kubeconfig(self.folder / f"{account}.kubeconfig", token=token)
        command += ["--kubeconfig", kubeconfig, "--namespace", self.namespace, "--namespaced"]
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), **variables}
        self.enter_context(running(command, self.folder / f"{account}.log", ("127.0.0.1", port), env=environment))

    def serve(self):
        """Start Argo's server, and give a function that fetches a step's artifact as its UI does."""
        (port,) = free_ports(1)
        self._run(["argo", "server", "--auth-mode=server", "--secure=false", f"--port={port}"], "argo-server", port, {})

        def fetch(run, step, artifact):
            path = f"{self.namespace}/workflows/{run.name}/{run.step(step)['id']}/outputs/{artifact}"
            return requests.get(f"http://127.0.0.1:{port}/artifact-files/{path}", timeout=60)

        return fetch

    def runs(self):
        workflows = self.cluster.api.list(ARGO, "Workflow", self.namespace)
        return [Run(self, w["metadata"]["name"]) for w in sorted(workflows, key=_created)]


def _created(obj):
    return obj["metadata"]["creationTimestamp"]


class Run:
    def __init__(self, argo, name):
        self._argo, self._cluster, self.name = argo, argo.cluster, name

    def status(self):
        return self._cluster.api.get(ARGO, "Workflow", self.name, self._argo.namespace).get("status", {})

    def steps(self):
        """Every pod's node, in the order in which they started."""
        nodes = [node for node in self.status().get("nodes", {}).values() if node["type"] == "Pod"]
        return sorted(nodes, key=lambda node: node["startedAt"])

    def step(self, name):
        """Its last try."""
        return {node["templateName"]: node for node in self.steps()}.get(name)

    def exit_codes(self):
        return {node["templateName"]: int(node.get("outputs", {}).get("exitCode", -1)) for node in self.steps()}

    def pod(self, step):
        wanted = (self.step(step) or {}).get("id")
        pods = self._cluster.pods(self._argo.namespace, f"workflows.argoproj.io/workflow={self.name}")
        return next((p for p in pods if p["metadata"]["annotations"]["workflows.argoproj.io/node-id"] == wanted), None)

    def log(self, step):
        return self._cluster.log(self._argo.namespace, self.pod(step)["metadata"]["name"], "main")

    def artifact_key(self, step, name):
        (artifact,) = (a for a in self.step(step)["outputs"]["artifacts"] if a["name"] == name)
        return artifact["s3"]["key"]

    def wait(self):
        wait_until(lambda: self.status().get("phase") in ("Succeeded", "Failed", "Error"), self.describe, 540)
        return self

    def describe(self):
        lines = [self.status().get("message", "")]
        for node in self.steps():
            lines.append(f"--- {node['displayName']}: {node['phase']} {node.get('message', '')}")
            with contextlib.suppress(ApiException, TypeError):  # it has not started, or its pod is gone
                lines.append(self.log(node["templateName"])[-1500:])
        return "\n".join(lines)
