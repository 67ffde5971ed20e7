"""A run that cannot start says why, blames no hardware, and leaves nothing behind."""

import pytest

from nccl_sweep.components import steps
from nccl_sweep.components.launch.rights import required_rights
from nccl_sweep.components.model.errors import CannotComplete, InputError
from tests.support.cluster.cluster import GPU
from tests.support.cluster.crds import any_fields
from tests.support.cluster.runs import ALONE, HASTY, alarms, assert_swept, evidence, explain, only
from tests.support.waiting import wait_until

RBAC = "rbac.authorization.k8s.io/v1"


def make(cluster, namespace, kind, name, api_version="v1", **fields):
    return cluster.api.create(
        {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}, namespace
    )


def test_an_unschedulable_gang(runs, leftovers):
    record = runs.run(HASTY | {"kubernetes.gpus_per_node": 2, "nodes": 2})

    assert record.verdict == "incomplete"
    assert alarms(record) == [only(record, "no-capacity")]
    assert "0 of the 2 needed" in alarms(record)[0].message
    assert f"Insufficient {GPU}" in alarms(record)[0].message
    assert "FailedScheduling" in evidence(record, "Kubernetes events")
    assert leftovers(runs.namespace) == []


def test_a_busy_node_is_checked_and_not_preempted_and_the_rest_are_swept(runs, cluster, leftovers, request):
    low = make(cluster, None, "PriorityClass", runs.namespace, "scheduling.k8s.io/v1", value=-5)
    request.addfinalizer(lambda: cluster.api.delete(low))
    other = runs.occupy(cluster.nodes[0], runs.namespace, priorityClassName=runs.namespace)

    record = runs.run(HASTY | {"nodes": {"min": 2}}, nodes=3)

    assert_swept(record, cluster.nodes[1:3])
    assert len(record.facts) == 3
    busy = only(record, "node-busy")
    assert (busy.node, busy.status) == (cluster.nodes[0], "unknown")
    assert f"Insufficient {GPU}" in busy.message
    assert "deletionTimestamp" not in cluster.api.refresh(other)["metadata"]
    assert leftovers(runs.namespace, keep=[f"Pod/{other['metadata']['name']}"]) == []


def test_a_baseline_namespace(runs, cluster, baseline_namespace, leftovers):
    runs.namespace = baseline_namespace
    with pytest.raises(CannotComplete, match=r"(?s)Pod Security.*IPC_LOCK.*namespace of their own"):
        runs.plan({"fabric": "infiniband"})
    steps.plan(runs.config({"fabric": "infiniband"}), runs.folder / "plan.json", sweeping=False)
    assert cluster.objects(baseline_namespace) == []

    record = runs.run(ALONE, nodes=1)

    assert_swept(record, cluster.nodes[:1])
    assert "could not see the kernel's log" in only(record, "host-mounts").message
    assert leftovers(baseline_namespace) == []


def test_preflight_reads_the_kernel_log_where_the_namespace_admits_privilege(runs, baseline_namespace):
    assert runs.preflight(nodes=1).facts[0].kernel_events is not None
    assert runs.preflight({"kubernetes.preflight_privileged": False}, nodes=1).facts[0].kernel_events is None
    runs.namespace = baseline_namespace
    assert runs.preflight(nodes=1).facts[0].kernel_events is None


def test_a_bad_image(runs, leftovers):
    record = runs.run({"kubernetes.image": "localhost/absent:1"})

    assert record.verdict == "incomplete"
    assert alarms(record) == [only(record, "image-pull")]
    assert alarms(record)[0].node is None
    assert "localhost/absent:1" in alarms(record)[0].message
    assert leftovers(runs.namespace) == []


def test_an_image_without_python(runs, cluster, lab, leftovers):
    record = runs.run({"kubernetes.image": cluster.images.no_python})

    assert record.verdict == "incomplete"
    assert f"{cluster.images.no_python} has no python3" in only(record, "image-incomplete").message
    assert leftovers(runs.namespace) == []


def test_a_volume_that_does_not_exist(runs, leftovers):
    volume = {
        "kubernetes.volumes": [{"name": "data", "secret": {"secretName": "absent"}}],
        "kubernetes.volume_mounts": [{"name": "data", "mountPath": "/data"}],
    }
    record = runs.run(volume, nodes=1)

    assert 'secret "absent" not found' in only(record, "pod-not-started").message
    assert leftovers(runs.namespace) == []


