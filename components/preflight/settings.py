"""NCCL's settings against what the node has."""

from collections.abc import Iterator
from dataclasses import replace

from ..core.hardware.fabric_detection import held_elsewhere
from ..core.hardware.facts import NodeFacts
from ..core.hardware.selection import parse_selection
from ..core.types.findings import Finding
from ..core.types.registry import found
from ..core.types.software import communication_settings
from .subject import Subject
from .variables import judge_variables

_HCA, _IFNAME = "NCCL_IB_HCA", "NCCL_SOCKET_IFNAME"
# Bridges that every host has, each with an address that leads nowhere else.
_HOST_ONLY = ("docker", "virbr")


def check_settings(subject: Subject) -> Iterator[Finding]:
    facts = subject.facts
    on_verbs = subject.on_rdma and subject.port_kind != "efa"  # NCCL_IB_HCA does not select EFA devices
    findings = judge_variables(facts.settings, "tcp" if subject.bystander else subject.fabric)
    yield from (replace(f, status="warn") if f.device == _HCA and not on_verbs else f for f in findings)
    hopeless = {finding.device for finding in findings if finding.status == "fail"}
    if on_verbs and facts.settings.get(_HCA) and _HCA not in hopeless:
        yield from _hca(subject, facts.settings[_HCA])
    # NCCL takes a value of one character for none. A preflight pod lacks the sweep's interfaces.
    if facts.in_sweep and len(facts.settings.get(_IFNAME, "")) > 1 and _IFNAME not in hopeless:
        yield _ifname(facts, facts.settings[_IFNAME])


def check_rank_settings(subject: Subject, rank_env: list[dict[str, str]]) -> Iterator[Finding]:
    """Giving one rank a part of the fabric is what `rank_env` is for, so only selecting none of it counts."""
    for rank, variables in enumerate(rank_env):
        facts = replace(subject.facts, settings=communication_settings(variables))
        for finding in check_settings(replace(subject, facts=facts)):
            if finding.status == "fail" or (finding.status == "warn" and finding.device != _HCA):
                yield replace(finding, node=facts.node, device=f"{finding.device} of local rank {rank}")


def _hca(subject: Subject, value: str) -> Iterator[Finding]:
    facts, selection = subject.facts, parse_selection(_HCA, value)
    active = [port for port in facts.ports or [] if port.active and port.kind in ("infiniband", "roce")]
    selected = [port for port in active if selection.selects(port.device, port.port) and port.accessible is not False]
    unguided = subject.ports_without_settings()
    fabric = [port for port in unguided if port.active and port.accessible is not False]
    if not fabric or held_elsewhere(facts):  # a preflight pod may not see the devices that are meant
        return
    fix = f"Write {_HCA}=={','.join(port.label for port in unguided)}, or remove the variable."
    slowest = min(port.rate_gbit_per_s or 0 for port in fabric)
    # A port of the same kind and rate may be the site's own choice, and only the site knows its cabling.
    wrong = [port for port in selected if port.kind != subject.port_kind or (port.rate_gbit_per_s or slowest) < slowest]
    wrong = [port for port in wrong if port not in fabric]
    left_out = [port for port in fabric if port not in selected]
    family = not {name for name, _ in selection.entries} & {port.device for port in active}  # such as `mlx5`
    if len(wrong) == len(selected):
        what = f"only {', '.join(port.label for port in wrong)}" if wrong else "no active port"
        yield found(
            "nccl-ib-hca", "fail", f"{_HCA}={value} selects {what}; expected the fabric's ports.", _HCA, fix=fix
        )
    elif family and selected == [port for port in active if port.accessible is not False]:
        yield found("nccl-ib-hca", "pass", f"{_HCA} selects every active port, as NCCL does without it.")
    elif wrong:
        message = f"{_HCA}={value} also selects {', '.join(p.label for p in wrong)}; expected the fabric's ports alone."
        yield found("nccl-ib-hca", "warn", message, _HCA, fix=fix)
    elif left_out and len(selected) < len(fabric):
        message = f"{_HCA}={value} leaves out {', '.join(p.label for p in left_out)}; expected all the fabric's ports."
        yield found("nccl-ib-hca", "warn", message, _HCA, fix=fix)
    else:
        yield found("nccl-ib-hca", "pass", f"{_HCA} selects the fabric's ports.")


def _ifname(facts: NodeFacts, value: str) -> Finding:
    if facts.interfaces is None:
        return found("nccl-socket-ifname", "unknown", "The interfaces could not be read.", _IFNAME, fix="Mount /sys.")
    selection = parse_selection(_IFNAME, value)
    usable = [one.name for one in facts.interfaces if one.addressed is not False and one.up is not False]
    selected, evidence = [name for name in usable if selection.selects(name)], [f"usable: {', '.join(usable)}"]
    if not selected:
        message = f"{_IFNAME}={value} selects no interface that is up and has an address, and NCCL has no fallback."
        return found("nccl-socket-ifname", "fail", message, _IFNAME, evidence=evidence)
    # Loopback alone is a choice, for a run on one machine. Among others it is an accident of `^`.
    stray = [name for name in selected if name.startswith(_HOST_ONLY) or (name == "lo" and selection.exclude)]
    if stray and usable != ["lo"]:
        message = f"{_IFNAME}={value} selects {', '.join(stray)}, which other nodes cannot reach."
        return found("nccl-socket-ifname", "warn", message, _IFNAME, evidence=evidence)
    return found("nccl-socket-ifname", "pass", f"{_IFNAME} selects a usable interface.")
