"""A run that is cut short keeps what it measured, says why, and leaves nothing behind."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.cluster.runs import ENDLESS, alarms, assert_cut_short, assert_swept, evidence, explain, only
from tests.support.waiting import wait_until

CGROUP_V2 = Path("/sys/fs/cgroup/cgroup.controllers").exists()
FILL_MEMORY = """
import tempfile
kills = lambda: [line for line in open("/proc/vmstat") if line.startswith("oom_kill")]
before, file = kills(), tempfile.TemporaryFile(dir="/dev/shm", buffering=0)
while kills() == before:
    file.write(bytes(1 << 20))
"""


@pytest.mark.parametrize(("launcher", "rank"), [("job", 1), ("statefulset", 0)])
def test_a_pod_deleted_mid_sweep(runs, leftovers, launcher, rank):
    record, node = runs.disturbed(lambda: runs.delete_worker(rank), {"launcher": launcher})

    assert_cut_short(record, "pod-deleted", node)
    assert leftovers(runs.namespace) == []


def test_being_preempted(runs, cluster, make_namespace, leftovers):
    def preempt():
        node = runs.worker(1)["spec"]["nodeName"]
        runs.occupy(node, make_namespace(), priorityClassName="system-cluster-critical")
        return node

    record, node = runs.disturbed(preempt, {"launcher": "pods"})

    assert_cut_short(record, "preempted", node)
    assert leftovers(runs.namespace) == []


def test_a_container_out_of_memory(runs, cluster, leftovers):
    greedy = {"name": "greedy", "image": cluster.images.worker, "command": ["python3", "-c", "b'x' * (256 << 20)"]}
    greedy["resources"] = {"limits": {"memory": "32Mi"}}
    record = runs.run({"kubernetes.pod_patch": {"spec": {"initContainers": [greedy]}}}, nodes=1)

    (finding,) = alarms(record)
    assert finding.code == "pod-out-of-memory"
    assert finding.node == cluster.nodes[0] and "kubernetes.resources" in finding.fix
    assert record.verdict == "incomplete", explain(record)
    assert leftovers(runs.namespace) == []


def test_a_rank_out_of_memory_mid_sweep(runs, cluster, leftovers):
    """The rank is the container's largest process. Only under cgroup v2 does its agent die with it."""

    def fill_memory():
        pod = runs.worker(1)
        with contextlib.suppress(AssertionError):  # it may be killed too
            cluster.kubectl("-n", runs.namespace, "exec", pod["metadata"]["name"], "--", "python3", "-c", FILL_MEMORY)
        return pod["spec"]["nodeName"]

    record, node = runs.disturbed(fill_memory, {"kubernetes.resources": {"memory": "768Mi"}})

    assert_cut_short(record, "pod-out-of-memory" if CGROUP_V2 else "rank-out-of-memory", node)
    assert leftovers(runs.namespace) == []


def test_a_failed_pod_s_last_lines_are_kept_without_secrets(runs, leftovers):
    setup = {
        "name": "setup",
        "image": runs.cluster.images.worker,
        "command": ["sh", "-c", 'echo "refused $HUB"; exit 7'],
    }
    setup["env"] = [{"name": "HUB", "value": "hunter2-hunter2"}]

    record = runs.run({"kubernetes.pod_patch": {"spec": {"initContainers": [setup]}}}, nodes=1)

    assert "setup ended with status 7" in only(record, "pod-failed").message
    assert evidence(record, "Last lines") == "refused (hidden)"
    assert "hunter2" not in runs.record_path.read_text()
    assert leftovers(runs.namespace) == []


def test_an_interrupt(runs, leftovers):
    with runs.command(ENDLESS) as process:
        runs.await_measurements()
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate()

    assert process.returncode == 3, output
    assert runs.workers() == []
    assert_cut_short(runs.record(), "interrupted", None)
    assert (runs.folder / "report.html").exists()
    assert leftovers(runs.namespace) == []


def test_a_statefulset_goes_by_its_deadline_when_its_controller_is_killed(runs, cluster, leftovers):
    def deadline_is_near():
        jobs = cluster.api.list("batch/v1", "Job", runs.namespace)
        deadlines = [job["spec"] for job in jobs if job["metadata"]["name"].endswith("-deadline")]
        return runs.workers() and any(spec["activeDeadlineSeconds"] < 600 for spec in deadlines)

    # The limit must leave time to import torch, or the run ends by itself.
    with runs.command(ENDLESS | {"launcher": "statefulset", "timeouts.run_s": 15}, nodes=1) as process:
        wait_until(deadline_is_near, "the sweep to begin", timeout_s=300)
        process.kill()

    assert runs.workers()
    assert leftovers(runs.namespace, timeout_s=120) == []


def test_cleanup_removes_one_run_and_nothing_else(runs, cluster, invoke, leftovers):
    for name, labels in (("theirs", {}), ("other-run", {"nccl-sweep/run": "other"})):
        metadata = {"name": name, "labels": labels | {"app.kubernetes.io/managed-by": "nccl-sweep"}}
        cluster.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}, runs.namespace)
    cluster.kubectl("create", "-f", "-", stdin=invoke("render", "tcp-job", *runs.arguments()).stdout)
    wait_until(runs.workers, "the Job's pods")

    listed = invoke("cleanup", "--all", "--dry-run", *runs.arguments())
    assert "would remove ConfigMap/other-run" in listed.stdout and runs.workers()
    removed = invoke("cleanup", "--run-id", "nccl-sweep", *runs.arguments())

    assert "removed Job/nccl-sweep" in removed.stdout
    assert runs.workers() == []
    kept = ["ConfigMap/other-run", "ConfigMap/theirs"]
    assert leftovers(runs.namespace, keep=kept) == [] and cluster.objects(runs.namespace) == kept


def test_results_survive_dropped_streams_and_an_absent_server(runs, cluster, api_proxy, leftovers):
    """The server is away from the first cell until after node 0 has ended."""
    runs.preflight(
        {"kubernetes.kubeconfig": str(api_proxy.kubeconfig), "sweep.min_bytes": 16, "sweep.depth": "standard"}
    )
    with ThreadPoolExecutor() as pool:
        sweeping = pool.submit(runs.sweep)
        wait_until(lambda: any(p.phase == "gathering nodes" for p in runs.progress), "node 0's first frame")
        assert api_proxy.drop_streams()
        runs.await_measurements()
        with api_proxy.away():
            wait_until(lambda: all(pod["status"]["phase"] == "Succeeded" for pod in runs.workers()), "the job's end")
        record = sweeping.result()

    assert_swept(record, cluster.nodes[:2])
    assert len({record.key(m) for m in record.measurements}) == len(record.measurements) == record.planned_cells
    assert leftovers(runs.namespace) == []


def test_a_node_that_vanishes_is_named(runs, cluster, nodes, leftovers):
    """It leaves the selection, which a watch cannot tell from leaving the cluster."""
    for node in cluster.nodes[:2]:
        nodes.set_labels(node, {"pool": "old"})
    runs.preflight({"kubernetes.node_selector": {"pool": "old"}, "nodes": 2})
    nodes.set_labels(cluster.nodes[1], {"pool": None})

    record = runs.sweep()

    assert only(record, "node-missing").node == cluster.nodes[1]
    assert "1 of the 2 selected" in only(record, "no-capacity").message
    assert record.verdict == "incomplete"
