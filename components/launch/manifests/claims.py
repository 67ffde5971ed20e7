"""What workers get through DRA: GPUs, NICs, and the channel of a ComputeDomain."""

from collections import Counter

from ...core.hardware.topology import MNNVL
from ...kube.dra import ALIGNMENTS, GPU_DRIVER, NIC_DRIVER
from ...kube.kinds import CLAIM_TEMPLATE, COMPUTE_DOMAIN, Object
from ...kube.nodes import DRA_NICS
from .fabrics import claims_nics
from .patching import in_container
from .spec import Launch

_MOST_DEVICES = 32  # in one claim
_RDMA_ONLY = [{"cel": {"expression": f'device.attributes["{NIC_DRIVER}"].?rdma.orValue(false)'}}]


def claimed_devices(launch: Launch) -> dict[str, int]:
    """How many each worker claims, under the names by which `Node.allocatable` counts them."""
    dra, hardware, counts = launch.settings.dra, launch.hardware, {}
    if hardware.gpus and (dra.gpu_class or hardware.offer.gpus):
        counts[launch.settings.gpu_resource] = hardware.gpus
    if claims_nics(launch):
        allocatable = hardware.allocatable or {}
        share = min(1, hardware.gpus / max(allocatable.get(launch.settings.gpu_resource, 0), 1))
        usual = round(allocatable.get(DRA_NICS, 0) * share) or launch.config.expect.rdma_ports
        counts[DRA_NICS] = dra.nics or usual or max(hardware.gpus, 1)
    return counts


def claim_objects(launch: Launch) -> list[Object]:
    objects = [
        CLAIM_TEMPLATE.make(launch.metadata(f"-{name}"), spec={"spec": {"devices": devices}})
        for name, devices in _claims(launch).items()
    ]
    if _has_compute_domain(launch):  # its controller makes the template
        channel = {"resourceClaimTemplate": {"name": f"{launch.name}-imex"}}
        objects.append(COMPUTE_DOMAIN.make(launch.metadata(), spec={"numNodes": 0, "channel": channel}))
    return objects


def claims_patch(launch: Launch) -> Object:
    names = [*_claims(launch), *["imex"] * _has_compute_domain(launch)]
    claims = [{"name": name, "resourceClaimTemplateName": f"{launch.name}-{name}"} for name in names]
    used = {"resources": {"claims": [{"name": name} for name in names]}}
    return in_container(used, resourceClaims=claims) if names else {}


def _has_compute_domain(launch: Launch) -> bool:
    wanted, hardware = launch.settings.dra.compute_domain, launch.hardware
    useful = hardware.gpus > 0 and hardware.in_racks and launch.config.env.get(MNNVL) != "0"
    return useful and hardware.offer.imex if wanted is None else wanted


def _claims(launch: Launch) -> dict[str, Object]:
    """Two claims where nothing ties GPUs to NICs, since one holds at most 32 devices."""
    counts = claimed_devices(launch)
    gpus, nics = counts.get(launch.settings.gpu_resource, 0), counts.get(DRA_NICS, 0)
    if nics and 0 < gpus < len(launch.hardware.offer.gpus) and (aligned := _aligned(launch, gpus, nics)):
        return {"devices": aligned}
    wanted = (("gpus", gpus), ("nics", nics))
    return {kind: {"requests": [_request(launch, kind, count)]} for kind, count in wanted if count}


def _aligned(launch: Launch, gpus: int, nics: int) -> Object | None:
    """A pod that takes only some GPUs gets the NICs beside them: one constraint for each PCIe root or socket."""
    offer = launch.hardware.offer
    for attribute in ALIGNMENTS:
        gpus_at, nics_at = (Counter(device.get(attribute) for device in own) for own in (offer.gpus, offer.nics))
        each, beside = min(gpus_at.values()), min(nics_at[place] for place in gpus_at)
        parts = [min(each, gpus - start) for start in range(0, gpus, each)]
        shares = [max(1, round(nics * part / gpus)) for part in parts]
        if None not in gpus_at and max(shares) <= beside and sum(shares) == nics <= _MOST_DEVICES - gpus:
            requests = [
                _request(launch, kind, count, f"-{index}")
                for index, counts in enumerate(zip(parts, shares, strict=True))
                for kind, count in zip(("gpus", "nics"), counts, strict=True)
            ]
            together = [
                {"requests": [f"gpus-{n}", f"nics-{n}"], "matchAttribute": attribute} for n in range(len(parts))
            ]
            return {"requests": requests, "constraints": together}
    return None


def _request(launch: Launch, kind: str, count: int, suffix: str = "") -> Object:
    dra, exactly = launch.settings.dra, {"allocationMode": "ExactCount", "count": count}
    if kind == "gpus":
        return {"name": kind + suffix, "exactly": {"deviceClassName": dra.gpu_class or GPU_DRIVER, **exactly}}
    # A class of the site's own may have another driver, and is taken to hold only RDMA devices.
    only = {"selectors": _RDMA_ONLY} if launch.hardware.offer.nics else {}
    name = dra.nic_class or launch.hardware.offer.nic_class
    return {"name": kind + suffix, "exactly": {"deviceClassName": name, **exactly, **only}}
