"""PyTorchJob, after Kubeflow's training operator 1.9."""

from tests.cluster.operators.workload import (
    POD,
    KubeflowJob,
    append_env,
    elapsed,
    phase,
    pod_template,
    require,
    require_absent,
    require_dns_label,
)

PREFIX = "training.kubeflow.org"
PORT_NAME, DEFAULT_PORT = "pytorchjob-port", 23456


def _main_container(pod_spec):
    return next((c for c in pod_spec.get("containers", []) if c["name"] == "pytorch"), None)


def _port(pod_spec):
    """The rendezvous port, which is added to the spec if it has none."""
    ports = _main_container(pod_spec).setdefault("ports", [])
    if not any(port.get("name") == PORT_NAME for port in ports):
        ports.append({"name": PORT_NAME, "containerPort": DEFAULT_PORT})
    return next(port["containerPort"] for port in ports if port.get("name") == PORT_NAME)


class PyTorchJob(KubeflowJob):
    api_version, kind, crds = "kubeflow.org/v1", "PyTorchJob", ("pytorchjob",)
    creation_failed = "FailedCreatePod"

    def __init__(self, cluster, obj):
        super().__init__(cluster, obj)
        self.roles = self.spec["pytorchReplicaSpecs"]
        self.policy = self.spec.get("runPolicy", {})

    def validate(self):
        require_dns_label(self.name)
        require_absent(self.spec, "elasticPolicy")
        for role, replica in self.roles.items():
            require(role in ("Master", "Worker"), f"{role} is neither Master nor Worker")
            pod = replica["template"]["spec"]
            require(_main_container(pod), f"{role} has no container named pytorch")
            require(all(c.get("image") for c in pod["containers"]), f"a container of {role} has no image")
            require(replica.get("replicas", 1) >= 1, f"{role} needs at least 1 replica")
            require(role == "Worker" or replica.get("replicas") == 1, "Master needs exactly 1 replica")
            require(replica.get("restartPolicy") != "ExitCode", "the stand-in does not model ExitCode")

    def reconcile(self):
        self.mark("Created")
        if self.finished:
            self._remove(self.pods_to_clean(self.policy.get("cleanPodPolicy", "None")))
            if elapsed(self.status["completionTime"], self.policy.get("ttlSecondsAfterFinished")):
                self.delete(self.obj)
        elif self.policy.get("suspend"):
            self._remove(self.owned(*POD))
            self.mark("Suspended")
        else:
            self.start()
            if elapsed(self.status["startTime"], self.policy.get("activeDeadlineSeconds")):
                self.mark("Failed", f"Job {self.name} has failed because it was active longer than specified deadline")
            elif self._past_backoff_limit():
                self.mark("Failed", f"Job {self.name} has failed because it has reached the specified backoff limit")
            else:
                self._run()

    def _remove(self, pods):
        for pod in pods:
            self.delete(pod)
            if service := self.child("v1", "Service", pod["metadata"]["name"]):
                self.delete(service)

    def _past_backoff_limit(self):
        restarts = sum(c["restartCount"] for p in self.owned(*POD) for c in p["status"].get("containerStatuses", []))
        return "backoffLimit" in self.policy and restarts >= max(self.policy["backoffLimit"], 1)

    def _run(self):
        # A pod that was deleted is simply made again.
        pods = {
            role: [self._ensure_replica(role, index) for index in range(replica.get("replicas", 1))]
            for role, replica in self.roles.items()
        }
        deciding = [phase(pod) for pod in pods.get("Master") or pods["Worker"]]
        if set(deciding) == {"Succeeded"}:
            self.mark("Succeeded")
            return
        if "Running" in deciding:
            self.mark("Running")
        for role, members in pods.items():
            failed = [pod for pod in members if phase(pod) == "Failed"]
            if failed and self.roles[role].get("restartPolicy") == "Never":
                self.mark("Failed", f"PyTorchJob {self.name} is failed because {len(failed)} {role} replica(s) failed.")
            elif failed:
                self.delete(failed[0])
                self.mark("Restarting")

    def _ensure_replica(self, role, index):
        replica, name = self.roles[role], f"{self.name}-{role.lower()}-{index}"
        labels = {
            f"{PREFIX}/operator-name": "pytorchjob-controller",
            f"{PREFIX}/job-name": self.name,
            f"{PREFIX}/replica-type": role.lower(),
            f"{PREFIX}/replica-index": str(index),
        }
        template = pod_template(
            replica["template"], labels | ({f"{PREFIX}/job-role": "master"} if role == "Master" else {})
        )
        spec = template["spec"]
        spec["restartPolicy"] = replica.get("restartPolicy", "OnFailure")
        ports = [{"name": PORT_NAME, "port": _port(spec)}]
        for container in spec["containers"]:
            append_env(container, **self._environment(index + (role == "Worker")))
        if role == "Worker" and "Master" in self.roles:
            spec.setdefault("initContainers", []).append(self._wait_for_master())
        pod = self.ensure(*POD, name, **template)
        self.ensure("v1", "Service", name, labels, spec={"clusterIP": "None", "selector": labels, "ports": ports})
        return pod

    def _environment(self, rank):
        pods = sum(replica.get("replicas", 1) for replica in self.roles.values())
        per_node = self.spec.get("nprocPerNode", "auto")
        env = {"PYTHONUNBUFFERED": 1}
        if master := self.roles.get("Master"):
            address = {"MASTER_PORT": _port(master["template"]["spec"]), "MASTER_ADDR": f"{self.name}-master-0"}
            env |= address | {f"PET_{name}": value for name, value in address.items()}
            env |= {
                "WORLD_SIZE": pods * (int(per_node) if per_node.isdigit() else 1),
                "RANK": rank,
                "PET_NODE_RANK": rank,
            }
        return env | {"PET_NPROC_PER_NODE": per_node, "PET_NNODES": pods}

    def _wait_for_master(self):
        script = f"for _ in $(seq 400); do getent hosts {self.name}-master-0 && exit; sleep 0.5; done; exit 1"
        return {"name": "init-pytorch", "image": self.images.worker, "command": ["sh", "-c", script]}
