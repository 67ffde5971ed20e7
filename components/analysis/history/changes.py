"""What a run was made with, and what differs between two."""

from collections.abc import Iterable, Mapping

from ...core.types.formatting import listed
from ...model.assessment import Change
from ...model.record import Record

_SOFTWARE = {
    "NCCL": "nccl", "network plugin": "net_plugin", "tuner": "tuner", "transport": "transport", "CUDA": "cuda",
    "image": "image", "torch": "torch", "nccl-tests": "nccl_tests",
}  # fmt: skip
# These differ in every launch, and change nothing.
_INCIDENTAL = ("NCCL_DEBUG", "NCCL_HOSTID", "NCCL_COMM_ID", "OMPI_MCA_")

# A version that is not known is None. A setting that is not set is absent.
Makeup = dict[str, str | None]


def makeup(record: Record) -> Makeup:
    software, swept = record.software, set(record.nodes)
    facts = [node for node in record.facts if node.node in swept]
    return {
        "GPU": software.gpu or _distinct(gpu.name for node in facts for gpu in node.gpus or []),
        "driver": _distinct(node.driver for node in facts) or software.driver,
        "NIC firmware": _distinct(port.firmware for node in facts for port in node.ports or []),
        **{name: getattr(software, field) for name, field in _SOFTWARE.items()},
        "GPUDirect": None if software.gpudirect is None else "on" if software.gpudirect else "off",
        "zone": record.site.zone,
        **{name: value for name, value in software.settings.items() if not name.startswith(_INCIDENTAL)},
    }


def _distinct(values: Iterable[str | None]) -> str | None:
    return listed(sorted({value for value in values if value})) or None


def changes_between(before: Mapping[str, str | None], after: Mapping[str, str | None]) -> list[Change]:
    return [
        Change(what=name, before=before.get(name), after=after.get(name))
        for name in {**before, **after}
        if None not in (before.get(name, ""), after.get(name, "")) and before.get(name) != after.get(name)
    ]


def node_changes(before: Iterable[str], after: Iterable[str]) -> list[Change]:
    """Only the nodes that left and those that came."""
    old, new = set(before), set(after)
    if not old or not new or old == new:
        return []
    return [Change(what="nodes", before=listed(sorted(old - new)) or "none", after=listed(sorted(new - old)) or "none")]
