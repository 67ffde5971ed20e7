"""Checks of the fabric's ports: InfiniBand, RoCE, and what EFA has in common with them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ..core.hardware.fabric_detection import held_elsewhere
from ..core.hardware.fabrics import fabric_named
from ..core.hardware.facts import Port
from ..core.hardware.ports import adapter_model, doubtful_ports
from ..core.hardware.selection import nccl_integer
from ..core.types.findings import Finding
from ..core.types.registry import found, or_pass
from .counters import saturation
from .subject import Subject

_MOUNT_SYS = "Mount the host's /sys, or point --root at a tree that has it."
_NO_MANAGER = "The cable is live, but no subnet manager has configured the port. Check that one runs and reaches it."
_DISABLED = "The port is disabled. Enable it on the adapter and on the switch, and check the cable."
_STATE_FIXES: dict[str | None, str] = {"INIT": _NO_MANAGER, "ARMED": _NO_MANAGER, "Disabled": _DISABLED}
_GIVE_DEVICES = (
    "Give the pods the devices, with a device plugin or kubernetes.rdma; on a host, load ib_uverbs. "
    "To measure sockets on purpose, write `fabric: tcp`."
)
_FULL_ROCE_MTU_BYTES = 4200  # 4096 bytes of payload and their headers


def check_rdma(subject: Subject) -> Iterator[Finding]:
    if subject.unconnected:
        yield _unconnected(subject)
    if not subject.port_kind:
        return
    active = [port for port in subject.ports if port.active]
    plain = [*_with_doubt([*_states(subject), *_rates(subject, active)], subject), *_netdevs(active)]
    plain += saturation(subject)
    if subject.bystander:
        yield from map(_as_bystander, plain)
        return
    yield from _count(subject)
    yield from plain
    yield from _doubtful(subject)
    yield from _device_nodes(subject, active)
    yield from _firmware(subject)
    if subject.port_kind == "infiniband":
        yield from _subnet_manager(active)
    if subject.port_kind == "roce":
        yield from _gids(subject, [port for port in active if port.accessible is not False])
        yield from _mtus(subject, [port for port in active if port.mtu_bytes])


def _unconnected(subject: Subject) -> Finding:
    if subject.facts.ports is None:
        return found("rdma-port-count", "unknown", "/sys/class/infiniband could not be read.", fix=_MOUNT_SYS)
    message = f"It is built for {fabric_named(subject.unconnected).title}, but no such port has a link; expected some."
    fix = f"If it stands alone, write `fabric: tcp`. With `fabric: {subject.unconnected}`, or other nodes, this fails."
    return found("rdma-port-state", "warn", message, fix=fix)


def _doubtful(subject: Subject) -> Iterator[Finding]:
    fix = "Check its cable. To tell the fabric's ports from those for storage, list them in NCCL_IB_HCA."
    for port in doubtful_ports(subject.facts, subject.ports):
        code, state = ("rdma-port-rate", "is slower") if port.active else ("rdma-port-state", f"is {port.state}")
        message = f"The port {state}, unlike the others of its model. It may serve the fabric or storage."
        yield found(code, "warn", message, port.label, fix=fix)


def _with_doubt(findings: list[Finding], subject: Subject) -> list[Finding]:
    """Which of several like ports in poor shape is the fabric's is a guess, and whoever goes to fix it must know."""
    models = {(port.kind, adapter_model(port)) for port in subject.ports}
    best = max((port.rate_gbit_per_s or 0 for port in subject.ports if port.active), default=0)
    spare = [p for p in subject.facts.ports or [] if p not in subject.ports and (p.kind, adapter_model(p)) in models]
    poor = [port.label for port in spare if not port.active or (port.rate_gbit_per_s or best) < best]
    doubt = f"also down or slow, and taken for ports with another job: {', '.join(poor)}"
    return [replace(f, evidence=[doubt]) if poor and f.status == "fail" else f for f in findings]


