"""Finding things in rendered objects."""

from nccl_sweep.components.launch.manifests.render import render
from nccl_sweep.components.model.loading import load_config


def pod_templates(value):
    if isinstance(value, dict) and "containers" in value.get("spec", {}):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from pod_templates(item)


def rendered(*overrides, preset="tcp-job"):
    return render(load_config(preset, overrides))


def workers(objects):
    return [t for t in pod_templates(objects) if t["metadata"]["labels"]["nccl-sweep/role"] == "worker"]


def worker(*overrides, preset="tcp-job"):
    """The first worker's template, and its container."""
    template = workers(rendered(*overrides, preset=preset))[0]
    return template, template["spec"]["containers"][0]


def variables(container):
    return {entry["name"]: entry.get("value") for entry in container["env"]}
