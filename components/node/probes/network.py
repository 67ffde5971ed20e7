"""The network interfaces that NCCL could choose from."""

import fcntl
import socket
import struct
from pathlib import Path

from ...core.hardware.facts import Interface
from .rdma import interface_up
from .sysfs import entries, is_live, read

# The host's ends of other pods' links: there can be hundreds.
_POD_LINKS = ("cali", "veth", "lxc", "gke", "eni", "azv")
_SIOCGIFADDR = 0x8915


def read_interfaces(root: Path, socket_ifname: str) -> list[Interface] | None:
    folder, live = root / "sys/class/net", is_live(root)
    # /sys keeps showing the network namespace in which it was mounted, so ask the kernel where that is possible.
    names = sorted(name for _, name in socket.if_nameindex()) if live else [path.name for path in entries(folder)]
    if len(names) > 32:
        names = [name for name in names if not name.startswith(_POD_LINKS) or name[:3] in socket_ifname]
    with_ipv6 = (read(root / "proc/net/if_inet6") or "").split()
    return [
        Interface(
            name=name,
            up=interface_up(folder / name),
            addressed=(name in with_ipv6 or _has_ipv4(name)) if live else None,
        )
        for name in names
        if name != "bonding_masters"
    ] or None


def _has_ipv4(name: str) -> bool:
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as unbound:
            fcntl.ioctl(unbound, _SIOCGIFADDR, struct.pack("256s", name.encode()))
    except OSError:
        return False
    return True
