"""Installs the real operators from their modules' own manifests, with the lab's builds in place of their images."""

import contextlib
import shutil
import time
from dataclasses import dataclass
from functools import partial

import pytest
import yaml

from tests.conftest import ROOT
from tests.support.cluster.api import has_condition
from tests.support.cluster.cluster import Images
from tests.support.cluster.crds import CRD
from tests.support.cluster.programs import binary, source
from tests.support.waiting import wait_until

KUEUE_NAMESPACES = "test.nccl-sweep/kueue"  # Kueue's webhooks see only the namespaces with this label


@dataclass(frozen=True)
class Operator:
    module: str
    program: str
    kustomization: str
    namespace: str
    serves: tuple[str, str]
    arguments: tuple[str, ...] = ()


OPERATORS = {
    "mpijob": Operator(
        "mpi-operator", "mpi-operator", "manifests/overlays/standalone", "mpi-operator",
        ("kubeflow.org/v2beta1", "MPIJob"),
    ),
    "pytorchjob": Operator(
        "training-operator", "training-operator.v1", "manifests/overlays/standalone", "training-operator",
        ("kubeflow.org/v1", "PyTorchJob"),
        ("--enable-scheme=pytorchjob", f"--pytorch-init-container-image={Images.no_python}"),
    ),
    "jobset": Operator(
        "jobset", "jobset", "config/default", "jobset-system", ("jobset.x-k8s.io/v1alpha2", "JobSet")
    ),
    "trainjob": Operator(
        "trainer", "trainer-controller-manager", "manifests/overlays/manager", "kubeflow-system",
        ("trainer.kubeflow.org/v1alpha1", "TrainJob"),
    ),
    "kueue": Operator(
        "kueue", "kueue", "config/default", "kueue-system", ("kueue.x-k8s.io/v1beta2", "Workload")
    ),
}  # fmt: skip
# No module of these is pinned, so their tests run only on a cluster that has them already.
NOT_BUILT = {
    "mpijob-v1alpha2": ("kubeflow.org/v1alpha2", "MPIJob"),
    "volcano": ("scheduling.volcano.sh/v1beta1", "PodGroup"),
}


class Operators:
    """An operator that the cluster has already is used as it is, and left there."""

    def __init__(self, cluster, folder, on_lab):
        self._cluster, self._api, self._folder, self._on_lab = cluster, cluster.api, folder, on_lab
        self._created = []

    def need(self, *names):
        """Takes launchers, `kueue` and `volcano`."""
        for name in NOT_BUILT.keys() & names:
            if not self._api.serves(*NOT_BUILT[name]):
                pytest.skip(f"this cluster has no {name}, and the lab does not build it")
        wanted = {*names, *(["jobset"] if "trainjob" in names else [])}
        absent = [one for name, one in OPERATORS.items() if name in wanted and not self._api.serves(*one.serves)]
        if absent and not self._on_lab:
            pytest.skip(f"this cluster has no {absent[0].module}")
        if OPERATORS["mpijob"] in absent and self._api.serves(*NOT_BUILT["mpijob-v1alpha2"]):
            pytest.skip("this cluster has MPIJob v1alpha2, whose definition has the same name")
        for operator in absent:
            for obj in self._manifests(operator):
                if obj["kind"] == "Deployment":  # its program would exit, and be restarted after a pause
                    wait_until(partial(self._api.serves, *operator.serves), f"{operator.module}'s definitions")
                self._created.append(self._api.create(obj))
        for operator in absent:
            self._await_ready(operator)

    def remove(self):
        """Webhooks go first, since one without its server refuses everything."""
        made = [obj for obj in reversed(self._created) if "namespace" not in obj["metadata"]]
        for obj in made:
            self._api.delete(obj)
        wait_until(lambda: not any(map(self._api.refresh, made)), "the operators to go")

    @contextlib.contextmanager
    def kueue_configured(self, **settings):
        """Restarts Kueue with these keys of its Configuration replaced."""
        kueue, key = OPERATORS["kueue"], "controller_manager_config.yaml"
        config = self._api.get("v1", "ConfigMap", "kueue-manager-config", kueue.namespace)

        def restart(text):
            self._api.patch(config, {"data": {key: text}})
            for pod in self._cluster.pods(kueue.namespace):
                self._api.delete(pod)
            self._await_ready(kueue)

        restart(yaml.safe_dump(yaml.safe_load(config["data"][key]) | settings))
        try:
            yield
        finally:
            restart(config["data"][key])

    def _manifests(self, operator):
        top, _, rest = operator.kustomization.partition("/")
        copy = shutil.copytree(source(operator.module) / top, self._folder / operator.module, dirs_exist_ok=True)
        file = copy / rest / "kustomization.yaml"
        settings = yaml.safe_load(file.read_text()) | {"namespace": operator.namespace}
        settings["resources"] = [path for path in settings["resources"] if "third-party" not in path]  # downloads
        file.write_text(yaml.safe_dump(settings))
        for obj in yaml.load_all(self._cluster.kubectl("kustomize", file.parent), yaml.CSafeLoader):
            kind, name = obj["kind"], obj["metadata"]["name"]
            # While an APIService is down, no namespace can be deleted. Two of the operators define an MPIJob.
            unused_crd = kind == CRD[1] and operator.module == "training-operator" and "pytorchjobs" not in name
            if kind == "APIService" or unused_crd:
                continue
            if kind == "Deployment":
                _run_our_build(obj["spec"]["template"]["spec"], operator)
            if kind == "ConfigMap":  # a replica that is restarted would wait for its own lease
                obj["data"] = {k: v.replace("leaderElect: true", "leaderElect: false") for k, v in obj["data"].items()}
            for webhook in obj.get("webhooks", []) if operator.module == "kueue" else []:
                webhook["namespaceSelector"] = {"matchLabels": {KUEUE_NAMESPACES: "true"}}
            yield obj

    def _await_ready(self, operator):
        def ready():
            pods = self._cluster.pods(operator.namespace)
            if len(pods) != 1 or "deletionTimestamp" in pods[0]["metadata"]:
                return False
            # It waits for the certificate that it put in its Secret. A change makes the kubelet mount that now.
            self._api.patch(pods[0], {"metadata": {"annotations": {"test.nccl-sweep/at": str(int(time.time()) // 2)}}})
            slices = self._api.list("discovery.k8s.io/v1", "EndpointSlice", operator.namespace)
            reachable = all(any(e["conditions"]["ready"] for e in one["endpoints"] or []) for one in slices)
            return has_condition(pods[0], "Ready") and reachable

        wait_until(ready, lambda: f"{operator.module}\n{self._cluster.describe(operator.namespace)}", timeout_s=240)


def _run_our_build(pod, operator):
    """As root, who can read the checkout; and with no limit that a busy machine would miss."""
    (container,) = pod["containers"]
    pod.pop("securityContext", None)
    for key in ("securityContext", "resources", "livenessProbe"):
        container.pop(key, None)
    container["image"], container["imagePullPolicy"] = Images.no_python, "Never"
    container["command"] = [f"/.host/checkout/{binary(operator.program).relative_to(ROOT)}", *operator.arguments]
    if probe := container.get("readinessProbe"):
        probe |= {"initialDelaySeconds": 0, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 60}
