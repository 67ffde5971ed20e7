"""From a log's summary to findings: the first cause, then its secondary errors, then what the job ran on."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..types.findings import Finding, FindingStatus, about
from ..types.formatting import listed
from ..types.registry import new_finding
from .signatures import BY_CODE, Signature
from .summary import MAX_QUOTED_LINES, HostLog, LogSummary, Sighting

_GPUDIRECT_FIXES = {
    "gdr-disabled-hca": "Load nvidia-peermem on the node, or use the open driver with DMA-BUF.",
    "gdr-disabled-gpu": "The NICs are further from the GPUs than NCCL_NET_GDR_LEVEL allows. Use NICs beside the GPUs, "
    "give a virtual machine its NCCL_TOPO_FILE, or raise the level (PHB, SYS) and measure.",
    "channel": "Check nvidia-peermem or DMA-BUF, and NCCL_NET_GDR_LEVEL. NCCL_DEBUG_SUBSYS=INIT,NET,GRAPH shows which.",
}
_LAST_LINES = 20
_WARNING = re.compile(r"(?:.*?(\S*) (?:NCCL )?WARN |NCCL WARN |.*Last error: |.*Test NCCL failure.* / )?(.*)")
_PREFIX = re.compile(r"^(\s*(\[.*?\]|\(.*?\)|\d+:):?)*")
# By source file or first words: what that part of NCCL does, and what to check.
_PARTS = {
    "NET/OFI": ("drives libfabric", "Check the plugin's version against libfabric's and NCCL's, and run fi_info."),
    "net_ib|ibvwrap|NET/IB|ibv_": ("drives the RDMA NICs", "Check the ports, the NICs' driver and NCCL_IB_HCA."),
    "graph/|topo": ("reads the node's topology", "Check NCCL_TOPO_FILE, and the devices that the container sees."),
    "(?i)sharp|coll_?net": ("uses SHARP in the switches", "NCCL_COLLNET_ENABLE=0 rules it out."),
    "p2p": ("connects the GPUs of a node directly", "NCCL_P2P_DISABLE=1 rules it out."),
    "shm": ("connects the ranks of a node through shared memory", "NCCL_SHM_DISABLE=1 rules it out."),
    "(?i)socket|bootstrap": ("connects the ranks over TCP", "Check NCCL_SOCKET_IFNAME and the firewalls."),
    "alloc": ("allocates memory", "Check the free memory of the GPU and the host, and try NCCL_CUMEM_ENABLE=0."),
    "argcheck|group\\.cc": ("checks the program's calls", "Check the arguments of the call that failed."),
    "enqueue|strongstream": ("launches kernels", "Check that this NCCL was built for the GPU and the driver's CUDA."),
    "net\\.cc|plugin": ("connects nodes through the network plugin", "NCCL_NET_PLUGIN=none rules the plugin out."),
    "Cuda failure|cudawrap": ("calls CUDA", "Check the GPU with nvidia-smi, and that the driver supports NCCL's CUDA."),
    "init\\.cc": ("forms a communicator", "Check that all ranks have the same NCCL and settings."),
}


@dataclass(frozen=True)
class Symptom:
    """One signature, on every host that printed it, the earliest first."""

    signature: Signature
    sightings: dict[str, Sighting]

    @property
    def first(self) -> Sighting:
        return next(iter(self.sightings.values()))

    @property
    def hosts(self) -> list[str]:
        return [name for name in self.sightings if name]

    @property
    def lines(self) -> list[str]:
        return _few(line for seen in self.sightings.values() for line in seen.lines)


def diagnose(summary: LogSummary) -> list[Finding]:
    """For any job's log. Its fabric is not known, so sockets between nodes are only a warning."""
    found = symptoms(summary)
    cause = _best_cause(found, summary)
    hidden = ["startup", "exception"]
    if cause or any(symptom.signature.role == "secondary" for symptom in found):
        hidden.append("vague")
    findings = [
        symptom_finding(symptom, summary, cause)
        for symptom in sorted(found, key=lambda symptom: symptom is not cause)
        if symptom is cause or symptom.signature.role not in hidden
    ]
    if summary.several_nodes and (hosts := on_sockets(summary)):
        findings.append(socket_finding(summary, hosts, "warn", "RDMA is many times faster, if the cluster has it"))
    if hosts := without_gpudirect(summary):
        findings.append(gpudirect_finding(summary, hosts))
    findings.sort(key=lambda finding: ("fail", "warn", "unknown").index(finding.status))
    transport = transport_finding(summary)
    return [*findings, replace(transport, fix=None) if cause else transport]


def is_decided(findings: Sequence[Finding], summary: LogSummary) -> bool:
    """Whether the log shows a fault, or a job that is well. An unknown warning may have stopped one that never ran."""
    statuses = {finding.status for finding in findings if finding.code != "nccl-warning" or finding.status == "fail"}
    stopped = any(f.code == "nccl-warning" for f in findings) and not any(h.started for h in summary.hosts.values())
    return bool(statuses & {"fail", "warn"}) or ("pass" in statuses and not stopped)


