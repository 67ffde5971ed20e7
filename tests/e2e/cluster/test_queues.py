"""Sweeps under the real Kueue and Volcano."""

import pytest

from nccl_sweep.components.model.errors import InputError
from tests.support.cluster.api import has_condition
from tests.support.cluster.cluster import GPU
from tests.support.cluster.operators import KUEUE_NAMESPACES
from tests.support.cluster.runs import alarms, assert_cut_short, assert_swept, explain, only
from tests.support.waiting import wait_until

KUEUE = "kueue.x-k8s.io/v1beta2"
QUEUED = {"kubernetes.queue": "nightly", "kubernetes.waits.queue_s": 90}


@pytest.fixture
def queue(cluster, operators, namespace, nodes):
    """Makes a LocalQueue. Its ClusterQueue has two flavors, and only the second is that of the nodes."""
    operators.need("mpijob", "trainjob", "kueue")  # Kueue looks for the other kinds as it starts
    api, made = cluster.api, []
    api.patch(api.get("v1", "Namespace", namespace), {"metadata": {"labels": {KUEUE_NAMESPACES: "true"}}})
    for node in cluster.nodes:
        nodes.set_labels(node, {"pool": "new"})

    def create(kind, name, **spec):
        made.append(
            api.create({"apiVersion": KUEUE, "kind": kind, "metadata": {"name": name}, "spec": spec}, namespace)
        )
        return made[-1]

    def make(name="nightly", gpus=4):
        quotas = {"cpu": 8, "memory": "8Gi", GPU: gpus}
        flavors = []
        for pool in ("old", "new"):
            create("ResourceFlavor", f"{namespace}-{pool}", nodeLabels={"pool": pool})
            resources = [{"name": resource, "nominalQuota": quota} for resource, quota in quotas.items()]
            flavors.append({"name": f"{namespace}-{pool}", "resources": resources})
        groups = [{"coveredResources": list(quotas), "flavors": flavors[:: 1 if name == "default" else -1]}]
        preemption = {"withinClusterQueue": "LowerPriority"}
        create("ClusterQueue", namespace, namespaceSelector={}, resourceGroups=groups, preemption=preemption)
        local = create("LocalQueue", name, clusterQueue=namespace)
        wait_until(lambda: has_condition(api.refresh(local), "Active"), "the queue to be active")
        return local

    yield make
    cluster.remove_namespace(namespace)
    for obj in reversed(made):
        api.delete(obj)
    wait_until(lambda: not any(map(api.refresh, made)), "the queues to go")


def admitted(cluster, namespace):
    """The names of the Workloads that Kueue has admitted there."""
    events = cluster.api.list("v1", "Event", namespace)
    return {event["involvedObject"]["name"] for event in events if event["reason"] == "Admitted"}


@pytest.mark.parametrize("launcher", ["job", "pods", "statefulset", "mpijob", "trainjob"])
def test_a_sweep_goes_through_kueue(runs, cluster, queue, leftovers, launcher):
    queue()

    record = runs.run(QUEUED | {"launcher": launcher})

    assert_swept(record, cluster.nodes[:2])
    assert len(admitted(cluster, runs.namespace)) == 1
    assert leftovers(runs.namespace, keep=["LocalQueue/nightly"]) == []


def test_a_default_queue_takes_preflight_too(runs, cluster, queue, make_namespace, leftovers):
    """Kueue gates every pod there, and a gated pod may not name its node. A busy node is still checked."""
    queue("default")
    runs.occupy(cluster.nodes[0], make_namespace())

    record = runs.preflight(nodes=3)

    assert sorted(facts.node for facts in record.facts) == cluster.nodes[:3], explain(record)
    assert len(admitted(cluster, runs.namespace)) == 4  # with the Job that holds the deadline
    assert leftovers(runs.namespace, keep=["LocalQueue/default"]) == []


def test_preflight_in_a_default_queue_that_leads_nowhere(runs, cluster, queue, leftovers):
    local = queue("default")
    cluster.api.delete(cluster.api.get(KUEUE, "ClusterQueue", runs.namespace))
    wait_until(lambda: not has_condition(cluster.api.refresh(local), "Active"), "the queue to be inactive")

    record = runs.run({"kubernetes.waits.queue_s": 90})

    assert alarms(record) == [only(record, "queue-refused")]
    assert f"ClusterQueue {runs.namespace} doesn't exist" in alarms(record)[0].message
    assert leftovers(runs.namespace, keep=["LocalQueue/default"]) == []


