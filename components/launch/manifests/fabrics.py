"""What each fabric adds to a worker's pod template."""

import json
from collections.abc import Callable, Mapping

from ...core.hardware.fabrics import AUTO, EFA_RESOURCE, FABRICS
from ...kube.dra import EFA_CLASS
from ...kube.kinds import Object
from ...model.config.expect import machine_row
from .patching import env_entries, host_path, in_container, requesting
from .spec import Launch

_HOST_DEVICE = "nvidia.com/hostdev"
_SHARED_DEVICE_PREFIX = "rdma/"  # a node advertises how many pods may share its NICs, not how many NICs it has
_USUAL_SHARED_DEVICE = "rdma/rdma_shared_device_a"

_HUGE_PAGES = "hugepages-2Mi"
_HUGE_PAGES_MIB = 5120  # as AWS's own NCCL test asks

_GKE_LIBRARIES = str(FABRICS["tcpxo"].libraries)
_GKE_LIBRARIES_ON_HOST = "/home/kubernetes/bin/nvidia/lib64"
_APERTURE = "/dev/aperture_devices"
_TCPXO_READY = "/run/health-check"  # the daemon refuses a name with an underscore
_TCPXO_DAEMON = "/fts/entrypoint_rxdm_container.sh"


def fabric_of(launch: Launch) -> str:
    """The fabric's name. If preflight has not resolved `auto`, the nodes' resources or the machine table decide."""
    config, allocatable, rdma = launch.config, launch.hardware.allocatable or {}, launch.settings.rdma
    if config.fabric != AUTO:
        return str(config.fabric)
    if config.sweep.backend == "gloo" or launch.settings.gpus_per_node == 0:
        return "tcp"
    if offered := [name for name, fabric in FABRICS.items() if allocatable.get(fabric.resource or "")]:
        return offered[0]
    if rdma.resource or rdma.networks or rdma.host_devices or _offered_rdma(allocatable):
        return "infiniband"  # RoCE needs the same
    if machine := machine_row(config.machine or launch.hardware.instance_type):
        return machine.fabrics[0]
    nic_class = launch.settings.dra.nic_class or launch.hardware.offer.nic_class
    return "efa" if nic_class == EFA_CLASS else "infiniband" if nic_class else "tcp"


def claims_nics(launch: Launch) -> bool:
    """Where the configuration says so, or no device plugin or setting gives the pods their NICs."""
    settings, allocatable = launch.settings, launch.hardware.allocatable or {}
    rdma, plugin = settings.rdma, allocatable.get(EFA_RESOURCE) or _offered_rdma(allocatable)
    by_hand = rdma.resource or rdma.networks or rdma.host_devices or settings.gib.networks or settings.host_network
    patched = "resourceClaims" in str(settings.pod_patch)
    offered = launch.hardware.offer.nic_class and not (plugin or by_hand or patched)
    return bool(FABRICS[fabric_of(launch)].port_kind and (settings.dra.nic_class or offered))


def fabric_image(launch: Launch) -> str:
    """Only NVIDIA's image is built for arm64 too."""
    return FABRICS["tcp" if launch.hardware.arm else fabric_of(launch)].image


def fabric_patches(launch: Launch) -> list[Object]:
    """The fabric's own patches of the pod template, or else those for its kind of port."""
    name = fabric_of(launch)
    patches = _PATCHES.get(name) or _PATCHES.get(FABRICS[name].port_kind)
    return patches(launch) if patches else []


def fabric_command(launch: Launch, command: list[str]) -> list[str]:
    """Run `command` with the vendor's profile, which is installed with the plugin and so always matches it."""
    if not (profile := FABRICS[fabric_of(launch)].profile):
        return command
    # Set in the pod, LD_LIBRARY_PATH would replace the image's, which its torch may need.
    driver = "" if FABRICS[fabric_of(launch)].libraries == _GKE_LIBRARIES else f":{_GKE_LIBRARIES}"
    libraries = f'export LD_LIBRARY_PATH="$NCCL_LIB_DIR{driver}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"'
    return ["bash", "-c", f'{libraries} && source "$NCCL_LIB_DIR/{profile}" && exec "$@"', "nccl-sweep", *command]


def _rdma(launch: Launch) -> list[Object]:
    rdma = launch.settings.rdma
    # RDMA pins memory, far beyond a container's usual memlock limit.
    patches = [in_container({"securityContext": {"capabilities": {"add": ["IPC_LOCK"]}}})]
    count = rdma.count or 1
    if resource := _rdma_resource(launch):
        count = _rdma_count(launch, resource)
        patches.append(requesting({resource: count}))
    if rdma.networks:
        # Multus moves one device into the pod for each entry, however many were requested.
        entries = rdma.networks * count if len(rdma.networks) == 1 else rdma.networks
        patches.append({"metadata": {"annotations": {"k8s.v1.cni.cncf.io/networks": ",".join(entries)}}})
    if rdma.host_devices:
        patches.append(host_path("infiniband", "/dev/infiniband", "/dev/infiniband"))
    if not launch.settings.host_network:
        # Left to itself NCCL would bootstrap over an attachment, and those need not route between rails.
        patches.append(in_container({"env": env_entries({"NCCL_SOCKET_IFNAME": "eth0"})}))
    return patches


def _rdma_resource(launch: Launch) -> str | None:
    rdma, allocatable = launch.settings.rdma, launch.hardware.allocatable
    if rdma.resource or rdma.host_devices or claims_nics(launch) or fabric_of(launch) == "gib":
        return rdma.resource
    if allocatable is None:
        return _USUAL_SHARED_DEVICE
    return _offered_rdma(allocatable)


