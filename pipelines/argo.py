"""The pipelines as Argo WorkflowTemplates, and the Workflow and CronWorkflow that start one."""

import json
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from hera.workflows import DAG, Artifact, Container, CronWorkflow, NoneArchiveStrategy, Task, Workflow, WorkflowTemplate
from hera.workflows import models as m

from nccl_sweep.components.kube.kinds import Object
from nccl_sweep.components.launch.manifests.template import DO_NOT_EVICT, NO_CAPABILITIES, NOT_ROOT
from nccl_sweep.components.model.config.judging import CLAIM_MOUNT
from nccl_sweep.components.model.config.kubernetes import as_in_a_pod
from nccl_sweep.components.runtime import pod
from nccl_sweep.components.runtime.argo_task import COMPARISON_FILES, IDLE, INPUTS, OUTPUTS, PLAN, RECORD, REPORT_FILES
from nccl_sweep.components.runtime.parameters import FAIL_ON, FIELDS, PIPELINE_PARAMETERS
from nccl_sweep.components.steps import ORDER, READS, WRITES

from . import installation as fixed
from .installation import Installation

_FILES = {"plan": PLAN, "record": RECORD}
# By task, its artifacts and their files.
_READS = {step: {name: _FILES[name] for name in names} for step, names in READS.items()}
_WRITES = {step: {name: _FILES[name]} for step, name in WRITES.items()}
_WRITES |= {"report": REPORT_FILES, "compare": COMPARISON_FILES}
# Pod Security judges Argo's own containers too.
_EXECUTOR_PATCH = {
    kind: [{"name": name, "securityContext": NO_CAPABILITIES}]
    for kind, name in (("initContainers", "init"), ("containers", "wait"))
}


def workflow_template(site: Installation, name: str) -> Object:
    """`name` is a key of ORDER."""
    on_exit = () if name == "compare" else ("cleanup",)
    title, steps = fixed.pipeline_name(site.name, name), site.config.steps
    parameters = [
        m.Parameter(
            name=field,
            value=value,
            description=FIELDS[field].description,
            enum=list(FAIL_ON) if field == "fail_on" else None,
        )
        for field, value in site.defaults(name).items()
    ]
    template = WorkflowTemplate(
        name=title,
        namespace=site.namespace,
        annotations={"workflows.argoproj.io/description": fixed.DESCRIPTIONS[name]},
        entrypoint="main",
        on_exit=on_exit[0] if on_exit else None,
        arguments=m.Arguments(parameters=parameters),
        templates=[
            _dag(ORDER[name], name == "qualify"),
            *(_container(site, name, task) for task in (*ORDER[name], *on_exit)),
        ],
        service_account_name=site.service_account or site.name,
        image_pull_secrets=[site.pull_secret] if site.pull_secret else None,
        active_deadline_seconds=site.deadline_s,
        # Two sweeps at once share the fabric. Unlike a schedule's own policy, this covers runs started by hand.
        synchronization=m.Synchronization(mutexes=[m.Mutex(name=title)]) if "sweep" in ORDER[name] else None,
        pod_metadata=m.Metadata(labels={"sidecar.istio.io/inject": "false"} | steps.labels, annotations=DO_NOT_EVICT),
        node_selector=steps.node_selector or None,
        tolerations=list(map(m.Toleration.model_validate, as_in_a_pod(steps.tolerations))) or None,
        security_context=m.PodSecurityContext.model_validate(NOT_ROOT),
        pod_spec_patch=json.dumps(_EXECUTOR_PATCH),
        volumes=list(
            {volume.name: volume for task in (*ORDER[name], *on_exit) for volume, _ in _mounts(site, task)}.values()
        ),
    )
    return dict(template.to_dict())


def workflow(template: str, namespace: str, params: Mapping[str, str]) -> Object:
    return dict(Workflow(generate_name=f"{template}-", **_started(template, namespace, params)).to_dict())


def cron_workflow(
    template: str, namespace: str, params: Mapping[str, str], schedule: str, cron: str, timezone: str
) -> Object:
    recurring = CronWorkflow(
        name=schedule,
        schedules=[cron],
        timezone=timezone,
        concurrency_policy="Forbid",
        starting_deadline_seconds=0,  # a start that was missed is not made up for
        # A report is reached through its Workflow, and the defaults keep only three good ones and one bad.
        successful_jobs_history_limit=14,
        failed_jobs_history_limit=14,
        **_started(template, namespace, params),
    )
    return dict(recurring.to_dict())


def _started(template: str, namespace: str, params: Mapping[str, str]) -> dict[str, Any]:
    """The account is the template's: under `templateReferencing`, Argo refuses a Workflow that names one."""
    parameters = [m.Parameter(name=field, value=value) for field, value in params.items()]
    return {
        "namespace": namespace,
        "workflow_template_ref": m.WorkflowTemplateRef(name=template),
        "arguments": m.Arguments(parameters=parameters) if parameters else None,
    }


