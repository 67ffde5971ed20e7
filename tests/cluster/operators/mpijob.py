"""MPIJob v2beta1 with Open MPI, after mpi-operator 0.8: mpirun reaches the workers through sshd."""

import subprocess
import tempfile
from pathlib import Path

from tests.cluster.api import has_condition
from tests.cluster.operators.workload import (
    JOB,
    POD,
    KubeflowJob,
    append_env,
    mount,
    phase,
    pod_template,
    require,
    require_absent,
    require_dns_label,
)

PREFIX = "training.kubeflow.org"
DEFAULT_RESTART_POLICY = {"Launcher": "OnFailure", "Worker": "Never"}
KEY_FILES = {"id_rsa": "ssh-privatekey", "id_rsa.pub": "ssh-publickey", "authorized_keys": "ssh-publickey"}


def _key_pair():
    with tempfile.TemporaryDirectory() as folder:
        key = Path(folder, "key")
        subprocess.run(["ssh-keygen", "-q", "-t", "ecdsa", "-b", "521", "-m", "PEM", "-N", "", "-f", key], check=True)
        return {"ssh-privatekey": key.read_text(), "ssh-publickey": key.with_suffix(".pub").read_text()}


class MPIJob(KubeflowJob):
    api_version, kind, crds = "kubeflow.org/v2beta1", "MPIJob", ("mpijob",)
    creation_failed = "MPIJobFailed"

    def __init__(self, cluster, obj):
        super().__init__(cluster, obj)
        self.roles = self.spec["mpiReplicaSpecs"]
        self.policy = self.spec.get("runPolicy", {})
        self.workers = [f"{self.name}-worker-{i}" for i in range(self.roles.get("Worker", {}).get("replicas", 0))]
        self.selector = {f"{PREFIX}/operator-name": "mpi-operator", f"{PREFIX}/job-name": self.name}

    def validate(self):
        require("Launcher" in self.roles, "there is no Launcher")
        require(self.roles["Launcher"].get("replicas", 1) == 1, "Launcher needs exactly 1 replica")
        require("Worker" not in self.roles or self.workers, "Worker needs at least 1 replica")
        require_dns_label(self.workers[-1] if self.workers else f"{self.name}-worker-0")
        require(self.policy.get("cleanPodPolicy", "None") in ("None", "Running", "All"), "unknown cleanPodPolicy")
        for role, replica in self.roles.items():
            require(replica.get("restartPolicy", "Never") in ("Never", "OnFailure"), f"{role} has a bad restartPolicy")
            require(replica["template"]["spec"].get("containers"), f"{role} has no container")
        require(self.spec["mpiImplementation"] == "OpenMPI", "the stand-in models only Open MPI")
        require_absent(self.spec, "runLauncherAsWorker")

    def reconcile(self):
        self.mark("Created")
        if self.finished:
            for pod in self.pods_to_clean(self.policy.get("cleanPodPolicy", "None")):
                self.delete(pod)
            return
        launcher = self.child(*JOB, f"{self.name}-launcher")
        if launcher:
            self.follow_launcher(launcher)
        if not self.finished:
            self._ensure_plumbing()
            self._run(launcher, suspended=self.policy.get("suspend", False))

    def _run(self, launcher, suspended):
        if suspended:
            workers = []
            for pod in self.owned(*POD):
                self.delete(pod)
            self.mark("Suspended")
        else:
            self.start()
            workers = [self._ensure_worker(index, name) for index, name in enumerate(self.workers)]
        waits = self.spec.get("launcherCreationPolicy", "AtStartup") != "AtStartup"
        if not launcher:
            # With no workers, as when suspended, all of them count as ready.
            if not waits or all(has_condition(pod, "Ready") for pod in workers):
                self._create_launcher(suspended)
        elif launcher["spec"]["suspend"] != suspended:
            self.api.patch(launcher, {"spec": {"suspend": suspended}})
        elif not suspended and launcher["status"].get("ready") and all(phase(pod) == "Running" for pod in workers):
            self.mark("Running")
        if evicted := sum(pod["status"].get("reason") == "Evicted" for pod in workers):
            self.mark("Failed", f"{evicted}/{len(workers)} workers are evicted", "MPIJobEvicted")

    def _ensure_plumbing(self):
        labels = {"app": self.name}
        domain, slots = f"{self.name}.{self.namespace}.svc", self.spec["slotsPerWorker"]
        hostfile = "".join(f"{worker}.{domain} slots={slots}\n" for worker in self.workers)
        self.ensure("v1", "Service", self.name, labels, spec={"clusterIP": "None", "selector": self.selector})
        self.ensure("v1", "ConfigMap", f"{self.name}-config", labels, data={"hostfile": hostfile})
        if not self.child("v1", "Secret", f"{self.name}-ssh"):
            self.ensure(
                "v1", "Secret", f"{self.name}-ssh", labels, type="kubernetes.io/ssh-auth", stringData=_key_pair()
            )

    def _template(self, role, hostname):
        replica = self.roles[role]
        template = pod_template(replica["template"], self.selector | {f"{PREFIX}/job-role": role.lower()})
        spec = template["spec"]
        spec |= {"hostname": hostname, "subdomain": self.name}
        spec["restartPolicy"] = replica.get("restartPolicy", DEFAULT_RESTART_POLICY[role])
        if spec.get("hostNetwork"):
            spec["dnsPolicy"] = "ClusterFirstWithHostNet"
        append_env(spec["containers"][0], K_MPI_JOB_ROLE=role.lower())
        folder = self.spec["sshAuthMountPath"]
        secret = {"secretName": f"{self.name}-ssh", "items": [{"key": k, "path": p} for p, k in KEY_FILES.items()]}
        if folder == "/root/.ssh":
            secret["defaultMode"] = 0o600
        mount(spec, folder, {"name": "ssh-auth", "secret": secret})
        return template

    def _ensure_worker(self, index, name):
        template = self._template("Worker", name)
        template["metadata"]["labels"][f"{PREFIX}/replica-index"] = str(index)
        searches = template["spec"].setdefault("dnsConfig", {}).setdefault("searches", [])
        searches.append(f"{self.name}.{self.namespace}.svc.cluster.local")
        container = template["spec"]["containers"][0]
        if not container.get("command") and not container.get("args"):
            container["command"] = ["/usr/sbin/sshd", "-De"]
        return self.ensure(*POD, name, **template)

    def _create_launcher(self, suspended):
        name = f"{self.name}-launcher"
        template = self._template("Launcher", name)
        append_env(
            template["spec"]["containers"][0],
            OMPI_MCA_orte_keep_fqdn_hostnames="true",
            OMPI_MCA_orte_default_hostfile="/etc/mpi/hostfile",
            OMPI_MCA_plm_rsh_args="-o ConnectionAttempts=10",
            OMPI_MCA_orte_set_default_slots=self.spec["slotsPerWorker"],
            NVIDIA_VISIBLE_DEVICES="",
            NVIDIA_DRIVER_CAPABILITIES="",
        )
        mount(template["spec"], "/etc/mpi", {"name": "mpi-job-config", "configMap": {"name": f"{self.name}-config"}})
        limits = ("activeDeadlineSeconds", "backoffLimit", "ttlSecondsAfterFinished")
        spec = {key: self.policy[key] for key in limits if key in self.policy}
        spec |= {"template": template, "suspend": suspended, "podReplacementPolicy": "Failed"}
        self.ensure(*JOB, name, {"app": self.name}, spec=spec)
