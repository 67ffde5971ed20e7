"""One task as one real pod. Artifacts lie in a folder that all of the lab's nodes see."""

import uuid
from dataclasses import dataclass, field
from pathlib import Path

from tests.cluster.waiting import wait_until


@dataclass
class Run:
    cluster: object
    namespace: str
    folder: Path
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    exit_codes: dict = field(default_factory=dict)  # by task, in the order in which they ran
    logs: dict = field(default_factory=dict)
    artifacts: dict = field(default_factory=dict)  # by (task, name); as on Kubeflow, a failed task leaves none

    def output_folder(self, task):
        folder = self.folder / self.id / task
        folder.mkdir(parents=True)
        folder.chmod(0o777)
        return folder

    def execute(self, task, spec, host_paths):
        """`host_paths` maps paths in the container to files here. Gives whether the task succeeded."""
        for index, (inside, outside) in enumerate(host_paths.items()):
            spec["volumes"].append({"name": f"artifact-{index}", "hostPath": {"path": str(outside)}})
            spec["containers"][0]["volumeMounts"].append({"name": f"artifact-{index}", "mountPath": inside})
        metadata = {"generateName": f"{task}-"}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {**spec, "restartPolicy": "Never"}}
        pod = self.cluster.api.create(pod, self.namespace)

        def ended():
            return self.cluster.api.refresh(pod)["status"]["phase"] in ("Succeeded", "Failed")

        try:
            wait_until(ended, f"the task {task}", 480)
        except TimeoutError as error:
            raise TimeoutError(self.cluster.describe(self.namespace)) from error
        (status,) = self.cluster.api.refresh(pod)["status"]["containerStatuses"]
        self.exit_codes[task] = status["state"]["terminated"]["exitCode"]
        self.logs[task] = self.cluster.log(self.namespace, pod["metadata"]["name"])
        return self.exit_codes[task] == 0

    def text(self, task, artifact):
        return self.artifacts[task, artifact].read_text()

    def __repr__(self):
        return "\n".join(f"--- {task}: {code}\n{self.logs[task][-1500:]}" for task, code in self.exit_codes.items())
