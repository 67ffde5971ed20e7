"""Node by node: the heat map of nodes by rails, and the slowest pairs."""

import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from ...core.types.cells import Measurement
from ...core.types.formatting import MISSING, bandwidth, counted, format_size, listed, percent
from ...model.record import Record
from ..document import Block, Details, Entry, Heading, HeatMap, Note, Section, Share, Table
from ..palette import BANDS
from ..words import collective_name

_MOST_ROWS = 12
_HEALTHY_SHARE = BANDS[1].least_share

Rated = list[tuple[Measurement, float]]  # each with its share of the median of its like; 0 if it failed


def nodes_section(group: Record) -> Section:
    return Section("Nodes and rails", [*_map_blocks(group), *_without_blamed_blocks(group)])


def _map_blocks(group: Record) -> Iterator[Block]:
    pairs, alone = _rated(group.pair_measurements), _rated(group.node_measurements)
    best: dict[str, dict[str, float]] = defaultdict(dict)
    for m, share in pairs + alone:
        for node in m.nodes:
            best[node][_row_name(m)] = max(share, best[node].get(_row_name(m), 0.0))
    if len(best) < 2:
        return
    rails = sorted({row for shares in best.values() for row in shares}, key=_naturally)
    nodes = sorted(best, key=_naturally)
    slow = sorted(
        (node for node in nodes if min(best[node].values()) < _HEALTHY_SHARE), key=lambda n: min(best[n].values())
    )
    yield Note(
        f"{len(slow) or 'None'} of {counted(len(nodes), 'node')} had a result under {_HEALTHY_SHARE:.0%} of the median."
    )
    yield HeatMap(
        nodes=nodes,
        rails=rails,
        shares=[[best[node].get(rail) for rail in rails] for node in nodes],
        caption="Each node's best result, as a share of the median. A rail is one local rank on two nodes; “pair” is "
        "all ranks of two nodes, and “alone” those of one. A node that was only paired with a slow one looks slow "
        "too: the findings name what a second measurement confirmed. A fault that all nodes share leaves the "
        "map pale.",
    )
    if slow:
        rows = [[node, *(_share_entry(best[node].get(rail)) for rail in rails)] for node in slow]
        yield Heading("The slowest nodes")
        yield Table(["Node", *rails], rows[:_MOST_ROWS])
        if rows[_MOST_ROWS:]:
            yield Details(f"{len(rows) - _MOST_ROWS:,} more", [Table(["Node", *rails], rows[_MOST_ROWS:])])
    if pairs:
        yield Details("The slowest pairs", [_pairs_table(pairs)], in_markdown=bool(slow))


def _rated(measurements: list[Measurement]) -> Rated:
    alike = defaultdict(list)
    for m in measurements:
        if m.status in ("timeout", "error") or m.wrong or (m.usable and m.busbw_gb_per_s):
            alike[m.collective, m.size_bytes, m.ranks, m.algorithm, m.rail is None].append(m)
    rated = []
    for cells in alike.values():
        usual = _usual_gb_per_s(cells)
        rated += [(m, (m.busbw_gb_per_s or 0.0) / usual if m.usable else 0.0) for m in cells]
    return rated


def _usual_gb_per_s(cells: list[Measurement]) -> float:
    """The median over nodes, not over tests: suspects are tested more often than the rest."""
    best: dict[tuple[str, int | None], float] = {}
    for m in cells:
        for node in m.nodes if m.usable else ():
            best[node, m.rail] = max(m.busbw_gb_per_s or 0.0, best.get((node, m.rail), 0.0))
    return median(best.values() or [1.0])


def _row_name(m: Measurement) -> str:
    return "alone" if len(m.nodes) == 1 else "pair" if m.rail is None else f"rail {m.rail}"


def _naturally(name: str) -> list[str]:
    """gpu-2 comes before gpu-10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _share_entry(share: float | None) -> Entry:
    if share is None:
        return MISSING
    return percent(share) if share >= _HEALTHY_SHARE else Note(percent(share) if share else "failed", "fail")


def _pairs_table(pairs: Rated) -> Table:
    rows: list[list[Entry]] = [
        [
            listed(m.nodes),
            "all" if m.rail is None else str(m.rail),
            bandwidth(m.busbw_gb_per_s) if m.usable else Note("wrong values" if m.wrong else m.status, "fail"),
            Share(percent(share), share) if m.usable else MISSING,
        ]
        for m, share in sorted(pairs, key=lambda rated: rated[1])[: 2 * _MOST_ROWS]
    ]
    return Table(["Nodes", "Rail", "Bus bandwidth", "Of the median"], rows)


def _without_blamed_blocks(group: Record) -> Iterator[Block]:
    whole = {_kind(m): m for m in group.measurements if m.usable}
    rows = []
    for m in group.scaling_measurements:
        if m.purpose == "without-blamed" and m.usable and m.busbw_gb_per_s:
            before = whole[_kind(m)].busbw_gb_per_s if _kind(m) in whole else None
            gain = f"{m.busbw_gb_per_s / before - 1:+.0%}" if before else MISSING
            figures = [bandwidth(before), bandwidth(m.busbw_gb_per_s), gain]
            rows.append(
                [collective_name(m.collective), format_size(m.size_bytes), str(m.node_count or MISSING), *figures]
            )
    if rows:
        yield Heading("Without the blamed nodes")
        yield Table(["Collective", "Size", "Nodes left", "With them", "Without", "Gain"], rows).trimmed()


def _kind(m: Measurement) -> tuple[object, ...]:
    return m.collective, m.dtype, m.in_place, m.algorithm, m.protocol, m.size_bytes