def _as_bystander(finding: Finding) -> Finding:
    if finding.status != "fail":
        return finding
    return replace(finding, status="warn", fix=f"{finding.fix} With `fabric: infiniband` this fails.")


def _count(subject: Subject) -> Iterator[Finding]:
    facts, ports, name = subject.facts, subject.ports, fabric_named(subject.fabric).title
    code = "efa-device-count" if subject.port_kind == "efa" else "rdma-port-count"
    expected = subject.expected.rdma_ports
    missing = (1 if expected is None else expected) - len(ports)
    if facts.ports is None:
        yield found(code, "unknown", "/sys/class/infiniband could not be read.", fix=_MOUNT_SYS)
    elif expected is None and len(ports) + 1 == facts.gpu_count and len(ports) > 2 and not held_elsewhere(facts):
        message = f"{name} ports found: {len(ports)}; expected {facts.gpu_count}, one for each GPU."
        yield found(code, "warn", message, _absent(subject, 1))
    elif missing <= 0:
        yield found(code, "pass", f"{name} ports found: {len(ports)}.")
        if unread := [port.label for port in ports if port.kind is None]:
            message = "The link layer could not be read, and is taken to be the fabric's."
            yield found("rdma-link-layer", "unknown", message, ", ".join(unread), fix=_MOUNT_SYS)
    elif missing <= held_elsewhere(facts):
        message = "Some adapters are on the PCI bus with no RDMA device in sight; other pods may hold them."
        yield found(code, "unknown", message, fix="The sweep's own pods check the devices that they are given.")
    else:
        wanted = subject.wanted("rdma_ports") if expected else f"expected some with fabric {subject.fabric}"
        evidence = [f"found {port.label}" for port in ports]
        message = f"{name} ports found: {len(ports)}; {wanted}."
        yield found(code, "fail", message, _absent(subject, missing), evidence=evidence)
        yield from _link_layers(subject)


def _absent(subject: Subject, missing: int) -> str | None:
    """By the other nodes' names, or else by gaps in the driver's numbering, where either accounts for them all."""
    ports = subject.facts.ports or []
    numbers = {int(match[1]) for port in ports if (match := re.fullmatch(r"mlx5_([0-9]{1,3})", port.device))}
    gaps = {f"mlx5_{number}" for number in range(min(numbers, default=0), max(numbers, default=0))}
    absent = (subject.usual_ports or gaps) - {port.label for port in ports}
    return ", ".join(sorted(absent)) if len(absent) == missing else None


def _link_layers(subject: Subject) -> Iterator[Finding]:
    other = {"infiniband": "roce", "roce": "infiniband"}.get(subject.port_kind or "")
    for port in subject.facts.ports or []:
        if other and port.kind == other and (not subject.ports or any(_twins(port, own) for own in subject.ports)):
            message = f"Its link layer is {fabric_named(other).title}; expected {fabric_named(subject.fabric).title}."
            yield found("rdma-link-layer", "fail", message, port.label)


def _twins(port: Port, own: Port) -> bool:
    """A port that works at a rate of its own serves the front end, whatever its model."""
    alike = port.rate_gbit_per_s == own.rate_gbit_per_s if port.active else bool(port.board)
    return alike and adapter_model(port) == adapter_model(own)


def _states(subject: Subject) -> Iterator[Finding]:
    # EFA's driver says ACTIVE whatever happens, so that is no pass.
    if not subject.ports or (subject.port_kind == "efa" and all(p.active or not p.state for p in subject.ports)):
        return
    findings = []
    for port in subject.ports:
        if port.state is None:
            findings.append(
                found("rdma-port-state", "unknown", "Its state could not be read.", port.label, fix=_MOUNT_SYS)
            )
        elif not port.active:
            message = f"The port is {port.state} ({port.physical_state or 'physical state unknown'}); expected ACTIVE."
            fix = _STATE_FIXES.get(port.state) or _STATE_FIXES.get(port.physical_state)
            findings.append(found("rdma-port-state", "fail", message, port.label, fix=fix))
    yield from or_pass("rdma-port-state", findings, "Every fabric port is ACTIVE.")


