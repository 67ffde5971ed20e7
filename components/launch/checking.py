"""Asking the API server whether a run could start, without creating anything."""

import copy
import dataclasses
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ..kube.api import CONCURRENCY, Api, ApiError
from ..kube.kinds import ACCESS_REVIEW, POD, Kind, Object, kind_of
from ..kube.nodes import group_nodes, select_nodes
from ..model.config import Config
from ..model.errors import CannotComplete, InputError
from ..model.plan import Plan
from .manifests.launchers import LAUNCHERS
from .manifests.launchers.trainjob import TRAIN_JOB
from .manifests.placement import hardware_of
from .manifests.queues import (
    GANG_SCHEDULERS,
    QUEUE_LABEL,
    WORKLOADS,
    is_held,
    kueue_labels,
    outside_its_group,
    run_policy,
)
from .manifests.render import example_launch, sweep_objects
from .manifests.spec import launch_name
from .manifests.template import preflight_template, worker_template
from .monitor.failures import refusal
from .monitor.lifetime import deadline_job
from .probing import is_gated, on_node, preflight_pod
from .rights import Right, required_rights


def check_cluster(api: Api, plan: Plan, sweeping: bool) -> None:
    """Raises with every obstacle that can be seen at once."""
    if plan.config.kubernetes.restricted is None and _enforces_restricted(api, plan.config):
        settings = plan.config.kubernetes.model_copy(update={"restricted": True})
        plan.config = plan.config.model_copy(update={"kubernetes": settings})
    config = plan.config
    obstacles = [*(_missing_kinds(api, config) if sweeping else ()), *_missing_rights(api, config)]
    trials = list(_trial_objects(api, plan, sweeping, whole=not obstacles))
    refusals = list(_dry_runs(api, trials, config))
    lines = "\n".join(dict.fromkeys([*obstacles, *map(_explained, refusals)]))
    if refusals and not obstacles and all(error.status in (400, 404, 422) for error in refusals):
        raise InputError(lines)
    if lines:
        raise CannotComplete(lines)
    _check_managed(api, trials, config)


def _enforces_restricted(api: Api, config: Config) -> bool:
    """Only then is the image's own user overridden, since its files and NCCL's NUMA calls may need root."""
    launch = example_launch(config, launch_name(), api.namespace)
    try:
        api.create(preflight_pod(launch, preflight_template(launch, False), 0), dry_run=True)
    except ApiError as error:
        return 'PodSecurity "restricted' in str(error)
    return False


def _missing_kinds(api: Api, config: Config) -> Iterator[str]:
    def absent(kinds: tuple[Kind, ...]) -> list[str]:
        return [f"{kind.name} ({kind.api_version})" for kind in kinds if not api.serves(kind)]

    chosen = LAUNCHERS[config.launcher]
    if lacking := absent(chosen.kinds):
        usable = [name for name, launcher in LAUNCHERS.items() if not absent(launcher.kinds)]
        yield (
            f"launcher: {config.launcher} needs {' and '.join(lacking)}, which this cluster does not have; install "
            f"{chosen.operator}, or choose from the launchers that it does have: {', '.join(usable)}"
        )
    if (scheduler := GANG_SCHEDULERS.get(config.kubernetes.gang_scheduler)) and (lacking := absent((scheduler.kind,))):
        yield f"kubernetes.gang_scheduler: this cluster has no {lacking[0]}; install the scheduler, or remove the key"
    if kueue_labels(config.kubernetes) and not any(map(api.serves, WORKLOADS)):
        yield "kubernetes.queue: this cluster has no Kueue; install it, set gang_scheduler: volcano, or remove the key"


