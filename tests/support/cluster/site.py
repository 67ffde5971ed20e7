"""An installation on Argo."""

import os
import subprocess

import yaml

from tests.support.waiting import wait_until

# An image built from containers/steps.Containerfile and loaded on the nodes; see containers/README.md.
BUILT_IMAGE = os.environ.get("NCCL_SWEEP_TEST_STEPS_IMAGE")


class Site:
    """Does what a platform engineer does, with the commands of docs/argo.md."""

    def __init__(self, cluster, argo, workers, invoke, server, store, bucket):
        self.cluster, self.argo, self.workers, self.invoke = cluster, argo, workers, invoke
        self.server, self.store, self.bucket = server, store, bucket
        self.folder = argo.folder / "deploy"
        self.image = BUILT_IMAGE or cluster.images.steps

    def install(self, *options, controller=None, **settings):
        self.argo.start(**(controller or {}))
        kubernetes = {"image": self.cluster.images.worker, "kubeconfig": "/only/on/a/workstation"}
        sweep = {"depth": "quick", "backend": "gloo", "ranks_per_node": 1}
        config = {"launcher": "job", "locate": "never", "sweep": sweep, "kubernetes": kubernetes, **settings}
        (path := self.argo.folder / "site.yaml").write_text(yaml.safe_dump(config))
        where = ["--namespace", self.argo.namespace, "--worker-namespace", self.workers, "--out", self.folder]
        done = self.invoke("compile", path, *where, *(options or ["--image", self.image]))
        assert done.returncode == 0, done.stderr
        files = ("rbac", "argo", "argo-preflight", "argo-qualify", "argo-compare")
        self.cluster.kubectl("apply", *(f"--filename={self.folder}/{name}.yaml" for name in files))
        self.secret("nccl-sweep-notify", self.server.secret)

    def uninstall(self):
        if self.folder.exists():
            self.cluster.kubectl("delete", "--ignore-not-found", "--wait=false", "-f", self.folder / "rbac.yaml")

    def secret(self, name, data):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}
        self.cluster.api.create(secret, self.argo.namespace)

    def command(self, name, *options, **form):
        where = ["--engine", "argo", "--kubeconfig", self.cluster.kubeconfig, "--namespace", self.argo.namespace]
        return self.invoke(name, *where, *options, *(f"--param={key}={value}" for key, value in form.items()))

    def submit(self, *options, **form):
        """Gives the command's result, and the run."""
        done = self.command("submit", *options, **form)
        assert done.stdout, done.stderr
        return done, next(run for run in self.argo.runs() if run.name == done.stdout.strip())

    def argo_cli(self, *arguments):
        where = ["--kubeconfig", self.cluster.kubeconfig, "-n", self.argo.namespace]
        subprocess.run(["argo", *where, *arguments], check=True, capture_output=True)

    def artifact(self, run, name, step="report"):
        return self.store.cat_file(f"{self.bucket}/{run.artifact_key(step, name)}").decode()

    def worker_pods(self):
        return self.cluster.pods(self.workers, "nccl-sweep/role=worker")

    def await_measuring(self, run):
        def measuring():
            running = (run.step("sweep") or {}).get("phase") == "Running" and self.worker_pods()
            return running and "sweep" in run.log("sweep").splitlines()

        wait_until(measuring, run.describe, 400)

    def left(self):
        ours = [f"{kind}/nccl-sweep-{self.argo.namespace}-workers" for kind in ("Role", "RoleBinding")]
        return self.cluster.leftovers(self.workers, ours)
