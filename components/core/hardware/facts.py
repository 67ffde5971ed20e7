"""What was read from a node. A value that could not be read is None."""

from dataclasses import dataclass, field
from typing import Literal

PortKind = Literal["infiniband", "roce", "efa"]
PciKind = Literal["gpu", "nic", "efa", "aperture"]


@dataclass(frozen=True, kw_only=True)
class Gpu:
    """As NVML shows it. In a pod, `index` counts that pod's GPUs only."""

    index: int
    name: str | None = None
    serial: str | None = None
    uuid: str | None = None
    pci_address: str | None = None  # as sysfs writes it: 0000:9b:00.0
    vbios: str | None = None
    lost: str | None = None  # why the driver cannot reach it
    recovery: str | None = None  # what the driver says that it needs; `none` when it is well
    temperature_c: int | None = None
    slowdown_temperature_c: int | None = None
    clock_events: int | None = None  # NVML's bit mask
    ecc_uncorrected: int | None = None  # since the driver was loaded
    repair_pending: bool | None = None  # a remapped row or a retired page waits for a reset
    repair_failed: bool | None = None
    nvlinks: int | None = None  # those that are up
    fabric_state: str | None = None  # none, not-started, in-progress, ready, limited or failed
    nvlink_domain: str | None = None  # its cluster UUID and clique id, where NVLink can leave the node
    mig: bool | None = None
    processes: int | None = None  # other people's
    # From the active tests:
    matmul_tflop_per_s: float | None = None
    copy_gb_per_s: float | None = None

    @property
    def label(self) -> str:
        return f"gpu{self.index}"


@dataclass(frozen=True, kw_only=True)
class Port:
    """One port of an RDMA device."""

    device: str
    port: int
    kind: PortKind | None = None
    guid: str | None = None
    firmware: str | None = None
    board: str | None = None
    pci_address: str | None = None
    virtual: bool = False  # an SR-IOV virtual function
    state: str | None = None  # ACTIVE, INIT, DOWN, ...
    physical_state: str | None = None  # LinkUp, Polling, Disabled, ...
    rate_gbit_per_s: float | None = None  # a port that is down shows one too
    lanes: int | None = None
    sm_lid: int | None = None
    netdev: str | None = None
    netdev_up: bool | None = None
    mtu_bytes: int | None = None  # the netdev's
    gids: dict[str, str] | None = None  # RoCE only. By index: v1, v2, v2-link-local or unknown
    accessible: bool | None = None  # whether its device node opens
    gpudirect: bool | None = None  # EFA only
    cabled_to: str | None = None  # its switch and port, from `search.ibnetdiscover`
    # Running totals: `sent_bytes`, `received_bytes`, and the error counters that are not zero. Empty if unreadable.
    counters: dict[str, int] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.device if self.port == 1 else f"{self.device}:{self.port}"

    @property
    def active(self) -> bool:
        return self.state in ("ACTIVE", "ACTIVE_DEFER")


@dataclass(frozen=True, kw_only=True)
class PciLink:
    """The link above one device or switch. The maxima are the lesser of its two ends, where both can be read."""

    address: str
    width: int | None = None
    max_width: int | None = None
    speed_gt_per_s: float | None = None
    max_speed_gt_per_s: float | None = None
    both_ends: bool = False


@dataclass(frozen=True, kw_only=True)
class PciDevice:
    address: str
    kind: PciKind
    device_id: str | None = None
    lost: bool = False  # listed, but it no longer answers
    numa_node: int | None = None
    root_port: str | None = None  # devices behind one switch share it
    links: list[PciLink] = field(default_factory=list)  # its own, then any further up that runs below its best
    acs_bridges: list[str] | None = None  # those above it that redirect peer-to-peer traffic


@dataclass(frozen=True, kw_only=True)
class Interface:
    name: str
    up: bool | None = None
    addressed: bool | None = None


@dataclass(frozen=True, kw_only=True)
class KernelEvent:
    """Lines of the kernel log that say the same thing about the same device."""

    kind: str  # xid, sxid, peermem, link-down or nic-hot
    code: int | None = None
    device: str | None = None
    fatal: bool | None = None  # where the line says
    count: int = 1
    line: str = ""  # the latest


@dataclass(frozen=True, kw_only=True)
class Host:
    kernel: str | None = None
    virtual: bool | None = None
    open_driver: bool | None = None  # NVIDIA's open kernel modules, which DMA-BUF needs
    peer_memory: bool | None = None
    import_helper: bool | None = None  # TCPXO's kernel module
    free_huge_pages: int | None = None
    # The rest is what the ranks' own container has, so a preflight pod leaves it out.
    memlock_bytes: int | None = None  # -1 is no limit, as is CAP_IPC_LOCK
    shm_bytes: int | None = None
    imex_channels: int | None = None  # through which GPUs of different nodes share memory
    apertures: int | None = None  # entries in the folder that TCPXO's plugin is pointed at
    net_plugins: list[str] | None = None
    efa_provider: bool | None = None


@dataclass(frozen=True, kw_only=True)
class NodeFacts:
    node: str
    in_sweep: bool = True  # false for a preflight pod, which is given no devices
    machine_type: str | None = None  # the instance type, or the product name in the firmware
    driver: str | None = None
    nccl: str | None = None
    gpu_model: str | None = None
    gpus: list[Gpu] | None = None
    nvml_error: str | None = None  # why `gpus` is None, if NVML is installed
    ports: list[Port] | None = None
    pci: list[PciDevice] | None = None  # GPUs and fabric adapters only
    interfaces: list[Interface] | None = None
    kernel_events: list[KernelEvent] | None = None  # recent ones
    host: Host = Host()
    settings: dict[str, str] = field(default_factory=dict)
    timed_out: list[str] = field(default_factory=list)  # the probes that never answered

    def pci_devices(self, kind: PciKind) -> list[PciDevice]:
        return [device for device in self.pci or [] if device.kind == kind]

    @property
    def gpu_count(self) -> int | None:
        """The whole machine's, where PCI shows them; a pod may have been given fewer."""
        if self.pci is None and self.gpus is None:
            return None
        return max(len(self.pci_devices("gpu")), len(self.gpus or []))