def _missing_rights(api: Api, config: Config) -> Iterator[str]:
    def allowed(right: Right, verb: str) -> bool:
        resource, _, subresource = right.resource.partition("/")
        asked = {"group": right.group, "resource": resource, "subresource": subresource, "verb": verb}
        asked["namespace"] = "" if right.cluster_wide else api.namespace
        review = ACCESS_REVIEW.make({}, spec={"resourceAttributes": asked})
        return bool(api.request("POST", api.path(ACCESS_REVIEW), review)["status"]["allowed"])

    def denied(right: Right) -> str:
        verbs = ", ".join(verb for verb in right.verbs if not allowed(right, verb))
        place = "in the whole cluster" if right.cluster_wide else f"in the namespace {api.namespace}"
        return verbs and f"\n  {verbs} {right.resource}{'.' if right.group else ''}{right.group} {place}"

    option = " with qualify.enabled" if config.qualifies else ""
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        if lines := "".join(pool.map(denied, (right for right in required_rights(config) if not right.optional))):
            yield f"these permissions are missing; apply the rbac.yaml that `nccl-sweep compile` writes{option}:{lines}"


def _trial_objects(api: Api, plan: Plan, sweeping: bool, whole: bool) -> Iterator[Object]:
    """Pod Security judges only pods, so those are tried by themselves as well as in their workload."""
    config = plan.config
    launch = example_launch(config, launch_name(), api.namespace)
    mounts = config.kubernetes.host_mounts
    privileged = bool(config.kubernetes.preflight_privileged) and mounts is not False
    template = preflight_template(launch, bool(mounts) or privileged, privileged)
    yield preflight_pod(launch, template, 0, on_node(launch, "any-node", {}, is_gated(api, launch, template)))
    if not sweeping:
        return
    nodes = group_nodes(select_nodes(api, config), config)[0] if whole else []
    launch = dataclasses.replace(launch, size=min(launch.size, 2), hardware=hardware_of(nodes, config))
    worker = worker_template(launch, ["true"])
    yield POD.make(launch.metadata() | worker["metadata"], spec=worker["spec"])
    if whole:
        yield deadline_job(launch, 1)
        # A TrainJob's webhook wants its runtime to exist.
        yield from (obj for obj in sweep_objects(launch, plan.job_spec(min_nodes=1)) if kind_of(obj) != TRAIN_JOB)


def _dry_runs(api: Api, objects: Sequence[Object], config: Config) -> Iterator[ApiError]:
    codes = set()
    for obj in objects:
        try:
            _try(api, obj, config)
        except ApiError as error:
            if error.transient or error.status == 401:
                raise
            _check_operator_version(obj, error, config)
            # A quota that is full now may not be when the job's turn comes. One mistake is refused many times over.
            code = refusal(str(error)).code
            if "exceeded quota" not in str(error) and code != "permission-missing" and code not in codes:
                codes.add(code)
                yield error


def _try(api: Api, obj: Object, config: Config) -> Object:
    return api.create(outside_its_group(config.kubernetes, obj) if kind_of(obj) == POD else obj, dry_run=True)


def _check_operator_version(obj: Object, error: ApiError, config: Config) -> None:
    """A site's patch can bring an unknown field too, but only inside a pod's spec."""
    launcher = LAUNCHERS[config.launcher]
    unknown = re.findall(r'unknown field "([^"]*)"', str(error))
    in_pod = r"(ReplicaSpecs\.\w+|\.template\.spec)\.template\."
    if launcher.operator and kind_of(obj) in launcher.kinds and any(not re.search(in_pod, path) for path in unknown):
        raise CannotComplete(f"launcher: {config.launcher} needs {launcher.operator}; this cluster's says: {error}")


def _check_managed(api: Api, objects: Sequence[Object], config: Config) -> None:
    """Kueue's webhook holds back what it manages. Anything else would wait for ever, or run outside the queue."""
    queued = [obj for obj in objects if QUEUE_LABEL in obj["metadata"]["labels"]]
    with suppress(ApiError):  # the dry runs have judged those
        if queued and not is_held(_try(api, _unsuspended(queued[-1]), config)):
            raise InputError(
                f"kubernetes.queue: Kueue does not manage a {queued[-1]['kind']} in the namespace {api.namespace}; "
                "choose another launcher, or have the kind added to integrations.frameworks in Kueue's configuration"
            )


def _unsuspended(workload: Object) -> Object:
    running = copy.deepcopy(workload)
    run_policy(running).pop("suspend", None)
    return running


def _explained(error: ApiError) -> str:
    finding = refusal(str(error))
    if finding.code == "api-error":
        return f"kubernetes: the API server would refuse the run's objects: {error}; correct that setting"
    return f"{finding.message} {finding.fix}"
