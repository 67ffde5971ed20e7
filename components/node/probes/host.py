"""The machine and its kernel, and the limits and libraries of the container that the ranks run in."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ...core.hardware.facts import Host
from .sysfs import entries, exists, read, read_match

_DMI = "sys/devices/virtual/dmi/id"
_NAMELESS_VM = re.compile(r"Virtual Machine|Google Compute Engine|KVM|Standard PC.*|OpenStack.*|VMware.*")
# The files by which NCCL knows of a peer-memory module.
_PEER_MEMORY = (
    "sys/module/nvidia_peermem/version",
    "sys/kernel/mm/memory_peers/nv_mem/version",
    "sys/kernel/mm/memory_peers/nv_mem_nc/version",
    "sys/kernel/mm/memory_peers/nvidia-peermem/version",
)
_IMPORT_HELPER = ("dev/dmabuf_import_helper", "sys/module/import_helper", "sys/class/misc/dmabuf_import_helper")
_LIBRARY_FOLDERS = (
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
)
_CAP_IPC_LOCK = 1 << 14


def read_machine_type(root: Path) -> str | None:
    """On AWS this is the instance type. Other clouds give every machine the same name, which says nothing."""
    product = _product(root)
    return None if not product or _NAMELESS_VM.fullmatch(product) else product


def read_driver(root: Path) -> str | None:
    version = read_match(root / "proc/driver/nvidia/version", r"Kernel Module.*? ([0-9]+\.[0-9.]+) ")
    return read(root / "sys/module/nvidia/version") or version


def read_gpu_model(root: Path) -> str | None:
    models = (read_match(gpu / "information", r"^Model:\s*(.+)") for gpu in entries(root / "proc/driver/nvidia/gpus"))
    return next((model for model in models if model and model != "Unknown"), None)


def read_host(root: Path, environment: Mapping[str, str], *, in_sweep: bool) -> Host:
    banner = read(root / "proc/driver/nvidia/version")
    huge_pages = read_match(root / "proc/meminfo", r"^HugePages_Free:\s*([0-9]+)")
    host = Host(
        kernel=read(root / "proc/sys/kernel/osrelease"),
        virtual=_virtual(root),
        open_driver="Open Kernel Module" in banner if banner else None,
        peer_memory=_module_sign(root, _PEER_MEMORY),
        import_helper=_module_sign(root, _IMPORT_HELPER),
        free_huge_pages=int(huge_pages) if huge_pages else None,
    )
    if not in_sweep:
        return host
    apertures = environment.get("NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY", "").lstrip("/")
    return replace(
        host,
        memlock_bytes=_memlock_bytes(root),
        shm_bytes=shutil.disk_usage(root / "dev/shm").total if os.path.ismount(root / "dev/shm") else None,
        apertures=len(entries(root / apertures)) if apertures and exists(root / "dev") else None,
        imex_channels=len(entries(root / "dev/nvidia-caps-imex-channels")) if exists(root / "dev") else None,
        net_plugins=_net_plugins(root, environment),
    )


def has_efa_provider(environment: Mapping[str, str]) -> bool | None:
    """Asks libfabric's own tool, where the image has it."""
    tool = shutil.which("fi_info", path=f"{environment.get('PATH', '')}:/opt/amazon/efa/bin".lstrip(":"))
    if not tool:
        return None
    try:
        answer = subprocess.run([tool, "-p", "efa"], env=environment, capture_output=True, timeout=30, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return None
    if b"provider: efa" in answer.stdout:
        return True
    return False if b"fi_getinfo" in answer.stdout + answer.stderr else None  # else the tool itself is broken


def _product(root: Path) -> str | None:
    return read(root / _DMI / "product_name") or read(root / "sys/class/dmi/id/product_name")


def _virtual(root: Path) -> bool | None:
    if flags := read_match(root / "proc/cpuinfo", r"^flags\s*:(.*)"):
        return "hypervisor" in flags.split()
    product = _product(root)
    return bool(_NAMELESS_VM.fullmatch(product) or product.endswith("xlarge")) if product else None


def _module_sign(root: Path, signs: tuple[str, ...]) -> bool | None:
    if any(exists(root / sign) for sign in signs):
        return True
    return False if exists(root / "sys/module") else None


def _memlock_bytes(root: Path) -> int | None:
    capabilities = read_match(root / "proc/self/status", r"^CapEff:\s*([0-9a-f]+)")
    limit = read_match(root / "proc/self/limits", r"^Max locked memory\s+(unlimited|[0-9]+)")
    if limit == "unlimited" or int(capabilities or "0", 16) & _CAP_IPC_LOCK:
        return -1
    return int(limit) if limit else None


def _net_plugins(root: Path, environment: Mapping[str, str]) -> list[str] | None:
    if not exists(root / "usr"):
        return None
    folders = [*environment.get("LD_LIBRARY_PATH", "").split(":"), *_LIBRARY_FOLDERS]
    for configuration in entries(root / "etc/ld.so.conf.d"):
        folders += (read(configuration) or "").splitlines()
    paths = [path for folder in folders if folder.startswith("/") for path in entries(root / folder.lstrip("/"))]
    names = {path.name for path in paths if path.name.startswith("libnccl-net")}
    named = environment.get("NCCL_NET_PLUGIN", "")
    return sorted(names | ({Path(named).name} if "/" in named and exists(root / named.lstrip("/")) else set()))