@pytest.mark.parametrize("launcher", ["job", "pods"])
def test_a_mistyped_queue_is_named(runs, queue, leftovers, launcher):
    queue()

    record = runs.run(QUEUED | {"launcher": launcher, "kubernetes.queue": "nigthly"})

    assert alarms(record) == [only(record, "queue-refused")]
    assert "LocalQueue nigthly doesn't exist" in alarms(record)[0].message
    assert record.verdict == "incomplete"
    assert leftovers(runs.namespace, keep=["LocalQueue/nightly"]) == []


def test_a_queue_with_less_quota_than_there_are_nodes(runs, cluster, queue):
    """The second flavor is for other nodes."""
    queue(gpus=2)
    settings = QUEUED | {"launcher": "pods", "kubernetes.node_selector": {"pool": "new"}}

    record = runs.run(settings | {"nodes": {"min": 2}}, nodes=3)

    assert record.complete and len(record.nodes) == 2, explain(record)
    assert "maximum capacity (2)" in only(record, "node-busy").message

    record = runs.run(settings | {"nodes": 3}, nodes=3)

    assert "maximum capacity (2)" in only(record, "queue-refused").message


def test_a_queue_that_is_on_hold_is_waited_for(runs, cluster, queue):
    cluster.api.patch(queue(), {"spec": {"stopPolicy": "Hold"}})

    record = runs.run(QUEUED | {"kubernetes.waits.queue_s": 10})

    assert "waited 10 s for the queue nightly. Kueue says: LocalQueue nightly is" in only(record, "no-capacity").message


def test_a_workload_that_kueue_evicts_mid_sweep(runs, cluster, queue, leftovers):
    local = queue()

    record, _ = runs.disturbed(lambda: cluster.api.patch(local, {"spec": {"stopPolicy": "HoldAndDrain"}}), QUEUED)

    assert_cut_short(record, "queue-evicted", None)
    assert "LocalQueueStopped" in alarms(record)[0].message
    assert leftovers(runs.namespace, keep=["LocalQueue/nightly"]) == []


def test_a_kueue_that_waits_for_pods_and_manages_only_jobs(runs, cluster, operators, queue, leftovers):
    queue()
    slow = {"name": "slow", "image": cluster.images.worker, "command": ["sleep", "600"]}
    patch = {"spec": {"initContainers": [slow], "terminationGracePeriodSeconds": 1}}
    with operators.kueue_configured(waitForPodsReady={"timeout": "5s"}, integrations={"frameworks": ["batch/job"]}):
        record = runs.run(QUEUED | {"kubernetes.pod_patch": patch})

        assert alarms(record) == [only(record, "queue-evicted")]
        assert "waitForPodsReady" in alarms(record)[0].message
        assert leftovers(runs.namespace, keep=["LocalQueue/nightly"]) == []
        for launcher, kind in (("pods", "Pod"), ("statefulset", "StatefulSet")):
            with pytest.raises(InputError, match=f"Kueue does not manage a {kind} in the namespace {runs.namespace}"):
                runs.plan(QUEUED | {"launcher": launcher})


def test_a_trainjob_in_a_namespace_that_kueue_does_not_manage(runs, operators, leftovers):
    """A TrainJob cannot be tried without its runtime, so only the missing Workload shows this."""
    operators.need("trainjob", "kueue")
    with operators.kueue_configured(managedJobsNamespaceSelector={"matchLabels": {KUEUE_NAMESPACES: "true"}}):
        record = runs.run(QUEUED | {"launcher": "trainjob"})

    assert "made no Workload" in only(record, "queue-refused").message
    assert leftovers(runs.namespace) == []


@pytest.mark.parametrize("launcher", ["job", "pods"])
def test_a_sweep_under_volcano(runs, cluster, operators, leftovers, launcher):
    """Up to 1.11, its webhook refuses a pod whose PodGroup does not exist, as in a dry run."""
    operators.need("volcano")

    record = runs.run({"launcher": launcher, "kubernetes.gang_scheduler": "volcano", "kubernetes.queue": "default"})

    assert_swept(record, cluster.nodes[:2])
    events = cluster.api.list("v1", "Event", runs.namespace)
    assert "volcano" in {event["source"].get("component") for event in events if event["reason"] == "Scheduled"}
    assert leftovers(runs.namespace) == []
