"""Misspelt, malformed and harmful variables. This needs no node, so `lint` uses it too."""

import difflib
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ..core.hardware.fabrics import FABRICS
from ..core.hardware.selection import MAX_ENTRIES, nccl_integer, parse_selection
from ..core.types.findings import Finding, FindingStatus
from ..core.types.registry import found
from .names import NCCL_NAMES, OTHER_NAMES

SELECTION_CODES = {"NCCL_IB_HCA": "nccl-ib-hca", "NCCL_SOCKET_IFNAME": "nccl-socket-ifname"}
_VERBS = tuple(name for name, fabric in FABRICS.items() if fabric.verbs)
_FAST = tuple(name for name in FABRICS if name != "tcp")
_WITH_PLUGIN = tuple(name for name, fabric in FABRICS.items() if fabric.plugin)
_WORDS = {
    "NCCL_ALGO": ["Ring", "Tree", "CollNet", "CollNetDirect", "CollNetChain", "NVLS", "NVLSTree", "PAT"],
    "NCCL_PROTO": ["LL", "LL128", "Simple"],
}


class Harm(NamedTuple):
    name: str
    when: str  # for the docs
    applies: Callable[[str], bool]
    effect: str
    status: FindingStatus = "warn"
    fabrics: tuple[str, ...] = ()  # empty for all


def _on(value: str) -> bool:
    return nccl_integer(value) != 0


def _one_of(*words: str) -> Callable[[str], bool]:
    return lambda value: value.strip().lower() in words


_NO = _one_of("0", "false", "no", "off")

HARMS = [
    Harm("NCCL_IB_DISABLE", "not 0", _on, "turns RDMA off, so NCCL falls back to sockets", "fail", _VERBS),
    Harm("NCCL_NET", "Socket", _one_of("socket"), "forces sockets in place of the fabric", "fail", _FAST),
    Harm("NCCL_NET_PLUGIN", "none", _one_of("none"), "keeps the fabric's plugin out", "fail", _WITH_PLUGIN),
    Harm("NCCL_NET_GDR_LEVEL", "0 or LOC", _one_of("0", "loc"), "turns GPUDirect RDMA off", "warn", _FAST),
    Harm("NCCL_P2P_DISABLE", "not 0", _on, "keeps NCCL off NVLink and PCIe peer-to-peer"),
    Harm("NCCL_P2P_LEVEL", "0 or LOC", _one_of("0", "loc"), "keeps NCCL off NVLink and PCIe peer-to-peer"),
    Harm("NCCL_SHM_DISABLE", "not 0", _on, "sends traffic inside a node over the network when peer-to-peer fails"),
    Harm("NCCL_CHECK_POINTERS", "not 0", _on, "adds a debugging check to every call"),
    Harm("NCCL_DEBUG", "TRACE", _one_of("trace"), "logs every call, which slows small collectives"),
    Harm("NCCL_MAX_NCHANNELS", "1 to 3", lambda value: 0 < nccl_integer(value) < 4, "starves a fast link of channels",
         "warn", _FAST),
    Harm("NCCL_IB_TIMEOUT", "1 to 13", lambda value: 0 < nccl_integer(value) < 14,
         "gives up on a packet within 34 ms, which a busy fabric can exceed", "warn", _VERBS),
    Harm("FI_EFA_USE_DEVICE_RDMA", "0", _NO, "turns off EFA's device RDMA, and GPUDirect with it", "fail", ("efa",)),
    Harm("FI_PROVIDER", "tcp or sockets", _one_of("tcp", "sockets"), "keeps libfabric off EFA", "fail", ("efa",)),
    Harm("RDMAV_FORK_SAFE", "set", lambda value: True, "can break memory registration on EFA", "warn", ("efa",)),
]  # fmt: skip


