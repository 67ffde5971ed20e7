"""GPUs and fabric adapters on the PCI bus: their links, their place and the ACS settings above them."""

import re
from pathlib import Path

from ...core.hardware.facts import PciDevice, PciKind, PciLink
from .sysfs import entries, exists, read, read_integer, read_match

ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")

# Against `vendor:device:class`. NVSwitches and a GPU's audio function have NVIDIA's id and another class.
_KINDS: dict[PciKind, str] = {
    "gpu": r"0x10de:.*:0x03",
    "efa": r"0x1d0f:0xefa",
    "aperture": r"0x1ae0:0x0084",
    "nic": r"0x15b3:.*:0x(02|0c06)",
}
_ACS_CAPABILITY = 0x000D
_ACS_REDIRECTS = 0x04 | 0x08  # of requests and of completions; source validation alone moves no traffic


def read_pci(root: Path) -> list[PciDevice] | None:
    folders = [folder for folder in entries(root / "sys/bus/pci/devices") if exists(folder / "vendor")]
    physical = [folder for folder in folders if not exists(folder / "physfn")]  # a virtual function has no link
    devices = [_device(folder.resolve(), kind) for folder in physical if (kind := kind_of(folder))]
    return sorted(devices, key=lambda device: device.address) if folders else None


def kind_of(folder: Path) -> PciKind | None:
    identity = ":".join(read(folder / name) or "" for name in ("vendor", "device", "class"))
    kind = next((kind for kind, pattern in _KINDS.items() if re.match(pattern, identity)), None)
    return kind or ("nic" if exists(folder / "infiniband") else None)


def _device(folder: Path, kind: PciKind) -> PciDevice:
    # From the nearest bridge up to the root port. Every second one is a switch's port towards the CPU.
    bridges = [parent for parent in folder.parents if ADDRESS.fullmatch(parent.name)]
    uplinks = [link for bridge in bridges[1:-1:2] if _below_best(link := _link(bridge))]
    # Traffic between two devices behind one switch never reaches the root port.
    redirects = {bridge.name: _redirects(_config(bridge, 4096)) for bridge in bridges[:-1] or bridges}
    redirecting = [name for name, state in redirects.items() if state]
    numa_node = read_integer(folder / "numa_node")
    return PciDevice(
        address=folder.name,
        kind=kind,
        device_id=read(folder / "device"),
        lost=_config(folder, 4) == b"\xff" * 4,
        numa_node=None if numa_node == -1 else numa_node,
        root_port=bridges[-1].name if bridges else None,
        links=[_link(folder), *uplinks],
        acs_bridges=redirecting if redirecting or (bridges and None not in redirects.values()) else None,
    )


def _link(folder: Path) -> PciLink:
    ends = [folder, folder.parent]
    widths = [width for end in ends if (width := _width(end / "max_link_width"))]
    speeds = [speed for end in ends if (speed := _speed(end / "max_link_speed"))]
    return PciLink(
        address=folder.name,
        width=_width(folder / "current_link_width"),
        max_width=min(widths, default=None),
        speed_gt_per_s=_speed(folder / "current_link_speed"),
        max_speed_gt_per_s=min(speeds, default=None),
        both_ends=len(widths) == 2,
    )


def _below_best(link: PciLink) -> bool:
    pairs = ((link.width, link.max_width), (link.speed_gt_per_s, link.max_speed_gt_per_s))
    return any(now and best and now < best for now, best in pairs)


def _width(path: Path) -> int | None:
    width = read_integer(path)
    return width if width and width <= 32 else None  # 0, 63 and 255 stand for "not known"


def _speed(path: Path) -> float | None:
    speed = read_match(path, r"^([0-9]+(?:\.[0-9]+)?) GT/s")
    return float(speed) if speed else None


def _config(folder: Path, size_bytes: int) -> bytes:
    try:
        with (folder / "config").open("rb", buffering=0) as file:
            return file.read(size_bytes) or b""
    except OSError:
        return b""


def _redirects(config: bytes) -> bool | None:
    """Without CAP_SYS_ADMIN the kernel silently gives 64 bytes, which must not be taken for "no ACS"."""
    if len(config) < 256:
        return None
    offset, seen = 0x100, set()
    while 0x100 <= offset <= len(config) - 8 and offset not in seen:
        seen.add(offset)
        header = int.from_bytes(config[offset : offset + 4], "little")
        if header & 0xFFFF == _ACS_CAPABILITY:
            return bool(config[offset + 6] & _ACS_REDIRECTS)
        offset = (header >> 20) & ~3
    return False
