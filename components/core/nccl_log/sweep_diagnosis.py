"""What a sweep's own logs say. It knows its fabric, and provokes some failures on purpose."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from ..protocol.updates import Update
from ..types.findings import Evidence, Finding, FindingStatus
from ..types.registry import new_finding
from .diagnosis import (
    Symptom,
    first_cause,
    gpudirect_finding,
    name_peers,
    on_sockets,
    socket_finding,
    symptoms,
    transport_finding,
    without_gpudirect,
)
from .signatures import REFUSALS
from .summary import HostLog, LogSummary

_MAX_EXCERPTS = 8


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    fabric: str
    swept: list[str]  # the nodes that were not left out
    fabric_in_doubt: bool = False  # it is `tcp` for want of any other, though the nodes may have RDMA adapters
    shared_gpu: bool = False
    in_racks: Collection[str] = ()  # the nodes that share an NVLink domain with another
    broke: bool = False  # a cell hung or failed, a node was left out, or the launch was cut short
    lost_a_rank: bool = False  # one crashed or hung, or its node was lost, which explains its peers' network errors
    ran_out_of_memory: bool = False  # a cell failed for it; a size that does not fit is otherwise only skipped
    measured: bool = True  # whether any cell gave a figure

    @property
    def expects_rdma(self) -> bool:
        return self.fabric != "tcp" and len(self.swept) > 1 and not self.shared_gpu


def diagnose_sweep(summary: LogSummary, run: Circumstances) -> Update:
    """`summary` has one host for each node."""
    swept = LogSummary(hosts={name: _counted(host, run) for name, host in summary.hosts.items() if name in run.swept})
    found = [symptom for symptom in symptoms(summary) if _counts(symptom, run, swept)]
    cause = first_cause(found, summary) if run.broke or not run.measured else None
    findings = [
        finding
        for symptom in sorted(found, key=lambda symptom: symptom is not cause)
        for finding in _symptom_findings(symptom, cause, summary, run)
    ]
    if run.expects_rdma and swept.several_nodes:
        findings += _fabric_findings(swept, run)
    elif run.fabric_in_doubt and swept.several_nodes and not run.shared_gpu and (nodes := on_sockets(swept)):
        expected = "no RDMA fabric was recognised on the nodes, so write `fabric` to say whether they have one"
        findings.append(replace(socket_finding(swept, nodes, "unknown", expected), node=None))
    logs = {name: host for name, host in summary.hosts.items() if name in run.in_racks}
    if any(host.node_count for host in logs.values()) and not any("mnnvl" in host.notes for host in logs.values()):
        message = "These nodes share NVLink domains, and NCCL's log shows that it did not use NVLink between them."
        findings.append(new_finding("nvlink-unused", message, nodes=list(logs)))
    if swept.transport and (seen := transport_finding(swept)).status == "pass" and not findings:
        findings.append(seen)
    # The settings in a log are a mixture of every cell's.
    return Update(software=replace(swept.software(), settings={}), findings=findings, evidence=_excerpts(summary))


def _counted(host: HostLog, run: Circumstances) -> HostLog:
    """A job that hung while it started has only logged communicators of one node, and spans several all the same.

    A rack that is one NVLink domain really is one node to NCCL, and needs no network.
    """
    if len(run.swept) > 1 and "mnnvl" not in host.notes:
        return replace(host, node_count=max(host.node_count or 0, len(run.swept)))
    return host if host.node_count else replace(host, node_count=1)


def _counts(symptom: Symptom, run: Circumstances, swept: LogSummary) -> bool:
    code, role = symptom.signature.code, symptom.signature.role
    if code in REFUSALS:
        # If every cell was refused, it is the site's own settings that are.
        return code == "setting-forbidden" and not run.measured
    if code == "out-of-memory":
        return run.ran_out_of_memory
    if role == "survivable":
        return run.expects_rdma and (code == "rdma-port-error" or swept.transport in (None, "socket"))
    # Secondary errors stay in the excerpts: the failed cell is a finding already, and the agents kill ranks themselves.
    return role == "cause" or (role == "link" and not run.lost_a_rank)


def _symptom_findings(symptom: Symptom, cause: Symptom | None, logs: LogSummary, run: Circumstances) -> list[Finding]:
    signature = symptom.signature
    fatal = symptom is cause or (cause is not None and signature.role == "cause")
    status: FindingStatus = "fail" if fatal else "warn"
    lead = "First cause: " if symptom is cause else ""
    if cause and not fatal:
        lead = f"Secondary error after {cause.signature.code}: "
    finding = new_finding(signature.code, f"{lead}{signature.meaning}.", status=status, fix=signature.fix)
    if signature.role == "link":
        # Either end may be at fault, so the node that printed it is not blamed.
        message = f"{finding.message}{name_peers(symptom, logs)}"
        return [replace(finding, message=message, nodes=symptom.hosts, evidence=symptom.lines)]
    return [
        replace(finding, node=node, device=", ".join(seen.devices[:4]) or None, evidence=seen.lines[:1])
        for node, seen in symptom.sightings.items()
    ]


def _fabric_findings(swept: LogSummary, run: Circumstances) -> list[Finding]:
    expected = f"the fabric is {run.fabric}, so these figures do not measure it"
    nodes = on_sockets(swept)
    # Where every node fell back, the pods or the settings are at fault, and no node is blamed.
    blamed = [nodes] if len(nodes) == len(run.swept) else [[node] for node in nodes]
    findings = [socket_finding(swept, hosts, "fail", expected) for hosts in blamed]
    return findings + [gpudirect_finding(swept, [node]) for node in without_gpudirect(swept)]


def _excerpts(summary: LogSummary) -> list[Evidence]:
    """One node for each different story that the logs tell."""
    stories: dict[tuple[str, ...], str] = {}
    for node, host in summary.hosts.items():
        stories.setdefault((*host.transports, str(host.gpudirect_channels > 0), *sorted(host.sightings)), node)
    excerpts = []
    for node in list(stories.values())[:_MAX_EXCERPTS]:
        host = summary.hosts[node]
        lines = [*host.notes.values(), *(line for seen in host.sightings.values() for line in seen.lines)]
        if lines:
            excerpts.append(Evidence(name="NCCL log (excerpt)", node=node, text="\n".join(lines)))
    return excerpts
