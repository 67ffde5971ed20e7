"""Runs a compiled Kubeflow spec."""

import graphlib
import json

import yaml

SERVICE_ACCOUNT = "nccl-sweep"  # chosen at submission
IMAGE_USER = {"runAsUser": 65532, "runAsGroup": 65532}  # the shipped image's USER, which the lab's image lacks


def run_spec(path, run, form):
    spec, platform = yaml.safe_load_all(path.read_text())
    assert form.keys() <= spec["root"]["inputDefinitions"]["parameters"].keys()
    _Driver(spec, platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"], run).component(
        "", spec["root"], form, {}
    )
    return run


class _Driver:
    def __init__(self, spec, platform, run):
        self._spec, self._platform, self._run = spec, platform, run

    def component(self, name, component, given, artifacts):
        declared = component.get("inputDefinitions", {}).get("parameters", {})
        values = {key: value["defaultValue"] for key, value in declared.items() if "defaultValue" in value} | given
        if "dag" in component:
            return self._dag(component["dag"]["tasks"], values)
        return self._container(name, component, values, artifacts)

    def _dag(self, tasks, values):
        succeeded = {}
        needs = {name: task.get("dependentTasks", []) for name, task in tasks.items()}
        for name in graphlib.TopologicalSorter(needs).static_order():
            task, inputs = tasks[name], tasks[name].get("inputs", {})
            always = task.get("triggerPolicy", {}).get("strategy") == "ALL_UPSTREAM_TASKS_COMPLETED"
            succeeded[name] = (always or all(succeeded[need] for need in needs[name])) and self.component(
                name,
                self._spec["components"][task["componentRef"]["name"]],
                {key: self._value(source, values) for key, source in inputs.get("parameters", {}).items()},
                {key: source["taskOutputArtifact"] for key, source in inputs.get("artifacts", {}).items()},
            )
        return all(succeeded.values())

    def _value(self, source, values):
        """As on the real backend, a placeholder counts only as the whole value."""
        if "componentInputParameter" in source:
            return values[source["componentInputParameter"]]
        constant = source["runtimeValue"]["constant"]
        return self._run.id if constant == "{{$.pipeline_job_uuid}}" else constant

    def _container(self, name, component, values, artifacts):
        folder, declared = self._run.output_folder(name), component.get("outputDefinitions", {})
        host_paths, inputs = {"/outputs": folder}, {}
        for key, source in artifacts.items():
            host_paths[f"/inputs/{key}"] = self._run.artifacts[source["producerTask"], source["outputArtifactKey"]]
            inputs[key] = _artifact(f"/inputs/{key}", component["inputDefinitions"]["artifacts"][key])
        executor_input = {
            "inputs": {"parameterValues": values, "artifacts": inputs},
            "outputs": {
                "artifacts": {
                    key: _artifact(f"/outputs/{key}", kind) for key, kind in declared.get("artifacts", {}).items()
                },
                "parameters": {key: {"outputFile": f"/outputs/{key}"} for key in declared.get("parameters", {})},
                "outputFile": "/outputs/executor_output.json",
            },
        }
        if not self._run.execute(name, self._pod(component["executorLabel"], json.dumps(executor_input)), host_paths):
            return False
        self._run.artifacts |= {(name, key): folder / key for key in declared.get("artifacts", {})}
        return True

    def _pod(self, label, executor_input):
        compiled, settings = self._spec["deploymentSpec"]["executors"][label]["container"], dict(self._platform[label])
        resources = compiled["resources"]
        volumes = [
            (
                {"name": s["secretName"], "secret": {"secretName": s["secretName"], "optional": s["optional"]}},
                s["mountPath"],
            )
            for s in settings.pop("secretAsVolume", [])
        ] + [
            ({"name": c["constant"], "persistentVolumeClaim": {"claimName": c["constant"]}}, c["mountPath"])
            for c in settings.pop("pvcMount", [])
        ]
        container = {
            "name": "main",
            "image": compiled["image"],
            "command": compiled["command"],
            "args": [executor_input if argument == "{{$}}" else argument for argument in compiled["args"]],
            "resources": {
                "requests": {"cpu": resources["resourceCpuRequest"], "memory": resources["resourceMemoryRequest"]},
                "limits": {"memory": resources["resourceMemoryLimit"]},
            },
            "securityContext": {
                **IMAGE_USER,
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
            },
            "volumeMounts": [{"name": volume["name"], "mountPath": path} for volume, path in volumes],
        }
        deadline_s = int(settings.pop("activeDeadlineSeconds"))
        assert not settings, f"the driver does not know {list(settings)}"
        return {
            "containers": [container],
            "volumes": [volume for volume, _ in volumes],
            "serviceAccountName": SERVICE_ACCOUNT,
            "activeDeadlineSeconds": deadline_s,
        }


def _artifact(path, declared):
    return {"artifacts": [{"name": path, "type": declared["artifactType"], "uri": path}]}
