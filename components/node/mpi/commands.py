"""The command lines and the environments of mpirun and of nccl-tests."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...core.nccl_tests.pacing import GRAPH_LAUNCHES, ITERATIONS
from ...core.nccl_tests.rows import type_name
from ...core.protocol.job_spec import NcclTests
from ...core.types.cells import Cell
from ...core.types.collectives import round_size

HOST_PREFIX = "ncclsweep"
RANK_SCRIPT = "NCCL_SWEEP_RANK_SCRIPT"  # a variable, since each agent has a folder of its own

# What describes the job that started the agents: an outer mpirun, Slurm, or an operator's launcher.
_OUTER_JOB = re.compile(
    r"OMPI_(?!MCA_).*|OMPI_MCA_(orte|ess|plm|pmix|ras)(_.*)?|PMIX?_(?!MCA_).*|(PRTE|SLURM|PBS|LSB)_.*"
)

# MPI carries only NCCL's id, barriers and sums of times, so it stays off the fabric under test.
_MCA_DEFAULTS = {
    "pml": "ob1",
    "btl": "self,vader,tcp",
    "btl_vader_single_copy_mechanism": "none",  # needs ptrace, which containers lack
    "coll_hcoll_enable": "0",
    "if_base_do_not_resolve": "1",  # the hosts' names are ours, and no DNS server knows them
}


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """What one start of a program measures: one series, at sizes that each are `factor` times the last."""

    cells: list[Cell]
    min_bytes: int
    max_bytes: int
    factor: int


def next_stretch(cells: Sequence[Cell], grid_sizes: Sequence[int], factor: int, ranks: int) -> Stretch:
    """As many of the cells as can be measured together with the first."""
    first = cells[0]
    series = [cell for cell in dict.fromkeys(cells) if _series(cell) == _series(first)]
    # nccl-tests multiplies the size that was asked for, not the rounded one.
    asked = {round_size(first.collective, size, first.dtype, ranks): size for size in grid_sizes}
    sizes = {asked.get(cell.size_bytes, cell.size_bytes) for cell in series}
    low = high = min(sizes)
    while high * factor in sizes:
        high *= factor
    chosen = [cell for cell in series if _on_the_way(asked.get(cell.size_bytes, cell.size_bytes), low, high, factor)]
    chosen.sort(key=lambda cell: (cell.size_bytes, cell.in_place))  # as they are printed
    return Stretch(cells=chosen, min_bytes=low, max_bytes=high, factor=factor)


def _series(cell: Cell) -> tuple[str, ...]:
    return cell.collective, cell.dtype, cell.algorithm, cell.protocol


def _on_the_way(size: int, low: int, high: int, factor: int) -> bool:
    while low < min(size, high):
        low *= factor
    return low == size


def program_command(stretch: Stretch, depth: str, graph: bool, options: Sequence[str]) -> list[str]:
    cell, (warm_up, iterations) = stretch.cells[0], ITERATIONS[depth]
    values = {
        "-b": stretch.min_bytes, "-e": stretch.max_bytes, "-f": stretch.factor, "-g": 1, "-d": type_name(cell.dtype),
        "-w": warm_up, "-n": iterations, "-c": 1, **({"-G": GRAPH_LAUNCHES} if graph else {}),
    }  # fmt: skip
    return [f"{cell.collective}_perf", *(str(word) for pair in values.items() for word in pair), *options]


def host_alias(position: int) -> str:
    """Of one width and without dashes: Open MPI 3 and 4 garble other names when they compress the list."""
    return f"{HOST_PREFIX}{position:05}"


def mpirun_command(
    mpirun: str, hostfile: Path, slots: Sequence[int], options: Sequence[str], program: Sequence[str]
) -> list[str]:
    """`slots` has the number of ranks on each node."""
    # `ppr:8:node` takes no notice of the slots, and would put both ranks of a pair test on its first node.
    per_resource = r"(^|map-by=)ppr:\d+:" + (r"\w+" if max(slots) == 1 else "node")
    options, ranks = [re.sub(per_resource, r"\1slot", option) for option in options], sum(slots)
    # Open MPI would pin each rank to one core, which it then shares with NCCL's proxy threads.
    defaults = {"bind-to": "none", "map-by": "slot"}
    given = {option.lstrip("-").partition("=")[0] for option in options}
    placement = [word for name, value in defaults.items() if name not in given for word in (f"--{name}", value)]
    return [
        *(mpirun, "--allow-run-as-root", "--leave-session-attached", "--hostfile", str(hostfile), "-np", str(ranks)),
        *(*placement, *options),
        *("sh", "-c", f'exec sh "${RANK_SCRIPT}" "$@"', *program),
    ]


def mpi_environment(
    site: Mapping[str, str], folder: Path, interface: str | None, settings: NcclTests
) -> dict[str, str]:
    """For mpirun and its daemons. Defaults are variables, so that the site's variables and options override them."""
    kept = {name: value for name, value in site.items() if not _OUTER_JOB.fullmatch(name)}
    parameters = {**_MCA_DEFAULTS, "btl_vader_backing_directory": str(folder)}
    mentioned = " ".join([*kept, *settings.mpirun_options])
    for prefix in ("oob_tcp_if_", "btl_tcp_if_"):
        if interface and prefix not in mentioned:  # Open MPI refuses an include list beside an exclude list
            parameters[prefix + "include"] = interface
    defaults = {f"OMPI_MCA_{name}": value for name, value in parameters.items()}
    return {"HOME": str(folder), **defaults, **kept, **_launching({"agent": "false"}), "TMPDIR": str(folder)}


def _launching(parameters: Mapping[str, str]) -> dict[str, str]:
    """A daemon starts no other, yet refuses to run unless its agent exists; by default that is ssh, which may not."""
    prefixes = ("OMPI_MCA_plm_rsh_", "PRTE_MCA_plm_ssh_")  # the second is Open MPI 5's
    return {prefix + name: value for prefix in prefixes for name, value in parameters.items()}


def for_mpirun_alone(environment: Mapping[str, str], starter: Path) -> dict[str, str]:
    """mpirun hands its own parameters to every node, so those that differ between nodes are taken out."""
    local = ("OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_btl_vader_backing_directory")
    launching = _launching({"agent": f"sh {starter}", "no_tree_spawn": "1", "pass_environ_mca_params": "0"})
    return {name: value for name, value in environment.items() if name not in local} | launching


def rank_script(program: str, variables_by_rank: Sequence[Mapping[str, str]]) -> str:
    """mpirun gives all ranks of a node the same environment; this gives each its own, and then becomes the program."""
    cases = [
        f"{rank}) export {shlex.join(f'{name}={value}' for name, value in variables.items())};;"
        for rank, variables in enumerate(variables_by_rank)
    ]
    # With either, nccl-tests would print the figures of a smaller communicator than the cells name.
    whole = "unset NCCL_TESTS_SPLIT NCCL_TESTS_SPLIT_MASK"
    lines = ['case "$OMPI_COMM_WORLD_LOCAL_RANK" in', *cases, "esac", whole, f'exec {shlex.quote(program)} "$@"']
    return "\n".join([*lines, ""])
