"""Commands that judge and compare runs."""

import dataclasses
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nccl_sweep.components.model.errors import InputError

from .options import JsonOption, SetOption
from .records import DateOption, RanWithOption

if TYPE_CHECKING:
    from pydantic import BaseModel

    from nccl_sweep.components.analysis.history.archive import Archive
    from nccl_sweep.components.model.record import Record
    from nccl_sweep.components.readers.ran_with import RanWith
    from nccl_sweep.components.report.document import Page

commands = typer.Typer()
baseline = typer.Typer(
    no_args_is_help=True, help="Pin a baseline, take a run out of it, or accept a slowdown as the new baseline."
)
commands.add_typer(baseline, name="baseline")

_RUN = "A run record, a run's folder, or output of nccl-tests."
_Out = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Write the report's files here.")]
_Collective = Annotated[
    str | None, typer.Option("--collective", metavar="C", help="The collective, for output that does not name it.")
]
_Url = Annotated[
    str, typer.Argument(metavar="URL", help="The history: a folder, s3://bucket/prefix or gs://bucket/prefix.")
]
_RunIds = Annotated[list[str], typer.Argument(metavar="RUN_ID...", help="Ids of stored runs, as `history` lists them.")]
_Cluster = Annotated[str | None, typer.Option("--cluster", metavar="NAME", help="Needed if the history holds several.")]
_Endpoint = Annotated[
    str | None, typer.Option("--endpoint", metavar="URL", help="The address of an S3 server that is not Amazon's.")
]


@commands.command()
def analyze(
    run: Annotated[Path, typer.Argument(metavar="RUN", help=_RUN)],
    baselines: Annotated[
        list[Path] | None,
        typer.Option("--baseline", metavar="RUN_OR_FOLDER", help="Earlier runs to judge it against. May be repeated."),
    ] = None,
    pinned: Annotated[bool, typer.Option("--pinned", help="Let a slowdown fail, however few the baselines.")] = False,
    config: Annotated[
        str | None,
        typer.Option(
            "--config", metavar="CONFIG", help="A file or a preset, for its machine, expect, floors, history."
        ),
    ] = None,
    overrides: SetOption = None,
    collective: _Collective = None,
    ran_with: RanWithOption = None,
    dates: DateOption = None,
    out: _Out = None,
    as_json: JsonOption = False,
) -> None:
    """Judge a run, against earlier ones if given."""
    from nccl_sweep.components.analysis.analyze import analyze as judge
    from nccl_sweep.components.analysis.merging import as_one_run
    from nccl_sweep.components.model.loading import load_config, parse_config
    from nccl_sweep.components.model.record import write_record
    from nccl_sweep.components.model.verdict import EXIT_STATUS
    from nccl_sweep.components.readers.ran_with import parse_ran_with
    from nccl_sweep.components.readers.runs import RECORD_NAME, load_runs
    from nccl_sweep.components.readers.stated import parse_stated, with_stated

    if pinned and not baselines:
        raise InputError("--pinned: there is no baseline to pin; add --baseline RUN")
    settings = load_config(config, overrides or []) if config else parse_config("", "--set", overrides or [])
    said, *said_of_baselines = parse_ran_with(ran_with, 1 + len(baselines or []))
    (stated,) = parse_stated(overrides, dates, 1)
    parts = [with_stated(part, stated, place) for place, part in enumerate(load_runs(run, collective, said))]
    earlier, unreadable = _baselines(baselines or [], collective, said_of_baselines)
    # A pasted baseline is taken to have the run's nodes.
    unsized = dataclasses.replace(stated, config=parse_config("", "--set", _of_nodes(overrides)), date=None)
    earlier = [other if other.nodes else with_stated(other, unsized, 0) for other in earlier]
    imported = {part.run_id for part in parts if part.source}  # the folder of baselines may hold this very file
    earlier = [other for other in earlier if other.run_id not in imported]
    record = judge(as_one_run(parts), earlier, settings, pinned, unreadable)
    if out:
        from nccl_sweep.components.report.files import write_report

        write_record(record, out / RECORD_NAME)
        write_report(record, out)
    if as_json:
        print(record.model_dump_json())
    else:
        from nccl_sweep.components.report.render.terminal import print_summary

        print_summary(record)
    raise typer.Exit(EXIT_STATUS[record.verdict])