def symptoms(summary: LogSummary) -> list[Symptom]:
    """In the order in which they began."""
    seen = [(code, name, one) for name, host in summary.hosts.items() for code, one in host.sightings.items()]
    # Logs of several pods are often joined end to end, so the clock is the better guide where the causes have one.
    timed = all(one.first_time for code, name, one in seen if name and BY_CODE[code].role in ("cause", "link"))
    seen.sort(key=lambda item: ((item[2].first_time or "~") if timed else "", item[2].first_line))
    by_code: dict[str, dict[str, Sighting]] = {}
    for code, name, one in seen:
        by_code.setdefault(code, {})[name] = one
    return [Symptom(BY_CODE[code], sightings) for code, sightings in by_code.items()]


def first_cause(found: Sequence[Symptom], summary: LogSummary) -> Symptom | None:
    fatal = [symptom for symptom in found if symptom.signature.role in ("cause", "link")]
    if fatal:
        # A link that fails because a port went down is that port's fault.
        ports = [symptom for symptom in found if symptom.signature.code == "rdma-port-error"]
        return ports[0] if ports and fatal[0].signature.role == "link" else fatal[0]
    return next((s for s in found if s.signature.role == "survivable" and not _survived(s, summary)), None)


def _best_cause(found: Sequence[Symptom], summary: LogSummary) -> Symptom | None:
    """Where no signature names the cause, the best of the lines that hint at one."""
    named = first_cause(found, summary)
    if named and any(symptom.signature.role in ("cause", "link") for symptom in found):
        return named
    first = {symptom.signature.role: symptom for symptom in reversed(found)}
    failed = first.keys() & {"vague", "secondary", "ending"}
    warning, startup = first.get("notice"), first.get("startup")
    if warning and (secondary := first.get("secondary")) and found.index(secondary) < found.index(warning):
        warning = None
    last_error = warning and "WARN " not in warning.lines[0]
    nccl_failed = last_error or any(symptom.signature.code == "nccl-error" for symptom in found)
    nccl_ran = any(name or host.nccl or host.started for name, host in summary.hosts.items())
    # torch warns of attempts that it repeats.
    stopped = startup and ("[W" not in startup.lines[0] if failed else _ends_the_log(startup, summary))
    candidates = (
        nccl_failed and warning,
        not nccl_ran and stopped and startup,
        first.get("ending"),
        named,
        failed and (warning or first.get("exception") or startup),
    )
    return next((candidate for candidate in candidates if isinstance(candidate, Symptom)), None)


def _ends_the_log(symptom: Symptom, summary: LogSummary) -> bool:
    return symptom.first.first_line + symptom.first.count + _LAST_LINES >= summary.lines


def _own_words(line: str) -> tuple[str, str]:
    """What a warning that has no signature says and where it comes from, and what to check there."""
    source, words = _WARNING.findall(line)[0]
    words = _PREFIX.sub("", words)
    part, advice = next((what for name, what in _PARTS.items() if re.search(name, f"{source} {words}")), ("", ""))
    said = f'NCCL warned "{words.strip(" .")}"' + (f", in the part that {part}" if part else "")
    return said, f"{advice} Search NCCL's issues for these words.".strip()


def _survived(symptom: Symptom, summary: LogSummary) -> bool:
    """Pods that hold some of a node's NICs, and AWS images on other clouds, print these and run well."""
    hosts = [summary.hosts[name] for name in symptom.hosts] or list(summary.hosts.values())
    has_fabric = all(set(host.transports) - {"socket"} for host in hosts)
    return has_fabric or summary.node_count == 1 or any(host.started for host in hosts)


def symptom_finding(symptom: Symptom, summary: LogSummary, cause: Symptom | None) -> Finding:
    role = symptom.signature.role
    status: FindingStatus = "fail"
    lead = ""
    if symptom is cause:
        lead = "First cause: "
    elif cause and role in ("link", "secondary", "ending"):
        status, lead = "warn", f"Secondary error after {cause.signature.code}: "
    elif role == "secondary":
        lead = "Secondary error, whose cause is not in this log: "
    elif role in ("survivable", "notice", "harmless"):
        status = "warn" if role == "survivable" else "unknown"
    meaning, fix = symptom.signature.meaning, symptom.signature.fix
    if role == "notice":
        meaning, advice = _own_words(symptom.lines[0])
        if not cause and _ends_the_log(symptom, summary) and not any(h.started for h in summary.hosts.values()):
            status, lead = "warn", "Likely cause, since the log ends here: "
        fix = fix if status == "unknown" else advice
    elif symptom.signature.code == "nccl-error" and (
        "NCCL INFO" in symptom.lines[0] or any(host.networks for host in summary.hosts.values())
    ):
        fix = "Give the logs of all ranks. One of them has a line with NCCL WARN, or ends early."
    devices = {device for seen in symptom.sightings.values() for device in seen.devices}
    return new_finding(
        symptom.signature.code,
        f"{lead}{meaning}.{name_peers(symptom, summary)} {_extent(symptom)}",
        status=status,
        **about(symptom.hosts),
        device=devices.pop() if len(devices) == 1 else None,
        fix=fix,
        evidence=symptom.lines,
    )


