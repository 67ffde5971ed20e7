"""Naming the switch and the port behind each blamed NIC."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from ..core.hardware.facts import Port
from ..core.types.findings import Finding
from ..core.types.formatting import counted
from ..core.types.registry import new_finding
from ..model.record import Record
from ..readers.ibnetdiscover import Cable, read_cables

_RAIL_CODES = ("slow-rail", "dead-rail")
_TOO_MANY_FOR_CHANCE = 3


def name_switches(record: Record, path: str | None) -> None:
    if not path:
        return
    cables = read_cables(Path(path))

    def cable_of(port: Port) -> Cable | None:
        return cables.get(((port.guid or "").replace(":", "").lower(), port.port))

    def cabled(port: Port) -> Port:
        return replace(port, cabled_to=str(cable)) if (cable := cable_of(port)) else port

    for group in record.groups():
        known = {
            (f.node, port.label): cable for f in group.facts for port in f.ports or [] if (cable := cable_of(port))
        }
        group.facts = [replace(f, ports=f.ports and list(map(cabled, f.ports))) for f in group.facts]
        swept = set(group.nodes)
        tested = Counter(cable.switch for (node, _), cable in known.items() if node in swept)
        slow: dict[str, list[Finding]] = defaultdict(list)
        for index, finding in enumerate(group.findings):
            if finding.status in ("warn", "fail") and (cable := known.get((finding.node or "", finding.device or ""))):
                words = f" It is cabled to {cable}."
                group.findings[index] = replace(finding, message=finding.message.removesuffix(words) + words)
                slow[cable.switch] += [group.findings[index]] * (finding.code in _RAIL_CODES)
        for switch, own in slow.items():
            nodes = list(dict.fromkeys(finding.node or "" for finding in own))
            # A candidate needs a finding of its own to be held back.
            if (
                len(nodes) > 1
                and not group.qualifies
                and (len(own) >= _TOO_MANY_FOR_CHANCE or 2 * len(own) >= tested[switch])
            ):
                message = f"Of {counted(tested[switch], 'NIC')} on the switch {switch}, {len(own)} are slow or dead."
                evidence = [f"{finding.node}, {finding.device}: {finding.message}" for finding in own]
                group.findings = [finding for finding in group.findings if finding not in own]
                group.findings.append(
                    new_finding("slow-switch", message, status=own[0].status, nodes=nodes, evidence=evidence)
                )
