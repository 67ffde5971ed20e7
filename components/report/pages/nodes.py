"""Report sections on single nodes: the heat map of nodes and rails, acceptance and the soak test."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from ...core.hardware.topology import NVLINK_LABEL, NVLINK_OFF, domains, place_name
from ...core.locate.blame import CODES
from ...core.types.cells import Measurement
from ...core.types.formatting import bandwidth, counted, format_size, listed, percent, relative_change
from ...model.record import Record
from ..curves import collective_name
from ..document import Block, Chart, Charts, Details, Entry, HeatMap, Line, Note, Point, Row, Table, Tone, long_table
from ..findings import group_by

_HEALTHY_SHARE = 0.9
_ON_A_SCREEN = 32
_MAX_SLOW_ROWS = 12
_MAX_ACCEPTANCE_ROWS = 32
_MAX_SOAK_CHARTS = 4
_MAX_SOAK_POINTS = 500
_ACCEPTANCE_TONES: dict[str, Tone] = {"fail": "fail", "untested": "warn", "pass": "pass"}  # worst first
_HEAT_MAP_CAPTION = (
    "Each node's best result, as a share of the median. A rail is one local rank on two nodes, “pair” is all ranks of "
    "two nodes, and “alone” is all ranks of one. A node that was only paired with a slow node looks slow too: the "
    "frames mark what the findings blame. A fault that all nodes share does not show here."
)


def best_shares(group: Record) -> dict[str, dict[str, float]]:
    """By node and test, its best result as a share of the median."""
    best: dict[str, dict[str, float]] = defaultdict(dict)
    in_racks = domains(group.site.places)
    for m, share in _shares_of_median(group.pair_measurements) + _shares_of_median(group.node_measurements):
        link = "NVLink" if in_racks and m.variant != NVLINK_OFF else "rail"
        test = "alone" if len(m.nodes) == 1 else "pair" if m.rail is None else f"{link} {m.rail}"
        for node in m.nodes:
            best[node][test] = max(share, best[node].get(test, 0.0))
    return best


def rails(group: Record) -> Iterator[Block]:
    pairs, best = _shares_of_median(group.pair_measurements), best_shares(group)
    if len(best) > 1:
        rack = {node: _rack_of(group.site.places.get(node, {})) for node in best}
        nodes = sorted(best, key=lambda node: (_natural_order(rack[node]), _natural_order(node)))
        tests = sorted({test for shares in best.values() for test in shares}, key=_natural_order)
        worst = {node: min(best[node].values()) for node in nodes}
        slow = sorted((node for node in nodes if worst[node] < _HEALTHY_SHARE), key=worst.__getitem__)
        amount = f"{len(slow) or 'None'} of {counted(len(nodes), 'node')}"
        yield Note(f"{amount} had a result under {_HEALTHY_SHARE:.0%} of the median.")
        shares = [[best[node].get(test) for test in tests] for node in nodes]
        yield HeatMap(nodes, tests, shares, _HEAT_MAP_CAPTION, [rack[node] for node in nodes], _blamed(group, best))
        rows = [{"Node": node, **{test: _share_entry(best[node].get(test)) for test in tests}} for node in slow]
        yield from long_table(rows, _MAX_SLOW_ROWS, "The slowest nodes")
        slowest = sorted(pairs, key=lambda pair: pair[1])[: 2 * _MAX_SLOW_ROWS]
        yield Details("The slowest pairs", [Table(_pair_row(*pair) for pair in slowest)], in_markdown=bool(slow))
    yield Table(_without_blamed_rows(group), title="Without the blamed nodes")


def slowest_part(shown: HeatMap) -> HeatMap:
    """As much as fits on a screen: the blamed nodes, and then the slowest."""
    if len(shown.nodes) <= _ON_A_SCREEN:
        return shown
    blamed = {node for node, _ in shown.blamed}

    def order(index: int) -> tuple[bool, float]:
        return shown.nodes[index] not in blamed, min(share for share in shown.shares[index] if share is not None)

    kept = sorted(sorted(range(len(shown.nodes)), key=order)[:_ON_A_SCREEN])
    return replace(
        shown,
        nodes=[shown.nodes[index] for index in kept],
        shares=[shown.shares[index] for index in kept],
        racks=[shown.racks[index] for index in kept],
        caption=f"The {_ON_A_SCREEN} slowest of {len(shown.nodes):,} nodes. Nodes and rails, below, has them all.",
    )


def _rack_of(place: dict[str, str]) -> str:
    """Its NVLink domain, or else its nearest switch tier."""
    label = NVLINK_LABEL if NVLINK_LABEL in place else next(iter(place), None)
    return place_name(label, place[label]) if label else ""


def _blamed(group: Record, best: dict[str, dict[str, float]]) -> set[tuple[str, str]]:
    """The slow results of each blamed node. Where it has none, as behind a slow uplink, all of them."""
    nodes = {node for f in group.findings if f.code in CODES and f.status == "fail" for node in f.all_nodes}
    return {
        (node, test)
        for node in nodes & best.keys()
        for test in [test for test, share in best[node].items() if share < _HEALTHY_SHARE] or best[node]
    }


def _shares_of_median(measurements: list[Measurement]) -> list[tuple[Measurement, float]]:
    """Each measurement with its share of the median of comparable ones, or 0 if it failed."""
    ran = (m for m in measurements if m.status in ("timeout", "error") or m.wrong or (m.usable and m.busbw_gb_per_s))
    shares = []
    for cells in group_by(
        ran, lambda m: (m.collective, m.size_bytes, m.ranks, m.algorithm, m.variant, m.rail is None)
    ).values():
        # The median is over nodes, not over tests, because suspect nodes are tested more often.
        best: dict[tuple[str, int | None], float] = {}
        for m in cells:
            for node in m.nodes if m.usable else ():
                best[node, m.rail] = max(m.busbw_gb_per_s or 0.0, best.get((node, m.rail), 0.0))
        typical = median(best.values() or [1.0])
        shares += [(m, (m.busbw_gb_per_s or 0.0) / typical if m.usable else 0.0) for m in cells]
    return shares


def _natural_order(name: str) -> list[str]:
    """gpu-2 comes before gpu-10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _share_entry(share: float | None) -> Entry:
    if share is None or share >= _HEALTHY_SHARE:
        return percent(share)
    return Note(percent(share) if share else "failed", "fail")


