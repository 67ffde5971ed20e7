"""Is this number good? By the hardware's ceiling, a published figure and the site's floors, with no earlier run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ...core.hardware.ceiling import FAIL_SHARE, GOOD_SHARE, FabricReading, describe_limit, read_fabric
from ...core.hardware.gpu_links import spans_nodes
from ...core.hardware.topology import domains
from ...core.sweep.curves import alarming_dips, dips
from ...core.sweep.series import Points, Series
from ...core.thresholds.floors import Reading, applies, read_again, read_floor
from ...core.thresholds.reference import Limit
from ...core.thresholds.slowdowns import best_repeats_us
from ...core.types.findings import Finding, FindingStatus
from ...core.types.formatting import bandwidth, duration, format_size, listed
from ...core.types.registry import new_finding
from ...model.assessment import Assessment, Curve, Rating
from ...model.record import Record
from ..labels import label, scale, unknown_choices
from .curve_metrics import describe_curve, swept_curves
from .racks import judge_racks
from .standards import Standards, machine_name

_NEAR_PUBLISHED = 0.8  # published figures are from good days, and leave out many conditions
_RATINGS: dict[FindingStatus, Rating] = {"pass": "good", "unknown": "unknown"}
_CEILING_STATUS: dict[str, FindingStatus] = {"good": "pass", "full": "pass", "slow": "warn", "broken": "fail"}


@dataclass(frozen=True)
class _Opinion:
    """What one yardstick says."""

    rating: Rating
    sentence: str
    finding: Finding | None = None


def rate_group(group: Record, standards: Standards, must_confirm: bool) -> tuple[Assessment, list[Finding]]:
    main, smaller = swept_curves(group)
    every = main | smaller
    curves = [describe_curve(series, points, standards, list(every)) for series, points in every.items()]
    for curve in curves:
        curve.main = curve.series in main
    if not main:
        return Assessment(summary="Nothing was measured, so there is no number to judge.", curves=curves), []
    opinions = [
        *_by_floors(group, standards, curves, every, must_confirm),
        *_by_ceiling(group, standards, main),
        *_by_published(group, curves[: len(main)]),
        *(_Opinion(_RATINGS.get(f.status, "slow"), f.message, f) for f in judge_racks(group, standards)),
    ]
    opinions.sort(key=lambda opinion: not (opinion.finding and opinion.finding.status == "fail"))
    findings = [opinion.finding for opinion in opinions if opinion.finding]
    if group.backend != "gloo" and not group.site.shared_gpu:
        findings += [*_dips(curves[: len(main)], main), *_imported_on_sockets(group, standards)]
    rating, words = _overall(opinions, group, standards, curves[0])
    return Assessment(rating=rating, summary=f"{_result(curves[0], main)} {words}", curves=curves), findings


def _overall(opinions: list[_Opinion], group: Record, standards: Standards, curve: Curve) -> tuple[Rating, str]:
    if slow := [opinion.sentence for opinion in opinions if opinion.rating == "slow"]:
        return "slow", f"That is slow: {slow[0]}"
    doubts = [opinion.sentence for opinion in opinions if opinion.rating == "unknown"]
    if good := [opinion.sentence for opinion in opinions if opinion.rating == "good"]:
        return "good", f"That is good: {good[0]}" + (f" However, {doubts[0]}" if doubts else "")
    return (
        "unknown",
        f"There is no basis to call that good or slow: {doubts[0] if doubts else _lack(group, standards, curve)}",
    )


def _lack(group: Record, standards: Standards, curve: Curve) -> str:
    series = curve.series
    if group.backend == "gloo":
        return "gloo on CPUs says nothing about GPUs or their fabric."
    if group.site.shared_gpu:
        return "the ranks shared a GPU, which says nothing about a fabric."
    if series.ranks == 1:
        return "one rank communicates nothing."
    if series.node_count == 1:
        return "one node uses no fabric, and no published figure matches. Set `floors` to judge it."
    if not standards.wire:
        return "the NICs are not known, and no published figure matches. Set `machine`, `expect` or `floors`."
    if not series.node_count or not series.collective:
        lacking = "how many nodes ran. Give --set nodes=N" if series.collective else "which collective ran"
        return f"the output does not say {lacking}."
    if unknown := unknown_choices(series):
        return f"the record does not say which {' and '.join(unknown)} NCCL was asked for."
    share = f"it is {curve.ceiling.share:.0%} of its own ceiling, but " if curve.ceiling else ""
    return f"{share}only Ring, or NCCL's own choice, in a collective that has a ring shows what the fabric delivers."


def _result(curve: Curve, main: Mapping[Series, Points]) -> str:
    subject = curve.series.name + (f" on {scale(curve.series)}" if scale(curve.series) else "")
    if curve.plateau_busbw_gb_per_s:
        return f"{subject} levels off at {bandwidth(curve.plateau_busbw_gb_per_s)} of bus bandwidth."
    largest = main[curve.series][max(main[curve.series])]
    if curve.peak_busbw_gb_per_s:
        end = f"the sweep stopped at {format_size(largest.size_bytes)}, before a plateau showed"
        return f"{subject} reaches {bandwidth(curve.peak_busbw_gb_per_s)} of bus bandwidth; {end}."
    return f"{subject} takes {duration(largest.time_us or 0)} at {format_size(largest.size_bytes)}."


def _by_ceiling(group: Record, standards: Standards, main: Mapping[Series, Points]) -> Iterator[_Opinion]:
    if not standards.wire or not (reading := read_fabric(standards.wire, main)):
        return
    over_nvlink = domains(group.site.places) or (standards.one_rack and spans_nodes(standards.gpu))
    if over_nvlink and reading.outcome not in ("slow", "broken"):  # the wire rate is then only the least to expect
        return
    sentence = _fabric_sentence(reading, describe_limit(standards.wire, reading.series))
    status = _CEILING_STATUS.get(reading.outcome, "unknown")
    again_us = best_repeats_us(reading.series, group.repeat_measurements, group.nodes).get(reading.size_bytes)
    if status == "fail" and again_us and not reading.stays_broken(main[reading.series], again_us):
        status, sentence = "warn", f"{sentence} It was faster when measured again."
    fix = {
        "rising": "Raise sweep.max_bytes until the curve levels off.",
        "not-ring": "Add ring to sweep.algorithms, or run nccl-tests with NCCL_ALGO=Ring.",
        "pcie": "Compare it with one node alone. `floors` or a history can hold it to what these nodes usually do.",
    }.get(reading.outcome)
    finding = new_finding("below-ceiling", sentence, status=status, fix=fix)
    yield _Opinion("good" if status == "pass" else "unknown" if status == "unknown" else "slow", sentence, finding)


def _fabric_sentence(reading: FabricReading, source: str) -> str:
    wire = bandwidth(reading.wire_gb_per_s)
    seen = f"{reading.series.name} gets {reading.share:.0%} of the wire rate of {wire} ({source})"
    return {
        "good": f"{seen}.",
        "full": f"{seen}. Two nodes combine their data first, and this is near the most that they can then do.",
        "slow": f"{seen}; a healthy fabric gives {GOOD_SHARE:.0%} or more.",
        "broken": f"{seen}; under {reading.fail_share:.0%} fails.",
        "rising": f"{seen}, but had not levelled off, and may gain with larger sizes.",
        "not-ring": f"{seen}, but Tree and NVLS can pass the wire rate, so only a Ring sweep can vouch for the fabric.",
        "pcie": f"{seen}, but these GPUs talk through PCIe and the CPUs, which may be what limits it.",
        "beyond": f"{seen}, so its traffic takes another way, such as NVLink between nodes, or there are more NICs.",
    }[reading.outcome]


def _imported_on_sockets(group: Record, standards: Standards) -> Iterator[Finding]:
    """A sweep of our own reads its logs itself."""
    fabric = standards.policy.fabric
    if (
        not group.source
        or group.software.transport != "socket"
        or (group.measurements[0].node_count or 0) < 2
        or fabric == "tcp"
    ):
        return
    known = fabric or standards.machine or standards.wire
    expected = "the nodes have a faster fabric" if known else "RDMA is many times faster, if the cluster has it"
    yield new_finding(
        "socket-fallback",
        f"NCCL uses TCP sockets between nodes; {expected}.",
        status="fail" if known else "warn",
        fix="`nccl-sweep diagnose` on this file may say why. If sockets are meant, add --set fabric=tcp.",
    )


def _by_published(group: Record, curves: list[Curve]) -> Iterator[_Opinion]:
    matches = [(curve, curve.published) for curve in curves if curve.published]
    if not matches:
        return
    low = sorted((match for match in matches if match[1].share < _NEAR_PUBLISHED), key=lambda match: match[1].share)
    curve, published = (low or matches)[0]
    # Where there is a ceiling, that says whether the run fails.
    broken = all(other.share < FAIL_SHARE and not own.ceiling for own, other in matches)
    sentence = (
        f"{curve.series.name} at {format_size(published.size_bytes)} is {published.share:.0%} of the "
        f"{bandwidth(published.busbw_gb_per_s)} published for this machine ({published.conditions})."
    )
    # Where the ranks' own logs were read, those say whether NVLink was used.
    if published.over_nvlink and published.share < FAIL_SHARE and group.source:
        sentence = f"{sentence} The rack has fallen off NVLink."
        yield _Opinion("slow", sentence, new_finding("nvlink-unused", sentence, evidence=[published.source]))
        return
    finding = new_finding(
        "below-published",
        sentence,
        status="fail" if broken else "warn" if low else "pass",
        evidence=[published.source],
    )
    yield _Opinion("slow" if low else "good", sentence, finding)


def _by_floors(
    group: Record, standards: Standards, curves: list[Curve], points: Mapping[Series, Points], must_confirm: bool
) -> Iterator[_Opinion]:
    machine = machine_name(group.site.machine_type)
    counts = {None, *(curve.series.node_count for curve in curves)}
    for limit in standards.floors:
        if limit.machine not in (None, machine) or limit.node_count not in counts:
            continue
        held = [curve for curve in curves if applies(limit, curve.series, machine) and (curve.main or limit.node_count)]
        for curve in held:
            if not limit.size_bytes and limit.min_busbw_gb_per_s:
                curve.floor_busbw_gb_per_s = max(curve.floor_busbw_gb_per_s or 0, limit.min_busbw_gb_per_s)
        readings = [reading for curve in held if (reading := read_floor(limit, curve.series, points[curve.series]))]
        opinions = [_floor_opinion(reading, group, points, must_confirm) for reading in readings]
        yield min(opinions, key=_gravity, default=_floor_unread(limit, bool(held)))


def _gravity(opinion: _Opinion) -> int:
    return ("fail", "warn", "pass").index(opinion.finding.status if opinion.finding else "pass")


def _limit_words(limit: Limit) -> str:
    if limit.max_time_us:
        return f"the site's limit of {duration(limit.max_time_us)}"
    return f"the site's floor of {bandwidth(limit.min_busbw_gb_per_s or 0)}"


def _floor_unread(limit: Limit, swept: bool) -> _Opinion:
    name = Series(collective=limit.collective, algorithm=limit.algorithm).name
    where = f"at {format_size(limit.size_bytes)}" if limit.size_bytes else "up to its plateau"
    sentence = f"{name} was not measured{f' {where}' if swept else ''}, so {_limit_words(limit)} cannot be applied."
    fix = "Sweep what the floor names, or give the floor a size_bytes that is swept."
    return _Opinion("unknown", sentence, new_finding("below-floor", sentence, status="unknown", fix=fix))


def _floor_opinion(first: Reading, group: Record, points: Mapping[Series, Points], must_confirm: bool) -> _Opinion:
    own = points[first.series]
    repeats = best_repeats_us(first.series, group.repeat_measurements, own[first.size_bytes].nodes or group.nodes)
    again = read_again(first, own, repeats[first.size_bytes]) if first.size_bytes in repeats else None

    def value(reading: Reading) -> str:
        return f"takes {duration(reading.value)}" if reading.limit.max_time_us else f"gets {bandwidth(reading.value)}"

    seen = f"{label(first.series, points)} {value(first)} at {format_size(first.size_bytes)}"
    status: FindingStatus
    if first.met:
        status, sentence = "pass", f"{seen}, which meets {_limit_words(first.limit)}."
    elif again and again.met:
        status, sentence = (
            "pass",
            f"{seen}, but {value(again)} when measured again, and meets {_limit_words(first.limit)}.",
        )
    elif again or not must_confirm:
        status = "fail"
        sentence = f"{seen}{', and again ' + value(again) if again else ''}, which misses {_limit_words(first.limit)}."
    else:
        status, sentence = "warn", f"{seen}, which misses {_limit_words(first.limit)}; it could not be measured again."
    finding = new_finding("below-floor", sentence, status=status)
    return _Opinion("good" if status == "pass" else "slow", sentence, finding)


def _dips(curves: list[Curve], points: Mapping[Series, Points]) -> Iterator[Finding]:
    """Only in what jobs get: a forced algorithm is expected to be poor at some sizes."""
    dipping = [(curve, found) for curve in curves if not curve.series.forced and (found := _real_dips(curve, points))]
    if dipping:
        curve, found = max(dipping, key=lambda pair: max(pair[1].values()))
        sizes = listed((f"{depth:.0%} at {format_size(size)}" for size, depth in found.items()), 4)
        yield new_finding("bandwidth-dip", f"{curve.label} falls below its bandwidth at smaller sizes: by {sizes}.")


def _real_dips(curve: Curve, points: Mapping[Series, Points]) -> dict[int, float]:
    """In place and out of place are two measurements of one size. A dip that only one of them has is noise."""
    twin = points.get(replace(curve.series, in_place=not curve.series.in_place), {})
    found = alarming_dips(points[curve.series], curve.series.ranks)
    return {size: depth for size, depth in found.items() if size not in twin or size in dips(twin)}