def _of_nodes(overrides: list[str] | None) -> list[str]:
    return [text for text in overrides or [] if text.startswith(("nodes=", "machine=", "expect.gpus="))]


def _baselines(
    paths: list[Path], collective: str | None, said: list["RanWith | None"]
) -> tuple[list["Record"], list[str]]:
    from nccl_sweep.components.readers.runs import load_baselines

    loaded = [load_baselines(path, collective, own) for path, own in zip(paths, said, strict=True)]
    return [record for records, _ in loaded for record in records], [m for _, messages in loaded for m in messages]


@commands.command()
def compare(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN RUN...", help=f"{_RUN} A folder of them is one side. The first is the reference."),
    ],
    names: Annotated[
        list[str] | None,
        typer.Option("--name", metavar="NAME", help="Once for each RUN, in order. Runs of one name are repeats."),
    ] = None,
    prices: Annotated[
        list[str] | None,
        typer.Option("--price", metavar="NAME=PER_GPU_HOUR", help="A side's price, to show bandwidth for the money."),
    ] = None,
    collective: _Collective = None,
    ran_with: RanWithOption = None,
    out: _Out = None,
    as_json: JsonOption = False,
) -> None:
    """Set clusters or configurations side by side."""
    from nccl_sweep.components.analysis.compare.sides import compare as side_by_side
    from nccl_sweep.components.analysis.compare.sides import side_names
    from nccl_sweep.components.readers.ran_with import parse_ran_with
    from nccl_sweep.components.readers.runs import load_baselines
    from nccl_sweep.components.report.pages.comparison import comparison_page

    if names and len(names) != len(runs):
        raise InputError(f"--name: is given {len(names)} times for {len(runs)} runs; give it once for each, in order")
    if len(set(names) if names else runs) < 2:
        raise InputError("compare: needs two sides or more; give another RUN, or judge one with `nccl-sweep analyze`")
    said = parse_ran_with(ran_with, len(runs))
    loaded = [load_baselines(path, collective, own) for path, own in zip(runs, said, strict=True)]
    for path, (records, unreadable) in zip(runs, loaded, strict=True):
        if not records:
            raise InputError(unreadable[0] if unreadable else f"{path}: holds no run; give a folder that has some")
    sides: dict[str, list[Record]] = {}
    for name, (records, _) in zip(names or side_names(runs, [records for records, _ in loaded]), loaded, strict=True):
        sides.setdefault(name, []).extend(records)
    comparison = side_by_side(sides)
    for text in prices or []:
        name, _, price = text.rpartition("=")
        if name not in sides or not re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,9}", price) or not float(price):
            raise InputError(f'--price "{text}": write NAME=2.49, with a name from {", ".join(sides)}')
        comparison.sides[list(sides).index(name)].price = float(price)
    comparison.warnings += [f"Passed over: {message}." for _, unreadable in loaded for message in unreadable]
    _show("comparison", comparison, comparison_page(comparison), out, as_json)


@commands.command()
def history(
    url: _Url,
    cluster: _Cluster = None,
    nodes: Annotated[
        list[str] | None, typer.Option("--node", metavar="NAME", help="Of the nodes, show only these.")
    ] = None,
    endpoint: _Endpoint = None,
    out: _Out = None,
    as_json: JsonOption = False,
) -> None:
    """Show one cluster and its nodes over time, and where they changed."""
    from nccl_sweep.components.analysis.history.trend import trend_of
    from nccl_sweep.components.report.pages.history import history_page

    trend = trend_of(_archive(url, cluster, endpoint))
    if unknown := set(nodes or ()) - {node.node for node in trend.nodes}:
        raise InputError(f'--node "{min(unknown)}": is in no run of this history')
    trend.nodes = [node for node in trend.nodes if not nodes or node.node in nodes]
    if not trend.runs and not trend.nodes:
        raise InputError("\n".join([f"{url}: holds no run that can be read", *trend.unreadable[:5]]))
    _show("history", trend, history_page(trend), out, as_json)


