"""Runs a compiled WorkflowTemplate."""

import graphlib
import json
import re
from pathlib import Path

import yaml


def run_template(path, run, form):
    spec = yaml.safe_load(path.read_text())["spec"]
    values = {parameter["name"]: parameter["value"] for parameter in spec["arguments"]["parameters"]}
    assert form.keys() <= values.keys()
    variables = {f"workflow.parameters.{name}": value for name, value in (values | form).items()}
    variables["workflow.name"] = run.id
    templates = {template["name"]: template for template in spec["templates"]}
    tasks = {task["name"]: task for task in templates[spec["entrypoint"]]["dag"]["tasks"]}
    needs = {name: [task["depends"]] if "depends" in task else [] for name, task in tasks.items()}
    for name in graphlib.TopologicalSorter(needs).static_order():
        sources = {a["name"]: a["from"] for a in tasks[name].get("arguments", {}).get("artifacts", [])}
        if not _run_task(run, name, spec, templates[tasks[name]["template"]], variables, sources):
            break
    if "onExit" in spec:
        _run_task(run, spec["onExit"], spec, templates[spec["onExit"]], variables, {})
    return run


def _run_task(run, name, spec, template, variables, sources):
    text = re.sub(r"\{\{(.*?)\}\}", lambda tag: json.dumps(variables[tag[1]])[1:-1], json.dumps(template["container"]))
    container = {"name": "main", **json.loads(text)}
    host_paths = {}
    for artifact in template.get("inputs", {}).get("artifacts", []):
        source = re.fullmatch(r"\{\{tasks\.(.+)\.outputs\.artifacts\.(.+)\}\}", sources[artifact["name"]])
        host_paths[artifact["path"]] = run.artifacts[source.groups()]
    # The driver's folder takes the place of the scratch volume from which Argo's executor collects outputs.
    (scratch,) = (volume["name"] for volume in spec["volumes"] if "emptyDir" in volume)
    mounts = {mount["name"]: mount for mount in container["volumeMounts"]}
    collected, folder = mounts.pop(scratch)["mountPath"], run.output_folder(name)
    pod = {
        "containers": [{**container, "volumeMounts": list(mounts.values())}],
        "volumes": [volume for volume in spec["volumes"] if volume["name"] in mounts],
        "activeDeadlineSeconds": template["activeDeadlineSeconds"],
        **{key: spec[key] for key in ("serviceAccountName", "securityContext", "imagePullSecrets") if key in spec},
    }
    if not run.execute(name, pod, {collected: folder, **host_paths}):
        return False
    outputs = template.get("outputs", {})
    for output in outputs.get("artifacts", []) + outputs.get("parameters", []):
        file = folder / Path(output.get("path") or output["valueFrom"]["path"]).relative_to(collected)
        assert file.exists() or output.get("optional"), f"{name} did not write {output['name']}"
        run.artifacts[name, output["name"]] = file
    return True
