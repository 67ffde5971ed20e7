"""Synthetic sysfs trees, laid out as the kernel lays them out. None is a capture of real hardware."""

import shutil

from nccl_sweep.components.model.config.expect import Expect, to_policy
from nccl_sweep.components.node.probes.gather import gather_facts
from nccl_sweep.components.preflight.judge import judge_nodes

GPU = {"vendor": "0x10de", "device": "0x2330", "class": "0x030200"}
NIC = {"vendor": "0x15b3", "device": "0x1021", "class": "0x020700"}
EFA = {"vendor": "0x1d0f", "device": "0xefa1", "class": "0x020000", "p2p": "NVIDIA"}
APERTURE = {"vendor": "0x1ae0", "device": "0x0084", "class": "0xff0000"}
BRIDGE = {"vendor": "0x1000", "device": "0xc030", "class": "0x060400"}
LINK = {
    "current_link_width": 16,
    "max_link_width": 16,
    "current_link_speed": "32.0 GT/s PCIe",
    "max_link_speed": "32.0 GT/s PCIe",
}
DOWN = {"state": "1: DOWN", "phys_state": "2: Polling", "rate": "40 Gb/sec (4X QDR)"}
IPV4_GID = "0000:0000:0000:0000:0000:ffff:0a00:0001"
LINK_LOCAL_GID = "fe80:0000:0000:0000:0200:00ff:fe00:0001"


def config_space(acs_control):
    """Another capability first, so that the list has to be walked."""
    space = bytearray(4096)
    space[0x100:0x104] = (0x148 << 20 | 0x0001).to_bytes(4, "little")
    space[0x148:0x14C] = (0x000D).to_bytes(4, "little")
    space[0x14E] = acs_control
    return bytes(space)


class Tree:
    def __init__(self, root):
        self.root = root
        self.environment = {}

    def write(self, folder, files):
        paths = {self.root.joinpath(folder, name): content for name, content in files.items()}
        for parent in {path.parent for path in paths}:
            parent.mkdir(parents=True, exist_ok=True)
        for path, content in paths.items():
            with path.open("wb", buffering=0) as file:
                file.write(content if isinstance(content, bytes) else f"{content}\n".encode())

    def remove(self, name):
        path = self.root / name
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def link(self, name, target):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        if not (self.root / name).is_symlink():
            (self.root / name).symlink_to(self.root / target)

    def pci(self, switch, slot, identity):
        """Behind a root port and a switch. Gives its folder; its address is 0000:<switch><3 + slot>:00.0."""
        folder = f"sys/devices/pci0000:{switch}0"
        for address in (f"0000:{switch}0:01.0", f"0000:{switch}1:00.0", f"0000:{switch}2:0{slot}.0"):
            folder += f"/{address}"
            if not (self.root / folder).exists():
                self.write(folder, BRIDGE | LINK | {"config": config_space(0)})
                self.link(f"sys/bus/pci/devices/{address}", folder)
        address = f"0000:{switch}{3 + slot}:00.0"
        self.write(f"{folder}/{address}", identity | LINK | {"numa_node": (switch - 1) // 2, "config": bytes(64)})
        self.link(f"sys/bus/pci/devices/{address}", f"{folder}/{address}")
        return f"{folder}/{address}"

    def adapter(self, name, switch, slot=1, layer="InfiniBand", rate=400, identity=NIC, board="MT_0838"):
        pci = self.pci(switch, slot, identity)
        device, node = f"{pci}/infiniband/{name}", f"uverbs{switch}{slot}"
        self.write(device, {"fw_ver": "28.41.1000", "board_id": board, "node_guid": f"0002:c903:00{switch}{slot}:0000"})
        self.link(f"{device}/device", pci)
        self.link(f"sys/class/infiniband/{name}", device)
        self.write("", {f"sys/class/infiniband_verbs/{node}/ibdev": name, f"dev/infiniband/{node}": ""})
        self.port(name, state="4: ACTIVE", phys_state="5: LinkUp", rate=f"{rate} Gb/sec (4X NDR)", link_layer=layer)
        if layer == "Unknown":
            self.port(name, **{"hw_counters/tx_bytes": 0, "hw_counters/rx_bytes": 0, "hw_counters/rx_drops": 0})
            return
        counters = ("link_downed", "symbol_error", "port_xmit_data", "port_rcv_data", "port_xmit_wait")
        self.port(name, sm_lid="0x1", **{f"counters/{counter}": 0 for counter in counters})
        self.write(f"{pci}/net/ib{switch}{slot}", {"operstate": "up", "mtu": 9000, "dev_port": 0})
        if layer == "Ethernet":
            gids = {"gids/0": LINK_LOCAL_GID, "gids/3": IPV4_GID, "gids/4": ":".join(["0000"] * 8)}
            self.port(name, **gids, **{"gid_attrs/types/0": "IB/RoCE v1", "gid_attrs/types/3": "RoCE v2"})

    def port(self, name, **files):
        self.write(f"sys/class/infiniband/{name}/ports/1", files)

    def device(self, address, **files):
        self.write(f"sys/bus/pci/devices/{address}", files)

    def log(self, *lines):
        self.write("dev", {"kmsg": "\n".join(f"4,{n},{n}000000,-;{line}" for n, line in enumerate(lines, 1))})

    def memlock(self, limit):
        self.write("proc/self", {"limits": f"Max locked memory         {limit}        {limit}        bytes"})

    def facts(self, node="a", in_sweep=True):
        return gather_facts(node, self.root, self.environment, in_sweep=in_sweep)


def healthy(root, fabric="infiniband"):
    """Four GPUs on two sockets, each with an adapter on its switch: mlx5_1 to mlx5_4, or efa_1 to efa_4."""
    tree = Tree(root)
    for switch in range(1, 5):
        tree.pci(switch, 0, GPU)
        if fabric == "efa":
            tree.adapter(f"efa_{switch}", switch, layer="Unknown", rate=100, identity=EFA)
        elif fabric == "tcpxo":
            tree.pci(switch, 1, APERTURE)
        else:
            tree.adapter(f"mlx5_{switch}", switch, layer="Ethernet" if fabric == "roce" else "InfiniBand")
    interfaces = ["lo", "docker0", *(f"eth{number}" for number in range(9 if fabric == "tcpxo" else 1))]
    tree.write("sys/class/net", {f"{name}/operstate": "up" for name in interfaces})
    tree.write("sys/module", {"nvidia/version": "550.90.07", "nvidia_peermem/version": "550.90.07"})
    tree.write("proc", {"cpuinfo": "flags\t: fpu sse2", "meminfo": "HugePages_Free:  0", "self/status": "CapEff:\t0"})
    tree.write("proc/driver/nvidia", {"gpus/0000:13:00.0/information": "Model: \t NVIDIA H100 80GB HBM3"})
    tree.write("", {"usr/lib/libnccl-net.so": "", "dev/null": "", "sys/module/import_helper/refcnt": 0})
    tree.memlock("unlimited")
    tree.log("nvidia-nvswitch0: open (major=510)")
    return tree


def policy(fabric="auto", machine=None, checks=None, **expect):
    return to_policy(fabric, machine, Expect(**expect), checks or {})


def judge(facts, fabric="auto", **options):
    return judge_nodes(facts if isinstance(facts, list) else [facts], policy(fabric, **options))


def alarms(findings):
    return {(f.code, f.status, f.device) for f in findings if f.status in ("warn", "fail")}


def having(status, findings):
    return {finding.code for finding in findings if finding.status == status}