def _rates(subject: Subject, active: list[Port]) -> Iterator[Finding]:
    best: dict[object, float] = defaultdict(float)
    for port in active:
        best[adapter_model(port)] = max(best[adapter_model(port)], port.rate_gbit_per_s or 0)
    findings = [finding for port in active if (finding := _rate(port, best[adapter_model(port)], subject))]
    judged = {finding.device for finding in findings}
    # NCCL takes every active InfiniBand port that it is not told to leave, and nobody cables one lane on purpose.
    for port in subject.facts.ports or []:
        narrow = port.kind == subject.port_kind == "infiniband" and port.active and port.lanes == 1
        if narrow and port.label not in judged and not (port in active and subject.expected.rdma_rate_gbit_per_s):
            findings.append(
                found("rdma-port-rate", "warn", "The link has come up on one lane; expected more.", port.label)
            )
    slowest = min((port.rate_gbit_per_s or 0 for port in active), default=0)
    yield from or_pass("rdma-port-rate", findings, f"Active ports run at {slowest:g} Gb/s or more.") if active else ()


def _rate(port: Port, best_gbit_per_s: float, subject: Subject) -> Finding | None:
    rate, expected = port.rate_gbit_per_s, subject.expected.rdma_rate_gbit_per_s
    if rate is None:
        return found(
            "rdma-port-rate", "unknown", "Its driver gives no rate.", port.label, fix="Ask ibstat on the host."
        )
    if rate >= (expected or best_gbit_per_s):
        return None
    if port.kind == "efa" and best_gbit_per_s == 100:
        fix = "Update the EFA driver to 2.13 or later."
        return found("rdma-port-rate", "unknown", "An old EFA driver says 100 Gb/s of any device.", port.label, fix=fix)
    others = f"expected {best_gbit_per_s:g} Gb/s, as on the node's other ports"
    wanted = subject.wanted("rdma_rate_gbit_per_s", " Gb/s") if expected else others
    return found("rdma-port-rate", "fail", f"The port runs at {rate:g} Gb/s; {wanted}.", port.label)


def _netdevs(active: list[Port]) -> Iterator[Finding]:
    """NCCL needs no IP over InfiniBand, and many sites leave it down everywhere."""
    down = [port for port in active if port.netdev_up is False]
    if len(down) < sum(bool(port.netdev_up) for port in active):
        message = "The port is active but its interface {} is down; expected it up, like the others."
        alarms = (found("rdma-netdev", "warn", message.format(port.netdev), port.label) for port in down)
        yield from or_pass("rdma-netdev", alarms, "The fabric's interfaces are up.")


def _device_nodes(subject: Subject, active: list[Port]) -> Iterator[Finding]:
    if not subject.facts.in_sweep or not active:
        return
    closed, expected = [port for port in active if port.accessible is False], subject.expected.rdma_ports
    if closed == active:
        message = "No device node in /dev/infiniband can be opened, so NCCL cannot use the fabric."
        yield found("rdma-device-node", "fail", message, fix=_GIVE_DEVICES)
        return
    for port in closed:
        message = "Its device node in /dev/infiniband cannot be opened, so NCCL cannot use it."
        yield found("rdma-device-node", "fail" if expected else "warn", message, port.label)
    if all(port.accessible for port in active):
        yield found("rdma-device-node", "pass", "Every fabric port's device node opens.")
    elif not closed:
        fix = "Make /dev and /sys/class/infiniband_verbs readable, and check that ib_uverbs is loaded."
        yield found("rdma-device-node", "unknown", "The ports' device nodes could not be found out.", fix=fix)


