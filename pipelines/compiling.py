"""From an installation to the files that `compile` writes."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import yaml

from nccl_sweep.components import __version__
from nccl_sweep.components.kube.kinds import Object
from nccl_sweep.components.kubeflow import components
from nccl_sweep.components.model.config import LauncherName
from nccl_sweep.components.model.config.kubernetes import Image, Name, Namespace
from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.files import write_text
from nccl_sweep.components.model.loading import load_config, preset_names
from nccl_sweep.components.runtime.parameters import DEFAULT_INSTALLATION, check_for_pods
from nccl_sweep.components.steps import ORDER

from . import argo, kubeflow
from .installation import OLDEST_KFP, Installation, checked_option, file_name, pipeline_name
from .rbac import install_objects

_LEAST_DEFAULT_DEADLINE_S = 6 * 3600
_OUR_NAMES = r"(argo|argo-cron|kubeflow)(-preflight|-qualify|-compare)?\.yaml|kustomization\.yaml|components/.*"
_MARK = "# Written by `nccl-sweep compile`, which replaces or removes this file.\n"


def installation(
    source: str,
    overrides: Sequence[str] = (),
    *,
    image: str | None = None,
    pull_secret: str | None = None,
    namespace: str = "kubeflow",
    service_account: str | None = None,
    worker_namespaces: Sequence[str] = (),
    launchers: Sequence[str] = (),
    deadline_s: int | None = None,
    kfp_version: str | None = None,
    name: str | None = None,
    engine: str | None = None,
) -> Installation:
    """The configuration's own launcher and namespace are always allowed, so that the parameters' defaults work."""
    config = load_config(source, overrides)
    if config.on_kubernetes:  # `local` is for kfp.local
        check_for_pods(config)
    if name is not None and not re.fullmatch(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?", name):
        raise InputError(f'--name "{name}": is not a name; use up to 40 of a to z, 0 to 9 and `-`, with a letter first')
    if engine == "kubeflow" and "." in f"{config.history.secret}{config.history.volume_claim}":
        raise InputError("history: Kubeflow cannot mount a claim or a Secret with a dot in its name; use another")
    choices = [name for name in get_args(LauncherName) if name != "local"]
    for launcher in launchers:
        if launcher not in choices:
            raise InputError(
                f'--launcher "{launcher}": is not a launcher for a cluster; choose from {", ".join(choices)}'
            )
    allowed = [name for name in (config.launcher, *launchers) if name != "local"] or ["job"]
    workers = [checked_option("--worker-namespace", name, Namespace) for name in worker_namespaces]
    workers += [config.kubernetes.namespace] if config.kubernetes.namespace else []
    waits = config.kubernetes.waits
    # A run may wait for its turn, and then for a queue.
    limits_s = math.ceil(2 * waits.queue_s + 2 * waits.start_s + config.timeouts.run_s) + 3600
    return Installation(
        config=config,
        name=name or DEFAULT_INSTALLATION,
        engine=engine,
        config_name=f"{name}-config" if name else _config_name(source, overrides),
        image=checked_option("--image", image or f"localhost/nccl-sweep:{__version__}", Image),
        image_is_parameter=not image,
        pull_secret=pull_secret and checked_option("--pull-secret", pull_secret, Name),
        namespace=checked_option("--namespace", namespace, Namespace),
        service_account=None if service_account is None else checked_option("--service-account", service_account, Name),
        named_worker_namespaces=tuple(dict.fromkeys(workers)),
        launchers=tuple(dict.fromkeys(allowed)),
        deadline_s=deadline_s or max(_LEAST_DEFAULT_DEADLINE_S, limits_s),
        kfp_version=OLDEST_KFP if kfp_version is None else _kfp_version(kfp_version),
    )


def compiled_files(site: Installation, cron: str | None = None, qualify_cron: str | None = None) -> dict[str, str]:
    """By path within the output folder. The schedules have been checked."""
    files = {"rbac.yaml": to_yaml(*install_objects(site))}
    if site.engine != "kubeflow":
        files |= {file_name("argo", name): to_yaml(argo.workflow_template(site, name)) for name in ORDER}
        for name, schedule in (("sweep", cron), ("qualify", qualify_cron)):
            if schedule:
                files[file_name("argo-cron", name)] = to_yaml(cron_workflow(site, name, schedule))
    if site.engine:
        kustomization: Object = {
            "apiVersion": "kustomize.config.k8s.io/v1beta1",
            "kind": "Kustomization",
            "resources": [*files],
        }
        # Argo leaves a schedule alone for 20 minutes if its template did not exist yet.
        files["kustomization.yaml"] = to_yaml(kustomization | {"sortOptions": {"order": "fifo"}})
    if site.engine != "argo":
        files |= {file_name("kubeflow", name): kubeflow.to_yaml(kubeflow.pipeline(site, name)) for name in ORDER}
        for name, component in components(site.image).items():
            files[f"components/{name.replace('_', '-')}.yaml"] = kubeflow.to_yaml(component)
    return {name: text + _MARK for name, text in files.items()}  # at the end, since kfp reads the first comments


def cron_workflow(site: Installation, pipeline: str, cron: str, timezone: str = "UTC") -> Object:
    name = pipeline_name(site.name, pipeline)
    return argo.cron_workflow(name, site.namespace, {}, name, cron, timezone)


def write_files(files: dict[str, str], out: Path) -> None:
    """And remove those of an earlier `compile` that this one does not write."""
    present = [path for path in (*out.glob("*.yaml"), *out.glob("components/*.yaml")) if path.is_file()]
    ours = {str(path.relative_to(out)) for path in present if path.read_bytes().endswith(_MARK.encode())}
    for name in files.keys() - ours:
        # Files that an earlier release wrote have no mark.
        if out / name in present and (name == "kustomization.yaml" or b"nccl-sweep" not in (out / name).read_bytes()):
            raise InputError(f"{out / name}: was not written by `compile`; give it a folder of its own")
    for name, text in files.items():
        write_text(out / name, text)
    for name in ours - files.keys():
        if re.fullmatch(_OUR_NAMES, name):  # and not the user's copy of one
            (out / name).unlink()


def _kfp_version(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"v?([0-9]{1,3})\.([0-9]{1,3})(\..+)?", text.strip())
    if not match or (found := (int(match[1]), int(match[2]))) < OLDEST_KFP:
        raise InputError(
            f'--kfp-version "{text}": is not a Kubeflow Pipelines backend of 2.5 or later; write one such as 2.17, '
            "which is the tag of the ml-pipeline Deployment's image"
        )
    return found


def _config_name(source: str, overrides: Sequence[str]) -> str:
    if source in preset_names() and not overrides and not Path(source).is_file():
        return source
    stem = re.sub(r"[^a-z0-9]+", "-", Path(source).name.partition(".")[0].lower())[:50].strip("-")
    return f"nccl-sweep-{stem or 'site'}"


class _Dumper(yaml.SafeDumper):
    """Writes for people to read: no anchors, and a file within a file as a block."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def to_yaml(*objects: Object) -> str:
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
