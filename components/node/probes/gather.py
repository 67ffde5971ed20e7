"""All of one node's facts."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ...core.hardware.facts import Host, NodeFacts
from ...core.types.software import communication_settings
from .deadline import Probes
from .host import has_efa_provider, read_driver, read_gpu_model, read_host, read_machine_type
from .kernel_log import read_kernel_events
from .network import read_interfaces
from .nvml import Reading, read_gpus
from .pci import read_pci
from .rdma import read_ports
from .sysfs import is_live, read


def gather_facts(
    node: str, root: Path, environment: Mapping[str, str], *, in_sweep: bool, timeout_s: float = 45
) -> NodeFacts:
    """`root` holds sys/, proc/ and dev/. `in_sweep` is false in a preflight pod, which is given no devices.

    The time limit is long because, without persistence mode, NVML takes seconds to wake each GPU.
    """
    settings = communication_settings({**(_from_files(root, environment) if in_sweep else {}), **environment})
    probes = Probes(timeout_s)
    pci = probes.start("PCI", lambda: read_pci(root))
    ports = probes.start("RDMA", lambda: read_ports(root, in_sweep=in_sweep))
    events = probes.start("the kernel log", lambda: read_kernel_events(root))
    host = probes.start("the host", lambda: read_host(root, environment, in_sweep=in_sweep))
    model = probes.start("/proc/driver/nvidia", lambda: (read_driver(root), read_gpu_model(root)))
    interfaces = probes.start("interfaces", lambda: read_interfaces(root, settings.get("NCCL_SOCKET_IFNAME", "")))
    driver, gpu_model = model() or (None, None)
    facts = NodeFacts(
        node=node,
        in_sweep=in_sweep,
        machine_type=read_machine_type(root),
        driver=driver,
        gpu_model=gpu_model,
        ports=ports(),
        pci=pci(),
        interfaces=interfaces() if in_sweep else None,
        kernel_events=events(),
        host=host() or Host(),
        settings=settings,
    )
    if any(port.kind == "efa" and port.accessible for port in facts.ports or []):
        facts = replace(facts, host=replace(facts.host, efa_provider=has_efa_provider(environment)))
    later = Probes(timeout_s)
    if is_live(root) or facts.pci_devices("gpu"):
        facts = _with_gpus(facts, later.start("NVML", read_gpus)() or Reading(), is_live(root))
    return replace(facts, timed_out=probes.timed_out + later.timed_out)


def _with_gpus(facts: NodeFacts, reading: Reading, live: bool) -> NodeFacts:
    """NVML speaks of this machine, which a copied tree may not; and a pod without GPUs proves nothing by its errors."""
    addresses = {device.address for device in facts.pci_devices("gpu")}
    if not reading.gpus and not (live and facts.in_sweep):
        return facts
    if not live and not any(gpu.pci_address in addresses for gpu in reading.gpus or []):
        return facts
    return replace(
        facts,
        gpus=reading.gpus,
        nvml_error=reading.error,
        driver=reading.driver or facts.driver,
        gpu_model=next((gpu.name for gpu in reading.gpus or [] if gpu.name), facts.gpu_model),
    )


def _from_files(root: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """NCCL takes what the environment leaves unset from the user's file, and then from the system's."""
    own = environment.get("NCCL_CONF_FILE") or f"{environment.get('HOME', '')}/.nccl.conf"
    lines = [line for name in ("etc/nccl.conf", own.lstrip("/")) for line in (read(root / name) or "").splitlines()]
    return {name: value for name, equals, value in (line.partition("=") for line in lines) if equals}
