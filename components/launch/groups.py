"""One group's sweep: choose among the nodes that passed, launch a job, and account for every node."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..core.hardware.fabrics import AUTO
from ..core.hardware.topology import NVLINK_LABEL, tier_labels
from ..core.protocol.job_spec import JobSpec
from ..core.protocol.updates import Update
from ..core.types.findings import Finding
from ..core.types.registry import new_finding
from ..core.types.software import Software
from ..kube.api import Api, ApiError
from ..kube.kinds import NODE, POD, PRIORITY_CLASS, TOPOLOGIES, Object
from ..kube.nodes import (
    HOSTNAME_LABEL,
    INSTANCE_TYPE_LABEL,
    ZONE_LABEL,
    Node,
    boundary_labels,
    devices,
    group_nodes,
    missing_nodes,
    most_offered,
    select_nodes,
    short_of_devices,
    tolerations,
    why_unreachable,
)
from ..model.config import Config
from ..model.plan import Plan
from ..model.record import Record
from .manifests.claims import claimed_devices
from .manifests.placement import among, hardware_of, non_preempting_class, on_new_nodes
from .manifests.render import sweep_objects
from .manifests.spec import Launch, launch_name
from .manifests.template import image, worker_template
from .monitor.evidence import objects_evidence
from .monitor.failures import failure
from .monitor.follow import Follower
from .monitor.lifetime import Lifetime, lifetime
from .monitor.scheduling import Smaller

Tell = Callable[[Update], None]


def sweep_group(api: Api, plan: Plan, group: Record, tell: Tell) -> None:
    plan = with_fabric(plan, group.site.fabric)
    config = plan.config
    present = {node.name: node for node in select_nodes(api, config)}
    members = [present[name] for name in group.selected_nodes if name in present]
    tell(Update(findings=missing_nodes(group.selected_nodes, present)))
    alike = group_nodes(members, config)[0]
    launch = dataclasses.replace(group_launch(api, plan, alike, tell), tolerations=tolerations(config, members))
    candidates = usable_nodes(launch, alike, group, tell)
    if len(candidates) >= launch.minimum:
        launch = among(launch, candidates, plan.last_swept)
    elif len(present) < launch.minimum and not config.kubernetes.node_names and len(members) == len(present):
        launch = on_new_nodes(
            launch, _shared_labels(api, config), [node.name for node in members if node not in candidates]
        )
    else:
        counts = f"{len(candidates)} of the {len(group.selected_nodes)} selected can be swept"
        tell(Update(findings=[failure("no-capacity", f"{counts}, and nodes.min is {launch.minimum}")]))
        return
    _sweep(api, plan, launch, candidates, group, tell)


def group_launch(api: Api, plan: Plan, nodes: Sequence[Node], tell: Tell) -> Launch:
    """For nodes like these. Its size, placement and tolerations are still to be chosen."""
    config = plan.config
    launch = Launch(
        config=config,
        run_id=plan.run_id,
        namespace=api.namespace,
        minimum=config.nodes.min,
        hardware=hardware_of(nodes, config),
        priority_class=config.kubernetes.priority_class or non_preempting_class(list(api.items(PRIORITY_CLASS))),
    )
    tell(Update(software=Software(image=image(launch))))  # the default one goes with the fabric
    return launch


def _shared_labels(api: Api, config: Config) -> list[str]:
    """A node that lacks a label could never be chosen, and an autoscaler knows nothing of labels that come later."""
    standard = [
        label for label in (INSTANCE_TYPE_LABEL, ZONE_LABEL) if next(api.items(NODE, labelSelector=label), None)
    ]
    chosen = set(config.kubernetes.group_by) - {INSTANCE_TYPE_LABEL, ZONE_LABEL}
    return [label for label in boundary_labels(config) if label in standard or label in chosen]


def with_fabric(plan: Plan, found: str | None) -> Plan:
    """The workers get the fabric that preflight found. If it found none, they look for themselves."""
    config = plan.config
    on_cpus = config.sweep.backend == "gloo" or config.kubernetes.gpus_per_node == 0
    if config.fabric != AUTO or (found in (None, "tcp") and not on_cpus):
        return plan
    return plan.model_copy(update={"config": config.model_copy(update={"fabric": "tcp" if on_cpus else found})})


def usable_nodes(
    launch: Launch, members: Sequence[Node], group: Record, tell: Tell, unchecked: Sequence[Node] = ()
) -> list[Node]:
    """Those that were checked or need no preflight, have no failing finding, and can still take a worker."""
    container = worker_template(launch, [])["spec"]["containers"][0]
    wanted, best = (
        devices(container.get("resources", {}).get("limits", {})) | claimed_devices(launch),
        most_offered(members),
    )
    obstacles = [why_unreachable(node, launch.config) or short_of_devices(node, wanted, best) for node in members]
    tell(Update(findings=[finding for finding in obstacles if finding]))
    passed = {facts.node for facts in group.facts} - {f.node for f in group.findings if f.status == "fail"}
    passed |= {node.name for node in unchecked}
    return [node for node, obstacle in zip(members, obstacles, strict=True) if node.name in passed and not obstacle]


def run_job(
    api: Api,
    plan: Plan,
    launch: Launch,
    candidates: Sequence[Node],
    tell: Tell,
    qualify: Mapping[str, Any] | None = None,
) -> tuple[Follower, str]:
    """Follow the job to its end, and a smaller one if it cannot start. Also gives why pods were without a node."""
    tiers = _tier_labels(api, candidates, plan.config)
    told = (INSTANCE_TYPE_LABEL, NVLINK_LABEL, *tiers)
    labels = {node.name: {label: node.labels[label] for label in told if label in node.labels} for node in candidates}
    job_spec = dataclasses.replace(plan.job_spec(launch.minimum, labels), tier_labels=tiers)
    if job_spec.qualify:
        job_spec = dataclasses.replace(job_spec, qualify=dataclasses.replace(job_spec.qualify, **qualify or {}))
    if not launch.hardware.gpus and job_spec.grid.backend == "auto" and job_spec.grid.engine in ("auto", "torch"):
        # `gpus_per_node: 0` asks for CPUs. Any GPU that such a pod can see belongs to somebody else.
        job_spec = dataclasses.replace(job_spec, grid=dataclasses.replace(job_spec.grid, backend="gloo"))
    if launch.needs_new_nodes:  # which arrive minutes apart
        job_spec = dataclasses.replace(
            job_spec, join_timeout_s=max(job_spec.join_timeout_s, launch.settings.waits.queue_s)
        )
    launch, reason = dataclasses.replace(launch, name=launch_name()), ""
    while True:
        follower = Follower(api, launch, tell)
        smaller = _launch(api, launch, job_spec, follower, tell)
        reason = follower.admission.reason() or reason
        if not smaller:
            return follower, reason
        launch = dataclasses.replace(launch, name=launch_name(), size=smaller.size)


def _sweep(api: Api, plan: Plan, launch: Launch, candidates: Sequence[Node], group: Record, tell: Tell) -> None:
    (follower, reason), asked = run_job(api, plan, launch, candidates, tell), launch.size
    swept = [node for name in group.nodes if (node := follower.state.nodes.get(name))]
    describe_site(group, swept, plan.config)
    placed = {pod.node for pod in follower.state.pods.values() if pod.is_worker and pod.started_at}
    if group.nodes and len(placed) < asked:
        tell(
            Update(
                findings=_not_placed([n.name for n in candidates if n.name not in placed], asked - len(placed), reason)
            )
        )
    note_unused_gpus(plan, launch, group, tell)


def note_unused_gpus(plan: Plan, launch: Launch, group: Record, tell: Tell) -> None:
    if group.backend == "gloo" and launch.hardware.gpus and plan.config.sweep.backend == "auto":
        said = any(finding.code == "gpu-unused" for finding in group.findings)  # by agents that could see the GPUs
        tell(Update(findings=[] if said else plan.policy().apply([_gpus_unused(launch)])))


def _launch(api: Api, launch: Launch, job_spec: JobSpec, follower: Follower, tell: Tell) -> Smaller | None:
    objects = sweep_objects(launch, job_spec)
    smaller = None
    limit_s = launch.deadline_s + launch.settings.waits.queue_s  # a queue may take a workload that named none
    try:
        with lifetime(api, launch, limit_s, lambda finding: tell(Update(findings=[finding]))) as life:
            _create(life, objects, follower)
            smaller = follower.run(life.end_within)
    finally:
        if not smaller:
            tell(Update(evidence=[objects_evidence(objects, launch.config)]))
    return smaller


def _create(life: Lifetime, objects: Sequence[Object], follower: Follower) -> None:
    for obj in objects:
        try:
            life.create(obj)
        except ApiError as error:
            if obj["kind"] != POD.name or "exceeded quota" not in str(error):
                raise
            follower.state.refusal = str(error)  # as under a controller, the pods so far may be enough
            return


def _tier_labels(api: Api, nodes: Sequence[Node], config: Config) -> list[str]:
    if config.search.topology_label or config.search.groups:
        return [config.search.topology_label] if config.search.topology_label else []
    levels = [
        [level["nodeLabel"] for level in reversed(topology["spec"]["levels"]) if level["nodeLabel"] != HOSTNAME_LABEL]
        for kind in TOPOLOGIES
        for topology in api.items_if_any(kind)
    ]
    return tier_labels([node.labels for node in nodes], levels)


def describe_site(group: Record, nodes: Sequence[Node], config: Config) -> None:
    if not nodes:
        return
    site, labels = group.site, nodes[0].labels
    site.machine_type = labels.get(INSTANCE_TYPE_LABEL) or site.machine_type
    site.zone = labels.get(ZONE_LABEL)
    spans = {
        label: _values(nodes, label) for label in (*config.kubernetes.group_by, config.search.topology_label) if label
    }
    site.topology |= {label: values for label, values in spans.items() if values}


def _values(nodes: Sequence[Node], label: str) -> list[str]:
    return sorted({node.labels[label] for node in nodes if label in node.labels})


def _not_placed(nodes: Sequence[str], pods: int, reason: str) -> list[Finding]:
    """Which nodes were busy is known only if every candidate was asked for."""
    if len(nodes) == pods:
        message = f"It was checked but not swept: no pod could be placed on it. {reason}".strip()
        return [new_finding("node-busy", message, node=node) for node in nodes]
    message = f"The job is {pods} short of nodes.max, for lack of free nodes. {reason}".strip()
    return [new_finding("node-busy", message)]


def _gpus_unused(launch: Launch) -> Finding:
    message = (
        f"Each pod was given {launch.hardware.gpus} of {launch.settings.gpu_resource}, but the ranks saw no GPU. "
        "The sweep ran on CPUs through gloo, and says nothing about the GPUs or NCCL."
    )
    fix = "Use an image with NCCL, and check the container runtime. For CPUs, set sweep.backend: gloo."
    return new_finding("gpu-unused", message, fix=fix)
