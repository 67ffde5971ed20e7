"""NVLink and the network, judged apart: each rack against its sisters and published figures, and the NICs alone."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median, median_low

from ...core.hardware.ceiling import GOOD_SHARE
from ...core.hardware.topology import NVLINK_LABEL, NVLINK_OFF, place_name
from ...core.locate.acceptance import best_by_rail
from ...core.locate.pairing import RACK
from ...core.sweep.series import series_of
from ...core.types.cells import Measurement
from ...core.types.findings import Finding, FindingStatus
from ...core.types.formatting import bandwidth, counted, format_size
from ...core.types.registry import new_finding
from ...model.record import Record
from .published import find_published
from .standards import Standards

# Azure warns under 800 GB/s and drains under 600, where a rack does 937.
_WARN_SHARE, _FAIL_SHARE = 0.85, 0.64
_NEAR_PUBLISHED = 0.8
_NIC_FAIL_SHARE = 0.35  # a healthy NIC on the GPU's other socket has been published at 50%
_LEAST_US = 500  # a quicker test shows latency


def judge_racks(group: Record, standards: Standards) -> Iterator[Finding]:
    tries: dict[str, list[Measurement]] = {}
    for m in group.scaling_measurements:
        if m.purpose == RACK and m.nodes and (domain := group.site.places.get(m.nodes[0], {}).get(NVLINK_LABEL)):
            tries.setdefault(place_name(NVLINK_LABEL, domain), []).append(m)
    best = {name: max(own, key=lambda m: (m.usable, m.busbw_gb_per_s or 0)) for name, own in tries.items()}
    for name, m in best.items():
        sisters = [other for other in best.values() if other is not m and other.usable and other.busbw_gb_per_s]
        yield _rack(group, standards, name, m, sisters)
    yield from judge_nics(group, standards)


def _rack(group: Record, standards: Standards, name: str, m: Measurement, sisters: list[Measurement]) -> Finding:
    subject = f"Over NVLink, {name} ({counted(len(m.nodes), 'node')})"
    if not m.usable or not m.busbw_gb_per_s:
        status: FindingStatus = "unknown" if m.status in ("skipped", "unsupported") else "fail"
        return new_finding("slow-rack", f"{subject} gave no result: {m.reason}.", status=status, nodes=m.nodes)
    shares = []  # each with its words and the share under which it warns
    if sisters and (m.time_us or 0) >= _LEAST_US:
        share = median_low(_share(m, other) for other in sisters)
        shares.append((share, "its sister racks'", _WARN_SHARE))
    series = series_of(group.backend, group.engine, m)
    if published := find_published(replace(standards, one_rack=True), series, {m.size_bytes: m}):
        shares.append((published.share, f"the {bandwidth(published.busbw_gb_per_s)} published", _NEAR_PUBLISHED))
    status = "pass" if shares else "unknown"
    if any(share < least for share, _, least in shares):
        status = "fail" if min(shares)[0] < _FAIL_SHARE else "warn"
    against = " and ".join(f"{share:.0%} of {words}" for share, words, _ in shares) or "with nothing to compare it to"
    message = f"{subject} gets {bandwidth(m.busbw_gb_per_s)} at {format_size(m.size_bytes)}, {against}."
    return new_finding("slow-rack", message, status=status, nodes=m.nodes, fix=None if shares else "")


def _share(m: Measurement, other: Measurement) -> float:
    """Racks of two sizes agree in bus bandwidth under Ring, and in algorithm bandwidth under NVLS."""
    return max((m.busbw_gb_per_s or 0) / (other.busbw_gb_per_s or 1), (other.time_us or 0) / (m.time_us or 1))


def judge_nics(group: Record, standards: Standards, any_variant: bool = False) -> Iterator[Finding]:
    """The search compares them with each other. This finds what they all share, such as a fall-back to sockets."""
    tests = [
        m
        for m in group.pair_measurements
        if (any_variant or m.variant == NVLINK_OFF) and m.usable and (m.time_us or 0) >= _LEAST_US
    ]
    rates = [rate for rails in best_by_rail(tests).values() for rate in rails.values()]
    if not rates or not (wire := standards.wire):
        return
    port = wire.gb_per_s / max(wire.ports, wire.gpus or 0)
    share = median(rates) / port
    message = (
        f"{'A' if any_variant else 'With NVLink off, a'} typical rail gets {share:.0%} of its NIC's {bandwidth(port)}."
    )
    status: FindingStatus = "pass" if share >= GOOD_SHARE else "warn" if share >= _NIC_FAIL_SHARE else "fail"
    if standards.policy.fabric != "tcp":  # sockets were chosen
        yield new_finding("below-ceiling", message, status=status)
