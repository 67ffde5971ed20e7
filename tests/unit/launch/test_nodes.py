"""Grouping nodes, choosing among them, and reading what went wrong with a pod."""

import re

import pytest

from nccl_sweep.components.kube.nodes import group_nodes, parse_node, why_unreachable
from nccl_sweep.components.launch.manifests.placement import among, hardware_of, non_preempting_class
from nccl_sweep.components.launch.manifests.render import example_launch, render
from nccl_sweep.components.launch.manifests.spec import run_label
from nccl_sweep.components.launch.monitor.evidence import objects_evidence
from nccl_sweep.components.launch.monitor.failures import pod_failure
from nccl_sweep.components.launch.monitor.pod_state import PodState
from nccl_sweep.components.model.config.kubernetes import LABEL_VALUE
from nccl_sweep.components.model.loading import load_config


def node(name, gpus=8, labels=None, ready="True", nics=0, **spec):
    amounts = {"nvidia.com/gpu": str(gpus), "nvidia.com/hostdev": str(nics), "cpu": "96"}
    status = {"conditions": [{"type": "Ready", "status": ready}], "capacity": amounts, "allocatable": amounts}
    return parse_node({"metadata": {"name": name, "labels": labels or {}}, "spec": spec, "status": status})


def config(*overrides):
    return load_config("tcp-job", overrides)


def names(groups):
    return ["".join(member.name for member in group) for group in groups]


def test_bare_metal_is_grouped_by_gpu_count_and_a_lost_gpu_stays_among_its_peers():
    nodes = [node("a", 4), node("b"), node("c", 7), node("d", 0), node("e", 2, ready="Unknown")]
    assert names(group_nodes(nodes, config())) == ["bcde", "a"]
    assert hardware_of(nodes[1:3], config()).gpus == 8


@pytest.mark.parametrize("nics", [(8, 8, 9), (7, 8, 8), (0, 0, 8), (7, 8)])
def test_a_node_with_a_spare_nic_does_not_set_what_the_others_must_have(nics):
    nodes = [node(str(index), nics=count) for index, count in enumerate(nics)]
    assert hardware_of(nodes, config()).allocatable["nvidia.com/hostdev"] == 8


def test_a_configured_label_splits_a_selection():
    nodes = [node(name, labels={"fabric": fabric}) for name, fabric in zip("abc", "xyy", strict=True)]
    assert names(group_nodes(nodes, config())) == ["abc"]
    assert names(group_nodes(nodes, config("kubernetes.group_by=[fabric]"))) == ["bc", "a"]


@pytest.mark.parametrize(
    ("taint", "overrides", "skipped"),
    [
        ({"key": "nvidia.com/gpu", "effect": "NoSchedule"}, [], False),
        ({"key": "pool", "effect": "PreferNoSchedule"}, [], False),
        (
            {"key": "pool", "value": "a", "effect": "NoSchedule"},
            ["kubernetes.tolerations=[{key: pool, value: a}]"],
            False,
        ),
        (
            {"key": "pool", "value": "a", "effect": "NoSchedule"},
            ["kubernetes.tolerations=[{key: pool, value: b}]"],
            True,
        ),
        ({"key": "pool", "effect": "NoExecute"}, ["profile=acceptance"], True),
        ({"key": "pool", "effect": "NoExecute"}, ["profile=acceptance", "kubernetes.node_names=a"], False),
    ],
)
def test_taints(taint, overrides, skipped):
    assert bool(why_unreachable(node("a", taints=[taint]), config(*overrides))) == skipped


