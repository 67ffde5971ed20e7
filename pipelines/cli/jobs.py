"""Commands for people's own jobs: their logs and manifests."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nccl_sweep.components.model.errors import InputError

from .options import JsonOption

if TYPE_CHECKING:
    from nccl_sweep.components.core.types.findings import Finding
    from nccl_sweep.components.model.config.kubernetes import Kubernetes

commands = typer.Typer()
_Kubeconfig = Annotated[str | None, typer.Option(metavar="FILE", help="By default as kubectl finds it.")]
_Context = Annotated[str | None, typer.Option(metavar="NAME", help="By default the current one.")]


@commands.command()
def diagnose(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH...", help="One job's logs, dumps and RAS output, or folders; - is standard input."
        ),
    ] = None,
    job: Annotated[str | None, typer.Option(metavar="KIND/NAME", help="Collect the logs of this job's pods.")] = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", metavar="NS", help="Of the job.")] = None,
    kubeconfig: _Kubeconfig = None,
    context: _Context = None,
    as_json: JsonOption = False,
) -> None:
    """Find the cause of a failure, a hang or slowness in any NCCL job."""
    from nccl_sweep.components.analysis.jobs.diagnosis import diagnose_job
    from nccl_sweep.components.core.types.formatting import printable
    from nccl_sweep.components.readers.flight_recorder import read_dumps
    from nccl_sweep.components.readers.job_files import read_logs, read_ras, sort_files

    if not paths and not job:
        raise InputError("diagnose: give a job's logs or dumps, or --job KIND/NAME")
    files = sort_files(paths or [])
    (dumps, unreadable), summary = read_dumps(files.dumps), read_logs(files.logs)
    if job:
        from nccl_sweep.components.kube.api import connect
        from nccl_sweep.components.kube.job_logs import read_job_logs

        summary.add(read_job_logs(connect(_cluster(kubeconfig, context, namespace)), job))
    if not (summary.lines or dumps or files.ras):
        if unreadable:
            raise InputError(unreadable[0])
        raise InputError(
            f"{paths[0] if paths else job}: is empty; give the output of a job that ran with NCCL_DEBUG=INFO"
        )
    result, software = diagnose_job(summary, dumps, unreadable, read_ras(files.ras)), summary.software()
    seen = {
        key: getattr(software, key) for key in ("nccl", "transport", "net_plugin", "tuner", "gpudirect", "settings")
    }
    while not as_json and result.findings and result.findings[-1].status == "pass":
        print(result.findings.pop().message)
    facts = {**seen, "node_count": summary.node_count, "nics": summary.nics, "lines": summary.lines}
    facts |= {"dumps": len(dumps), "next_command": result.next_command}
    ending = result.next_command and f"\nTo tell a fault of the hardware from one of the job:\n  {result.next_command}"
    _finish(result.findings, as_json, facts, result.decided, printable(ending or ""))


def _cluster(kubeconfig: str | None, context: str | None, namespace: str | None) -> "Kubernetes":
    from nccl_sweep.components.model.loading import parse_config

    given = {"kubeconfig": kubeconfig, "context": context, "namespace": namespace}
    return parse_config(json.dumps({"kubernetes": given}), "options").kubernetes


@commands.command()
def lint(
    manifests: Annotated[
        list[Path], typer.Argument(metavar="MANIFEST...", help="YAML or JSON, read together; - is standard input.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Find the mistakes in an NCCL job's manifest."""
    from nccl_sweep.components.lint.lint import lint as find_mistakes
    from nccl_sweep.components.readers.manifest import read_manifest

    _finish(find_mistakes([found for path in manifests for found in read_manifest(path)]), as_json, {})


@commands.command()
def init(
    manifest: Annotated[
        Path | None, typer.Option("--from", metavar="MANIFEST", help="A job that works; - is standard input.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A new file. By default it is printed.")] = None,
    kubeconfig: _Kubeconfig = None,
    context: _Context = None,
    namespace: Annotated[str | None, typer.Option(metavar="NS", help="Where the sweep will run.")] = None,
) -> None:
    """Write a configuration from a live cluster's nodes, or from a manifest."""
    from nccl_sweep.components.init.from_manifest import draft_from_manifest
    from nccl_sweep.components.model.files import write_text
    from nccl_sweep.components.readers.manifest import read_manifest

    if out and out.exists():
        raise InputError(f"{out}: exists already; name a new file with --out, or remove it")
    settings = _cluster(kubeconfig, context, namespace)
    if manifest:
        draft = draft_from_manifest(read_manifest(manifest))
        for key in ("kubeconfig", "context", "namespace"):
            draft.set("kubernetes", key, to=getattr(settings, key))
    else:
        from nccl_sweep.components.init.from_cluster import draft_from_cluster

        draft = draft_from_cluster(settings)
    if out:
        write_text(out, draft.text())
        print(f"Wrote {out}. Its comments say what was left out and what to check.")
    else:
        print(draft.text(), end="")


@commands.command()
def explain(code: Annotated[str, typer.Argument(metavar="CODE", help="Such as slow-rail.")]) -> None:
    """Say what a finding code means, how severe it is, and how to fix it."""
    import difflib
    import textwrap

    from nccl_sweep.components.core.types.registry import TABLES, entries, table

    if not (found := entries(code.lower())):
        close = difflib.get_close_matches(code.lower(), [known for name in TABLES for known in table(name)], n=1)
        hint = f"did you mean {close[0]}?" if close else "docs/reference/findings.md lists them"
        raise InputError(f"{json.dumps(code)} is not a finding code; {hint}")
    for index, (name, entry) in enumerate(found.items()):
        print("\n" * bool(index) + f"{code.lower()} ({TABLES[name].lower()})")
        for label in ("severity", "scope", "source", "cause", "fix"):
            if text := getattr(entry, label):
                print(textwrap.fill(text, 100, initial_indent=f"  {label + ':':10}", subsequent_indent=" " * 12))


def _finish(
    findings: Sequence["Finding"], as_json: bool, facts: dict[str, Any], decided: bool = True, ending: str = ""
) -> None:
    if as_json:
        from nccl_sweep.components.core.types.codec import encode

        print(json.dumps({"findings": findings, **facts}, default=encode, indent=2))
    else:
        from nccl_sweep.components.core.types.formatting import printable
        from nccl_sweep.components.report.render.terminal import print_findings

        print_findings(findings)
        for finding in filter(lambda finding: finding.evidence, findings):
            print(f"\n{finding.code}:", *map(printable, finding.evidence), sep="\n  ")
        print(ending, end="\n" * bool(ending))
    raise typer.Exit(1 if any(finding.status == "fail" for finding in findings) else 0 if decided else 3)
