"""A repair ticket for each node that failed: what a vendor needs in order to act."""

import shlex
from collections.abc import Iterator
from datetime import datetime

from pydantic import BaseModel, TypeAdapter

from ...core.hardware.facts import NodeFacts
from ...core.locate.blame import CODES
from ...core.types.findings import Finding
from ...core.types.formatting import timestamp
from ...model.record import Record
from ..document import Block, Note, Page, Section, Table
from ..findings import group_by
from ..render.markdown import page_markdown

_MOST = 50  # with more, the cause is a shared one


class Part(BaseModel):
    name: str
    model: str | None
    serial: str | None  # or GUID
    pci_address: str | None
    firmware: str | None
    switch_port: str | None = None


class Fault(BaseModel):
    code: str
    message: str
    fix: str | None
    device: str | None
    parts: list[Part]  # the one at fault; or, where none is singled out, all that may be
    measurements: list[str]  # with the peers
    commands: list[str]  # that show it again


class Ticket(BaseModel):
    node: str
    cluster: str | None
    run_id: str
    tested_at: datetime | None
    machine_type: str | None
    driver: str | None
    nccl: str | None
    faults: list[Fault]


def tickets(record: Record) -> list[Ticket]:
    return [ticket for group in record.groups() for ticket in _tickets(group)][:_MOST]


def _tickets(group: Record) -> Iterator[Ticket]:
    known = {facts.node: facts for facts in group.facts}
    for node, findings in group_by((f for f in group.findings if f.status == "fail"), lambda f: f.node).items():
        if node and (facts := known.get(node)):
            yield Ticket(
                node=node,
                cluster=group.cluster,
                run_id=group.run_id,
                tested_at=group.started_at,
                machine_type=facts.machine_type or group.site.machine_type,
                driver=facts.driver,
                nccl=group.software.nccl,
                faults=[_fault(group, facts, finding) for finding in findings],
            )


def _fault(group: Record, facts: NodeFacts, finding: Finding) -> Fault:
    gpus = [
        Part(name=gpu.label, model=gpu.name, serial=gpu.serial, pci_address=gpu.pci_address, firmware=gpu.vbios)
        for gpu in facts.gpus or []
    ]
    nics = [
        Part(
            name=p.label,
            model=p.board,
            serial=p.guid,
            pci_address=p.pci_address,
            firmware=p.firmware,
            switch_port=p.cabled_to,
        )
        for p in facts.ports or []
    ]
    named = [part for part in (*gpus, *nics) if finding.device and finding.device in (part.name, part.pci_address)]
    if finding.code.endswith("-rail") and "NVLink" not in finding.message and not any(part in nics for part in named):
        named = [*nics, *named]  # the rail is only known by its GPU
    commands = [["nccl-sweep", "qualify", "CONFIG", "--node", facts.node]] if group.site.on_kubernetes else []
    if finding.code == "dcgm":
        commands.append(["dcgmi", "diag", "-r", str(group.config.get("qualify", {}).get("dcgm_level", 1))])
    elif finding.code not in CODES:
        commands.append(["nccl-sweep", "preflight"])
    elif peer := next(
        (n for m in group.pair_measurements if facts.node in m.nodes for n in m.nodes if n != facts.node), None
    ):
        suspects = [part.name.partition(":")[0] for part in named or nics if part in nics]
        commands += [["ib_write_bw", "-d", nic, "-D", "10", "--report_gbits", peer] for nic in suspects[:1]]
    return Fault(
        code=finding.code,
        message=finding.message,
        fix=finding.fix,
        device=finding.device,
        parts=named or [*nics, *gpus],
        measurements=finding.evidence,
        commands=list(map(shlex.join, commands)),
    )


def tickets_json(all_tickets: list[Ticket]) -> str:
    return TypeAdapter(list[Ticket]).dump_json(all_tickets, indent=1).decode() + "\n"


def ticket_markdown(ticket: Ticket) -> str:
    versions = [f"{name} {value}" for name, value in (("driver", ticket.driver), ("NCCL", ticket.nccl)) if value]
    context = [ticket.cluster, ticket.machine_type, *versions, timestamp(ticket.tested_at), f"run {ticket.run_id}"]
    page = Page(
        title=ticket.node,
        badge=Note("Repair ticket"),
        lead=ticket.faults[0].message,
        context=list(filter(None, context)),
        sections=[Section(fault.code, _blocks(fault)) for fault in ticket.faults],
    )
    return page_markdown(page)


def _blocks(fault: Fault) -> Iterator[Block]:
    yield Note(" ".join(filter(None, [fault.message, fault.fix])))
    rows = (
        {"Part": p.name, "Model": p.model, "Serial or GUID": p.serial, "PCI address": p.pci_address}
        | {"Firmware": p.firmware, "Cabled to": p.switch_port}
        for p in fault.parts
    )
    yield Table(
        rows,
        title="The part" if fault.device and len(fault.parts) == 1 else "No single part is named; it is among these",
    )
    yield Table({"Measured": line} for line in fault.measurements)
    yield Table({"To see it again": command} for command in fault.commands)
    if any(command.startswith("ib_write_bw") for command in fault.commands):
        yield Note("Start ib_write_bw on the peer first, without the last word.")
