"""The GPUs and NICs that nodes offer through ResourceSlices."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from .api import Api
from .kinds import DEVICE_CLASS, RESOURCE_SLICE, Object

GPU_DRIVER, NIC_DRIVER, IMEX_DRIVER = "gpu.nvidia.com", "dra.net", "compute-domain.nvidia.com"
# What a GPU and its NIC may share, the nearest first. On GB200 no GPU shares a PCIe root with a NIC.
ALIGNMENTS = ("resource.kubernetes.io/pcieRoot", "resource.kubernetes.io/numaNode")
EFA_CLASS = "efa.networking.k8s.aws"
_NIC_CLASSES = (EFA_CLASS, "mrdma.google.com", "dranet.net", "dranet", NIC_DRIVER)

Device = dict[str, Any]  # its attributes by their full names


@dataclass
class Offer:
    """Of one node."""

    gpus: list[Device] = field(default_factory=list)
    nics: list[Device] = field(default_factory=list)  # those with RDMA
    nic_class: str | None = None
    imex: bool = False  # NVIDIA's driver makes ComputeDomains there

    @property
    def gpu_model(self) -> str | None:
        return next((str(name) for gpu in self.gpus if (name := gpu.get(f"{GPU_DRIVER}/productName"))), None)


def offers(api: Api) -> dict[str, Offer]:
    """By node. Empty on a cluster without DRA."""
    found: dict[str, Offer] = defaultdict(Offer)
    for node, device in _devices(api, GPU_DRIVER):
        found[node].gpus += [device] * (device.get(f"{GPU_DRIVER}/type", "gpu") == "gpu")  # not MIG or VFIO
    nics = [(node, device) for node, device in _devices(api, NIC_DRIVER) if device.get(f"{NIC_DRIVER}/rdma")]
    classes = {item["metadata"]["name"] for item in api.items_if_any(DEVICE_CLASS)} if nics else set()
    for node, device in nics:
        found[node].nics.append(device)
        found[node].nic_class = next((name for name in _NIC_CLASSES if name in classes), None)
    for node, _ in _devices(api, IMEX_DRIVER):
        found[node].imex = True
    return dict(found)


def _devices(api: Api, driver: str) -> list[tuple[str, Device]]:
    specs = [item["spec"] for item in api.items_if_any(RESOURCE_SLICE, fieldSelector=f"spec.driver={driver}")]
    latest: dict[str, int] = defaultdict(int)
    for spec in specs:
        latest[spec["pool"]["name"]] = max(latest[spec["pool"]["name"]], spec["pool"]["generation"])
    return [
        (spec["nodeName"], _attributes(device, driver))
        for spec in specs
        if spec.get("nodeName") and spec["pool"]["generation"] == latest[spec["pool"]["name"]]
        for device in spec.get("devices") or []
    ]


def _attributes(device: Object, driver: str) -> Device:
    typed = device.get("attributes") or {}
    return {name if "/" in name else f"{driver}/{name}": next(iter(value.values())) for name, value in typed.items()}
