"""Running the flow, or its first steps, from this process."""

import json
import re
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nccl_sweep.components.interrupts import discard_closed_output, interruptible_command
from nccl_sweep.components.model.errors import InputError

from .options import ConfigArgument, JsonOption, SetOption

if TYPE_CHECKING:
    from nccl_sweep.components.core.protocol.updates import Progress
    from nccl_sweep.components.launch.local import Hosts
    from nccl_sweep.components.model.config import Config
    from nccl_sweep.components.model.plan import Plan

commands = typer.Typer()
_Out = Annotated[Path, typer.Option(metavar="DIR", help="Where the record and the report go.")]
_Nnodes = Annotated[int, typer.Option(min=1, help="How many hosts this is started on, once each.")]
_NodeRank = Annotated[int | None, typer.Option(min=0, help="This host's number. Node 0 writes the results.")]
_MasterAddr = Annotated[str | None, typer.Option(metavar="HOST", help="Node 0's address.")]
_MasterPort = Annotated[int, typer.Option(min=1, max=65535, help="The port that node 0 listens on.")]
_ADDRESS = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*(%\S+)?")  # or IPv6


@commands.command()
@interruptible_command()
def run(
    config: ConfigArgument = "local",
    out: _Out = Path("results"),
    overrides: SetOption = None,
    nnodes: _Nnodes = 1,
    node_rank: _NodeRank = None,
    master_addr: _MasterAddr = None,
    master_port: _MasterPort = 29570,
    as_json: JsonOption = False,
) -> None:
    """Check, sweep, judge and report: on this machine, across hosts, or on a cluster."""
    from nccl_sweep.components.model.loading import load_config

    try:
        loaded = load_config(config, overrides or ())
        hosts = _hosts(loaded, nnodes, node_rank, master_addr, master_port)
    except InputError as error:
        if not node_rank and not sys.stderr.isatty():  # at a terminal, whoever mistyped is there to read it
            from nccl_sweep.components.notify.announce import announce_bad_configuration

            announce_bad_configuration(str(error))
        raise
    _run(loaded, config, overrides or [], out, as_json, hosts)


