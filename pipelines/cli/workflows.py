"""Commands for Kubeflow and Argo."""

import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nccl_sweep.components.model.errors import CannotComplete, InputError

from .kubernetes import offer_secrets
from .options import ConfigArgument, PrintSecretsOption, SetOption

if TYPE_CHECKING:
    from ..launching import Engine, Launch, Outcome

commands = typer.Typer()


class EngineName(StrEnum):
    kubeflow = "kubeflow"
    argo = "argo"


class PipelineName(StrEnum):
    sweep = "sweep"
    preflight = "preflight"
    qualify = "qualify"
    compare = "compare"


_CRON_HELP = 'Five fields, such as "0 2 * * *".'
NameArgument = Annotated[
    str | None,
    typer.Argument(metavar="[CONFIG]", help="A preset or a ConfigMap's name. By default what was compiled."),
]
EngineOption = Annotated[EngineName, typer.Option("--engine", help="Where to run.")]
PipelineOption = Annotated[PipelineName, typer.Option(help="Which pipeline.")]
ParamOption = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="One pipeline parameter.")]
CompiledOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Send the pipeline from what `compile` wrote. By default the server has it."),
]


@dataclass(frozen=True, kw_only=True)
class _Target:
    """The options that say which server to ask, and as whom."""

    namespace: Annotated[str | None, typer.Option(help="Where the pipeline runs, as given to `compile`.")] = None
    installation: Annotated[
        str, typer.Option(metavar="NAME", help="The name given to `compile`, or Helm's release.")
    ] = "nccl-sweep"
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="Kubeflow Pipelines' API, or for Argo the Kubernetes API server.")
    ] = None
    kubeconfig: Annotated[Path | None, typer.Option(metavar="FILE", help="For Argo. No default one is used.")] = None
    context: Annotated[str | None, typer.Option(help="Of the kubeconfig.")] = None
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A bearer token. Or set NCCL_SWEEP_TOKEN.")
    ] = None
    ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The authority of the endpoint's certificate.")
    ] = None