def _show(name: str, result: "BaseModel", page: "Page", out: Path | None, as_json: bool) -> None:
    from nccl_sweep.components.model.files import write_text
    from nccl_sweep.components.report.files import write_page
    from nccl_sweep.components.report.render.terminal import print_page

    if out:
        write_text(out / f"{name}.json", result.model_dump_json() + "\n")
        write_page(page, out, name)
    if as_json:
        print(result.model_dump_json())
    else:
        print_page(page)


def _archive(url: str, cluster: str | None, endpoint: str | None, may_be_new: bool = False) -> "Archive":
    from nccl_sweep.components.analysis.history.archive import Archive, clusters_in
    from nccl_sweep.components.analysis.history.store import Store

    store = Store(url, endpoint)
    if cluster and may_be_new:
        return Archive(store, cluster)
    known = clusters_in(store)
    names = ", ".join(name or "(unnamed)" for name in known)
    if not known:
        raise InputError(f"{url}: holds no run; give the URL that is in the configuration's history.url")
    if cluster and cluster not in known:
        raise InputError(f'--cluster: "{cluster}" has no run in {url}; choose from {names}')
    if not cluster and len(known) > 1:
        raise InputError(f"{url}: holds several clusters; choose one with --cluster, from {names}")
    return Archive(store, cluster or known[0])


def _tell(words: str, archive: "Archive") -> None:
    from nccl_sweep.components.core.types.formatting import printable

    for message in dict.fromkeys(archive.unreadable):
        print(f"nccl-sweep: passed over {printable(message)}", file=sys.stderr)
    print(printable(words))


@baseline.command()
def pin(
    url: _Url,
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN]...", help="Ids of stored runs, or files to add. By default the latest run."),
    ] = None,
    cluster: _Cluster = None,
    endpoint: _Endpoint = None,
    collective: _Collective = None,
) -> None:
    """Judge later runs against these, and no longer against the latest."""
    from nccl_sweep.components.analysis.history import marking
    from nccl_sweep.components.readers.runs import load_runs

    paths = [run for run in runs or [] if Path(run).exists()]
    records = [record for path in paths for record in load_runs(Path(path), collective)]
    archive = _archive(url, cluster or (records[0].cluster if records else None), endpoint, may_be_new=bool(records))
    _tell(marking.pin(archive, [run for run in runs or [] if run not in paths], records), archive)


@baseline.command()
def unpin(url: _Url, cluster: _Cluster = None, endpoint: _Endpoint = None) -> None:
    """Go back to judging against the latest healthy runs."""
    from nccl_sweep.components.analysis.history import marking

    archive = _archive(url, cluster, endpoint)
    _tell(marking.unpin(archive), archive)


@baseline.command()
def exclude(url: _Url, run_ids: _RunIds, cluster: _Cluster = None, endpoint: _Endpoint = None) -> None:
    """Take bad runs out of the baseline. Their records stay."""
    from nccl_sweep.components.analysis.history import marking

    archive = _archive(url, cluster, endpoint)
    _tell(marking.exclude(archive, run_ids), archive)


@baseline.command()
def include(url: _Url, run_ids: _RunIds, cluster: _Cluster = None, endpoint: _Endpoint = None) -> None:
    """Undo `exclude`."""
    from nccl_sweep.components.analysis.history import marking

    archive = _archive(url, cluster, endpoint)
    _tell(marking.include(archive, run_ids), archive)


@baseline.command()
def accept(
    url: _Url,
    run_id: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN_ID]", help="The first run of the new baseline. By default where the slowdown began."
        ),
    ] = None,
    cluster: _Cluster = None,
    endpoint: _Endpoint = None,
) -> None:
    """Make a lasting slowdown the new baseline. This also ends a pin."""
    from nccl_sweep.components.analysis.history import marking

    archive = _archive(url, cluster, endpoint)
    _tell(marking.accept_slowdown(archive, run_id), archive)


@baseline.command()
def show(url: _Url, cluster: _Cluster = None, endpoint: _Endpoint = None) -> None:
    """Say what the next run will be judged against."""
    from nccl_sweep.components.analysis.history import marking

    archive = _archive(url, cluster, endpoint)
    _tell(marking.describe(archive), archive)
