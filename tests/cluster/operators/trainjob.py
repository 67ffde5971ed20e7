"""TrainJob with the torch policy, after Kubeflow Trainer 2.3. It makes a JobSet, for that stand-in."""

import math

import yaml
from kubernetes.utils import parse_quantity

from tests.cluster.operators.jobset import JobSet
from tests.cluster.operators.workload import (
    Workload,
    elapsed,
    require,
    require_absent,
    require_dns_label,
    true_condition,
)

ANCESTOR = "trainer.kubeflow.org/trainjob-ancestor-step"
RESERVED = {"PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT"}
PORT = 29500
JOBSET = JobSet.api_version, JobSet.kind


def _trainer_groups(runtime):
    groups = runtime["spec"]["template"]["spec"]["replicatedJobs"]
    return [g for g in groups if g["template"].get("metadata", {}).get("labels", {}).get(ANCESTOR) == "trainer"]


def _node_container(group):
    return next((c for c in group["template"]["spec"]["template"]["spec"]["containers"] if c["name"] == "node"), None)


def _processes_per_node(resources):
    amounts = resources.get("limits", {}) | resources.get("requests", {})
    if any("gpu" in name and parse_quantity(amount) for name, amount in amounts.items()):
        return "auto"
    return max(1, math.ceil(parse_quantity(amounts.get("cpu", 0))))


class TrainJob(Workload):
    api_version, kind = "trainer.kubeflow.org/v1alpha1", "TrainJob"
    crds = ("trainjob", "trainingruntime", "clustertrainingruntime")
    creation_failed = "TrainJobResourcesCreationFailed"

    def __init__(self, cluster, obj):
        super().__init__(cluster, obj)
        self.trainer = self.spec.get("trainer", {})
        self.snapshot = f"{self.name}-runtime-snapshot"

    def _runtime(self):
        """The runtime as it was when the job began."""
        if snapshot := self.child("v1", "ConfigMap", self.snapshot):
            return yaml.safe_load(snapshot["data"]["runtime"])
        reference = self.spec["runtimeRef"]
        return self.api.get(self.api_version, reference["kind"], reference["name"], self.namespace)

    def validate(self):
        require_dns_label(self.name)
        require_absent(self.spec, "initializer", "runtimePatches")
        runtime = self._runtime()
        require(runtime, "the runtime must be created before the TrainJob")
        require("torch" in runtime["spec"].get("mlPolicy", {}), "the stand-in models only mlPolicy.torch")
        require(_trainer_groups(runtime), f"no replicated job of the runtime is labelled {ANCESTOR}: trainer")
        for group in _trainer_groups(runtime):
            require(group["replicas"] == 1, "the trainer's replicated job needs exactly 1 replica")
            require(_node_container(group), "the trainer's replicated job has no container named node")
        reserved = RESERVED & {variable["name"] for variable in self.trainer.get("env", [])}
        require(not reserved, f"trainer.env must not set {sorted(reserved)}")

    def reconcile(self):
        if self.is_("Complete", "Failed"):
            return
        suspended = self.spec.get("suspend", False)
        self.set_condition("Suspended", "Suspended" if suspended else "Resumed", "", holds=suspended)
        runtime = self._runtime()
        self.ensure("v1", "ConfigMap", self.snapshot, data={"runtime": yaml.safe_dump(runtime)})
        jobset = self.ensure(*JOBSET, self.name, **self._jobset(runtime, suspended))
        if jobset["spec"]["suspend"] != suspended:
            self.api.patch(jobset, {"spec": {"suspend": suspended}})
        for theirs, ours in (("Completed", "Complete"), ("Failed", "Failed")):
            if ending := true_condition(jobset, theirs):
                self.set_condition(ours, ending["reason"], ending["message"])
                return
        if not suspended and elapsed(self._started_at(), self.spec.get("activeDeadlineSeconds")):
            self.set_condition("Failed", "DeadlineExceeded", "TrainJob exceeded its active deadline")
            self.delete(jobset)

    def _started_at(self):
        resumed = [c["lastTransitionTime"] for c in self.status.get("conditions", []) if c["type"] == "Suspended"]
        return resumed[0] if resumed else self.obj["metadata"]["creationTimestamp"]

    def _jobset(self, runtime, suspended):
        nodes = self.trainer.get("numNodes", runtime["spec"]["mlPolicy"].get("numNodes", 1))
        for group in _trainer_groups(runtime):
            group["template"]["spec"] |= {"parallelism": nodes, "completions": nodes}
            # Without spec.trainer the controller sets no variable at all.
            if "trainer" in self.spec:
                self._apply_trainer(_node_container(group), nodes)
        template = runtime["spec"]["template"]
        return {"metadata": template.get("metadata"), "spec": template["spec"] | {"suspend": suspended}}

    def _apply_trainer(self, container, nodes):
        container |= {key: self.trainer[key] for key in ("image", "command", "args") if key in self.trainer}
        resources = container.setdefault("resources", {})
        for key, amounts in self.trainer.get("resourcesPerNode", {}).items():
            resources[key] = resources.get(key, {}) | amounts
        values = {
            "PET_NNODES": nodes,
            "PET_NPROC_PER_NODE": self.trainer.get("numProcPerNode") or _processes_per_node(resources),
            "PET_MASTER_ADDR": f"{self.name}-node-0-0.{self.name}",
            "PET_MASTER_PORT": PORT,
        }
        index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
        injected = [{"name": name, "value": str(value)} for name, value in values.items()]
        injected.append({"name": "PET_NODE_RANK", "valueFrom": index})
        env = container.get("env", []) + self.trainer.get("env", []) + injected
        container["env"] = list({variable["name"]: variable for variable in env}.values())
        ports = container.setdefault("ports", [])
        if all(port["containerPort"] != PORT for port in ports):
            ports.append({"containerPort": PORT})
