import copy
import json
import random
import re
from functools import partial

import pytest
import yaml

from nccl_sweep.components.core.types.registry import table
from nccl_sweep.components.init.from_manifest import draft_from_manifest
from nccl_sweep.components.launch.manifests.render import render
from nccl_sweep.components.lint.lint import lint
from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.loading import load_config, parse_config, preset_names
from nccl_sweep.components.readers.manifest import read_manifest
from tests.support.manifests import (
    DAEMON,
    MPIRUN,
    TORCHRUN,
    env,
    job,
    jobset,
    made,
    mpijob,
    pod,
    pods,
    pytorchjob,
    saved,
    service,
    statefulset,
    trainjob,
    with_script,
)

LOCKING = {"securityContext": {"capabilities": {"add": ["IPC_LOCK"]}}}
RDMA = {"devices": {"rdma/ib": 1}, "container": LOCKING}
EFA = {"devices": {"vpc.amazonaws.com/efa": 4}}
TCPXO = {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet", "nodeSelector": {"a": "b"}}
SIDECAR = DAEMON | {"restartPolicy": "Always"}
SHM = {"name": "shm", "emptyDir": {"medium": "Memory"}}


def forwarding(option):
    return MPIRUN.replace("-np", f"{option} -np")


def attached(networks):
    return {
        "devices": {"nvidia.com/hostdev": 2},
        "container": LOCKING,
        "metadata": {"annotations": {"k8s.v1.cni.cncf.io/networks": networks}},
    }


def beside(daemon):
    objects = job(**TCPXO)
    objects[0]["spec"]["template"]["spec"]["containers"].append(daemon)
    return objects


def two_values(name, first, second, **options):
    worker = pod("torchrun train.py", variables={name: second}, **options)
    return pytorchjob(variables={name: first}, worker=worker, **options)


HEALTHY = {
    **{build.__name__: build() for build in (pytorchjob, mpijob, job, jobset, statefulset, pods, trainjob)},
    "spawns": with_script(pytorchjob, "t.py", "torch.multiprocessing.spawn(main)", "python /s/t.py"),
    "one process drives 8 GPUs": mpijob(MPIRUN.replace("-np 16", "-np 2 -N 1").replace("-g 1", "-g8")),
    "ranks by map": mpijob(MPIRUN.replace("-np 16", "--map-by ppr:8:node")),
    "count in a variable": mpijob(MPIRUN.replace("16", "$(( 2 * ${SLOTS} ))")),
    "a probe first": mpijob(f"until mpirun -np 2 hostname; do sleep 5; done\n{MPIRUN} # -np 2"),
    "the shell expands": mpijob(forwarding("-x PATH=/opt/bin:$PATH -x NCCL_SHM_DISABLE=0")),
    "forwarded": mpijob(forwarding("-x NCCL_IB_HCA"), launcher={"variables": {"NCCL_IB_HCA": "mlx5"}}, **RDMA),
    "workers wait for mpirun": mpijob(container={"command": ["sleep", "infinity"]}),
    "rendezvous": job("torchrun --nnodes=2 --nproc_per_node=gpu --rdzv_backend=c10d --rdzv_endpoint=x-0.x t.py"),
    "written and not run": job(f"cat >/x.sh <<EOF\nNCCL_IB_HCA=a* it's\nEOF\n{TORCHRUN}"),
    "nested quotes": job(f"A=$(cut -d\\' -f1 a # \"\n); {TORCHRUN}"),
    "calls itself": with_script(job, "a.sh", "./a.sh\n" * 2000, "./a.sh"),
    "earlier entry": job(container={"env": env(A="/a", PATH="$(A):/bin", PRICE="$$HOME")}),
    "a network for each device": job(**attached('[{"name": "ib"}, {"name": "ib"}]')),
    "overlapping prefixes": two_values("NCCL_SOCKET_IFNAME", "eth", "eth0"),
    "native sidecar": job(initContainers=[SIDECAR], **TCPXO),
    "waits for ssh": mpijob(f"until ssh w true; do sleep 1; done; {MPIRUN}", spec={"launcherCreationPolicy": None}),
    "one GPU": job(TORCHRUN.replace("8", "1"), gpus=1, variables={"NCCL_SHM_DISABLE": "1"}),
    "TCP on purpose": job(variables={"NCCL_IB_HCA": "ibp", "NCCL_NET_PLUGIN": "none"}),
    "a server": [made("apps/v1", "Deployment", template=pod("./serve", variables={"NCCL_SOCKET_IFNAME": "lo"}))],
    "off on purpose": job(variables={"NCCL_IB_DISABLE": "1"}),
}
# Each has one mistake.
FAULTY = [
    ("fail invalid-spec", pytorchjob(container={"name": "main"})),
    ("fail invalid-spec", pytorchjob(spec={"nprocPerNode": 8})),
    ("fail invalid-spec", job(variables={"NCCL_CROSS_NIC": 1})),
    ("fail invalid-spec", job(container={"resources": {"requests": {"nvidia.com/gpu": 8}}})),
    ("fail invalid-spec", job(devices={"hugepages-2Mi": "1Gi"})),
    ("fail invalid-spec", job(restartPolicy=None)),
    ("fail invalid-spec", statefulset(restartPolicy="Never")),
    ("fail invalid-spec", trainjob(env=env(PET_NNODES="2"))),
    ("warn retired-api", mpijob(version="v1alpha2", spec={"cleanPodPolicy": "Running", "activeDeadlineSeconds": 9})),
    ("note key-repeated", yaml.dump_all(job()).replace("  parallelism: 2\n", "  parallelism: 1\n  parallelism: 2\n")),
    ("fail name-too-long", job(name="x" * 62)),
    ("warn image-placeholder", trainjob(image="<your-registry>/train:1")),
    ("note image-unpinned", job(container={"image": "r.example:5000/train"})),
    ("fail nccl-ib-hca", mpijob(forwarding("-x 'NCCL_IB_HCA=mlx5_*'"), **RDMA)),
    ("fail nccl-ib-hca", with_script(partial(job, **RDMA), "a.sh", "export NCCL_IB_HCA=^", "bash -e /s/a.sh")),
    (
        "fail nccl-ib-hca",
        [made("ray.io/v1", "RayCluster", groups=[{"template": pod(variables={"NCCL_IB_HCA": "m*"}, **RDMA)}])],
    ),
    ("warn env-not-expanded", job(variables={"PATH": "/opt/bin:$PATH"})),
    ("fail nccl-socket-ifname", jobset(variables={"NCCL_SOCKET_IFNAME": "eth*"})),
    ("warn setting-misspelt", trainjob(env=env(NCCL_IB_DISABLED="0"))),
    ("fail setting-harmful", statefulset(f"NCCL_IB_DISABLE=1 {TORCHRUN}", **RDMA)),
    ("fail setting-harmful", mpijob(forwarding("-genv FI_PROVIDER tcp"), **EFA)),
    ("warn env-not-expanded", pods(variables={"PATH": "/opt/bin:$(PATH)"})),
    ("warn env-not-expanded", job(variables={"NCCL_TOPO_FILE": "${HOME}/topo.xml"})),
    ("note env-repeated", job(container={"env": env(A="1") + env(A="2")})),
    ("warn env-not-forwarded", mpijob(launcher={"variables": {"NCCL_CROSS_NIC": "0"}})),
    ("warn env-not-forwarded", mpijob(variables={"NCCL_CROSS_NIC": "0"})),
    ("fail socket-interface-differs", two_values("NCCL_SOCKET_IFNAME", "net1", "eth0", **attached("a,b"))),
    ("warn socket-interface-differs", two_values("NCCL_SOCKET_IFNAME", "eno1", "bond0", **TCPXO)),
    ("note interface-not-in-pod", job(variables={"NCCL_SOCKET_IFNAME": "ib0"})),
    ("fail interface-not-in-pod", job(variables={"NCCL_SOCKET_IFNAME": "lo"})),
    ("fail settings-differ", two_values("NCCL_BUFFSIZE", "1048576", "4194304")),
    ("note algorithm-pinned", mpijob(forwarding("-x NCCL_ALGO=ring"))),
    ("fail gpus-idle", with_script(pytorchjob, "t.py", "dist.init_process_group()", "python -u /s/t.py")),
    ("note gpus-idle", trainjob("python train.py")),
    ("fail gpus-idle", pytorchjob(spec={"nprocPerNode": "4"})),
    ("fail gpus-idle", job(TORCHRUN.replace("8", "$N"), variables={"N": "1"})),
    ("fail gpus-idle", mpijob(MPIRUN.replace("-np 16", "-n 2 -N 1"))),
    ("note gpus-idle", mpijob("mpirun --hostfile /etc/mpi/hostfile -np 2 /own-launcher.sh")),
    ("fail too-many-ranks", mpijob(MPIRUN.replace("-g 1", "-g 8"))),
    ("fail too-many-ranks", mpijob(spec={"slotsPerWorker": 1})),
    ("fail too-many-ranks", trainjob(numProcPerNode=16)),
    ("fail node-count-mismatch", jobset(TORCHRUN.replace("--nnodes 2", "--nnodes=4"))),
    ("fail node-rank-missing", statefulset(TORCHRUN.replace("$INDEX", "0"))),
    ("note node-rank-missing", statefulset("./run.sh", variables={"MASTER_ADDR": "x-0.x"})),
    ("fail master-address", job(variables={"MASTER_ADDR": "x-1.x"})),
    ("fail master-address", statefulset(variables={"MASTER_ADDR": "localhost"})),
    ("note master-address", pytorchjob(variables={"MASTER_ADDR": "x-worker-0"})),
    ("note no-bandwidth-measured", mpijob(MPIRUN.replace("8G", "1M"))),
    ("note oversubscribed", mpijob(forwarding("--oversubscribe"))),
    ("note hostfile-not-given", mpijob(MPIRUN.replace("--hostfile /etc/mpi/hostfile", ""))),
    ("note headless-service", job()[:1]),
    ("fail headless-service", [statefulset()[0], service(clusterIP=None)]),
    ("fail headless-service", [job()[0], service(selector={"app": "other"})]),
    ("fail host-network-dns", pytorchjob(hostNetwork=True)),
    ("note ssh-port-clash", mpijob(hostNetwork=True)),
    ("note launcher-starts-early", mpijob(spec={"launcherCreationPolicy": "AtStartup"})),
    ("note ordered-start", statefulset(spec={"podManagementPolicy": None})),
    ("note restart-policy-ignored", mpijob(launcher={"restartPolicy": "Never"})),
    ("warn restarts-forever", pods(restartPolicy=None)),
    ("note no-deadline", pytorchjob(restart="OnFailure", spec={"runPolicy": {"backoffLimit": 0}})),
    ("note never-ends", statefulset(f"{TORCHRUN}; \\\n sleep infinity")),
    ("note never-ends", pods("service ssh start\ntail -f /dev/null\n")),
    ("warn never-ends", job(f"{TORCHRUN}; sleep infinity")),
    ("warn sidecar-never-ends", beside(DAEMON)),
    ("note tcpxo-setup", job(initContainers=[SIDECAR | {"args": ["--num_nics=8"]}], **TCPXO)),
    ("note tcpxo-setup", job(initContainers=[SIDECAR | {"startupProbe": None}], **TCPXO)),
    ("note tcpxo-setup", job(initContainers=[SIDECAR], **TCPXO | {"nodeSelector": None})),
    ("note holds-gpus", with_script(job, "train.py", "time.sleep(7200)", TORCHRUN)),
    ("note no-bandwidth-measured", with_script(job, "train.py", "dist.all_reduce(torch.ones(1))", TORCHRUN)),
    ("note setting-harmful", job(variables={"NCCL_MIN_NCHANNELS": "8"}, **EFA)),
    ("warn setting-misspelt", job(variables={"RDMAV_FORKSAFE": "1"})),
    ("note holds-gpus", job(f"{TORCHRUN} && sleep 1h")),
    ("note holds-gpus", mpijob(spec={"runPolicy": {"activeDeadlineSeconds": 9}})),
    ("warn networks-fewer-than-devices", jobset(**attached("ib-net"))),
    ("fail networks-fewer-than-devices", jobset(**attached("roce-net"))),
    ("note ipc-lock-missing", job(devices={"rdma/ib": 1})),
    ("note shm-too-small", job(container={"volumeMounts": []})),
    ("warn shm-too-small", job(volumes=[{"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "64Mi"}}])),
    ("warn fabric-not-requested", job(variables={"FI_PROVIDER": "efa"})),
    (
        "note host-devices-exposed",
        job(
            gpus=1,
            script=TORCHRUN.replace("8", "1"),
            devices={"rdma/ib": 1},
            container={
                "securityContext": {"privileged": True},
                "volumeMounts": [{"name": "ib", "mountPath": "/dev/infiniband"}],
            },
            volumes=[{"name": "ib", "hostPath": {"path": "/dev/infiniband"}}],
        ),
    ),
    ("note host-path-required", job(volumes=[SHM, {"name": "d", "hostPath": {"path": "/data", "type": "Directory"}}])),
    ("fail tcpxo-setup", job(initContainers=[SIDECAR], nodeSelector={"a": "b"})),
    ("note pods-differ", pytorchjob(worker=pod("torchrun train.py", container={"image": "r.example/train:1.3"}))),
]


def found(objects, folder):
    return {f"{finding.status} {finding.code}" for finding in lint(read_manifest(saved(objects, folder)))}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_manifest_gets_no_finding(name, tmp_path):
    assert found(HEALTHY[name], tmp_path) == set()


@pytest.mark.parametrize(("expected", "objects"), FAULTY, ids=[expected for expected, _ in FAULTY])
def test_a_mistake_is_found(expected, objects, tmp_path):
    assert found(objects, tmp_path) == {expected}


def test_every_rule_is_shown_to_fire():
    assert {expected.split()[1] for expected, _ in FAULTY} == set(table("manifests"))


@pytest.mark.parametrize("preset", [name for name in preset_names() if name != "local"])
def test_what_the_presets_render_has_no_failure(preset, tmp_path):
    failures = {one for one in found(render(load_config(preset)), tmp_path) if one.startswith("fail")}
    assert failures == set()


def test_a_finding_has_the_line_inside_a_script(invoke, tmp_path):
    text = """
        kind: Pod
        metadata: {name: x}
        spec:
          restartPolicy: Never
          containers:
          - image: a:1
            command:
            - sh
            - -c
            - |
              # NCCL_SOCKET_IFNAME is set below
              echo "[bold]"
              export NCCL_SOCKET_IFNAME="eth*" HF_TOKEN=hunter2
    """
    path = saved(re.sub(r"(?m)^ {8}", "", text), tmp_path)
    result = invoke("lint", path, "--json")
    first = json.loads(result.stdout)["findings"][0]
    assert result.returncode == 1
    assert (first["code"], first["line"], first["object"]) == ("nccl-socket-ifname", 14, "Pod/x")
    assert first["path"] == "spec.containers[0].command"
    assert f"{path}:14: " in invoke("lint", path).stdout
    assert "hunter2" not in result.stdout


def test_kubectl_output_on_standard_input_counts_a_job_and_its_pods_once(cli):
    [owner] = pytorchjob(variables={"NCCL_SOCKET_IFNAME": "eth*"})
    owned = pods(variables={"NCCL_SOCKET_IFNAME": "eth*"}, restartPolicy="OnFailure")
    for one in owned:
        one["metadata"]["ownerReferences"] = [{"kind": "PyTorchJob", "name": "x"}]
    listed = {"apiVersion": "v1", "kind": "List", "items": [*owned, owner | {"status": {"conditions": []}}]}
    result = cli("lint", "-", "--json", input="\ufeff" + yaml.dump(listed).replace("\n", "\r\n"))
    findings = json.loads(result.stdout)["findings"]
    assert [(f["code"], f["object"], f["file"]) for f in findings] == [
        ("nccl-socket-ifname", "PyTorchJob/x", "standard input")
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("kind: Job\nmetadata:\n  name: {{ .Release.Name }}\n", "job.yaml:3: is a Helm template"),
        ("kind: Job\nspec:\n  {% if a %}\n  b: {{ c }}\n", "render it first"),
        ("kind: Job\n\tspec: 1\n", "job.yaml:2: is not valid YAML"),
        ("cluster: prod\n", "holds no Kubernetes object"),
        ("kind: Pod\nspec: {containers: [{image: nginx}]}\n", "holds no NCCL job"),
    ],
)
def test_bad_input(invoke, tmp_path, text, words):
    for command in (["lint"], ["init", "--from"]):
        result = invoke(*command, saved(text, tmp_path))
        assert (result.returncode, result.stdout) == (2, "")
        assert words in result.stderr


def test_a_value_of_any_wrong_type_crashes_neither_lint_nor_init(tmp_path):
    def places(value):
        for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
            yield value, key
            yield from places(value[key])

    chance = random.Random(5)
    odd = [None, 0, -1, 1.5, True, "", "'", '"$(', "a\\", "9" * 5000, [], [[]], [None], {}, {"name": {}}, {1: 2}]
    manifests = [*HEALTHY.values(), *(objects for _, objects in FAULTY if isinstance(objects, list))]
    linted = 0
    for _ in range(80):
        objects = copy.deepcopy(chance.choice(manifests))
        for holder, key in chance.sample(list(places(objects)), 4):
            holder[key] = chance.choice(odd)
        try:
            read = read_manifest(saved(objects, tmp_path))
            lint(read)
        except InputError:
            continue
        assert render(parse_config(draft_from_manifest(read).text(), "written"))
        linted += 1
    assert linted > 40


# What fails, and what else is found.
PUBLIC = {
    "pytorchjob-infiniband": (
        "nccl-ib-hca socket-interface-differs gpus-idle",
        "networks-fewer-than-devices holds-gpus no-bandwidth-measured shm-too-small ipc-lock-missing restarts-forever",
    ),
    "mpijob-v2beta1-efa": (
        "setting-harmful",
        "restart-policy-ignored image-placeholder hostfile-not-given no-deadline algorithm-pinned setting-misspelt",
    ),
    "mpijob-v1alpha2-efa": (
        "gpus-idle",
        "retired-api env-not-expanded fabric-not-requested env-not-forwarded shm-too-small oversubscribed",
    ),
    "pods-tcpxo": ("", "never-ends sidecar-never-ends restarts-forever tcpxo-setup pods-differ"),
    "statefulset-helm-template": (
        "",
        "never-ends headless-service node-rank-missing ordered-start networks-fewer-than-devices host-path-required",
    ),
}


def public_manifest(shared, name):
    """The Helm template is filled in as `helm template` would, with values of our own."""
    text = (shared / f"samples/manifests/{name}.yaml").read_text()
    text = re.sub(r"\{\{- include .*abels.*\}\}", "app: perf", text)
    text = re.sub(r"\{\{ \.Values\.(replicaCount|\w+\.(gpu|hostdev|nprocPerNode|masterPort))[^}]*\}\}", '"8"', text)
    text = re.sub(r"\{\{ \.Values\.volumes\.(\w+)[^}]*\}\}", r"/\1", text).replace("{{ .Values.shmSize }}", "8Gi")
    return re.sub(r"\{\{.*?\}\}", "perf", text)


@pytest.mark.parametrize("name", PUBLIC)
def test_public_manifests(shared, name, tmp_path):
    failures, others = map(str.split, PUBLIC[name])
    result = found(public_manifest(shared, name), tmp_path)
    assert {one for one in result if one.startswith("fail")} == {f"fail {code}" for code in failures}
    assert set(others) <= {one.split()[1] for one in result}


def test_the_public_helm_template_is_sent_to_helm(shared, invoke):
    result = invoke("lint", shared / "samples/manifests/statefulset-helm-template.yaml")
    assert result.returncode == 2
    assert "helm template" in result.stderr


def test_a_pytorchjob_that_restarts_without_limit_is_noted(tmp_path):
    assert "note restarts-forever" in found(pytorchjob(restart="OnFailure", spec={"runPolicy": {}}), tmp_path)
