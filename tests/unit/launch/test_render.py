"""The presets' objects, and what each setting does to them. NCCL_SWEEP_REGENERATE=1 writes the committed files anew."""

import base64
import dataclasses
import itertools
import json
import os
import subprocess
import typing
from pathlib import Path

import pytest
import yaml

from nccl_sweep.components.core.hardware.fabrics import FABRICS
from nccl_sweep.components.kube.kinds import kind_of
from nccl_sweep.components.launch.manifests.bundle import node_zip
from nccl_sweep.components.launch.manifests.launchers import LAUNCHERS
from nccl_sweep.components.launch.manifests.render import example_launch, to_yaml, without_code
from nccl_sweep.components.launch.rights import required_rights
from nccl_sweep.components.model.config import FabricName, LauncherName
from nccl_sweep.components.model.loading import load_config, preset_names
from tests.support.objects import pod_templates, rendered, variables, worker, workers

RENDERED = Path(__file__).parents[2] / "data/rendered"
NETWORKS = "k8s.v1.cni.cncf.io/networks"
QUEUE = "kueue.x-k8s.io/queue-name"


@pytest.mark.parametrize("preset", [name for name in preset_names() if name != "local"])
def test_a_preset_renders_as_committed(preset):
    text = to_yaml([without_code(obj) for obj in rendered(preset=preset)])
    if os.environ.get("NCCL_SWEEP_REGENERATE"):
        (RENDERED / f"{preset}.yaml").write_text(text)
    assert text == (RENDERED / f"{preset}.yaml").read_text()


def test_the_command_prints_objects_that_can_be_applied(invoke):
    done = invoke("render", "tcp-job", "--namespace", "123")
    objects = list(yaml.safe_load_all(done.stdout))
    assert {obj["metadata"]["namespace"] for obj in objects} == {"123"}
    assert base64.b64decode(objects[0]["binaryData"]["node.zip"]) == node_zip()
    assert len(node_zip()) < 512 << 10, "half of a ConfigMap is for the orders"


def test_the_tables_cover_the_configuration():
    assert {"local", *LAUNCHERS} == set(typing.get_args(LauncherName))
    assert {"auto", *FABRICS} == set(typing.get_args(FabricName))


@pytest.mark.parametrize(("launcher", "fabric"), list(itertools.product(LAUNCHERS, FABRICS)))
def test_any_launcher_goes_with_any_fabric(launcher, fabric):
    overrides = [f"launcher={launcher}", f"fabric={fabric}", "nodes=3", "kubernetes.gang_scheduler=volcano"]
    objects = rendered(*overrides)
    may_create = {
        (r.group, r.resource) for r in required_rights(load_config("tcp-job", overrides)) if "create" in r.verbs
    }
    for obj in objects:
        assert obj["metadata"]["labels"]["nccl-sweep/run"]
        assert (kind_of(obj).group, kind_of(obj).plural) in may_create
    for template in pod_templates(objects):
        assert template["metadata"]["labels"]["nccl-sweep/run"]
        assert template["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
    for template in workers(objects):
        (container,) = template["spec"]["containers"]
        assert container["resources"]["limits"]["nvidia.com/gpu"] == "8"
        assert {"name": "shm", "mountPath": "/dev/shm"} in container["volumeMounts"]
        assert {"name": "shm", "emptyDir": {"medium": "Memory"}} in template["spec"]["volumes"]
    assert "privileged" not in json.dumps([without_code(obj) for obj in objects])


@pytest.mark.parametrize(
    ("rdma", "limits", "networks"),
    [
        ("{resource: nvidia.com/hostdev, networks: [ib]}", {"nvidia.com/hostdev": "8"}, ",".join(["ib"] * 8)),
        ("{resource: nvidia.com/hostdev, networks: [a, x/b]}", {"nvidia.com/hostdev": "2"}, "a,x/b"),
        ("{resource: nvidia.com/hostdev, count: 3, networks: [a]}", {"nvidia.com/hostdev": "3"}, "a,a,a"),
        ("{resource: rdma/hca, networks: [a, b]}", {"rdma/hca": "1"}, "a,b"),
        ("{host_devices: true}", {}, None),
    ],
)
def test_rdma_has_one_attachment_for_each_nic(rdma, limits, networks):
    template, container = worker("fabric=infiniband", f"kubernetes.rdma={rdma}")
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "8"} | limits
    assert template["metadata"]["annotations"].get(NETWORKS) == networks
    assert container["securityContext"] == {"capabilities": {"add": ["IPC_LOCK"]}}
    assert ("/dev/infiniband" in [mount["mountPath"] for mount in container["volumeMounts"]]) == (not limits)