def test_quotas(runs, cluster, leftovers):
    """Preflight takes turns under a quota of one pod. The job cannot."""
    quota = make(cluster, runs.namespace, "ResourceQuota", "small", spec={"hard": {"pods": 1, f"requests.{GPU}": 0}})
    wait_until(lambda: cluster.api.refresh(quota)["status"].get("used"), "the quota to be counted")

    record = runs.run({"nodes": 2})

    assert len(record.facts) == 2, explain(record)
    assert record.verdict == "incomplete"
    assert f"exceeded quota: small, requested: requests.{GPU}=1" in only(record, "quota-exceeded").message
    assert leftovers(runs.namespace, keep=["ResourceQuota/small"]) == []


def test_a_missing_operator_is_reported_with_the_launchers_that_are_there(runs, cluster, define):
    if cluster.api.serves("kubeflow.org/v1", "PyTorchJob"):
        pytest.skip("this cluster has the training operator")
    define(any_fields("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets"))
    with pytest.raises(CannotComplete, match=r"needs PyTorchJob \(kubeflow.org/v1\).*: job, pods, statefulset.*jobset"):
        runs.plan({"launcher": "pytorchjob"})
    assert cluster.objects(runs.namespace) == []


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"kubernetes.pod_patch": {"spec": {"hostNetwerk": True}}}, "spec.hostNetwerk"),
        ({"kubernetes.namespace": "absent"}, '"absent" not found'),
        ({"kubernetes.context": "absent"}, "kubernetes.context"),
    ],
)
def test_a_setting_that_the_cluster_refuses_is_bad_input(runs, settings, words):
    with pytest.raises(InputError, match=words):
        runs.plan(settings)


def test_every_missing_permission_is_listed_at_once(runs, cluster, kubeconfig_for):
    make(cluster, runs.namespace, "ServiceAccount", "nobody")
    with pytest.raises(CannotComplete) as refused:
        runs.plan({"launcher": "statefulset", "kubernetes.kubeconfig": str(kubeconfig_for(runs.namespace, "nobody"))})

    lines = [line.strip() for line in str(refused.value).splitlines()]
    assert f"create, list, delete, watch statefulsets.apps in the namespace {runs.namespace}" in lines
    assert f"get pods/log in the namespace {runs.namespace}" in lines
    assert "list, watch nodes in the whole cluster" in lines


def test_the_listed_rights_are_enough_and_one_that_is_withdrawn_is_named(runs, cluster, kubeconfig_for, request):
    """The same run carries the site's command with its volume, and the training check."""
    name = runs.namespace
    make(cluster, name, "ServiceAccount", "runner")
    make(cluster, name, "ConfigMap", "scripts", data={"hello.sh": 'echo "hello from $NODE_NAME"'})
    settings = {
        "launcher": "pods",
        "kubernetes.kubeconfig": str(kubeconfig_for(name, "runner")),
        "kubernetes.volumes": [{"name": "scripts", "configMap": {"name": "scripts"}}],
        "kubernetes.volume_mounts": [{"name": "scripts", "mountPath": "/scripts"}],
        "command": {"run": "sh /scripts/hello.sh"},
        "training": {"steps": 2, "batch_size": 2},
        "sweep.backend": "auto",
    }
    rights, subjects = (
        required_rights(runs.config(settings)),
        [{"kind": "ServiceAccount", "name": "runner", "namespace": name}],
    )
    for kind in ("ClusterRole", "Role"):
        wanted = [right for right in rights if right.cluster_wide == (kind == "ClusterRole")]
        rules = [{"apiGroups": [r.group], "resources": [r.resource], "verbs": r.verbs} for r in wanted]
        role = make(cluster, name, kind, name, RBAC, rules=rules)
        binding = make(
            cluster, name, f"{kind}Binding", name, RBAC, subjects=subjects, roleRef={"kind": kind, "name": name}
        )
        request.addfinalizer(lambda made=(role, binding): [cluster.api.delete(obj) for obj in made])

    record = runs.run(settings)

    assert record.complete and sorted(record.nodes) == cluster.nodes[:2], explain(record)
    assert sorted(result.output.strip() for result in record.commands) == [f"hello from {n}" for n in cluster.nodes[:2]]
    assert record.training.node_count == 2 and record.training.samples_per_s > 0
    assert record.verdict == "fail" and "the ranks saw no GPU" in only(record, "gpu-unused").message
    steps.cleanup(runs.config(settings), record.run_id)

    cluster.api.patch(role, {"rules": [rule for rule in rules if rule["resources"] != ["services"]]})
    record = runs.sweep()

    assert record.verdict == "incomplete"
    assert 'cannot list resource "services"' in only(record, "permission-missing").message
    assert cluster.pods(name) == []
