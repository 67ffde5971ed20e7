"""JobSet, after its controller and webhook 0.12."""

from tests.cluster.api import has_condition
from tests.cluster.operators.workload import (
    JOB,
    Workload,
    elapsed,
    pod_template,
    require,
    require_absent,
    require_dns_label,
    true_condition,
)

PREFIX = "jobset.sigs.k8s.io"


class JobSet(Workload):
    api_version, kind, crds = "jobset.x-k8s.io/v1alpha2", "JobSet", ("jobset",)
    creation_failed = "JobCreationFailed"

    def __init__(self, cluster, obj):
        super().__init__(cluster, obj)
        self.network = {"enableDNSHostnames": True, "publishNotReadyAddresses": True, "subdomain": self.name}
        self.network |= self.spec.get("network", {})
        self.jobs = [
            (f"{self.name}-{group['name']}-{index}", group, index)
            for group in self.spec["replicatedJobs"]
            for index in range(group["replicas"])
        ]
        self.success = self.spec.get("successPolicy", {"operator": "All"})
        self.targets = self.success.get("targetReplicatedJobs") or [g["name"] for g in self.spec["replicatedJobs"]]

    def validate(self):
        require_dns_label(self.network["subdomain"])
        for name, group, _ in self.jobs:
            require_dns_label(f"{name}-{group['template']['spec'].get('completions', 1) - 1}-abcde")
            require_absent(group, "dependsOn")
        groups = {group["name"] for group in self.spec["replicatedJobs"]}
        require(groups >= set(self.targets), "successPolicy names a replicated job that does not exist")
        require_absent(self.spec, "coordinator", "volumeClaimPolicies")
        require_absent(self.spec.get("failurePolicy", {}), "maxRestarts", "rules")
        order = self.spec.get("startupPolicy", {}).get("startupPolicyOrder")
        require(order != "InOrder", "the stand-in does not model InOrder")

    def reconcile(self):
        if ending := true_condition(self.obj, "Completed") or true_condition(self.obj, "Failed"):
            for job in self.owned(*JOB):
                if not has_condition(job, "Complete", "Failed"):
                    self.delete(job, "Foreground")
            if elapsed(ending["lastTransitionTime"], self.spec.get("ttlSecondsAfterFinished")):
                self.delete(self.obj, "Foreground")
        elif failed := [job["metadata"]["name"] for job in self.owned(*JOB) if has_condition(job, "Failed")]:
            reason = "ReachedMaxRestarts" if "failurePolicy" in self.spec else "FailedJobs"
            self._finish("Failed", reason, f"jobset failed (first failed job: {failed[0]})")
        elif self._succeeded():
            self._finish("Completed", "AllJobsCompleted", "jobset completed successfully")
        else:
            self._run(self.spec.get("suspend", False))

    def _finish(self, state, reason, message):
        self.set_condition(state, reason, message)
        self.status["terminalState"] = state

    def _succeeded(self):
        jobs = [self.child(*JOB, name) for name, group, _ in self.jobs if group["name"] in self.targets]
        return {"All": all, "Any": any}[self.success["operator"]](has_condition(job, "Complete") for job in jobs)

    def _run(self, suspended):
        if self.network["enableDNSHostnames"]:
            spec = {"clusterIP": "None", "selector": {f"{PREFIX}/jobset-name": self.name}}
            spec["publishNotReadyAddresses"] = self.network["publishNotReadyAddresses"]
            self.ensure("v1", "Service", self.network["subdomain"], spec=spec)
        for global_index, (name, group, index) in enumerate(self.jobs):
            job = self.ensure(*JOB, name, **self._job(group, index, global_index, suspended))
            if job["spec"]["suspend"] != suspended:
                self.api.patch(job, {"spec": {"suspend": suspended}})
        reason, state = ("SuspendedJobs", "suspended") if suspended else ("ResumeJobs", "resumed")
        self.set_condition("Suspended", reason, f"jobset is {state}", holds=suspended)

    def _job(self, group, index, global_index, suspended):
        values = {
            "jobset-name": self.name,
            "jobset-uid": self.obj["metadata"]["uid"],
            "replicatedjob-name": group["name"],
            "replicatedjob-replicas": group["replicas"],
            "global-replicas": len(self.jobs),
            "job-index": index,
            "job-global-index": global_index,
            "restart-attempt": 0,
        }
        marks = {f"{PREFIX}/{key}": str(value) for key, value in values.items()}
        job = pod_template(group["template"], marks)
        pod = pod_template(job["spec"]["template"], marks)
        for template in (job, pod):
            template["metadata"]["annotations"] = template["metadata"]["annotations"] | marks
        pod["spec"].setdefault("restartPolicy", "OnFailure")
        if self.network["enableDNSHostnames"]:
            pod["spec"]["subdomain"] = self.network["subdomain"]
        job["spec"] = {"completionMode": "Indexed", **job["spec"], "template": pod, "suspend": suspended}
        return job
