"""Running the product against the test cluster, with the smallest real sweep."""

import contextlib
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from nccl_sweep.components import steps
from nccl_sweep.components.model.loading import load_config
from nccl_sweep.components.model.record import read_record
from tests.conftest import COMMAND
from tests.support.cluster.cluster import GPU
from tests.support.waiting import wait_until

SMALL = {
    "sweep.backend": "gloo",
    "sweep.depth": "quick",
    "sweep.min_bytes": "64K",
    "sweep.max_bytes": "256K",
    "sweep.step_factor": 4,
    "sweep.ranks_per_node": 1,
    "locate": "never",
}
# A gang of one rank has nothing to reduce.
ALONE = {"sweep.collectives": ["all_gather"]}
HASTY = {"kubernetes.waits.schedule_s": 2, "timeouts.straggler_s": 1}
# Hundreds of cells: a test that breaks something has ended it long before.
ENDLESS = {
    "sweep.collectives": ["all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "alltoall"],
    "sweep.dtypes": ["float32", "float16"],
    "sweep.depth": "standard",
    "sweep.min_bytes": 64,
    "sweep.max_bytes": "16M",
    "sweep.step_factor": 2,
}


class Runs:
    """Settings are given as with --set. `nodes` is how many of the cluster's nodes to name."""

    def __init__(self, cluster, namespace, folder):
        self.cluster, self.namespace, self.folder = cluster, namespace, folder
        self.record_path = folder / "run.json"
        self.progress = []

    def overrides(self, settings=None, nodes=2):
        site = {
            "kubernetes.kubeconfig": str(self.cluster.kubeconfig),
            "kubernetes.namespace": self.namespace,
            "kubernetes.image": self.cluster.images.worker,
            "kubernetes.node_names": self.cluster.nodes[:nodes],
        }
        return [f"{key}={json.dumps(value)}" for key, value in (SMALL | site | (settings or {})).items()]

    def arguments(self, settings=None, nodes=2):
        return [word for override in self.overrides(settings, nodes) for word in ("--set", override)]

    def config(self, settings=None, nodes=2):
        return load_config("tcp-job", self.overrides(settings, nodes))

    def plan(self, settings=None, nodes=2):
        self.folder.mkdir(exist_ok=True)
        return steps.plan(self.config(settings, nodes), self.folder / "plan.json")

    def preflight(self, settings=None, nodes=2):
        self.plan(settings, nodes)
        steps.preflight(self.folder / "plan.json", self.folder / "preflight.json")
        return read_record(self.folder / "preflight.json")

    def sweep(self):
        steps.sweep(self.folder / "plan.json", self.folder / "preflight.json", self.record_path, self.progress.append)
        return self.record()

    def run(self, settings=None, nodes=2):
        """The steps that touch the cluster, but for the final cleanup, which must find nothing left to do."""
        self.preflight(settings, nodes)
        return self.sweep()

    @contextlib.contextmanager
    def command(self, settings=None, nodes=2, name="run"):
        """`nccl-sweep run`, in a process of its own."""
        command = [*COMMAND, name, "tcp-job", "--out", self.folder, *self.arguments(settings, nodes)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        # A shell starts its background jobs with SIGINT ignored, and children inherit that.
        with subprocess.Popen(["env", "--default-signal=INT", *command], **output) as process:
            try:
                yield process
            finally:
                process.send_signal(signal.SIGKILL)

    def record(self):
        return read_record(self.record_path)

    def await_measurements(self):
        wait_until(
            lambda: self.record_path.exists() and self.record().measurements,
            lambda: f"a first measurement\n{self.cluster.describe(self.namespace)}",
            timeout_s=300,
        )

    def disturbed(self, disturb, settings=None):
        """Calls `disturb` in the middle of a sweep. Gives the record, and what that returned."""
        self.preflight(ENDLESS | (settings or {}))
        with ThreadPoolExecutor() as pool:
            sweeping = pool.submit(self.sweep)
            self.await_measurements()
            outcome = disturb()
            return sweeping.result(), outcome

    def delete_worker(self, rank):
        """Gives its node."""
        self.cluster.api.delete(pod := self.worker(rank))
        return pod["spec"]["nodeName"]

    def workers(self):
        return self.cluster.pods(self.namespace, "nccl-sweep/role=worker")

    def worker(self, rank):
        return next(pod for pod in self.workers() if pod["spec"]["hostname"].endswith(f"-{rank}"))

    def occupy(self, node, namespace, wait=True, **spec):
        """Somebody else's pod, which holds the node's GPU."""
        container = {"name": "other", "image": self.cluster.images.worker, "command": ["sleep", "600"]}
        container["resources"] = {"limits": {GPU: 1}}
        spec |= {"nodeSelector": {"kubernetes.io/hostname": node}, "containers": [container]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"other-{node}"}}
        pod = self.cluster.api.create(pod | {"spec": spec | {"terminationGracePeriodSeconds": 0}}, namespace)
        if wait:
            wait_until(lambda: self.cluster.api.refresh(pod)["spec"].get("nodeName"), "the other pod to be placed")
        return pod


def alarms(record):
    return [finding for finding in record.findings if finding.status in ("warn", "fail")]


def only(record, code):
    found = [finding for finding in record.findings if finding.code == code]
    assert len(found) == 1, explain(record)
    return found[0]


def evidence(record, name):
    return "\n".join(item.text for item in record.evidence if item.name.startswith(name))


def explain(record):
    return "\n".join([*map(str, alarms(record)), evidence(record, "Kubernetes events"), evidence(record, "Last lines")])


def assert_swept(record, nodes):
    assert record.complete, explain(record)
    assert sorted(record.nodes) == sorted(nodes), explain(record)
    assert record.measurements and all(m.status == "ok" and not m.wrong for m in record.measurements if m.time_us)
    assert record.verdict in ("pass", "warn"), explain(record)


def assert_cut_short(record, code, node):
    assert [(finding.code, finding.node) for finding in alarms(record)] == [(code, node)], explain(record)
    assert record.verdict == "incomplete", [m for _, m in record.all_measurements() if m.status != "ok"]
    assert any(m.status == "ok" for m in record.measurements)
