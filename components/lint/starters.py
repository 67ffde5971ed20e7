"""The command lines of mpirun and torchrun: their own options, and the program that they start."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath

from .shell import Command

_MPIRUN = ("mpirun", "mpiexec", "orterun", "mpiexec.hydra")
_TORCHRUN_MODULES = ("torch.distributed.run", "torch.distributed.launch")

# How many values an option takes, where that is not one. Names are without their dashes, and `-` stands for `_`.
_MPIRUN_VALUES = dict.fromkeys(("mca", "gmca", "omca", "prtemca", "pmixmca", "genv", "env"), 2) | dict.fromkeys(
    (
        "allow-run-as-root", "oversubscribe", "nooversubscribe", "tag-output", "timestamp-output", "report-bindings",
        "display-map", "display-allocation", "display-devel-map", "display-topo", "merge-stderr-to-stdout", "v",
        "verbose", "q", "quiet", "d", "debug-daemons", "use-hwthread-cpus", "nolocal", "pernode", "bynode", "byslot",
        "bind-to-core", "enable-recovery", "leave-session-attached", "genvall", "envall", "l", "prepend-rank",
        "noprefix", "get-stack-traces", "report-state-on-timeout",
    ),
    0,
)  # fmt: skip
_TORCHRUN_VALUES = dict.fromkeys(("standalone", "m", "module", "no-python", "run-path", "use-env"), 0)


@dataclass(frozen=True)
class Starter:
    command: Command
    options: list[tuple[str, list[str]]]
    program: list[str]  # with its own arguments

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)

    def value(self, *names: str) -> str | None:
        return next((values[0] for name, values in reversed(self.options) if name in names and values), None)

    def forwarded(self) -> dict[str, str | None]:
        """What mpirun gives its ranks. None stands for the launcher's own value."""
        variables: dict[str, str | None] = {}
        for name, values in self.options:
            if name in ("x", "genv", "env") and values:
                variable, equals, value = values[0].partition("=")
                variables[variable] = value if equals else values[1] if len(values) > 1 else None
            elif name == "mca" and values[:1] == ["mca_base_env_list"]:
                pairs = [item.partition("=") for item in values[-1].split(";")]
                variables |= {variable: value if equals else None for variable, equals, value in pairs}
        return variables


def find_mpirun(commands: Iterable[Command]) -> Starter | None:
    """The last one, since an earlier one is usually a test of the connection."""
    found = [_read(command, command.words[1:], _MPIRUN_VALUES) for command in commands if command.program in _MPIRUN]
    real = [starter for starter in found if starter.program[:1] not in ([], ["hostname"], ["true"], ["nvidia-smi"])]
    return next(reversed(real or found), None)


def find_torchrun(commands: Iterable[Command]) -> Starter | None:
    for command in commands:
        if command.program == "torchrun":
            return _read(command, command.words[1:], _TORCHRUN_VALUES)
        for index, word in enumerate(command.words[:5]):
            if word in _TORCHRUN_MODULES:
                return _read(command, command.words[index + 1 :], _TORCHRUN_VALUES)
    return None


def nccl_tests_options(words: Sequence[str]) -> tuple[str, dict[str, str]] | None:
    """The collective and the options, if `words` run one of nccl-tests' binaries."""
    for index, word in enumerate(words):
        name = PurePosixPath(word).name.removesuffix("_mpi")
        if name.endswith("_perf"):
            rest = [part for argument in words[index + 1 :] for part in _split_short_option(argument)]
            return name.removesuffix("_perf"), {a.lstrip("-"): b for a, b in pairwise(rest) if a.startswith("-")}
    return None


def _split_short_option(argument: str) -> list[str]:
    if argument.startswith("--"):
        return argument.split("=", 1)
    return [argument[:2], argument[2:]] if argument.startswith("-") and len(argument) > 2 else [argument]


def _read(command: Command, words: list[str], value_counts: dict[str, int]) -> Starter:
    """Options end at the program: in `mpirun -n 2 all_reduce_perf -n 1000` the second is a count of iterations."""
    options, at = [], 0
    while at < len(words) and words[at].startswith("-"):
        name, equals, value = words[at].lstrip("-").partition("=")
        name = name.replace("_", "-")
        values = [value] if equals else words[at + 1 : at + 1 + value_counts.get(name, 1)]
        if not equals and values and name not in value_counts and values[0].startswith("-"):
            values = []  # a switch that the table lacks
        if name in ("genv", "env") and values and "=" in values[0]:
            values = values[:1]
        options.append((name, values))
        at += 1 + (0 if equals else len(values))
    return Starter(command, options, words[at:])
