"""What NCCL really ran, from the TUNING lines that a communicator's rank 0 logs."""

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..types.cells import Measurement
from ..types.collectives import ALGORITHM_SINCE, COLLECTIVES, NCCL_NAMES
from ..types.software import release

# The variables that make NCCL log its choices, and what the diagnosis reads. None of these logs while a graph replays.
DEBUG_ENVIRONMENT = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,ENV,NET,GRAPH,TUNING"}

# Up to 2.23 the log gives numbers, in this order; 2.20 to 2.22 do not name the collective.
_ALGORITHMS = ("tree", "ring", "collnetdirect", "collnetchain", "nvls", "nvlstree", "pat")
_PROTOCOLS = ("ll", "ll128", "simple")
_CHOICE = re.compile(r"INFO (?:(\w+): )?(\d+) Bytes -> Algo (\w+) proto (\w+)")


@dataclass(frozen=True, kw_only=True)
class Choice:
    function: str | None  # as NCCL names the collective
    logged_bytes: int
    per_rank: bool  # from 2.24, all-gather and reduce-scatter log one rank's part
    algorithm: str
    protocol: str


def parse_choices(lines: Iterable[str]) -> list[Choice]:
    """Each distinct choice once, the latest last."""
    choices: dict[Choice, None] = {}
    for match in filter(None, map(_CHOICE.search, lines)):
        function, size, algorithm, protocol = match.groups()
        choice = Choice(
            function=function,
            logged_bytes=int(size),
            per_rank=not algorithm.isdigit(),
            algorithm=_name(algorithm, _ALGORITHMS),
            protocol=_name(protocol, _PROTOCOLS),
        )
        choices.pop(choice, None)
        choices[choice] = None
    return list(choices)


def _name(word: str, numbered: tuple[str, ...]) -> str:
    return numbered[int(word)] if word.isdigit() and int(word) < len(numbered) else word.lower().replace("_", "")


def with_choice(measurement: Measurement, choices: Iterable[Choice]) -> Measurement:
    """Add what ran. Before 2.24 NCCL falls back to Ring in silence; such figures must not keep the name asked for."""
    m = measurement
    choice = next((choice for choice in reversed(list(choices)) if _is_of(choice, m)), None)
    if choice is None:
        return m
    m = dataclasses.replace(m, observed_algorithm=choice.algorithm, observed_protocol=choice.protocol)
    if not m.unconfirmed:
        return m
    ran = "/".join(NCCL_NAMES.get(word, word) for word in (choice.algorithm, choice.protocol))
    figures = {field.name: None for field in dataclasses.fields(m) if re.search("time_|bw_|slowest", field.name)}
    return dataclasses.replace(m, status="unsupported", reason=f"NCCL ran {ran} instead", **figures)  # type: ignore[arg-type]


def _is_of(choice: Choice, m: Measurement) -> bool:
    traits = COLLECTIVES[m.collective or ""]
    if traits.nccl_function is None or choice.function not in (None, traits.nccl_function):
        return False
    return choice.logged_bytes * ((m.ranks or 1) if traits.split and choice.per_rank else 1) == m.size_bytes


def too_old_for(algorithm: str, nccl_version: str | None) -> str | None:
    """Why this NCCL cannot be asked for the algorithm, if it cannot."""
    since, running = ALGORITHM_SINCE.get(algorithm), release(nccl_version)
    if since and running and running < since:
        return f"{NCCL_NAMES[algorithm]} needs NCCL {since[0]}.{since[1]}, and this is {nccl_version}"
    return None


def choice_environment(algorithm: str, protocol: str) -> dict[str, str]:
    """`default` sets nothing, and so keeps what the site has set."""
    asked = {"NCCL_ALGO": algorithm, "NCCL_PROTO": protocol}
    return {name: NCCL_NAMES[word] for name, word in asked.items() if word != "default"}
