"""The Helm chart for Argo: what `compile` writes, with Helm's expressions in place of a site's values."""

import json
import re
import textwrap
from dataclasses import replace
from importlib.resources import files
from typing import Any

import yaml

from nccl_sweep.components import __version__
from nccl_sweep.components.kube.kinds import CONFIG_MAP, Object
from nccl_sweep.components.launch.manifests.launchers import LAUNCHERS
from nccl_sweep.components.launch.manifests.queues import GANG_SCHEDULERS
from nccl_sweep.components.model.config.judging import History
from nccl_sweep.components.model.loading import preset_names
from nccl_sweep.components.steps import ORDER

from . import argo
from .compiling import cron_workflow, installation, to_yaml
from .installation import Installation
from .rbac import install_objects

_DEADLINE_S = 7654321
# Values that Argo's and Kubernetes' models accept, and what Helm is to put in their place.
_WORDS = {
    "x-release": "{{ .Release.Name }}",
    "x-namespace": "{{ .Release.Namespace }}",
    "x-workers": "{{ $workers }}",
    "x-account": "{{ .Values.serviceAccount | default .Release.Name }}",
    "x-image": '{{ required "set `image` to the image of the steps" .Values.image }}',
    "x-pull": "{{ .Values.pullSecret }}",
    "x-claim": "{{ $config.history.volume_claim }}",
    "x-history": "{{ $config.history.secret }}",
    "x-notify": '{{ dig "notify" "secret" "nccl-sweep-notify" $config }}',
    str(_DEADLINE_S): "{{ int .Values.deadlineSeconds }}",
}
_HEAD = """{{- $config := include "config" . | fromJson }}
{{- $own := printf "nccl-sweep-%s" .Release.Name }}
{{- $workers := dig "kubernetes" "namespace" $own $config }}
"""
_HOST_ACCESS = (  # as rbac.needs_host_access
    'or (ne (dig "fabric" "auto" $config) "tcp") (regexMatch `"(privileged|host_network|host_mounts)":true|"hostPath"` '
    "(toJson $config))"
)


def _set(*keys: str) -> str:
    return f'dig {" ".join(map(json.dumps, keys))} "" $config'


class _Template:
    """Objects in which some values are Helm's to choose."""

    def __init__(self) -> None:
        self._lines: dict[str, tuple[str, str]] = {}  # by token: a condition, and what stands in the token's place

    def value(self, text: str, condition: str = "") -> str:
        self._lines[token := f"x-{len(self._lines)}-x"] = condition, text
        return token

    def only_if(self, condition: str, item: Any) -> str:
        """For an item of a list."""
        return self.value(json.dumps(item), condition)

    def text(self, *objects: tuple[str, Object], in_order: bool = False) -> str:
        """Each object with the condition on which it is installed, if there is one. Only a List keeps their order."""

        def filled(line: re.Match[str]) -> str:
            condition, text = self._lines[line[2]]
            return _when(condition, f"{line[1]}{text}\n")

        parts = ["---\napiVersion: v1\nkind: List\nitems:\n"] * in_order
        for condition, obj in objects:
            text = re.sub(r"\{\{.*?\}\}", r"{{ `\g<0>` }}", to_yaml(obj))  # Argo's own expressions
            text = f"-\n{textwrap.indent(text, '  ')}" if in_order else f"---\n{text}"
            parts.append(_when(condition, re.sub(r"(.*)(x-\d+-x)\n", filled, text)))
        words = "|".join(_WORDS)
        return _HEAD + re.sub(words, lambda word: _WORDS[word[0]], "".join(parts))


def _when(condition: str, text: str) -> str:
    return f"{{{{- if {condition} }}}}\n{text}{{{{- end }}}}\n" if condition else text


def _site(*overrides: str) -> Installation:
    site = installation(
        "auto-job", overrides, name="x-release", engine="argo", image="x-image", pull_secret="x-pull",
        namespace="x-namespace", deadline_s=_DEADLINE_S,
    )  # fmt: skip
    return replace(site, service_account="x-account", named_worker_namespaces=("x-workers",))


def _installation() -> str:
    template, site = _Template(), _site("notify.label_nodes=true", "qualify.enabled=true")
    namespace, account, *_ = install_objects(replace(site, service_account=None, named_worker_namespaces=()))
    level = namespace["metadata"].pop("labels")
    namespace["metadata"]["labels"] = template.value(json.dumps(level), _HOST_ACCESS)
    objects = [
        ("and (eq $workers $own) (ne $own .Release.Namespace)", namespace),
        ("not .Values.serviceAccount", account),
    ]
    optional = {"-label-nodes": _set("notify", "label_nodes"), "-qualify-nodes": ".Values.qualify.enabled"}
    for obj in install_objects(site):
        name = obj["metadata"]["name"]
        if name.endswith("-workers") and "rules" in obj:
            obj["rules"] = _workers_rules(template)
        if "data" in obj:
            obj["data"] = dict.fromkeys(obj["data"], template.value("{{ toPrettyJson $config | quote }}"))
        objects.append((next((when for end, when in optional.items() if name.endswith(end)), ""), obj))
    return template.text(*objects)


