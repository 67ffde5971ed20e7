"""A standalone Kubeflow Pipelines, used as the manual says."""

import json
import os
import subprocess
import time
import uuid
import warnings

import kfp
import yaml

NAMESPACE = "kubeflow"
RUN_TIMEOUT_S = 1500
ENDED = ("SUCCEEDED", "FAILED", "CANCELED")


def wait_for(condition, what):
    deadline = time.monotonic() + RUN_TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {RUN_TIMEOUT_S} s for {what}"
        time.sleep(3)
    return value


class Installation:
    def __init__(self, endpoint, kubeconfig, image, invoke, folder):
        self.endpoint, self.kubeconfig, self._image, self._invoke = endpoint, kubeconfig, image, invoke
        self.steps_image = os.environ.get("NCCL_SWEEP_TEST_STEPS_IMAGE", image)
        self.name = f"test-{uuid.uuid4().hex[:8]}"  # of this test's cluster, configuration and schedule
        self._folder, self.compiled = folder, folder / "deploy"
        with warnings.catch_warnings(action="ignore"):
            self.client = kfp.Client(host=endpoint)

    def kubectl(self, *arguments):
        command = ["kubectl", "--kubeconfig", self.kubeconfig, "--namespace", NAMESPACE, *map(str, arguments)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def install(self, *options, name_image=True, **settings):
        """Compile a small sweep of two nodes on CPUs, and apply its Kubernetes objects."""
        sizes = {"min_bytes": "64K", "max_bytes": "1M", "collectives": ["all_reduce"]}
        config = {
            "cluster": self.name,
            "launcher": "job",
            "nodes": 2,
            "locate": "never",
            "sweep": {"depth": "quick", "backend": "gloo", "ranks_per_node": 1, **sizes},
            "kubernetes": {"image": self._image, "gpus_per_node": 0},
        }
        path = self._folder / f"{self.name}.yaml"
        path.write_text(yaml.safe_dump(config | settings))
        image = ["--image", self.steps_image] if name_image else []
        done = self._invoke("compile", path, "--namespace", NAMESPACE, "--out", self.compiled, *image, *options)
        assert done.returncode == 0, done.stderr
        source = ["-k", self.compiled] if "--engine" in options else ["-f", self.compiled / "rbac.yaml"]
        self.kubectl("apply", "--namespace=", *source)

    def command(self, verb, *arguments):
        return self._invoke(verb, "--engine", "kubeflow", "--endpoint", self.endpoint, *arguments)

    def submit(self, *arguments):
        """The run's id, and the command's exit status once the run has ended."""
        done = self.command("submit", "--compiled", self.compiled, "--wait", *arguments)
        assert done.stdout, done.stderr
        return done.stdout.strip(), done.returncode

    def schedule(self, cron, *arguments):
        return self.command("schedule", "--compiled", self.compiled, "--name", self.name, "--cron", cron, *arguments)

    def schedules(self):
        listed = self.client.list_recurring_runs(page_size=100).recurring_runs or []
        return [schedule for schedule in listed if schedule.display_name == self.name]

    def remove_schedules(self):
        for schedule in self.schedules():
            self.client.delete_recurring_run(schedule.recurring_run_id)

    def first_scheduled_run(self):
        (schedule,) = self.schedules()

        def started():
            runs = self.client.list_runs(page_size=100, sort_by="created_at desc").runs or []
            return [run.run_id for run in runs if run.recurring_run_id == schedule.recurring_run_id]

        return wait_for(started, "the schedule to start a run")[-1]

    def final_state(self, run):
        return wait_for(lambda: (state := self.client.get_run(run).state) in ENDED and state, f"the run {run} to end")

    def steps(self, run):
        """The pods by their function's name, which is their last argument. Kubeflow's drivers are left out."""
        pods = json.loads(self.kubectl("get", "pods", "-l", f"pipeline/runid={run}", "-o", "json"))["items"]
        return {pod["spec"]["containers"][-1]["args"][-1]: pod for pod in pods if "-impl-" in pod["metadata"]["name"]}

    def log(self, run, step):
        return self.kubectl("logs", self.steps(run)[step]["metadata"]["name"], "-c", "main")

    def leftovers(self, run):
        kinds = "pods,jobs,configmaps,secrets"
        return self.kubectl("get", kinds, "-n", "nccl-sweep", "-l", f"nccl-sweep/run={run}", "-o", "name").split()