def _with_target(command: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of options, so it is shown the fields of _Target in place of the parameter `target`."""
    own = [parameter for parameter in signature(command).parameters.values() if parameter.name != "target"]
    shared = signature(_Target).parameters

    @wraps(command)
    def gathering(**options: Any) -> None:
        target = _Target(**{name: options.pop(name) for name in shared})
        command(**options, target=target)

    gathering.__dict__["__signature__"] = Signature([*own, *shared.values()])
    return gathering


@commands.command("compile")
def compile_pipelines(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the files.")],
    config: ConfigArgument = "auto-job",
    overrides: SetOption = None,
    engine: Annotated[
        EngineName | None, typer.Option(help="Write only this engine's files, and a kustomization.yaml.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The start of all its objects' names, so that several can be installed.")
    ] = None,
    image: Annotated[str | None, typer.Option(help="The steps' image, built from containers/.")] = None,
    pull_secret: Annotated[str | None, typer.Option(help="The Secret with which to pull that image.")] = None,
    namespace: Annotated[str, typer.Option(help="Where the pipeline's own pods run.")] = "kubeflow",
    service_account: Annotated[
        str | None, typer.Option(metavar="NAME", help="Give the permissions to this existing account alone.")
    ] = None,
    worker_namespace: Annotated[
        list[str] | None,
        typer.Option(help="Allow workers in this existing namespace. By default CONFIG's, or a new one, nccl-sweep."),
    ] = None,
    launcher: Annotated[list[str] | None, typer.Option(help="Allow this launcher besides CONFIG's.")] = None,
    deadline_s: Annotated[
        int | None, typer.Option(min=60, max=90 * 86400, help="The limit for a whole run. By default 6 hours or more.")
    ] = None,
    kfp_version: Annotated[
        str | None,
        typer.Option(metavar="X.Y", help="Your Kubeflow Pipelines backend's. By default the files suit 2.5 and later."),
    ] = None,
    cron: Annotated[str | None, typer.Option(metavar="EXPR", help=f"Also write argo-cron.yaml. {_CRON_HELP}")] = None,
    qualify_cron: Annotated[str | None, typer.Option(metavar="EXPR", help="The same for qualifying nodes.")] = None,
    print_secrets: PrintSecretsOption = False,
) -> None:
    """Write the pipelines for Kubeflow and Argo, and the file that installs their permissions."""

    from ..cron import five_fields

    cron, qualify_cron = (None if schedule is None else five_fields(schedule) for schedule in (cron, qualify_cron))
    if engine == "kubeflow" and (cron or qualify_cron):
        raise InputError("--cron: is for Argo; on Kubeflow, use `nccl-sweep schedule`")
    overrides = [*(overrides or []), *["qualify.enabled=true"] * bool(qualify_cron)]
    from ..compiling import compiled_files, installation, write_files
    from ..rbac import needs_host_access, secret_name

    site = installation(
        config, overrides, name=name, engine=engine and engine.value,
        image=image, pull_secret=pull_secret, namespace=namespace,
        worker_namespaces=worker_namespace or (), launchers=launcher or (), deadline_s=deadline_s,
        kfp_version=kfp_version, service_account=service_account,
    )  # fmt: skip
    if offer_secrets(site.config, secret_name(site), site.worker_namespaces, print_secrets):
        return
    write_files(compiled_files(site, cron, qualify_cron), out)
    upload = ", then upload kubeflow.yaml" * (engine != "argo")
    print(
        f"Wrote {out}. "
        + (f"Run `kubectl apply -k {out}`{upload}." if engine else f"Apply rbac.yaml{upload} or apply argo.yaml.")
    )
    for workers in site.named_worker_namespaces:
        level = ", and its Pod Security level must be `privileged`" if needs_host_access(site) else ""
        print(f"The namespace {workers} must exist already{level}. rbac.yaml does not create or change it.")
    if not image:
        print("Without --image, each run names the steps' image in its `steps_image` parameter.")
    if site.config.launcher == "local":
        print("With `launcher: local`, a run on a cluster needs another `config` parameter, such as auto-job.")


@commands.command()
@_with_target
def submit(
    engine: EngineOption,
    config: NameArgument = None,
    pipeline: PipelineOption = PipelineName.sweep,
    param: ParamOption = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the run, and exit by its verdict.")] = False,
    compiled: CompiledOption = None,
    *,
    target: _Target,
) -> None:
    """Start one run on Kubeflow or Argo, and print its id."""
    launch = _launch(pipeline, config, param, compiled, target)
    server = _connect(engine, target)
    run = server.submit(launch)
    print(run, flush=True)
    if wait:
        outcome = _await(server, run)
        print(f"The run {run} {outcome.words}.", file=sys.stderr)
        raise typer.Exit(outcome.exit_status)


@commands.command()
@_with_target
def schedule(
    engine: EngineOption,
    cron: Annotated[str, typer.Option(metavar="EXPR", help=_CRON_HELP)],
    config: NameArgument = None,
    name: Annotated[
        str | None, typer.Option(help="The schedule to make or update. By default the pipeline's name.")
    ] = None,
    timezone: Annotated[str | None, typer.Option(help="For Argo. By default UTC.")] = None,
    pipeline: PipelineOption = PipelineName.sweep,
    param: ParamOption = None,
    compiled: CompiledOption = None,
    *,
    target: _Target,
) -> None:
    """Make or update a recurring run, which never overlaps itself and never catches up."""
    from ..cron import five_fields

    # Argo adds 11 characters to name each run.
    if name is not None and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,50}[a-z0-9])?", name):
        raise InputError(f'--name "{name}": is not a schedule\'s name; use up to 52 of a to z, 0 to 9 and `-`')
    launch, cron = _launch(pipeline, config, param, compiled, target), five_fields(cron)
    server = _connect(engine, target)
    print(f"{server.schedule(launch, name or launch.name(engine), cron, timezone)}.")


def _launch(
    pipeline: PipelineName, config: str | None, params: list[str] | None, compiled: Path | None, target: _Target
) -> "Launch":
    from ..launching import Launch, to_parameters

    return Launch(pipeline.value, to_parameters(pipeline.value, config, params or ()), compiled, target.installation)


def _connect(engine: EngineName, target: _Target) -> "Engine":
    from ..launching import Connection, read_token

    token = read_token(target.token_file)
    connection = Connection(target.endpoint, target.kubeconfig, target.context, target.ca_file, target.namespace, token)
    if engine == "argo":
        from ..argo_client import Argo

        return Argo(connection)
    from ..kubeflow_client import Kubeflow

    return Kubeflow(connection)


def _await(server: "Engine", run: str) -> "Outcome":
    from ..launching import MAX_SILENCE_S, POLL_S

    heard = time.monotonic()
    while True:
        try:
            if outcome := server.outcome(run):
                return outcome
            heard = time.monotonic()
        except CannotComplete as error:
            if time.monotonic() - heard > MAX_SILENCE_S:
                raise CannotComplete(f"{error}; the run {run} goes on") from None
        time.sleep(POLL_S)