def _workers_rules(template: _Template) -> list[object]:
    def rules(*overrides: str) -> list[Object]:
        roles = (obj for obj in install_objects(_site(*overrides)) if obj["metadata"]["name"].endswith("-workers"))
        return list(next(roles)["rules"])

    choices = {f'eq $config.launcher "{name}"': rules(f"launcher={name}") for name in LAUNCHERS}
    shared = [rule for rule in rules() if all(rule in own for own in choices.values())]
    options = {
        f'eq ({_set("kubernetes", "gang_scheduler")}) "{name}"': f"gang_scheduler={name}" for name in GANG_SCHEDULERS
    }
    for condition, setting in (options | {_set("kubernetes", "network_policy"): "network_policy=true"}).items():
        choices[condition] = [rule for rule in rules(f"kubernetes.{setting}") if rule not in rules()]
    return [
        *shared,
        *(template.only_if(when, rule) for when, own in choices.items() for rule in own if rule not in shared),
    ]


def _pipelines() -> str:
    template = _Template()
    objects = (obj for name in ORDER for obj in _pipeline(template, name))
    # Argo leaves a schedule alone for 20 minutes if its template did not exist yet.
    return template.text(*sorted(objects, key=lambda obj: obj[1]["kind"] == "CronWorkflow"), in_order=True)


def _pipeline(template: _Template, name: str) -> list[tuple[str, Object]]:
    site = _site("notify.secret=x-notify")
    history = History.model_construct(volume_claim="x-claim", secret="x-history")  # a site has one or the other
    site = replace(site, config=site.config.model_copy(update={"history": history}))
    workflow = argo.workflow_template(site, name)
    spec, optional = (
        workflow["spec"],
        {"history": _set("history", "volume_claim"), "history-secret": _set("history", "secret")},
    )
    for mounts in (spec["volumes"], *(step["container"]["volumeMounts"] for step in spec["templates"][1:])):
        mounts[:] = [template.only_if(optional[m["name"]], m) if m["name"] in optional else m for m in mounts]
    spec["imagePullSecrets"] = template.value(json.dumps(spec["imagePullSecrets"]), ".Values.pullSecret")
    for key, setting in (("nodeSelector", "node_selector"), ("tolerations", "tolerations")):
        spec[key] = template.value(f"{{{{ toJson $config.steps.{setting} }}}}", _set("steps", setting))
    own = " ".join(json.dumps(word) for label in spec["podMetadata"]["labels"].items() for word in label)
    spec["podMetadata"]["labels"] = template.value(
        f'{{{{ merge (dict {own}) (dig "steps" "labels" dict $config) | toJson }}}}'
    )
    enabled = ".Values.qualify.enabled" * (name == "qualify")
    objects = [(enabled, workflow)]
    if schedule := {"sweep": ".Values.schedule", "qualify": ".Values.qualify.schedule"}.get(name):
        cron, zone = (template.value(f"{{{{ quote {value} }}}}") for value in (schedule, ".Values.timezone"))
        objects.append((f"and {enabled or 'true'} {schedule}", cron_workflow(site, name, cron, zone)))
    return objects


def _monitoring() -> str:
    template = _Template()

    def metadata(labels: str) -> Object:
        return {"name": "x-release-monitoring", "namespace": "x-namespace", "labels": template.value(labels)}

    rules = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": metadata("{{ toJson .Values.monitoring.labels }}"),
        "spec": template.value('{{ .Files.Get "files/rules.yaml" | fromYaml | toJson }}'),
    }
    data = {"nccl-sweep.json": template.value('{{ .Files.Get "files/dashboard.json" | quote }}')}
    dashboard = CONFIG_MAP.make(metadata('{grafana_dashboard: "1"}'), data=data)
    return template.text(*((".Values.monitoring.enabled", obj) for obj in (rules, dashboard)))


def chart_files() -> dict[str, str]:
    """All but values.yaml and templates/_config.tpl, which are written by hand."""
    configs = files("nccl_sweep.configs")
    about = {"apiVersion": "v2", "name": "nccl-sweep", "description": "Test GPU clusters with Argo Workflows."}
    presets = {name: yaml.safe_load(configs.joinpath(f"{name}.yaml").read_text()) for name in preset_names()}
    return {
        "Chart.yaml": to_yaml(about | {"version": __version__, "appVersion": __version__}),
        "files/presets.yaml": to_yaml({name: preset for name, preset in presets.items() if name != "local"}),
        **{
            f"files/{name}": configs.joinpath("monitoring", name).read_text()
            for name in ("rules.yaml", "dashboard.json")
        },
        "templates/rbac.yaml": _installation(),
        "templates/pipelines.yaml": _pipelines(),
        "templates/monitoring.yaml": _monitoring(),
    }
