"""The table of fabrics. Code asks a row what a fabric is like, and does not compare names.

To add one, add a row here. If its pods need more than its kind of port does, add that in launch/manifests/fabrics.py.
"""

from dataclasses import dataclass

from .facts import PciKind, PortKind

AUTO = "auto"  # in the configuration: the fabric that the nodes have
EFA_RESOURCE = "vpc.amazonaws.com/efa"


@dataclass(frozen=True, kw_only=True)
class Fabric:
    title: str
    port_kind: PortKind | None = None  # its RDMA ports, which preflight checks and the ceiling is computed from
    plugin: bool = False  # NCCL needs a network plugin for it
    tuner: str | None = None  # the tuner that comes with the plugin
    image: str = "nvcr.io/nvidia/pytorch:25.06-py3"  # the default for the workers
    assumed_gb_per_s: float = 100  # a round algorithm bandwidth, only for estimating a run's duration
    setup_note: str | None = None  # for the configuration that `init` writes
    # How to recognise it:
    pci_kind: PciKind | None = None  # a device on the node's bus
    resource: str | None = None  # a resource that nodes advertise and pods request
    node_label: tuple[str, str] | None = None
    variable_prefix: str | None = None  # in a job's manifest
    # What the vendor installs on the node:
    libraries: str | None = None  # the folder where pods mount the plugin
    profile: str | None = None  # a shell script in that folder, which sets NCCL's variables
    prescribed: tuple[str, ...] = ()  # variables that the vendor tells users to set, which lint then accepts

    @property
    def verbs(self) -> bool:
        """Whether it uses InfiniBand verbs, so that the NCCL_IB_ variables and IPC_LOCK apply."""
        return self.port_kind in ("infiniband", "roce")


FABRICS = {
    "tcp": Fabric(title="TCP", assumed_gb_per_s=2),
    "infiniband": Fabric(title="InfiniBand", port_kind="infiniband"),
    "roce": Fabric(title="Ethernet (RoCE)", port_kind="roce"),
    "efa": Fabric(
        title="EFA",
        port_kind="efa",
        plugin=True,
        tuner="Amazon's tuner",
        image="public.ecr.aws/deep-learning-containers/pytorch-training:2.8.0-gpu-py312-cu129-ubuntu22.04-ec2",
        assumed_gb_per_s=50,
        pci_kind="efa",
        resource=EFA_RESOURCE,
        variable_prefix="FI_EFA_",
    ),
    "tcpxo": Fabric(
        title="TCPXO",
        plugin=True,
        tuner="Google's tuner",
        assumed_gb_per_s=80,
        setup_note="Set kubernetes.tcpxo.networks if your eight GPU networks are not vpc1 to vpc8.",
        pci_kind="aperture",
        node_label=("cloud.google.com/gke-accelerator", "nvidia-h100-mega-80gb"),
        variable_prefix="NCCL_FASTRAK_",
        libraries="/usr/local/nvidia/lib64",
        profile="nccl-env-profile.sh",
        prescribed=("NCCL_PROTO",),
    ),
    "gib": Fabric(
        title="gIB (RoCE)",
        port_kind="roce",
        plugin=True,
        tuner="Google's tuner",
        setup_note="Set kubernetes.gib.networks if your RDMA networks are not rdma-0 and up.",
        libraries="/usr/local/gib/lib64",
        profile="../scripts/set_nccl_env.sh",
    ),
}


def fabric_named(name: str | None) -> Fabric:
    """The row of that name. `auto` and an unknown fabric get a row with the defaults."""
    return FABRICS.get(name or "") or Fabric(title="an unknown fabric")
