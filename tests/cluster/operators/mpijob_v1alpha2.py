"""MPIJob v1alpha2, after mpi-operator 0.2: mpirun reaches the workers through `kubectl exec`."""

from tests.cluster.api import has_condition
from tests.cluster.operators.workload import JOB, KubeflowJob, append_env, mount, pod_template, require

RBAC = "rbac.authorization.k8s.io"
STATEFULSET = "apps/v1", "StatefulSet"
# The CRD keeps any field, and the controller would silently ignore all but these.
FIELDS = {
    "activeDeadlineSeconds",
    "backoffLimit",
    "cleanPodPolicy",
    "mainContainer",
    "mpiReplicaSpecs",
    "runPolicy",
    "slotsPerWorker",
}
# Stands in for the kubectl-delivery image, with the kubectl that the lab mounts in every container.
DELIVER_KUBECTL = """
ln -sf /.host/tools/bin/kubectl /opt/kube/kubectl
while read -r pod _; do
  until /opt/kube/kubectl wait "pod/$pod" --for 'jsonpath={.status.phase}=Running'; do sleep 0.5; done
done </etc/mpi/hostfile
"""


class MPIJobV1alpha2(KubeflowJob):
    api_version, kind, crds = "kubeflow.org/v1alpha2", "MPIJob", ("mpijob-v1alpha2",)
    creation_failed = "MPIJobFailed"

    def __init__(self, cluster, obj):
        super().__init__(cluster, obj)
        self.roles = self.spec.get("mpiReplicaSpecs", {})
        self.workers = [f"{self.name}-worker-{i}" for i in range(self.roles.get("Worker", {}).get("replicas", 0))]
        self.launcher = f"{self.name}-launcher"

    def validate(self):
        require(self.spec.keys() <= FIELDS, f"v1alpha2 has no {sorted(self.spec.keys() - FIELDS)}")
        require(self.roles.keys() == {"Launcher", "Worker"}, "needs a Launcher and a Worker")
        require(self.workers, "Worker needs at least 1 replica")

    def reconcile(self):
        if self.finished:
            workers = self.child(*STATEFULSET, f"{self.name}-worker")
            if self.spec.get("cleanPodPolicy") in ("Running", "All") and workers and workers["spec"]["replicas"]:
                self.api.patch(workers, {"spec": {"replicas": 0}})
            return
        self.start()
        self._ensure_config()
        self._ensure_exec_rights()
        workers = self._ensure_workers()
        launcher = self._ensure_launcher()
        self.follow_launcher(launcher)
        if launcher["status"].get("active") and workers["status"].get("readyReplicas") == len(self.workers):
            self.mark("Running")

    def follow_launcher(self, launcher):
        if has_condition(launcher, "Failed"):
            self.mark("Failed")  # this version drops the Job's reason
        super().follow_launcher(launcher)

    def _ensure_config(self):
        container = f"--container {self.spec['mainContainer']}" if self.spec.get("mainContainer") else ""
        # The original traces itself too, so its lines appear in the launcher's log.
        kubexec = f'#!/bin/sh\nset -x\npod=$1; shift\n/opt/kube/kubectl exec "$pod" {container} -- /bin/sh -c "$*"\n'
        hostfile = "".join(f"{worker} slots={self.spec.get('slotsPerWorker', 1)}\n" for worker in self.workers)
        data = {"hostfile": hostfile, "kubexec.sh": kubexec}
        self.ensure("v1", "ConfigMap", f"{self.name}-config", {"app": self.name}, data=data)

    def _ensure_exec_rights(self):
        name, labels = self.launcher, {"app": self.name}
        rules = [
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]},
            {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"], "resourceNames": self.workers},
        ]
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": self.namespace}]
        role = {"apiGroup": RBAC, "kind": "Role", "name": name}
        self.ensure("v1", "ServiceAccount", name, labels)
        self.ensure(f"{RBAC}/v1", "Role", name, labels, rules=rules)
        self.ensure(f"{RBAC}/v1", "RoleBinding", name, labels, subjects=subjects, roleRef=role)

    def _template(self, role, *files):
        labels = {"group_name": "kubeflow.org", "mpi_job_name": self.name, "mpi_role_type": role.lower()}
        template = pod_template(self.roles[role]["template"], labels)
        items = [{"key": file, "path": file, "mode": 0o555} for file in files]
        volume = {"name": "mpi-job-config", "configMap": {"name": f"{self.name}-config", "items": items}}
        mount(template["spec"], "/etc/mpi", volume)
        return labels, template

    def _ensure_workers(self):
        name = f"{self.name}-worker"
        labels, template = self._template("Worker", "kubexec.sh")
        template["spec"]["restartPolicy"] = "Always"
        container = template["spec"]["containers"][0]
        if not container.get("command"):
            container |= {"command": ["sleep"], "args": ["365d"]}
        # The operator names a Service but never makes one, so workers have no DNS names.
        spec = {"serviceName": name, "replicas": len(self.workers), "podManagementPolicy": "Parallel"}
        spec |= {"selector": {"matchLabels": labels}, "template": template}
        return self.ensure(*STATEFULSET, name, labels, spec=spec)

    def _ensure_launcher(self):
        labels, template = self._template("Launcher", "kubexec.sh", "hostfile")
        pod = template["spec"]
        pod["serviceAccountName"] = self.launcher
        pod["restartPolicy"] = "Never" if self.roles["Launcher"].get("restartPolicy") == "Never" else "OnFailure"
        mount(pod, "/opt/kube", {"name": "mpi-job-kubectl", "emptyDir": {}})
        delivery = {
            "name": "kubectl-delivery",
            "image": self.images.no_python,
            "command": ["sh", "-c", DELIVER_KUBECTL],
        }
        delivery["volumeMounts"] = pod["containers"][0]["volumeMounts"][-2:]
        pod.setdefault("initContainers", []).append(delivery)
        append_env(
            pod["containers"][0],
            OMPI_MCA_plm_rsh_agent="/etc/mpi/kubexec.sh",
            OMPI_MCA_orte_default_hostfile="/etc/mpi/hostfile",
            NVIDIA_VISIBLE_DEVICES="",
            NVIDIA_DRIVER_CAPABILITIES="",
        )
        limits = self.spec | self.spec.get("runPolicy", {})
        spec = {key: limits[key] for key in ("activeDeadlineSeconds", "backoffLimit") if key in limits}
        return self.ensure(*JOB, self.launcher, labels, spec=spec | {"template": template})