def _firmware(subject: Subject) -> Iterator[Finding]:
    ports, expected = [port for port in subject.ports if port.firmware], subject.expected.rdma_firmware
    alarms = []
    for port in ports:
        alike = Counter(other.firmware for other in ports if adapter_model(other) == adapter_model(port))
        usual = alike.most_common(1)[0][0]
        if expected and port.firmware != expected:
            message = f"Its firmware is {port.firmware}; {subject.wanted('rdma_firmware')}."
            alarms.append(found("rdma-firmware", "fail", message, port.device))
        elif not expected and port.firmware != usual:
            message = f"Its firmware is {port.firmware}; expected {usual}, as on the node's other adapters."
            alarms.append(found("rdma-firmware", "warn", message, port.device))
    if ports:
        yield from or_pass("rdma-firmware", alarms, "Adapters of one model have one firmware.")
    elif expected and subject.ports:
        yield found("rdma-firmware", "unknown", "The adapters' firmware could not be read.", fix=_MOUNT_SYS)


def _subnet_manager(active: list[Port]) -> Iterator[Finding]:
    if known := [port for port in active if port.sm_lid is not None]:
        message = "The port is active, but its subnet manager's LID is 0; expected one to be known."
        alarms = (found("rdma-subnet-manager", "warn", message, port.label) for port in known if not port.sm_lid)
        yield from or_pass("rdma-subnet-manager", alarms, "Every active port knows a subnet manager.")
    elif active:
        yield found("rdma-subnet-manager", "unknown", "The ports' sm_lid could not be read.", fix=_MOUNT_SYS)


def _gids(subject: Subject, ports: list[Port]) -> Iterator[Finding]:
    """A GID shows only in the network namespace of its interface, which a preflight pod is not in."""
    if not subject.facts.in_sweep or not ports:
        return
    if all(port.gids is None for port in ports):
        yield found("roce-gid", "unknown", "The ports' GID tables could not be read.", fix=_MOUNT_SYS)
        return
    index = nccl_integer(subject.facts.settings.get("NCCL_IB_GID_INDEX", "-1"))
    alarms = (finding for port in ports if port.gids is not None and (finding := _gid(port, port.gids, index)))
    yield from or_pass("roce-gid", alarms, "Every fabric port has a RoCE v2 GID.")


def _gid(port: Port, gids: dict[str, str], index: int) -> Finding | None:
    usable = {gids.get(str(index))} if index >= 0 else set(gids.values())
    evidence = [f"GID {slot}: {kind}" for slot, kind in gids.items()]
    where = f"at NCCL_IB_GID_INDEX={index}" if index >= 0 else "in its table"
    if "v2" in usable:
        return None
    if "unknown" in usable:
        fix = "Run in the network namespace of the port's interface."
        return found("roce-gid", "unknown", "The type of its GIDs could not be read.", port.label, fix=fix)
    if "v2-link-local" in usable or (index >= 0 and "v1" in usable):
        message = f"It has only a RoCE v1 or link-local GID {where}; expected RoCE v2, which can be routed."
        return found("roce-gid", "warn", message, port.label, evidence=evidence)
    return found("roce-gid", "fail", f"It has no RoCE v2 GID {where}; expected one.", port.label, evidence=evidence)


def _mtus(subject: Subject, ports: list[Port]) -> Iterator[Finding]:
    expected = subject.expected.rdma_mtu_bytes
    least_bytes = expected or max([_FULL_ROCE_MTU_BYTES, *(port.mtu_bytes or 0 for port in ports)])
    wanted = subject.wanted("rdma_mtu_bytes") if expected else f"expected {least_bytes}"
    alarms = (
        found("rdma-mtu", "fail" if expected else "warn", f"Its MTU is {port.mtu_bytes}; {wanted}.", port.label)
        for port in ports
        if (port.mtu_bytes or 0) < least_bytes
    )
    if ports:
        yield from or_pass("rdma-mtu", alarms, f"The fabric's interfaces have an MTU of {least_bytes} or more.")
    elif subject.ports and subject.facts.in_sweep:
        fix = "Run in the network namespace of the ports' interfaces."
        yield found("rdma-mtu", "unknown", "The ports' interfaces could not be read.", fix=fix)