def judge_variables(settings: Mapping[str, str], fabric: str | None = None) -> list[Finding]:
    """Alarms only, each with the variable as its `device`. With no `fabric` known, nothing harmful fails."""
    findings = []
    for name, value in settings.items():
        findings += [*_misspelt(name), *_unknown_words(name, value), *_harmful(name, value, fabric)]
        if name in SELECTION_CODES:
            findings += _malformed(name, value)
    return findings


@functools.lru_cache(maxsize=1024)
def _misspelt(name: str) -> tuple[Finding, ...]:
    fix: str | None
    if name.startswith("RDMAV_") and name != "RDMAV_FORK_SAFE" and _closest(name, ["RDMAV_FORK_SAFE"]):
        fix = "Remove it. Do not correct it to RDMAV_FORK_SAFE, which is harmful on EFA."
        return (found("setting-misspelt", "warn", f"Nothing reads {name}, so it has no effect.", name, fix=fix),)
    if not name.startswith("NCCL_") or name in NCCL_NAMES or OTHER_NAMES.fullmatch(name):
        return ()
    close = _closest(name.upper(), sorted(NCCL_NAMES))
    fix = f"Did you mean {close}? Correct the name, or remove the variable." if close else None
    message = f"NCCL does not read {name}, so it has no effect unless a plugin does."
    return (found("setting-misspelt", "warn", message, name, fix=fix),)


def _unknown_words(name: str, value: str) -> Iterator[Finding]:
    """`[^]word,...;function:[^]word,...`. A word that is like none may be a later release's, and only warns."""
    known = [word.lower() for word in _WORDS.get(name, [])]
    words = [word for part in value.split(";") for word in part.rpartition(":")[2].removeprefix("^").split(",")]
    for word in [word for word in words if known and word and word.lower() not in known][:1]:
        typo = difflib.get_close_matches(word.lower()[:100], known, cutoff=0.7)
        message = f'NCCL does not know "{word}" in {name}: from 2.24 it refuses to start, and before that ignores it.'
        fix = f"Choose from {', '.join(_WORDS[name])}, with no spaces or underscores."
        yield found("setting-misspelt", "fail" if typo else "warn", message, name, fix=fix)


def _closest(name: str, names: list[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name[:100], names, n=1, cutoff=0.8)), None)


def _harmful(name: str, value: str, fabric: str | None) -> Iterator[Finding]:
    for harm in HARMS:
        if harm.name == name and harm.applies(value) and (not harm.fabrics or fabric in (None, *harm.fabrics)):
            status = harm.status if fabric else "warn"
            yield found("setting-harmful", status, f"{name}={value} {harm.effect}.", name, fix=f"Remove {name}.")


def _malformed(name: str, value: str) -> Iterator[Finding]:
    """What can never match, whatever the node has."""
    selection = parse_selection(name, value)
    code = SELECTION_CODES[name]
    dead = [entry for entry, _ in selection.entries if re.search(r"""[*?\[\]\s^="';]""", entry)]
    if dead:
        nothing = len(dead) == len(selection.entries) and not selection.exclude
        effect = "it selects nothing" if nothing else f'"{dead[0]}" matches nothing'
        reason = "NCCL takes names as literal prefixes, with no wildcards or spaces, and ^ and = only at the start"
        names = [re.split(r"[*?\[]", entry)[0].strip("^=\"' \t") for entry, _ in selection.entries]
        better = "^" * selection.exclude + "=" * selection.exact + ",".join(dict.fromkeys(filter(None, names)))
        simple = all(names) and not re.search(r"[\[?:;]|\w\s+\w", value) and ",^" not in value
        fix = f"Write {name}={better}, or remove the variable." if simple else None
        yield found(code, "fail" if nothing else "warn", f"In {name}={value}, {effect}: {reason}.", name, fix=fix)
    elif name == "NCCL_IB_HCA" and selection.exclude and not selection.entries:
        yield found(code, "fail", f"{name}={value} excludes every device.", name)
    elif len([entry for entry in value.split(",") if entry]) > MAX_ENTRIES[name]:
        yield found(code, "warn", f"NCCL reads only the first {MAX_ENTRIES[name]} entries of {name}.", name)