@commands.command()
@interruptible_command()
def qualify(
    config: ConfigArgument = "auto-job",
    nodes: Annotated[
        list[str] | None, typer.Option("--node", metavar="NAME", help="By default every node that has the taint.")
    ] = None,
    out: _Out = Path("results"),
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test new or repaired nodes against two idle peers, and remove the taint from those that pass."""
    from nccl_sweep.components.model.loading import load_config

    overrides = [*(overrides or []), "profile=qualify", *([f"qualify.nodes={json.dumps(nodes)}"] if nodes else [])]
    _run(load_config(config, overrides), config, overrides, out, as_json)


@commands.command()
@interruptible_command()
def replay(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A job's dumps, its log of COLL, or a workload.yaml.")],
    config: ConfigArgument = "local",
    out: _Out = Path("results"),
    overrides: SetOption = None,
    nnodes: _Nnodes = 1,
    node_rank: _NodeRank = None,
    master_addr: _MasterAddr = None,
    master_port: _MasterPort = 29570,
    as_json: JsonOption = False,
) -> None:
    """Measure a job's own collectives, and say how long one training step communicates."""
    from nccl_sweep.components.model.loading import load_config

    with tempfile.TemporaryDirectory(prefix="nccl-sweep-") as folder:
        is_workload = path.suffix in (".yaml", ".yml")
        named = path if is_workload else _extracted(path, Path(folder, "workload.yaml"))
        overrides = [*(overrides or []), "profile=replay"]
        loaded = load_config(config, [*overrides, f"replay.workload={json.dumps(str(named))}"])
    overrides.append(f"replay.workload={json.dumps(str(out.absolute() / 'workload.yaml'))}")  # for the rerun
    _run(loaded, config, overrides, out, as_json, _hosts(loaded, nnodes, node_rank, master_addr, master_port))


def _extracted(path: Path, target: Path) -> Path:
    from nccl_sweep.components.analysis.jobs.workload import extract_workload, workload_yaml
    from nccl_sweep.components.readers.coll_log import read_calls
    from nccl_sweep.components.readers.flight_recorder import read_dumps
    from nccl_sweep.components.readers.job_files import sort_files

    files = sort_files([path])
    dumps, unreadable = read_dumps(files.dumps)
    if unreadable:
        raise InputError(unreadable[0])
    dumps = dumps or read_calls(files.logs)
    if not any(dump.entries for dump in dumps.values()):
        raise InputError(f"{path}: holds no calls; give flight-recorder dumps, or a log with NCCL_DEBUG_SUBSYS=COLL")
    target.write_text(workload_yaml(extract_workload(dumps)))
    return target


def _run(
    loaded: "Config", source: str, overrides: list[str], out: Path, as_json: bool, hosts: "Hosts | None" = None
) -> None:
    from nccl_sweep.components.launch.local import take_part

    if hosts and hosts.rank:
        raise typer.Exit(take_part(loaded, hosts))

    from nccl_sweep.components.model.config.estimate import describe_plan
    from nccl_sweep.components.model.verdict import EXIT_STATUS
    from nccl_sweep.components.notify.origin import command_origin
    from nccl_sweep.components.report.render.terminal import print_summary, progress_bar
    from nccl_sweep.pipelines.in_process import run_flow
    from nccl_sweep.pipelines.results_folder import latest_folder

    def on_plan(plan: "Plan") -> None:
        if loaded.launcher != "local" or loaded.sweep.backend != "auto":  # else the progress bar knows within seconds
            print(describe_plan(plan.config, hosts.count if hosts else None), file=sys.stderr)

    place = hosts and ["--nnodes", hosts.count, "--master-addr", hosts.master_addr, "--master-port", hosts.master_port]
    origin = command_origin(loaded, source, overrides, out, list(map(str, place or ())))
    with progress_bar() as show:

        def on_progress(progress: "Progress") -> None:
            discard_closed_output()
            show(progress)

        record = run_flow(loaded, out, hosts=hosts, on_plan=on_plan, on_progress=on_progress, origin=origin)
        discard_closed_output()
    if record.qualifies and not record.config["qualify"]["nodes"]:
        print(record.model_dump_json() if as_json else f"No node is waiting with the taint {loaded.qualify.taint}.")
        return
    if (folder := latest_folder(out)) != out:
        print(
            f"This run measured nothing, so {out} keeps the earlier run, and this one is in {folder}.", file=sys.stderr
        )
    if as_json:
        print(record.model_dump_json())
    else:
        print_summary(record)
        print(f"Report: {folder / 'report.html'}")
    raise typer.Exit(EXIT_STATUS[record.verdict])


def _hosts(config: "Config", count: int, rank: int | None, address: str | None, port: int) -> "Hosts | None":
    from nccl_sweep.components.launch.local import Hosts

    if rank and rank >= count:
        raise InputError(f"--node-rank {rank} is not below --nnodes {count}; ranks count from 0")
    if count > 1 and config.launcher != "local":
        raise InputError(f"--nnodes is for launcher: local, and this is {config.launcher}; set `nodes` instead")
    if config.launcher == "local" and not config.nodes.min <= count <= (config.nodes.max or count):
        raise InputError(
            f"nodes: the configuration does not allow {count}; with launcher: local, start the command on each host "
            "with --nnodes, or leave `nodes` out"
        )
    if count == 1:
        return None
    if rank is None or address is None:
        raise InputError(f"--nnodes {count} needs --node-rank (0 to {count - 1}) and --master-addr (node 0's address)")
    if not _ADDRESS.fullmatch(address):
        raise InputError(
            f'--master-addr "{address}": is not a host name or an address; give it bare, and a port as --master-port'
        )
    return Hosts(count, rank, address, port)


@commands.command()
def notify(test: Annotated[bool, typer.Option("--test", help="Required, since runs notify by themselves.")]) -> None:
    """Post a test message to the webhook in NCCL_SWEEP_WEBHOOK_URL."""
    from nccl_sweep.components.notify import webhook

    if not webhook.address():
        raise InputError("NCCL_SWEEP_WEBHOOK_URL: is not set; export the webhook's address")
    webhook.post("Test from nccl-sweep: alerts will arrive here. There is nothing to do.")
    print("The webhook accepted the message.")


@commands.command()
@interruptible_command()
def preflight(
    config: ConfigArgument = "local",
    root: Annotated[Path | None, typer.Option(metavar="DIR", help="Where sys/, proc/ and dev/ are.")] = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the checks alone. With --root, on that folder, whatever the launcher."""
    from nccl_sweep.components.model.loading import load_config
    from nccl_sweep.components.model.verdict import EXIT_STATUS
    from nccl_sweep.components.report.render.terminal import print_summary, progress_bar
    from nccl_sweep.pipelines.in_process import run_preflight

    loaded = load_config(config, overrides or ())
    if root:
        if not root.is_dir():
            raise InputError(f"--root {root}: is not a folder; give the one that holds sys/, proc/ and dev/")
        if (names := {path.name for path in root.glob("*")}) and not names & {"sys", "proc", "dev"}:
            raise InputError(f"--root {root}: holds no sys/, proc/ or dev/; give the folder that has them")
        loaded = loaded.model_copy(update={"launcher": "local"})
    with progress_bar() as on_progress:
        record = run_preflight(loaded, root or Path("/"), on_progress)
    if as_json:
        print(record.model_dump_json())
    else:
        print_summary(record)
    raise typer.Exit(EXIT_STATUS[record.verdict])
