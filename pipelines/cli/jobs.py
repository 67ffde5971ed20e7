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

commands = typer.Typer()


@commands.command()
def diagnose(
    logs: Annotated[
        list[Path], typer.Argument(metavar="LOG...", help="One job's logs, plain or compressed; - is standard input.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Find the cause of a failure, or of slowness, in any NCCL job's log."""
    from nccl_sweep.components.core.nccl_log import diagnosis
    from nccl_sweep.components.readers.debug_log import read_debug_logs

    summary = read_debug_logs(logs)
    findings = diagnosis.diagnose(summary)
    decided, software = diagnosis.is_decided(findings, summary), summary.software()
    seen = {
        key: getattr(software, key) for key in ("nccl", "transport", "net_plugin", "tuner", "gpudirect", "settings")
    }
    if not as_json and findings[-1].status == "pass":
        print(findings.pop().message)
    facts = {**seen, "node_count": summary.node_count, "nics": summary.nics, "lines": summary.lines}
    _finish(findings, as_json, facts, decided)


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
    kubeconfig: Annotated[str | None, typer.Option(metavar="FILE", help="By default as kubectl finds it.")] = None,
    context: Annotated[str | None, typer.Option(metavar="NAME", help="By default the current one.")] = None,
    namespace: Annotated[str | None, typer.Option(metavar="NS", help="Where the sweep will run.")] = None,
) -> None:
    """Write a configuration from a live cluster's nodes, or from a manifest."""
    from nccl_sweep.components.init.from_manifest import draft_from_manifest
    from nccl_sweep.components.model.files import write_text
    from nccl_sweep.components.model.loading import parse_config
    from nccl_sweep.components.readers.manifest import read_manifest

    if out and out.exists():
        raise InputError(f"{out}: exists already; name a new file with --out, or remove it")
    given = {"kubeconfig": kubeconfig, "context": context, "namespace": namespace}
    settings = parse_config(json.dumps({"kubernetes": given}), "options").kubernetes
    if manifest:
        draft = draft_from_manifest(read_manifest(manifest))
        for key, value in given.items():
            draft.set("kubernetes", key, to=value)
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


def _finish(findings: Sequence["Finding"], as_json: bool, facts: dict[str, Any], decided: bool = True) -> None:
    if as_json:
        from nccl_sweep.components.core.types.codec import encode

        print(json.dumps({"findings": findings, **facts}, default=encode, indent=2))
    else:
        from nccl_sweep.components.report.render.terminal import print_findings

        print_findings(findings)
        for finding in filter(lambda finding: finding.evidence, findings):
            print(f"\n{finding.code}:", *finding.evidence, sep="\n  ")
    raise typer.Exit(1 if any(finding.status == "fail" for finding in findings) else 0 if decided else 3)
