"""The permissions that a run needs, and no more."""

from dataclasses import dataclass

from ..kube.kinds import (
    CLAIM_TEMPLATE,
    COMPUTE_DOMAIN,
    CONFIG_MAP,
    DEVICE_CLASS,
    EVENT,
    JOB,
    NETWORK_POLICY,
    NODE,
    POD,
    PRIORITY_CLASS,
    RESOURCE_SLICE,
    SECRET,
    SERVICE,
    TOPOLOGIES,
    Kind,
)
from ..model.config import Config
from .manifests.launchers import LAUNCHERS
from .manifests.queues import GANG_SCHEDULERS, WORKLOADS


@dataclass(frozen=True)
class Right:
    group: str  # "" is the core group
    resource: str
    verbs: tuple[str, ...]
    cluster_wide: bool = False  # otherwise in the workers' namespace
    optional: bool = False  # a run works without it, and says less


# A node's Events are in the namespace `default`.
QUALIFY_RIGHTS = [
    Right("", "nodes", ("get", "patch"), cluster_wide=True),
    Right("", "nodes/status", ("patch",), cluster_wide=True),
    Right("", "events", ("create",), cluster_wide=True),
]


def created_kinds(config: Config) -> list[Kind]:
    """Owners before what they own, which is the order in which to delete them. Under `local`, those of any launcher.

    Every launch has a Job, which holds its deadline. It owns the launch's Secret, so that needs no right to delete.
    """
    anything = not config.on_kubernetes
    kinds = [kind for name, spec in LAUNCHERS.items() if anything or name == config.launcher for kind in spec.kinds]
    kinds += [s.kind for name, s in GANG_SCHEDULERS.items() if anything or name == config.kubernetes.gang_scheduler]
    owned = [SERVICE, CONFIG_MAP, POD]
    owners = dict.fromkeys(kind for kind in (*kinds, JOB) if kind not in owned)
    return [*owners, *(kind for kind in owned if kind != SERVICE or kind in kinds)]


def required_rights(config: Config) -> list[Right]:
    """For check, preflight, sweep and cleanup together. The `local` launcher needs none."""
    if not config.on_kubernetes:
        return []
    verbs = {kind: ["create", "list", "delete"] for kind in created_kinds(config)}
    verbs[JOB].append("patch")
    verbs |= {kind: ["create"] for kind in (SECRET, *[NETWORK_POLICY] * config.kubernetes.network_policy)}
    verbs[LAUNCHERS[config.launcher].kinds[0]].append("watch")
    verbs |= {POD: ["create", "list", "watch", "deletecollection"], EVENT: ["list", "watch"], NODE: ["list", "watch"]}
    if not config.kubernetes.priority_class or config.qualifies or config.qualify.enabled:
        verbs[PRIORITY_CLASS] = ["list"]
    rights = [Right(kind.group, kind.plural, tuple(names), not kind.namespaced) for kind, names in verbs.items()]
    # Whatever the configuration says: Kueue's default queue takes workloads that name none.
    queued = Right(WORKLOADS[0].group, WORKLOADS[0].plural, ("list", "watch"), optional=True)
    # Only some clusters have these. What a run creates of them belongs to its Job, and goes with that.
    listed = [Right(k.group, k.plural, ("list",), True, True) for k in (RESOURCE_SLICE, DEVICE_CLASS, TOPOLOGIES[0])]
    made = [Right(kind.group, kind.plural, ("create",), optional=True) for kind in (CLAIM_TEMPLATE, COMPUTE_DOMAIN)]
    return [*rights, Right("", "pods/log", ("get",)), queued, *listed, *made, *QUALIFY_RIGHTS * config.qualifies]
