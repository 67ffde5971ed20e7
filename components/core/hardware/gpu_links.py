"""What the links inside a node can carry, which may be less than its ports can."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .facts import NodeFacts, PciDevice

_NVLINK_GB_PER_S = 25  # one link, each way, from Volta to Hopper
# By words of the GPU's name: models whose ring passes through PCIe, at their x16 link's GT/s. Those that take
# bridges join only pairs or fours with them.
_PCIE_MODELS = {
    r"K80|P100-PCIE|V100S?-PCIE|T4|Quadro RTX|TITAN|RTX 20\d\d(?! Ada)": 8,
    r"L40S?|L20|L4|L2|A10G?|A16|A30|A40|A[18]00\b.*PCIE|RTX A\d{4}|RTX \d{4} Ada|RTX [34]0\d\d": 16,
    r"H[128]00 (PCIE|NVL)|RTX PRO|RTX 50\d\d": 32,
}
# Any other model that shows no NVLink has none.
_NVLINK_MODELS = r"SXM\d?|A[18]00|G?[HB][1238]00?"
# Models whose NVLinks carry less than the adapters that they are sold with, by their number of links.
_FEW_NVLINKS = {"[AH]800": 8, "V100": 6}
# The bus bandwidth of all_reduce inside one node with NVSwitch, by NVIDIA's figures in the machine table.
_ONE_NODE_GB_PER_S = {"A100-SXM4": 232, "H100|H200": 480}


@dataclass(frozen=True)
class GpuLink:
    """What one GPU can send to the next one in its node. A ring passes through it."""

    name: str  # PCIe or NVLink
    gb_per_s: float


def pcie_gb_per_s(device: PciDevice) -> float | None:
    """As built, since a link that has trained down is a fault. None under Gen3 x4, which hypervisors make up."""
    link = device.links[0] if device.links else None
    if not link or (link.max_width or 0) < 4 or (link.max_speed_gt_per_s or 0) < 8:
        return None
    return _lanes_gb_per_s(link.max_width or 0, link.max_speed_gt_per_s or 0)


def find_gpu_link(nodes: Sequence[NodeFacts], model: str | None) -> GpuLink | None:
    """None where it is not known to limit anything. `model` serves where there are no facts."""
    gpus = [gpu for node in nodes for gpu in node.gpus or []]
    names = (*(node.gpu_model for node in nodes), *(gpu.name for gpu in gpus), model)
    name = next(filter(None, names), "")
    speed = next((speed for words, speed in _PCIE_MODELS.items() if _has(name, words)), None)
    if speed or (gpus and name and not _has(name, _NVLINK_MODELS) and not any(gpu.nvlinks for gpu in gpus)):
        rates = [rate for node in nodes for device in node.pci_devices("gpu") if (rate := pcie_gb_per_s(device))]
        rate = min(rates, default=_lanes_gb_per_s(16, speed or 0))
        return GpuLink("PCIe", rate) if rate else None
    links = next((links for words, links in _FEW_NVLINKS.items() if _has(name, words)), None)
    return GpuLink("NVLink", links * _NVLINK_GB_PER_S) if links else None


def spans_nodes(model: str | None) -> bool:
    """Whether it is sold in racks that are one NVLink domain."""
    return _has(model or "", "GB[23]00")


def hangs_on_its_cpu(model: str | None) -> bool:
    """Grace reaches its GPUs over NVLink-C2C, so their PCIe links and places carry none of NCCL's traffic."""
    return _has(model or "", "G[BH][23]00")


def one_node_gb_per_s(model: str) -> float | None:
    return next((rate for words, rate in _ONE_NODE_GB_PER_S.items() if _has(model, words)), None)


def _has(name: str, words: str) -> bool:
    return bool(re.search(rf"\b({words})\b", name, re.IGNORECASE))


def _lanes_gb_per_s(lanes: int, speed_gt_per_s: float) -> float:
    return lanes * speed_gt_per_s / 8 * 128 / 130
