"""All that an installation will run and may do, for a security review."""

import base64
import hashlib
from collections.abc import Iterator
from typing import Any

from nccl_sweep.components.kube.kinds import Object
from nccl_sweep.components.launch.manifests.render import RENDERED_SECRET, example_launch, render
from nccl_sweep.components.launch.manifests.spec import ROLE_LABEL
from nccl_sweep.components.launch.manifests.template import AGENT_PORT, preflight_template
from nccl_sweep.components.launch.monitor.lifetime import deadline_job
from nccl_sweep.components.launch.probing import preflight_pod
from nccl_sweep.components.model.config.credentials import split_secrets
from nccl_sweep.components.report.document import Block, Note, Page, Row, Section, Table
from nccl_sweep.components.report.render.markdown import page_markdown

from . import argo
from .compiling import to_yaml
from .installation import Installation
from .rbac import install_objects

_ADDED_BY_OPERATOR = {"pytorchjob": "an alpine init container", "mpijob-v1alpha2": "an init container with kubectl"}


def review(site: Installation) -> str:
    """Markdown: the tables, then every object."""
    config, namespace = split_secrets(site.config, RENDERED_SECRET)[0], site.worker_namespaces[0]
    launch, settings = example_launch(config, site.name, namespace), config.kubernetes
    mounts = settings.host_mounts is not False and not settings.restricted
    preflight = preflight_template(launch, mounts, mounts and settings.preflight_privileged is not False)
    launched = [
        preflight_pod(launch, preflight, 0),
        *render(config, namespace),
        deadline_job(launch, launch.deadline_s),
    ]
    installed, steps = install_objects(site), argo.workflow_template(site, "sweep")
    notes = [
        "Preflight goes without privilege, and then without host paths, where its namespace refuses them." * mounts,
        "With `fabric: auto`, workers also get what the nodes' fabric needs; set `fabric` to see it."
        * (config.fabric == "auto"),
        *(f"The operator adds {added}." for name, added in _ADDED_BY_OPERATOR.items() if name == config.launcher),
    ]
    pods: list[Block] = [
        Table(_unique([*_step_rows(site, steps), *_pod_rows(launched)])),
        *map(Note, filter(None, notes)),
    ]
    page = Page(
        title=site.name,
        badge=Note("Security review"),
        lead=f"The steps run in {site.namespace}, and start the other pods in {namespace}.",
        context=[f"launcher {config.launcher}", f"fabric {config.fabric}"],
        sections=[Section("Containers", pods), Section("Rights of the steps' account", [Table(_rights(installed))])],
    )
    objects = to_yaml(*map(_elided, [*launched, *installed, steps]))
    return f"{page_markdown(page)}\n## Objects\n\n`render` prints the node code too.\n\n````yaml\n{objects}````\n"


def _unique(rows: list[Row]) -> list[Row]:
    return list({str(row): row for row in rows}.values())


def _step_rows(site: Installation, steps: Object) -> Iterator[Row]:
    container = steps["spec"]["templates"][1]["container"] | {"name": "main", "image": site.image}
    return _container_rows("step", steps["spec"] | {"containers": [container]})


def _pod_rows(value: Any) -> Iterator[Row]:
    if isinstance(value, dict) and "containers" in value.get("spec", {}):
        if (role := value["metadata"]["labels"][ROLE_LABEL]) != "deadline":  # which never runs
            yield from _container_rows(role, value["spec"])
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _pod_rows(item)


def _container_rows(role: str, spec: Object) -> Iterator[Row]:
    paths = {volume["name"]: volume["hostPath"]["path"] for volume in spec.get("volumes", []) if "hostPath" in volume}
    for container in (*spec.get("initContainers", []), *spec["containers"]):
        context = spec.get("securityContext", {}) | container.get("securityContext", {})
        privileges = [
            f"user {context['runAsUser']}" if "runAsUser" in context else "the image's user",
            *(key for key in ("privileged", "readOnlyRootFilesystem") if context.get(key)),
            *context.get("capabilities", {}).get("add", []),
            *(key for key in ("hostNetwork", "hostPID", "hostIPC") if spec.get(key)),
            *["API token"] * spec.get("automountServiceAccountToken", True),
        ]
        mounts = [mount for mount in container.get("volumeMounts", []) if mount["name"] in paths]
        sshd = container.get("readinessProbe", {}).get("tcpSocket", {}).get("port")
        ports = {"worker": [AGENT_PORT, sshd, "any that NCCL chooses"], "launcher": ["any that mpirun chooses"]}
        yield {
            "Pod": role,
            "Container": container["name"],
            "Image": container["image"],
            "Privileges": ", ".join(privileges),
            "Host paths": ", ".join(paths[m["name"]] + " (read-only)" * m.get("readOnly", False) for m in mounts)
            or "none",
            "Ports": ", ".join(map(str, filter(None, ports.get(role, ["none"])))),
        }


def _rights(objects: list[Object]) -> Iterator[Row]:
    for obj in objects:
        by_verbs: dict[str, list[str]] = {}
        for rule in obj.get("rules", []):
            by_verbs.setdefault(", ".join(rule["verbs"]), []).append(
                " ".join(rule["resources"] + rule.get("resourceNames", []))
            )
        for verbs, resources in by_verbs.items():
            yield {"Where": obj["metadata"].get("namespace", "the cluster"), "May": verbs, "What": ", ".join(resources)}


def _elided(obj: Object) -> Object:
    files = {name: base64.b64decode(text) for name, text in obj.get("binaryData", {}).items()}
    described = {
        name: f"{len(data):,} bytes, SHA-256 {hashlib.sha256(data).hexdigest()}" for name, data in files.items()
    }
    secrets = dict.fromkeys(obj.get("stringData", {}), "made for each launch")
    return obj | {key: shown for key, shown in (("binaryData", described), ("stringData", secrets)) if shown}