def _dag(order: tuple[str, ...], may_be_idle: bool) -> DAG:
    """A chain, in which each task reads the latest artifact of each name."""
    tasks, writers = [], dict[str, str]()
    for before, task in pairwise((None, *order)):
        assert task
        artifacts = [
            Artifact(name=name, from_=f"{{{{tasks.{writers[name]}.outputs.artifacts.{name}}}}}")
            for name in _READS.get(task, {})
        ]
        when = f"{{{{tasks.plan.outputs.parameters.{IDLE}}}}} == false" if may_be_idle and before == "plan" else None
        depends = before and f"{before}.Succeeded"  # so that what follows a skipped task is left out too
        tasks.append(Task(name=task, template=task, depends=depends, when=when, arguments=[*artifacts] or None))
        writers |= dict.fromkeys(_WRITES.get(task, {}), task)
    return DAG(name="main", tasks=[*tasks])


def _container(site: Installation, pipeline: str, task: str) -> Container:
    # By default only the executor's user may read an input, and that need not be the step's.
    inputs = [Artifact(name=name, path=str(INPUTS / file), mode=0o644) for name, file in _READS.get(task, {}).items()]
    outputs: list[Any] = [
        # The viewer shows only what is not archived.
        Artifact(
            name=name,
            path=str(OUTPUTS / file),
            archive=NoneArchiveStrategy(),
            optional=(task == "report" and name != "record") or None,
        )
        for name, file in _WRITES.get(task, {}).items()
    ]
    if (pipeline, task) == ("qualify", "plan"):
        outputs.append(m.Parameter(name=IDLE, value_from=m.ValueFrom(path=str(OUTPUTS / IDLE), default="false")))
    if task == "report":
        outputs.append(
            m.Parameter(name="verdict", global_name="verdict", value_from=m.ValueFrom(path=f"{OUTPUTS}/verdict"))
        )
    return Container(
        name=task,
        image="{{workflow.parameters.steps_image}}" if site.image_is_parameter else site.image,
        command=["python3", "-m", "nccl_sweep.components.runtime.argo_task", task],
        args=[f"{name}={value}" for name, value in _arguments(site, pipeline, task).items()] or None,
        inputs=[*inputs] or None,
        outputs=outputs or None,
        volume_mounts=[m.VolumeMount(name=volume.name, mount_path=path) for volume, path in _mounts(site, task)],
        active_deadline_seconds=site.task_deadline_s(task),
        resources=m.ResourceRequirements.model_validate(
            {
                "requests": {"cpu": fixed.CPU_REQUEST, "memory": fixed.MEMORY_REQUEST},
                "limits": {"memory": fixed.MEMORY_LIMIT},
            }
        ),
        security_context=m.SecurityContext.model_validate(NO_CAPABILITIES | {"readOnlyRootFilesystem": True}),
    )


def _arguments(site: Installation, pipeline: str, task: str) -> dict[str, object]:
    def params(*fields: str) -> dict[str, object]:
        return {field: f"{{{{workflow.parameters.{field}}}}}" for field in fields}

    run = {"run_id": "{{workflow.name}}", "default_namespace": site.worker_namespaces[0]}
    return {
        "plan": {
            **params(*site.defaults(pipeline)),
            **run,
            "pipeline": pipeline,
            "deadline_s": site.deadline_s,
            "installation": site.name,
        },
        "gate": params("fail_on"),
        "cleanup": {**params("config", "cluster", "namespace"), **run},
        "compare": params(*PIPELINE_PARAMETERS[pipeline]),
    }.get(task, {})


def _mounts(site: Installation, task: str) -> list[tuple[m.Volume, str]]:
    history = site.config.history
    writable = {"out": str(OUTPUTS), "tmp": "/tmp"}  # the root is read-only
    mounts = [(m.Volume(name=name, empty_dir=m.EmptyDirVolumeSource()), path) for name, path in writable.items()]
    if task in fixed.USES_NOTIFY_SECRET:
        secret = m.SecretVolumeSource(secret_name=site.config.notify.secret, optional=True)
        mounts.append((m.Volume(name="notify", secret=secret), pod.NOTIFY_MOUNT))
    if task in fixed.USES_HISTORY and history.secret:
        secret = m.SecretVolumeSource(secret_name=history.secret)
        mounts.append((m.Volume(name="history-secret", secret=secret), pod.HISTORY_MOUNT))
    if task in fixed.USES_HISTORY and history.volume_claim:
        claim = m.PersistentVolumeClaimVolumeSource(claim_name=history.volume_claim)
        mounts.append((m.Volume(name="history", persistent_volume_claim=claim), CLAIM_MOUNT))
    return mounts