def _pair_row(m: Measurement, share: float) -> Row:
    failure = Note("wrong values" if m.wrong else m.status, "fail")
    return {
        "Nodes": listed(m.nodes),
        "Rail": "all" if m.rail is None else str(m.rail),
        "Bus bandwidth": bandwidth(m.busbw_gb_per_s) if m.usable else failure,
        "Of the median": Note(percent(share), bar=share) if m.usable else None,
    }


def _without_blamed_rows(group: Record) -> Iterator[Row]:
    def cell(m: Measurement) -> tuple[object, ...]:
        return m.collective, m.dtype, m.in_place, m.algorithm, m.protocol, m.size_bytes

    with_them = {cell(m): m.busbw_gb_per_s for m in group.measurements if m.usable}
    for m in group.scaling_measurements:
        if m.purpose == "without-blamed" and m.usable and m.busbw_gb_per_s:
            yield {
                "Collective": collective_name(m.collective),
                "Size": format_size(m.size_bytes),
                "Nodes left": str(m.node_count or ""),
                "With them": bandwidth(with_them.get(cell(m))),
                "Without them": bandwidth(m.busbw_gb_per_s),
                "Gain": relative_change(with_them.get(cell(m)), m.busbw_gb_per_s),
            }


def acceptance(record: Record) -> Iterator[Block]:
    """Covers all groups, because a delivery of nodes is accepted as a whole."""
    nodes = [node for group in record.groups() for node in group.acceptance]
    if not nodes:
        return
    nodes.sort(key=lambda node: list(_ACCEPTANCE_TONES).index(node.result))
    results = Counter(node.result for node in nodes)
    outcome = f"{results['pass']:,} passed, {results['fail']:,} failed and {results['untested']:,} went untested"
    yield Note(f"Of {counted(len(nodes), 'node')}, {outcome}.", "pass" if results["pass"] == len(nodes) else "fail")
    rows: list[Row] = [
        {
            "Node": node.node,
            "Result": Note(node.result, _ACCEPTANCE_TONES[node.result]),
            "Reasons": listed(node.reasons),
            "Warnings": listed(node.warnings),
            "Node alone": bandwidth(node.node_busbw_gb_per_s),
            "Slowest rail": bandwidth(node.rail_busbw_gb_per_s),
        }
        for node in nodes
    ]
    yield from long_table(rows, max(_MAX_ACCEPTANCE_ROWS, len(nodes) - results["pass"]))
    ids = Table({"Node": n.node, "GPU serials": " ".join(n.gpu_serials), "GUIDs": " ".join(n.nic_guids)} for n in nodes)
    if len(ids.columns) > 1:
        yield Details("GPU serials and NIC GUIDs, also in acceptance.csv", [ids])


def soak(group: Record) -> Iterator[Block]:
    repeats = (m for m in group.repeat_measurements if m.purpose == "soak" and m.usable)
    for cells in list(group_by(repeats, lambda m: (m.collective, m.size_bytes, m.ranks)).values())[:_MAX_SOAK_CHARTS]:
        speeds = [m.busbw_gb_per_s or m.algbw_gb_per_s or 0.0 for m in cells]
        # A long soak is thinned to the slowest value of each interval, since slowdowns are what it looks for.
        step = math.ceil(len(speeds) / _MAX_SOAK_POINTS)
        points = [Point(start, min(speeds[start : start + step])) for start in range(0, len(speeds), step)]
        title = f"{collective_name(cells[0].collective)} at {format_size(cells[0].size_bytes)}"
        labels = [f"{index:,}" for index in range(1, len(speeds) + 1)]
        yield Note(f"{title}, {counted(len(speeds), 'time')}: {bandwidth(min(speeds))} to {bandwidth(max(speeds))}.")
        yield Charts(Chart(title, "bandwidth", [Line("", points)], "runs", x_labels=labels))
