"""The install file: the account, the workers' namespace, the rights, and the site's configuration.

`kubectl delete -f` deletes all that the file holds, so it holds no namespace or account that the user named.
"""

from collections import defaultdict
from collections.abc import Iterable

import yaml

from nccl_sweep.components.kube.kinds import CONFIG_MAP, Object
from nccl_sweep.components.launch.rights import QUALIFY_RIGHTS, Right, required_rights
from nccl_sweep.components.model.config.credentials import split_secrets
from nccl_sweep.components.model.loading import preset_names
from nccl_sweep.components.runtime.pod import CONFIG_KEY, alerts_map

from .installation import KUBEFLOW_ACCOUNTS, Installation

_RBAC = "rbac.authorization.k8s.io"
# Kubeflow runs on Argo, whose executor reports each task's outputs in this way.
_ENGINE_RULES: list[Object] = [
    {"apiGroups": ["argoproj.io"], "resources": ["workflowtaskresults"], "verbs": ["create", "patch"]},
    # A parameter may name any site's configuration; Kubeflow's launcher reads its own settings from one too.
    {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]},
]


def install_objects(site: Installation) -> list[Object]:
    configs = [
        site.config.model_copy(update={"launcher": launcher, "profile": "standard"}) for launcher in site.launchers
    ]
    rights = [right for config in configs for right in required_rights(config)]
    own = f"{site.name}-{site.namespace}"  # so that two installations on one cluster keep apart
    objects: list[Object] = []
    if not site.named_worker_namespaces and site.namespace != site.own_namespace:
        labels = {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}} if needs_host_access(site) else {}
        objects.append({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": site.own_namespace, **labels}})
    if not site.service_account:
        objects.append({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": _metadata(site.name, site.namespace)})
    objects += _granted(site, f"{site.name}-steps", site.namespace, _steps_rules(site))
    for namespace in site.worker_namespaces:
        objects += _granted(site, f"{own}-workers", namespace, _rules(r for r in rights if not r.cluster_wide))
    objects += _granted(site, f"{own}-read", None, _rules(right for right in rights if right.cluster_wide))
    if site.config.notify.label_nodes:
        objects += _granted(site, f"{own}-label-nodes", None, _rules([Right("", "nodes", ("patch",))]))
    if site.config.qualify.enabled:
        objects += _granted(site, f"{own}-qualify-nodes", None, _rules(QUALIFY_RIGHTS))
    objects.append(CONFIG_MAP.make(_metadata(alerts_map(site.name), site.namespace)))
    if site.config_name not in preset_names():
        objects.append(_config_map(site))
    return objects


def _steps_rules(site: Installation) -> list[Object]:
    def named(resource: str, name: str, verb: str) -> Object:
        return {"apiGroups": [""], "resources": [resource], "resourceNames": [name], "verbs": [verb]}

    rules = [*_ENGINE_RULES, named("configmaps", alerts_map(site.name), "patch")]
    if site.engine == "argo":
        return rules
    # `plan` reads when its run was due, and `deadline` sets the run's deadline. Kubeflow's default accounts may.
    workflows = _rules([Right("argoproj.io", "workflows", ("get", "patch"))]) if site.service_account else []
    return [*rules, named("secrets", "mlpipeline-minio-artifact", "get"), *workflows]  # for uploading artifacts


def needs_host_access(site: Installation) -> bool:
    """Every fabric but TCP needs IPC_LOCK or host paths, which Pod Security's `baseline` refuses."""
    settings = site.config.kubernetes
    needs_host = site.config.fabric != "tcp" or settings.privileged or settings.host_network or settings.host_mounts
    return bool(needs_host) or any("hostPath" in volume for volume in settings.volumes)


def _rules(rights: Iterable[Right]) -> list[Object]:
    verbs: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for right in rights:
        verbs[right.group, right.resource].update(right.verbs)
    return [
        {"apiGroups": [group], "resources": [resource], "verbs": sorted(names)}
        for (group, resource), names in sorted(verbs.items())
    ]


def _granted(site: Installation, name: str, namespace: str | None, rules: list[Object]) -> list[Object]:
    kind = "Role" if namespace else "ClusterRole"
    # Kubeflow's accounts may already start a pod under any account of their namespace, so they gain no new reach.
    accounts = (
        [site.service_account] if site.service_account else [site.name, *KUBEFLOW_ACCOUNTS * (site.engine != "argo")]
    )
    role = {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": _metadata(name, namespace), "rules": rules}
    binding = {
        "apiVersion": f"{_RBAC}/v1",
        "kind": f"{kind}Binding",
        "metadata": _metadata(name, namespace),
        "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": site.namespace} for account in accounts],
    }
    return [role, binding]


def secret_name(site: Installation) -> str:
    """Of the Secret, in each workers' namespace, with the configuration's secrets. No file holds it."""
    return f"{site.config_name}-{site.namespace}-env"


def _config_map(site: Installation) -> Object:
    public, _ = split_secrets(site.config, secret_name(site))
    written = public.model_dump(mode="json", exclude_unset=True, exclude={"kubernetes": {"kubeconfig", "context"}})
    text = yaml.safe_dump(written, sort_keys=False, allow_unicode=True)
    return CONFIG_MAP.make(_metadata(site.config_name, site.namespace), data={CONFIG_KEY: text})


def _metadata(name: str, namespace: str | None) -> Object:
    return {"name": name, **({"namespace": namespace} if namespace else {})}