def test_a_node_whose_host_name_is_not_its_name_is_chosen_by_name():
    launch = among(
        example_launch(config(), "x", None), [node("a.internal", labels={"kubernetes.io/hostname": "a"})], {}
    )
    (term,) = launch.affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert term == {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a.internal"]}]}


def priority(name, value, **fields):
    return {"metadata": {"name": name}, "value": value, **fields}


@pytest.mark.parametrize(
    ("classes", "chosen"),
    [
        ([priority("critical", 2_000_000_000)], None),
        ([priority("spot", -5), priority("high", 9)], "spot"),
        ([priority("spot", -5), priority("polite", 0, preemptionPolicy="Never")], "polite"),
        ([priority("low", 1), priority("usual", 9, globalDefault=True)], "low"),
        ([priority("low", 1), priority("usual", 9, globalDefault=True, preemptionPolicy="Never")], None),
    ],
)
def test_the_default_priority_preempts_nobody(classes, chosen):
    assert non_preempting_class(classes) == chosen


def disrupted(reason):
    return {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}


def waiting(reason, message):
    return {"containerStatuses": [{"name": "sweep", "state": {"waiting": {"reason": reason, "message": message}}}]}


def ended(status, reason="Error", when="state"):
    return [{"name": "sweep", when: {"terminated": {"exitCode": status, "reason": reason}}}]


@pytest.mark.parametrize(
    ("status", "code"),
    [
        (disrupted("EvictionByEvictionAPI") | {"containerStatuses": ended(143)}, "pod-evicted"),
        (disrupted("DeletionByPodGC"), "node-lost"),
        ({"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."}, "pod-evicted"),
        ({"phase": "Failed", "reason": "UnexpectedAdmissionError"}, "pod-not-started"),
        ({"containerStatuses": ended(137, "OOMKilled", "lastState")}, "pod-out-of-memory"),
        (waiting("ErrImagePull", "pull access denied"), "image-pull"),
        (waiting("ErrImagePull", "pull QPS exceeded"), None),
        ({"phase": "Succeeded", "containerStatuses": ended(0), "initContainerStatuses": ended(137)}, None),
        ({"phase": "Running", "containerStatuses": ended(0), "initContainerStatuses": ended(137)}, None),
    ],
)
def test_what_befell_a_pod(status, code):
    finding = pod_failure({"metadata": {}, "spec": {"nodeName": "a"}, "status": status})
    assert (finding and finding.code) == code


def test_an_image_without_sshd():
    words = {"exitCode": 127, "message": "bash: line 1: /usr/sbin/sshd: No such file or directory"}
    status = {"containerStatuses": [{"name": "sweep", "image": "ngc", "state": {"terminated": words}}]}
    finding = pod_failure({"metadata": {}, "spec": {}, "status": status})
    assert finding.code == "image-incomplete" and "ngc has no /usr/sbin/sshd" in finding.message


@pytest.mark.parametrize(("gone", "words"), [(False, "NotReady"), (True, "removed from the cluster")])
def test_a_lost_node_says_more_than_its_pod_s_deletion(gone, words):
    state = PodState(example_launch(config(), "x", None))
    metadata = {"name": "x-0", "uid": "0", "labels": {}, "deletionTimestamp": "now"}
    state.see_pod({"metadata": metadata, "spec": {"nodeName": "a", "containers": [{"name": "sweep"}]}}, False)
    state.see_node({"metadata": {"name": "a"}}, gone)
    state.review()
    finding = state.pods["0"].failure
    assert (finding.code, finding.node) == ("node-lost", "a") and words in finding.message


def test_any_run_id_gives_a_label_of_its_own():
    ids = ["0b6e6f0e-8d0c-4c0a-9d55-6f3b1c1f2a77", "nightly.1766", "a" * 64, "a" * 65, "é, {{x}}", "-", "a\n", ""]
    labels = [run_label(run_id) for run_id in ids]
    assert labels[:2] == ids[:2]
    assert len(set(labels)) == len(ids)
    assert all(label and re.fullmatch(LABEL_VALUE, label, re.ASCII) for label in labels)


def test_the_objects_are_kept_without_secrets():
    settings = config(
        "env={HF_TOKEN: secret-1, NCCL_IB_TC: '106', PIN: '12'}",
        "kubernetes.env={DATABASE: 'secret-2$(x)'}",
        "kubernetes.annotations={hook: secret-3}",
        "kubernetes.pod_patch={spec: {initContainers: [{name: a, image: a, args: [--key=secret-4]}]}}",
    )
    text = objects_evidence(render(settings), settings).text
    assert "secret-" not in text and "'12'" not in text
    assert "HF_TOKEN" in text and "'106'" in text and len(text) < 10_000
