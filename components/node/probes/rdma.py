"""InfiniBand, RoCE and EFA ports, from sysfs."""

import os
from pathlib import Path

from ...core.hardware.counters import BYTE_COUNTERS, PORT_LIMITS
from ...core.hardware.facts import Port, PortKind
from .pci import ADDRESS, kind_of
from .sysfs import entries, exists, read, read_integer, read_match

_LINK_LAYERS: dict[str | None, PortKind] = {"InfiniBand": "infiniband", "Ethernet": "roce"}
# The first file that can be read, and the bytes in each of its units.
_BYTE_FILES = {
    "sent_bytes": {"counters_ext/port_xmit_data_64": 4, "counters/port_xmit_data": 4, "hw_counters/tx_bytes": 1},
    "received_bytes": {"counters_ext/port_rcv_data_64": 4, "counters/port_rcv_data": 4, "hw_counters/rx_bytes": 1},
}


def port_folders(root: Path) -> list[Path]:
    """A copy of a tree may have only the class folder, or only the PCI devices."""
    devices = entries(root / "sys/class/infiniband") or [
        device for pci in entries(root / "sys/bus/pci/devices") for device in entries(pci / "infiniband")
    ]
    return [port for device in devices for port in entries(device / "ports") if port.name.isdecimal()]


def read_ports(root: Path, *, in_sweep: bool) -> list[Port] | None:
    # The class folder is absent until an RDMA driver is loaded, so its parents tell whether there was a look.
    nearest = next(filter(exists, (root / "sys/class/infiniband", root / "sys/class")), root / "sys")
    readable = os.access(nearest, os.R_OK | os.X_OK)
    device_nodes = _device_nodes(root) if in_sweep else {}
    ports = [_port(folder, device_nodes, in_sweep) for folder in port_folders(root)]
    # A host lists every SR-IOV function, most of them idle and down.
    return ([port for port in ports if not port.virtual or port.accessible] or ports) if readable else None


def read_counters(folder: Path) -> dict[str, int]:
    """Of one port. EFA keeps some for the device as a whole."""
    places = (folder / "counters", folder / "hw_counters", folder.parent.parent / "hw_counters")
    counters = {}
    for path in (path for place in reversed(places) for path in entries(place) if path.name in PORT_LIMITS):
        if (value := read_integer(path)) is not None:
            counters[path.name] = value
    for name, files in _BYTE_FILES.items():
        for file, unit_bytes in files.items():
            if (value := read_integer(folder / file)) is not None:
                counters[name] = value * unit_bytes
                break
    return counters


def _port(folder: Path, device_nodes: dict[str, bool], in_sweep: bool) -> Port:
    device = folder.parent.parent
    pci = device.parent.parent if ADDRESS.fullmatch(device.parent.parent.name) else (device / "device").resolve()
    layer = read(folder / "link_layer")
    # The PCI ids decide. A copy of the class folder lacks them, and there EFA shows by having no link layer.
    efa = kind_of(pci) == "efa" or (layer == "Unknown" and not exists(pci / "vendor"))
    kind = "efa" if efa else _LINK_LAYERS.get(layer)
    gids = _gids(folder) if kind == "roce" and in_sweep else None
    netdev = _netdev(pci, int(folder.name)) if kind != "efa" else None
    rate = read_match(folder / "rate", r"^([0-9]+(?:\.[0-9]+)?) Gb/sec")
    lanes = read_match(folder / "rate", r"\(([0-9]{1,2})X")
    return Port(
        device=device.name,
        port=int(folder.name),
        kind=kind,
        guid=read(device / "node_guid"),
        firmware=read(device / "fw_ver"),
        board=read(device / "board_id") or read(device / "hca_type"),
        pci_address=pci.name if ADDRESS.fullmatch(pci.name) else None,
        virtual=exists(pci / "physfn"),
        state=read_match(folder / "state", r"^[0-9]+: (.+)"),
        physical_state=read_match(folder / "phys_state", r"^[0-9]+: (.+)"),
        rate_gbit_per_s=float(rate) if rate else None,
        lanes=int(lanes) if lanes else None,
        sm_lid=read_integer(folder / "sm_lid") if kind == "infiniband" else None,
        netdev=netdev.name if netdev else None,
        netdev_up=interface_up(netdev) if netdev else None,
        mtu_bytes=read_integer(netdev / "mtu") if netdev else None,
        gids=gids,
        accessible=device_nodes.get(device.name),
        gpudirect=_efa_gpudirect(pci) if kind == "efa" else None,
        counters={name: value for name, value in read_counters(folder).items() if value or name in BYTE_COUNTERS},
    )


def interface_up(folder: Path) -> bool | None:
    """Loopback and some virtual interfaces say `unknown`."""
    state = read(folder / "operstate")
    return None if state in (None, "unknown") else state == "up"


def _netdev(pci: Path, port: int) -> Path | None:
    """The shortest name is the parent of any partitions or VLANs."""
    own = [net for net in entries(pci / "net") if read_integer(net / "dev_port") in (None, port - 1)]
    return min(own, key=lambda net: len(net.name), default=None)


def _gids(folder: Path) -> dict[str, str] | None:
    """An empty slot reads as zeros, and so does one that belongs to another network namespace."""
    slots = entries(folder / "gids")
    gids = {}
    for slot in slots:
        gid = read(slot) or ""
        if gid.removeprefix("fe80").strip("0:"):
            version = read_match(folder / "gid_attrs/types" / slot.name, r"RoCE (v[12])") or "unknown"
            gids[slot.name] = "v2-link-local" if version == "v2" and gid.startswith("fe80") else version
    return gids if slots else None


def _efa_gpudirect(pci: Path) -> bool | None:
    if (p2p := read(pci / "p2p")) is not None:
        return p2p.startswith("NVIDIA")
    gdr = read(pci / "gdr")  # before driver 2.6
    return None if gdr is None else gdr == "1"


def _device_nodes(root: Path) -> dict[str, bool]:
    """A pod lists every device in sysfs, and can open only those that it was given."""
    if not exists(root / "dev") or [path.name for path in entries(root / "dev")] == ["kmsg"]:
        return {}
    verbs = entries(root / "sys/class/infiniband_verbs")
    return {name: _opens(root / "dev/infiniband" / node.name) for node in verbs if (name := read(node / "ibdev"))}


def _opens(path: Path) -> bool:
    """The device cgroup can refuse a node that the permissions allow, so only opening it tells."""
    try:
        os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))
    except OSError:
        return False
    return True
