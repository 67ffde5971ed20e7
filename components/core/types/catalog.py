"""Every check: where it looks, when it fires and what to do. docs/checks.md is made from this table."""

from collections.abc import Iterable
from typing import NamedTuple

from .findings import Finding, FindingStatus


class Check(NamedTuple):
    source: str
    threshold: str
    remedy: str


_RESET = "Drain the node and reset the GPU (nvidia-smi --gpu-reset) or reboot. If it comes back, replace the GPU."
_CABLE = "Reseat or replace the cable and its transceivers, and check the switch port."
_SLOT = "Reseat the card or its riser, and check the slot's settings in the BIOS."

GROUPS: dict[str, dict[str, Check]] = {
    "GPUs": {
        "gpu-count": Check(
            "NVML, PCI devices",
            "Fails with fewer GPUs than expected.",
            "Look for the missing GPU with lspci and in the kernel log, and power-cycle the node.",
        ),
        "gpu-model": Check(
            "NVML, /proc/driver/nvidia",
            "Fails on a model that is not the expected one. Warns of mixed models in a node.",
            "Take the node out of the selection, or correct expect.gpu_model or machine.",
        ),
        "gpu-driver": Check(
            "NVML, /sys/module/nvidia",
            "Fails below `expect.min_driver`. When NVML does not start on a node with GPUs, warns, or fails if GPUs "
            "or RDMA are expected.",
            "Install the right driver, and reboot so that the kernel module matches its libraries.",
        ),
        "gpu-health": Check(
            "NVML",
            "`unknown` when NVML is absent. It then stands for all the checks that need NVML.",
            "Run where libnvidia-ml.so.1 and the GPUs are present. The sweep's own pods do so.",
        ),
        "gpu-lost": Check(
            "NVML, PCI configuration space",
            "Fails when a GPU does not answer, or the driver asks for a reset or a reboot.",
            "Drain and power-cycle the node. If it comes back, reseat or replace the GPU.",
        ),
        "gpu-ecc": Check("NVML", "Fails on any uncorrected ECC error since the driver was loaded.", _RESET),
        "gpu-row-remap": Check(
            "NVML",
            "Fails when a row remapping or page retirement has failed, or waits for a reset.",
            "Reset the GPU to apply a pending repair. Replace a GPU whose repair failed.",
        ),
        "gpu-slowdown": Check(
            "NVML clock events",
            "Fails on hardware slowdown, thermal slowdown or power brake that lasts over two readings. "
            "Idling and the software power cap are normal.",
            "Check the node's power supplies, fans and inlet temperature.",
        ),
        "gpu-temperature": Check(
            "NVML",
            "Warns within 3 C of the GPU's own slowdown temperature, or when the driver holds clocks down for heat.",
            "Check the fans, the heat sink and the inlet temperature.",
        ),
        "nvlink-state": Check(
            "NVML",
            "Fails with fewer links up than expected, or than the node's other GPUs have. "
            "A lone GPU, and a model without NVLink, need none.",
            _RESET,
        ),
        "nvlink-fabric": Check(
            "NVML",
            "Fails unless a GPU behind NVSwitches has joined their fabric. Warns of limited capacity.",
            "Start nvidia-fabricmanager, of the driver's version. If it was restarted, reset the GPUs.",
        ),
        "gpu-mig": Check(
            "NVML",
            "Fails when MIG is on: NCCL cannot run between MIG instances.",
            "Turn MIG off (nvidia-smi -mig 0), or take the node out of the selection.",
        ),
        "gpu-processes": Check(
            "NVML",
            "Warns of other processes on the sweep's GPUs. Its own ranks and an MPS server do not count.",
            "Find them with nvidia-smi on the host and stop them; they disturb every figure.",
        ),
        "gpu-unused": Check(
            "NVML, torch",
            "Fails the run, and blames no node, when nodes have GPUs and `sweep.backend: auto` falls back to gloo.",
            "Use a CUDA build of torch that the driver supports, and check CUDA_VISIBLE_DEVICES. "
            "To measure CPUs on purpose, set sweep.backend: gloo.",
        ),
    },
    "Kernel log": {
        "gpu-xid": Check(
            "/dev/kmsg",
            "Fails on a hardware Xid. Warns of one that is not in the table, or that foretells a fault.",
            _RESET,
        ),
        "gpu-xid-application": Check(
            "/dev/kmsg",
            "Notes the Xids that an application causes. It never raises an alarm.",
            "The node needs nothing. Debug the job that ran at that time.",
        ),
        "nvswitch-sxid": Check(
            "/dev/kmsg",
            "Fails on a fatal SXid, and warns of any other.",
            "Drain the node, reset all its GPUs and NVSwitches, and restart nvidia-fabricmanager.",
        ),
        "peermem-error": Check(
            "/dev/kmsg",
            "Warns of errors from nvidia-peermem.",
            "Update the GPU driver, or use DMA-BUF with the open kernel modules.",
        ),
        "link-flapping": Check("/dev/kmsg", "Warns when an RDMA interface lost its link five times or more.", _CABLE),
        "nic-temperature": Check(
            "/dev/kmsg", "Warns when an adapter reports that it is too hot.", "Check the airflow and the transceiver."
        ),
    },
    "Active tests": {
        "gpu-matmul": Check(
            "A matrix product on each GPU",
            "Warns under 85% and fails under 70% of the median GPU of its model. Fails on a wrong result.",
            "Check the GPU's clocks, power limit and cooling, and run dcgmi diag -r 3.",
        ),
        "gpu-copy": Check(
            "A copy from pinned host memory to each GPU",
            "Warns under 70% and fails under 40% of the median GPU of its model.",
            "Check the GPU's PCIe link and the host's memory.",
        ),
        "node-all-reduce": Check(
            "An all-reduce inside each node",
            "Warns under 85% and fails under 70% of the median node. Fails on a hang, an error or a wrong value.",
            "Check the node's NVLinks and nvidia-fabricmanager, or ACS where the GPUs talk over PCIe.",
        ),
    },
    "InfiniBand and RoCE": {
        "rdma-port-count": Check(
            "/sys/class/infiniband",
            "Fails with fewer fabric ports than expected, or with none. Otherwise warns of one fewer than GPUs.",
            "Look for the adapter with lspci and check that its driver is loaded. In a pod, ask for every RDMA device.",
        ),
        "rdma-port-state": Check(
            "`state`, `phys_state`",
            "Fails on a fabric port that is not ACTIVE. Warns where the port may serve storage instead.",
            _CABLE,
        ),
        "rdma-port-rate": Check(
            "`rate`",
            "Fails below the expected rate, or below that of the node's other ports of the same model. "
            "Warns of InfiniBand on a single lane.",
            _CABLE,
        ),
        "rdma-link-layer": Check(
            "`link_layer`",
            "Fails when ports are missing and adapters are in the other mode.",
            "Correct `fabric`, or set the port's LINK_TYPE with mlxconfig and reboot.",
        ),
        "rdma-subnet-manager": Check(
            "`sm_lid`",
            "Warns when an active InfiniBand port knows no subnet manager.",
            "Check with sminfo that a subnet manager runs and reaches this port.",
        ),
        "rdma-device-node": Check(
            "/dev/infiniband",
            "Fails when an expected port's device node does not open, or none does; otherwise warns. Covers EFA too.",
            "Ask for the RDMA or EFA devices in the pod's resources, or load ib_uverbs on the host.",
        ),
        "roce-gid": Check(
            "`gids`, `gid_attrs`",
            "Fails without a RoCE v2 GID, or when `NCCL_IB_GID_INDEX` names an empty slot. "
            "Warns of one that cannot be routed.",
            "Give the port's interface an IP address in the pod's network, and leave NCCL_IB_GID_INDEX unset.",
        ),
        "rdma-mtu": Check(
            "The interface's `mtu`",
            "RoCE only. Fails below `expect.rdma_mtu_bytes`. Otherwise warns below 4200, or below the other ports.",
            "Set the same MTU, of 4200 or more, on every fabric interface and switch port.",
        ),
        "rdma-firmware": Check(
            "`fw_ver`",
            "Fails unless it is `expect.rdma_firmware`. Otherwise warns when adapters of one model differ.",
            "Bring the adapter to the same firmware as the others.",
        ),
        "rdma-netdev": Check(
            "The interface's `operstate`",
            "Warns when an active port's interface is down and most of the others are up.",
            "Bring the interface up with ip link, and find out why it went down.",
        ),
        "rdma-device-names": Check(
            "Device names and PCI addresses",
            "Warns when names are bound otherwise than on most nodes or, on a node alone, out of PCI order.",
            "Reboot, or pin the names with udev rules: NCCL_IB_HCA selects by name.",
        ),
        "rdma-counters": Check(
            "`counters`, `hw_counters`",
            "By growth across the sweep; see the table of counters. A saturated counter is `unknown`.",
            _CABLE,
        ),
    },
    "EFA and TCPXO": {
        "efa-device-count": Check(
            "PCI ids 1d0f:efa*",
            "Fails with fewer devices than the instance type has, or with none.",
            "Attach every EFA interface in the launch template, and check that the efa module is loaded.",
        ),
        "efa-gpudirect": Check(
            "`device/p2p`, `device/gdr`",
            "Warns when the EFA driver has no peer-to-peer support for NVIDIA GPUs.",
            "Install Amazon's EFA driver, and load it after the NVIDIA driver.",
        ),
        "efa-provider": Check(
            "fi_info -p efa",
            "Fails when libfabric finds no EFA provider.",
            "Use an image with Amazon's libfabric, and give the pod its vpc.amazonaws.com/efa devices.",
        ),
        "efa-counters": Check(
            "`hw_counters`",
            "By growth across the sweep; see the table of counters.",
            "Check that the security group allows all traffic to itself. If one node stands out, replace it.",
        ),
        "net-plugin": Check(
            "The library path",
            "Warns when EFA or TCPXO has no libnccl-net library to load.",
            "Use an image with the fabric's NCCL plugin, and put its folder in LD_LIBRARY_PATH.",
        ),
        "tcpxo-interfaces": Check(
            "/sys/class/net",
            "Fails unless eth1 to eth8, or those of `NCCL_FASTRAK_IFNAME`, are there and up.",
            "Give the node pool and the pod all eight GPU networks.",
        ),
        "tcpxo-apertures": Check(
            "PCI id 1ae0:0084, /dev/aperture_devices",
            "Fails when there are none, or the plugin's folder lacks some.",
            "Run the nccl-tcpxo-installer DaemonSet, and mount /dev/aperture_devices in the pod.",
        ),
        "tcpxo-helper": Check(
            "/dev/dmabuf_import_helper, /sys/module",
            "Fails when the import-helper module is not loaded.",
            "Run the nccl-tcpxo-installer DaemonSet, which loads it.",
        ),
    },
    "Host": {
        "pcie-width": Check(
            "`current_link_width`",
            "For GPUs and fabric adapters. Fails on a link narrower than both its ends allow, or than the links of "
            "like devices. Warns of a switch above them, on a workstation, or where the slot's limit is hidden.",
            _SLOT,
        ),
        "pcie-speed": Check(
            "`current_link_speed`, NVML",
            "Warns below what both ends allow, and fails if like devices run faster. "
            "A GPU is judged only during the copy test, since an idle one slows its link.",
            _SLOT,
        ),
        "pcie-acs": Check(
            "PCI configuration space",
            "On bare metal, warns when a bridge above a GPU or a fabric adapter redirects peer-to-peer traffic.",
            "Turn ACS off on the PCIe switches, in the BIOS or with setpci.",
        ),
        "gpudirect": Check(
            "/sys/module, /proc/driver/nvidia",
            "Warns with neither a peer-memory module nor a driver and kernel that have DMA-BUF.",
            "Load nvidia-peermem, or use the open kernel modules on Linux 5.12 or later.",
        ),
        "gpu-nic-distance": Check(
            "PCI topology",
            "Warns of a GPU with no fabric adapter on its CPU socket, or none on its switch where the others have one.",
            "Compare nvidia-smi topo -m with the vendor's layout, and move the adapter.",
        ),
        "memlock-limit": Check(
            "/proc/self/limits",
            "On RDMA without CAP_IPC_LOCK, fails at 64 MiB or less and warns under 16 GiB.",
            "Add the IPC_LOCK capability, or raise the limit (ulimit -l unlimited).",
        ),
        "shm-too-small": Check(
            "/dev/shm",
            "Warns under 1 GiB with several GPUs.",
            "Mount a memory-backed emptyDir of 1Gi or more at /dev/shm (docker: --shm-size=1g).",
        ),
        "huge-pages": Check(
            "/proc/meminfo",
            "On EFA, warns when `FI_EFA_USE_HUGE_PAGE` asks for them and none is free. Otherwise they are optional.",
            "Reserve huge pages and ask for hugepages-2Mi, or set FI_EFA_USE_HUGE_PAGE=0.",
        ),
        "gpu-counters": Check(
            "NVML", "ECC and NVLink errors, by growth across the sweep; see the table of counters.", _RESET
        ),
        "probe-timeout": Check(
            "Every probe",
            "Warns when NVML or sysfs gives no answer in time.",
            "A driver is probably stuck. Look at the kernel log, and reboot the node.",
        ),
    },
    "Settings": {
        "nccl-ib-hca": Check(
            "`NCCL_IB_HCA`",
            "Fails when it selects no fabric port. Warns when it leaves some out, or takes in others. A bare `mlx5` "
            "that selects every port changes nothing, and passes.",
            "List the fabric's devices after one equals sign, as in =mlx5_0,mlx5_1, or remove the variable.",
        ),
        "nccl-socket-ifname": Check(
            "`NCCL_SOCKET_IFNAME`",
            "Fails when it selects no usable interface. Warns when it selects one that other nodes cannot reach.",
            "Name an interface that every node has, as in =eth0, or remove the variable.",
        ),
        "setting-misspelt": Check(
            "The environment, nccl.conf",
            "Warns of a name that neither NCCL nor its usual plugins read. Fails on a misspelt word in "
            "`NCCL_ALGO` or `NCCL_PROTO`.",
            "Correct the name, or remove the variable.",
        ),
        "setting-harmful": Check("The environment, nccl.conf", "See the table of settings.", "Remove the variable."),
    },
    "Across nodes": {
        "node-differs": Check(
            "All nodes of one machine type",
            "Warns of the odd one out in driver, kernel, GPU model, VBIOS, adapter firmware, NCCL version, "
            "device counts or settings.",
            "Bring the node into line with the others.",
        ),
    },
}
CHECKS = {code: check for group in GROUPS.values() for code, check in group.items()}


def found(
    code: str,
    status: FindingStatus,
    message: str,
    device: str | None = None,
    *,
    fix: str | None = None,
    evidence: Iterable[str] = (),
) -> Finding:
    """A finding with its check's remedy. Figures that differ from node to node belong in `evidence`."""
    remedy = fix or (CHECKS[code].remedy if status in ("warn", "fail") else None)
    return Finding(code=code, status=status, device=device, message=message, fix=remedy, evidence=list(evidence))


def or_pass(code: str, findings: Iterable[Finding], message: str) -> list[Finding]:
    """The findings, or else one that says what was found in order."""
    return list(findings) or [found(code, "pass", message)]
