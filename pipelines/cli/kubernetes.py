"""Commands for a cluster's objects."""

import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nccl_sweep.components.model.errors import InputError

from .options import ConfigArgument, PrintSecretsOption, SetOption

if TYPE_CHECKING:
    from nccl_sweep.components.model.config import Config

commands = typer.Typer()
NamespaceOption = Annotated[str | None, typer.Option("--namespace", "-n", help="The workers' namespace.")]


def _overrides(overrides: list[str] | None, namespace: str | None) -> list[str]:
    return [*(overrides or []), *([] if namespace is None else [f"kubernetes.namespace={json.dumps(namespace)}"])]


@commands.command()
def render(
    config: ConfigArgument,
    namespace: NamespaceOption = None,
    overrides: SetOption = None,
    print_secrets: PrintSecretsOption = False,
) -> None:
    """Print the sweep's Kubernetes objects. Needs no cluster."""
    from nccl_sweep.components.launch.manifests import render as rendering
    from nccl_sweep.components.model.loading import load_config

    loaded = load_config(config, _overrides(overrides, namespace))
    objects = rendering.render(loaded)
    if not offer_secrets(loaded, rendering.RENDERED_SECRET, [loaded.kubernetes.namespace], print_secrets):
        print(rendering.to_yaml(objects), end="")


@commands.command()
def plan(
    config: ConfigArgument = "local",
    namespace: NamespaceOption = None,
    overrides: SetOption = None,
    offline: Annotated[
        bool, typer.Option("--offline", help="Ask no cluster and no history, as without a kubeconfig.")
    ] = False,
) -> None:
    """Check a configuration as a run would, and say how many cells it has and about how long they take."""
    from nccl_sweep.components import steps
    from nccl_sweep.components.model.config.estimate import describe_plan
    from nccl_sweep.components.model.loading import load_config

    loaded = load_config(config, _overrides(overrides, namespace))
    if loaded.on_kubernetes:
        from nccl_sweep.components.kube.api import knows_a_cluster

        offline |= not knows_a_cluster(loaded.kubernetes)
    with tempfile.TemporaryDirectory(prefix="nccl-sweep-") as folder:
        print(describe_plan(steps.plan(loaded, Path(folder, "plan.json"), offline=offline).config))
    if offline:
        print("No cluster was asked, so its permissions, operators and nodes, and the history, are unchecked.")


@commands.command()
def review(
    config: ConfigArgument,
    namespace: NamespaceOption = None,
    overrides: SetOption = None,
    image: Annotated[str | None, typer.Option(help="The steps' image.")] = None,
) -> None:
    """Show all that will run, with its images, privileges, host paths, ports and rights. Needs no cluster."""
    from ..compiling import installation
    from ..review import review as as_markdown

    print(as_markdown(installation(config, _overrides(overrides, namespace), image=image)), end="")


def offer_secrets(config: "Config", name: str, namespaces: Sequence[str | None], asked: bool) -> bool:
    """Print the Secret if that was asked for, and otherwise say how to get it. Gives `asked`."""
    from nccl_sweep.components.launch.manifests.render import site_secrets, to_yaml

    secrets = site_secrets(config, name, namespaces)
    if asked:
        print(to_yaml(secrets), end="")
    elif secrets:
        print(
            f"These are secrets, and were left out: {', '.join(secrets[0]['data'])}. The workers read them from the "
            f"Secret {name}. To make it, once their namespace exists, run this command again with:\n"
            "  --print-secrets | kubectl apply --server-side -f -",
            file=sys.stderr,
        )
    return asked


@commands.command()
def cleanup(
    config: ConfigArgument = "tcp-job",
    run_id: Annotated[str | None, typer.Option(help="The run, as its record or its objects' label names it.")] = None,
    every_run: Annotated[bool, typer.Option("--all", help="Every run in the namespace, even one under way.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the objects.")] = False,
    namespace: NamespaceOption = None,
    overrides: SetOption = None,
) -> None:
    """Remove what a run left on the cluster: the objects with its label, and nothing else."""
    from nccl_sweep.components.launch import cluster
    from nccl_sweep.components.model.loading import load_config

    if bool(run_id) == every_run:
        raise InputError("cleanup: give either --run-id ID or --all; `--all --dry-run` lists what there is")
    removed = cluster.cleanup(
        load_config(config, _overrides(overrides, namespace)), run_id or None, dry_run, secrets_too=True
    )
    for name in removed:
        print(f"{'would remove' if dry_run else 'removed'} {name}")
    if not removed:
        print("nothing to remove")