def name_peers(symptom: Symptom, summary: LogSummary) -> str:
    hosts = {address: name for name, host in summary.hosts.items() if name for address in host.addresses}
    peers = dict.fromkeys(peer for seen in symptom.sightings.values() for peer in seen.peers)
    names = [f"{peer} ({hosts[peer]})" if peer in hosts else peer for peer in peers]
    return f" Peer{'s' if len(names) > 1 else ''}: {listed(names, 3)}." if names else ""


def _extent(symptom: Symptom) -> str:
    count = sum(seen.count for seen in symptom.sightings.values())
    first = symptom.first
    where = f"line {first.first_line:,}" + (f", rank {first.rank}" if first.rank is not None else "")
    return f"Seen at {where}." if count == 1 else f"Seen in {count:,} lines, first at {where}."


def on_sockets(summary: LogSummary) -> list[str]:
    return [name for name, host in summary.hosts.items() if "socket" in host.transports]


def socket_finding(summary: LogSummary, hosts: Sequence[str], status: FindingStatus, expected: str) -> Finding:
    logs = [summary.hosts[name] for name in hosts]
    reasons = dict.fromkeys(filter(None, map(_why_sockets, logs)))
    return new_finding(
        "socket-fallback",
        f"NCCL uses TCP sockets between nodes; {expected}.{''.join(reasons)}",
        status=status,
        **about([name for name in hosts if name]),
        evidence=_quotes(logs[0], ("no-plugin", "no-device", "socket", "channel")),
    )


def _why_sockets(host: HostLog) -> str | None:
    settings = host.settings
    if settings.get("NCCL_IB_DISABLE", "0") != "0":
        return " NCCL_IB_DISABLE is set."
    if settings.get("NCCL_NET", "").lower() == "socket":
        return " NCCL_NET asks for them."
    if host.provider:
        return f" libfabric chose its {host.provider} provider."
    if "no-device" not in host.notes:
        return None
    matching = f" that matches NCCL_IB_HCA={settings['NCCL_IB_HCA']}" if "NCCL_IB_HCA" in settings else ""
    return f" It found no RDMA device{matching}{', and no network plugin' if 'no-plugin' in host.notes else ''}."


def without_gpudirect(summary: LogSummary) -> list[str]:
    if summary.node_count == 1:
        return []
    # Lines that name no host are pieces of the others' lines, unless there are no others.
    hosts = {name: host for name, host in summary.hosts.items() if name} or summary.hosts
    judge_channels = any(host.channels for host in summary.hosts.values())
    return [name for name, host in hosts.items() if _lacks_gpudirect(host, judge_channels)]


def _lacks_gpudirect(host: HostLog, judge_channels: bool) -> bool:
    """Healthy logs say "Disabled" of every NIC that is far from a GPU, so the channels decide where there are any."""
    if "socket" in host.transports:
        return False
    if judge_channels:
        return host.channels > 0 and not host.gpudirect_channels
    return any(
        f"gdr-disabled-{subject}" in host.notes and f"gdr-enabled-{subject}" not in host.notes
        for subject in ("hca", "gpu")
    )


def gpudirect_finding(summary: LogSummary, hosts: Sequence[str]) -> Finding:
    first = summary.hosts[hosts[0]]
    return new_finding(
        "gdr-disabled",
        "GPUDirect RDMA is not in use, so traffic between nodes is copied through host memory.",
        **about([name for name in hosts if name]),
        fix=next(fix for topic, fix in _GPUDIRECT_FIXES.items() if topic in first.notes),
        evidence=_quotes(first, _GPUDIRECT_FIXES),
    )


def transport_finding(summary: LogSummary) -> Finding:
    software = summary.software()
    if not software.transport and summary.node_count != 1:
        return new_finding("transport", "The log does not say which network NCCL used.")
    count = summary.node_count
    parts = (
        f"NCCL {software.nccl}" if software.nccl else None,
        "one node, so no network" if count == 1 else f"transport {software.transport}",
        f"{count} nodes" if count and count > 1 else None,
        {True: "GPUDirect on", False: "GPUDirect off", None: None}[software.gpudirect],
        f"plugin {software.net_plugin}" if software.net_plugin else None,
        f"tuner {software.tuner}" if software.tuner else None,
        f"NICs {listed(summary.nics)}" if summary.nics else None,
    )
    doubtful = software.transport == "socket" and not summary.several_nodes
    return new_finding(
        "transport",
        f"The log shows: {'; '.join(filter(None, parts))}.",
        status="unknown" if doubtful else "pass",
        fix="Sockets are harmless on one node. If the job has more, give the logs of all." if doubtful else None,
    )


def _quotes(host: HostLog, topics: Iterable[str]) -> list[str]:
    return [host.notes[topic] for topic in topics if topic in host.notes]


def _few(lines: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(lines))[:MAX_QUOTED_LINES]