@pytest.mark.parametrize(
    ("machine", "devices"), [("p4d", "4"), ("p5.48xlarge", "32"), ("p5en", "16"), ("p6-b200", "8")]
)
def test_efa_devices_follow_the_instance_type(machine, devices):
    _, container = worker("fabric=efa", f"machine={machine}")
    assert container["resources"]["limits"]["vpc.amazonaws.com/efa"] == devices
    assert container["resources"]["limits"]["hugepages-2Mi"] == "5120Mi"


def test_tcpxo_on_the_host_network():
    template, _ = worker("kubernetes.host_network=true", "kubernetes.privileged=true", preset="tcpxo-pods")
    assert (template["spec"]["hostNetwork"], template["spec"]["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")
    assert template["spec"]["initContainers"][0]["securityContext"] == {"privileged": True}
    assert not [key for key in template["metadata"]["annotations"] if "gke.io" in key]


def test_tcpxo_starts_the_agent_with_the_node_s_profile(tmp_path):
    (tmp_path / "nccl-env-profile.sh").write_text("export NCCL_PROTO=Simple\n")
    _, container = worker(preset="tcpxo-pods")
    command = container["command"]
    prefix = command[: command.index("python3")]
    environment = os.environ | {"NCCL_LIB_DIR": str(tmp_path), "LD_LIBRARY_PATH": "/of/the/image"}
    printed = subprocess.check_output([*prefix, "printenv", "NCCL_PROTO", "LD_LIBRARY_PATH"], env=environment)
    assert printed.decode().splitlines() == ["Simple", f"{tmp_path}:/of/the/image"]
    assert "LD_LIBRARY_PATH" not in variables(container)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_kueue_holds_every_launcher(launcher):
    objects = rendered(f"launcher={launcher}", "kubernetes.queue=gpus")
    if launcher in ("pods", "mpijob-v1alpha2"):
        metadata = workers(objects)[0]["metadata"]
        assert metadata["annotations"]["kueue.x-k8s.io/pod-group-total-count"] == "2"
    else:
        metadata, spec = objects[-1]["metadata"], objects[-1]["spec"]
        assert launcher == "statefulset" or spec.get("runPolicy", spec)["suspend"]
    assert metadata["labels"][QUEUE] == "gpus"


def test_volcano_gets_the_minimum_and_the_queue():
    objects = rendered("kubernetes={gang_scheduler: volcano, queue: gpus}", "nodes={min: 2, max: 5}")
    assert objects[2]["spec"] == {"minMember": 2, "queue": "gpus"}
    assert workers(objects)[0]["spec"]["schedulerName"] == "volcano"
    assert QUEUE not in objects[-1]["metadata"]["labels"]


@pytest.mark.parametrize("launcher", ["pytorchjob", "mpijob"])
def test_an_operator_may_make_a_pod_group_of_its_own(launcher):
    site = "kubernetes={gang_scheduler: volcano, queue: gpus}"
    _, _, group, job = objects = rendered(f"launcher={launcher}", site, "nodes={min: 2, max: 5}")
    joined = workers(objects)[0]["metadata"]["annotations"]["scheduling.k8s.io/group-name"]
    assert joined == group["metadata"]["name"] != job["metadata"]["name"]
    assert job["spec"]["runPolicy"]["schedulingPolicy"] == {"minAvailable": 2, "queue": "gpus"}


def test_a_pytorchjob_s_workers_wait_for_a_master_on_a_new_node():
    launch = dataclasses.replace(example_launch(load_config("infiniband-pytorchjob"), "x", None), needs_new_nodes=True)
    master, other = (template["spec"] for template in workers(LAUNCHERS["pytorchjob"].objects(launch)))
    *command, name = other["initContainers"][0]["command"]
    assert name == "x-master-0" and "initContainers" not in master
    subprocess.run([*command, "localhost"], check=True, timeout=60)


def test_the_site_s_settings_reach_the_pod():
    site = {
        "image_pull_secrets": ["pull"],
        "service_account": "workers",
        "priority_class": "batch",
        "node_selector": {"nvidia.com/gpu.present": True},
        "tolerations": [{"key": "pool", "operator": "Exists"}],
        "labels": {"group": "ml"},
        "annotations": {"owner": "ml"},
        "env_from": [{"secretRef": {"name": "hub"}}],
        "resources": {"memory": "64Gi"},
        "shm_size": "8Gi",
    }
    template, container = worker(f"kubernetes={json.dumps(site)}")
    spec, metadata = template["spec"], template["metadata"]
    assert (spec["serviceAccountName"], spec["priorityClassName"]) == ("workers", "batch")
    assert spec["imagePullSecrets"] == [{"name": "pull"}]
    assert spec["nodeSelector"] == {"nvidia.com/gpu.present": "true"}
    assert site["tolerations"][0] in spec["tolerations"]
    assert (metadata["labels"]["group"], metadata["annotations"]["owner"]) == ("ml", "ml")
    assert (container["envFrom"], container["resources"]["limits"]["memory"]) == (site["env_from"], "64Gi")
    assert spec["volumes"][1]["emptyDir"]["sizeLimit"] == "8Gi"


def test_a_patch_merges_by_name_and_cannot_remove_the_run_s_label():
    entry = {"name": "NCCL_SOCKET_IFNAME", "valueFrom": {"configMapKeyRef": {"name": "site", "key": "nic"}}}
    containers = [{"name": "proxy", "image": "proxy:1"}, {"name": "sweep", "env": [entry], "securityContext": None}]
    patch = {
        "metadata": {"labels": {"nccl-sweep/run": None}},
        "spec": {"runtimeClassName": "nvidia", "containers": containers},
    }
    template, container = worker(f"kubernetes.pod_patch={json.dumps(patch)}", preset="infiniband-pytorchjob")
    assert [c["name"] for c in template["spec"]["containers"]] == ["pytorch", "proxy"]
    assert entry in container["env"] and "NODE_NAME" in variables(container)
    assert "securityContext" not in container
    assert template["spec"]["runtimeClassName"] == "nvidia"
    assert template["metadata"]["labels"]["nccl-sweep/run"]


def test_kubernetes_expands_nothing_in_a_value():
    _, container = worker("env={A: '$(NODE_NAME) $$', NCCL_SOCKET_IFNAME: bond0}", "fabric=roce")
    written = {name: value for name, value in variables(container).items() if value}
    assert written == {"NCCL_SOCKET_IFNAME": "bond0", "A": "$$(NODE_NAME) $$$$"}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_launch_has_a_secret_of_its_own_and_may_read_no_other(launcher):
    objects, others = rendered(f"launcher={launcher}"), rendered(f"launcher={launcher}")
    secret, other = (obj for obj in objects + others if obj["kind"] == "Secret")
    ((key, value),) = secret["stringData"].items()
    assert len(value) == 64 and value != other["stringData"][key]
    assert value not in json.dumps([without_code(obj) for obj in objects])
    entry = {"name": key, "valueFrom": {"secretKeyRef": {"name": secret["metadata"]["name"], "key": key}}}
    assert all(entry in template["spec"]["containers"][0]["env"] for template in workers(objects))
    rights = required_rights(load_config("tcp-job", [f"launcher={launcher}"]))
    assert [right.verbs for right in rights if right.resource == "secrets"] == [("create",)]


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("launcher=local", "has no Kubernetes objects"),
        ("kubernetes.namespace=My_Space", "is not a namespace"),
        ("kubernetes.image=${REGISTRY}/x", "with no variable"),
        ("kubernetes.node_selector={pool: 'a,b=c'}", "is not a label's value"),
        ("kubernetes.resources.memory=64GB", "such as 8 or 64Gi"),
        ("kubernetes.env.PATH=$PATH:/opt/bin", "refers to itself"),
        ("kubernetes.volume_mounts=[{name: data, mountPath: /data}]", "names no volume"),
        ("kubernetes.labels={nccl-sweep/run: x}", "finds its own objects"),
        ("kubernetes.pod_patch={containers: []}", "`metadata` and `spec`"),
        ("kubernetes.pod_patch={spec: {containers: sweep}}", "is not a list of entries"),
        ("kubernetes.pod_patch={spec: {containers: [{name: sweep, args: [x]}]}}", "runs the agent"),
        ("kubernetes.pod_patch={spec: {containers: [{name: main, env: []}]}}", "our container's name is `sweep`"),
    ],
)
def test_bad_settings(invoke, override, words):
    done = invoke("render", "tcp-job", "--set", override)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_cleanup_wants_to_know_which_run(invoke):
    done = invoke("cleanup", "tcp-job", "--set", "kubernetes.kubeconfig=/nonexistent")
    assert done.returncode == 2 and "--run-id ID or --all" in done.stderr