def _offered_rdma(allocatable: Mapping[str, int]) -> str | None:
    offered = (name for name in sorted(allocatable) if allocatable[name])
    return next((name for name in offered if name == _HOST_DEVICE or name.startswith(_SHARED_DEVICE_PREFIX)), None)


def _rdma_count(launch: Launch, resource: str) -> int:
    rdma, hardware = launch.settings.rdma, launch.hardware
    if rdma.count or resource.startswith(_SHARED_DEVICE_PREFIX):
        return rdma.count or 1
    if len(rdma.networks) > 1:
        return len(rdma.networks)
    # Virtual functions are advertised by the dozen, so the number of ports goes first where it is known.
    return launch.config.expect.rdma_ports or (hardware.allocatable or {}).get(resource) or max(hardware.gpus, 1)


def _efa(launch: Launch) -> list[Object]:
    """No variable is set: aws-ofi-nccl 1.7 and later choose better than the ones that old guides give."""
    efa, hardware = launch.settings.efa, launch.hardware
    allocatable = hardware.allocatable or {}
    machine = machine_row(hardware.instance_type or launch.config.machine)
    in_table = machine.expected.rdma_ports if machine else None
    usual = allocatable.get(EFA_RESOURCE) or in_table or launch.config.expect.rdma_ports or 1
    devices = 0 if claims_nics(launch) else usual if efa.devices is None else efa.devices
    offered_mib = _HUGE_PAGES_MIB if hardware.allocatable is None else allocatable.get(_HUGE_PAGES, 0) >> 20
    pages = efa.huge_pages or f"{min(offered_mib, _HUGE_PAGES_MIB)}Mi"
    patches = [requesting({EFA_RESOURCE: devices} if devices else {})]
    if pages not in ("0", "0Mi"):
        # The API refuses huge pages without a request for memory or CPU.
        patches += [requesting({_HUGE_PAGES: pages}), in_container({"resources": {"requests": {"memory": "8Gi"}}})]
    return patches


def _tcpxo(launch: Launch) -> list[Object]:
    patches = [
        host_path("nvidia", _GKE_LIBRARIES_ON_HOST, _GKE_LIBRARIES),
        in_container({"env": env_entries({"NCCL_LIB_DIR": _GKE_LIBRARIES})}),
        _tcpxo_daemon(launch),
    ]
    if launch.settings.host_network and launch.settings.privileged:  # it has the host's NICs and devices already
        return patches
    return [
        *patches,
        host_path("aperture-devices", _APERTURE, _APERTURE),
        in_container({"env": env_entries({"NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY": _APERTURE})}),
        {"metadata": {"annotations": _tcpxo_annotations(launch)}},
    ]


def _tcpxo_annotations(launch: Launch) -> dict[str, str]:
    devices = [*(f"nvidia{n}" for n in range(launch.hardware.gpus)), "nvidiactl", "nvidia-uvm", "dmabuf_import_helper"]
    annotations = {"devices.gke.io/container.tcpxo-daemon": "".join(f"- path: /dev/{name}\n" for name in devices)}
    if not launch.settings.host_network:
        annotations |= _gke_networks(launch.settings.tcpxo.networks, first=1)
    return annotations


def _gke_networks(networks: list[str], first: int) -> dict[str, str]:
    numbered = [(0, "default"), *enumerate(networks, first)]
    interfaces = [{"interfaceName": f"eth{number}", "network": name} for number, name in numbered]
    return {"networking.gke.io/default-interface": "eth0", "networking.gke.io/interfaces": json.dumps(interfaces)}


def _gib(launch: Launch) -> list[Object]:
    patches = [
        *_rdma(launch),
        host_path("nvidia", "/home/kubernetes/bin/nvidia", "/usr/local/nvidia"),
        host_path("gib", "/home/kubernetes/bin/gib", "/usr/local/gib"),
        in_container({"env": env_entries({"NCCL_LIB_DIR": str(FABRICS["gib"].libraries)})}),
    ]
    if launch.settings.host_network or claims_nics(launch):
        return patches
    networks = launch.settings.gib.networks or [f"rdma-{number}" for number in range(launch.hardware.gpus)]
    return [*patches, {"metadata": {"annotations": _gke_networks(networks, first=2)}}]


def _tcpxo_daemon(launch: Launch) -> Object:
    rights = {"capabilities": {"add": ["NET_ADMIN", "NET_BIND_SERVICE"]}}
    daemon = {
        "name": "tcpxo-daemon",
        "image": launch.settings.tcpxo.daemon_image,
        "restartPolicy": "Always",  # a native sidecar: it starts first, and ends when the worker does
        "command": ["/bin/sh", "-c", f"chmod 755 {_TCPXO_DAEMON} && exec {_TCPXO_DAEMON} --num_hops=2"],
        "env": env_entries({"LD_LIBRARY_PATH": _GKE_LIBRARIES, "HEALTH_CHECK_LOG_FILE": _TCPXO_READY}),
        "securityContext": {"privileged": True} if launch.settings.privileged else rights,
        "startupProbe": {"exec": {"command": ["cat", _TCPXO_READY]}, "periodSeconds": 2, "failureThreshold": 60},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": "nvidia", "mountPath": _GKE_LIBRARIES},
            {"name": "sys", "mountPath": "/hostsysfs"},
            {"name": "proc-sys", "mountPath": "/hostprocsysfs"},
        ],
    }
    volumes = [{"name": "sys", "hostPath": {"path": "/sys"}}, {"name": "proc-sys", "hostPath": {"path": "/proc/sys"}}]
    return {"spec": {"initContainers": [daemon], "volumes": volumes}}


_PATCHES: dict[str | None, Callable[[Launch], list[Object]]] = {
    "infiniband": _rdma,
    "roce": _rdma,
    "efa": _efa,
    "tcpxo": _tcpxo,
    "gib": _gib,
}
