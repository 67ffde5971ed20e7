"""Checks of what nodes need in order to use NVLink between them."""

from collections.abc import Iterator, Sequence

from ..core.hardware.gpu_links import spans_nodes
from ..core.hardware.topology import MNNVL, NVLINK_LABEL, domains
from ..core.types.findings import Finding
from ..core.types.registry import new_finding
from .subject import Subject


def check_racks(subjects: Sequence[Subject]) -> Iterator[Finding]:
    nodes = {s.facts.node: s.facts for s in subjects if s.facts.gpus and s.facts.settings.get(MNNVL) != "0"}
    own = {name: [gpu.nvlink_domain or "" for gpu in facts.gpus or [] if not gpu.lost] for name, facts in nodes.items()}
    racks = domains({name: {NVLINK_LABEL: max(seen, default="")} for name, seen in own.items()})
    in_racks = {name for members in racks.values() if len(members) > 1 for name in members}
    for name, facts in nodes.items() if racks else ():
        if len(set(own[name])) > 1 or (not any(own[name]) and spans_nodes(facts.gpu_model)):
            message = "Its GPUs are not all in one NVLink domain, so NCCL would use NVLink between no nodes at all."
            yield new_finding("nvlink-domain", message, node=name)
        if name in in_racks and facts.host.imex_channels == 0:
            yield new_finding("imex-channel", "The container has no IMEX channel; expected one.", node=name)
        elif name in in_racks and facts.host.imex_channels:
            yield new_finding("imex-channel", "The container has an IMEX channel.", status="pass", node=name)
