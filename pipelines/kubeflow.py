"""The pipelines for Kubeflow, and each component on its own."""

import inspect
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from kfp import compiler, dsl, kubernetes

from nccl_sweep.components.kubeflow import components
from nccl_sweep.components.launch.manifests.template import DO_NOT_EVICT, USER_ID
from nccl_sweep.components.model.config.judging import CLAIM_MOUNT
from nccl_sweep.components.model.config.kubernetes import as_in_a_pod
from nccl_sweep.components.runtime import pod
from nccl_sweep.components.runtime.parameters import FIELDS, PIPELINE_PARAMETERS
from nccl_sweep.components.steps import ORDER, READS, WRITES

from . import installation as fixed
from .installation import Installation

Params = dict[str, Any]  # by field, the pipeline's parameter
Start = Callable[..., Any]  # a component's name and its inputs, to its task
# The first backends that know these settings. An earlier one does not just pass over them: 2.14 and 2.15 refuse a run
# with a security context, and before 2.17 a deadline for the whole run makes all the pods' settings unreadable.
_SECURITY_CONTEXT_SINCE, _RUN_DEADLINE_SINCE = (2, 16), (2, 17)
_INPUT_NAMES = {"plan": "plan", "record": "record_in"}
_LEAST_REQUESTS = ("10m", "128Mi")  # for the step that must start when others cannot


def pipeline(site: Installation, name: str) -> Any:
    """`name` is a key of ORDER."""
    by_name = components(site.image)

    defaults = site.defaults(name)

    def body(*values: Any) -> None:
        params = dict(zip(defaults, values, strict=True))

        def start(component: str, **inputs: Any) -> Any:
            task = _configured(by_name[component](**inputs), component, site)
            return task.set_container_image(params["steps_image"]) if site.image_is_parameter else task

        if name == "compare":
            start("deadline", deadline_s=site.deadline_s)
            start("compare", **{field: params[field] for field in PIPELINE_PARAMETERS[name]})
        else:
            _checks(site, name, params, start)

    # kfp reads a pipeline's parameters from the signature, and their descriptions from the docstring.
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(field, kind, default=value, annotation=str) for field, value in defaults.items()]
    body.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    described = "".join(f"\n    {field}: {FIELDS[field].description}" for field in defaults)
    account = f"{fixed.ACCOUNT_SENTENCE}{site.service_account}." if site.service_account else ""
    body.__doc__ = f"{fixed.DESCRIPTIONS[name]}{account}\n\nArgs:{described}"
    has_deadline = site.kfp_version >= _RUN_DEADLINE_SINCE
    settings = dsl.PipelineConfig(active_deadline_seconds=site.deadline_s) if has_deadline else None
    return dsl.pipeline(body, name=fixed.pipeline_name(site.name, name), pipeline_config=settings)


def _checks(site: Installation, name: str, params: Params, start: Start) -> None:
    run = {"run_id": dsl.PIPELINE_JOB_ID_PLACEHOLDER, "default_namespace": site.worker_namespaces[0]}
    for_cleanup = {field: params[field] for field in ("config", "cluster", "namespace")} | run
    with dsl.ExitHandler(start("cleanup", **for_cleanup), name="steps"):
        start("deadline", deadline_s=site.deadline_s, **for_cleanup)  # beside the others, any of which may stay Pending
        last = start("plan", pipeline=name, deadline_s=site.deadline_s, installation=site.name, **params, **run)
        files = {"plan": last.outputs["plan"]}
        with dsl.If(last.outputs["Output"] == True, name="candidates") if name == "qualify" else nullcontext():  # noqa: E712
            for step in ORDER[name][1:]:
                inputs = {_INPUT_NAMES[file]: files[file] for file in READS[step]}
                if step == "gate":  # two tasks, so that the API shows whether the run failed or was incomplete
                    for gate in ("completion_gate", "gate"):
                        last = start(gate, **inputs, fail_on=params["fail_on"]).after(last)
                else:
                    last = start(step, **inputs)
                    files |= {WRITES[step]: last.outputs[WRITES[step]]} if step in WRITES else {}


def _configured(task: Any, component: str, site: Installation) -> Any:
    # The switch at submission misses tasks inside an exit handler, and a cached check would be no check.
    task.set_caching_options(False)
    cpu, memory = _LEAST_REQUESTS if component == "deadline" else (fixed.CPU_REQUEST, fixed.MEMORY_REQUEST)
    task.set_cpu_request(cpu).set_memory_request(memory)
    task.set_memory_limit(fixed.MEMORY_LIMIT)
    kubernetes.set_timeout(task, site.task_deadline_s(component))
    for key, value in DO_NOT_EVICT.items():
        kubernetes.add_pod_annotation(task, key, value)
    for key, value in site.config.steps.labels.items():
        kubernetes.add_pod_label(task, key, value)
    for key, value in site.config.steps.node_selector.items():
        kubernetes.add_node_selector(task, key, value)
    for toleration in as_in_a_pod(site.config.steps.tolerations):
        kubernetes.add_toleration(task, toleration_seconds=toleration.pop("tolerationSeconds", None), **toleration)
    if site.kfp_version >= _SECURITY_CONTEXT_SINCE:  # otherwise the image's USER, which is the same, decides
        user = USER_ID
        kubernetes.set_security_context(task, run_as_user=user, run_as_group=user, run_as_non_root=True)
    if component in ("plan", "deadline"):
        label = "metadata.labels['workflows.argoproj.io/workflow']"
        kubernetes.use_field_path_as_env(task, pod.WORKFLOW_VARIABLE, label)
    if site.pull_secret:
        kubernetes.set_image_pull_secrets(task, [site.pull_secret])
    if component in fixed.USES_NOTIFY_SECRET:
        kubernetes.use_secret_as_volume(task, site.config.notify.secret, pod.NOTIFY_MOUNT, optional=True)
    history = site.config.history
    if component in fixed.USES_HISTORY and history.secret:
        kubernetes.use_secret_as_volume(task, history.secret, pod.HISTORY_MOUNT)
    if component in fixed.USES_HISTORY and history.volume_claim:
        kubernetes.mount_pvc(task, history.volume_claim, CLAIM_MOUNT)
    return task


def to_yaml(pipeline_or_component: Any) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "spec.yaml")
        compiler.Compiler().compile(pipeline_or_component, str(path))
        return path.read_text()
