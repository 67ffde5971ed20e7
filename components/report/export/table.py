"""A record in the layout of nccl-tests' table, for the scripts that read that."""

import re
from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from ...core.nccl_tests.rows import TYPES, type_name
from ...core.types.cells import Measurement
from ...core.types.collectives import NCCL_NAMES
from ...model.record import Record

_SPLIT = ("all_gather", "reduce_scatter", "alltoall", "gather", "scatter", "hypercube", "alltoallv")
_ROOTED = ("broadcast", "reduce", "gather", "scatter")
_SUMMING = ("all_reduce", "reduce_scatter", "reduce", "sendrecv")

_HEADER = """\
#
#                                                              out-of-place                       in-place
#       size         count      type   redop    root  {time:>7}   algbw   busbw  #wrong  {time:>7}   algbw   busbw  #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)             (us)  (GB/s)  (GB/s)"""  # noqa: E501


def nccl_tests_table(record: Record) -> str:
    """The main sweep, as one run of nccl-tests for each collective, type, algorithm and protocol."""
    lines: list[str] = []
    for group in record.groups():
        sweeps: dict[tuple[str | None, ...], list[Measurement]] = {}
        for m in group.measurements:
            timing = (m.timing, m.timing_options) if group.source else ()  # a run of our own has only one
            sweeps.setdefault((m.collective, m.dtype, m.algorithm, m.protocol, m.variant, *timing), []).append(m)
        for cells in sweeps.values():
            lines += [*_opening(group, cells), *_rows(cells), *_closing(group, cells), ""]
        if not sweeps:
            lines += [f"# nccl-sweep run {_word(group.run_id)} has no measurements.", ""]
    return "\n".join(lines)


def _word(text: str) -> str:
    """Names come from logs and clusters, and must not begin a line or a column of their own."""
    return re.sub(r"[\s\x00-\x1f\x7f]+", "_", text)


def _words(text: str) -> str:
    return " ".join(map(_word, text.split()))


def _opening(record: Record, cells: list[Measurement]) -> Iterator[str]:
    first = next((m for m in cells if m.status == "ok"), cells[0])
    yield f"# nccl-sweep run {_word(record.run_id)}, engine {record.engine}, backend {record.backend}"
    asked = {"NCCL_ALGO": first.algorithm, "NCCL_PROTO": first.protocol}
    if words := [
        f"{name}={_word(NCCL_NAMES.get(value, value))}" for name, value in asked.items() if value != "default"
    ]:
        yield f"# Asked of NCCL: {' '.join(words)}"
    if first.timing_options:
        yield f"# Timed with: {_words(first.timing_options)}"
    if first.collective:
        yield f"# Collective test starting: {_word(first.collective)}_perf"
    if first.timing:
        sizes = [m.size_bytes for m in cells]
        counts = {m.iterations for m in cells if m.status == "ok"}
        iterations = f" iters: {first.iterations}" if len(counts) == 1 and first.iterations else ""
        checks = f"validation: {int(any(m.wrong is not None for m in cells))} graph: {int(first.timing == 'graph')}"
        yield f"# nThread 1 nGpus 1 minBytes {min(sizes)} maxBytes {max(sizes)}{iterations} {checks}"
    if record.ranks and record.nodes:
        yield from ("#", "# Using devices", *_devices(record.ranks, record.nodes, record.software.gpu))
    cpu_time = record.engine == "nccl-tests" and first.timing == "host"
    yield _HEADER.format(time="cputime" if cpu_time else "time")


def _devices(ranks: int, nodes: list[str], gpu: str | None) -> Iterator[str]:
    """A record has no process ids or bus addresses; zeros keep their columns."""
    on_node: Counter[str] = Counter()
    for rank in range(ranks):
        node = _word(nodes[rank * len(nodes) // ranks])
        place = f"on {node:>10} device {on_node[node]:2} [0x00] {_words(gpu or '')}"
        yield f"#  Rank {rank:2} Group  0 Pid      0 {place}".rstrip()
        on_node[node] += 1


def _rows(cells: list[Measurement]) -> Iterator[str]:
    rows: dict[tuple[int, int], dict[bool, Measurement]] = {}
    seen: Counter[tuple[int, bool]] = Counter()  # a size comes once in each cycle of an imported run
    for m in cells:
        in_place = bool(m.in_place)
        rows.setdefault((seen[m.size_bytes, in_place], m.size_bytes), {})[in_place] = m
        seen[m.size_bytes, in_place] += 1
    for (_, size_bytes), halves in rows.items():
        measured = {in_place: m for in_place, m in halves.items() if m.status == "ok" and m.time_us is not None}
        if measured:
            preamble = _preamble(next(iter(measured.values())))
            yield preamble + _figures(measured.get(False)) + _figures(measured.get(True))
        for status, reason in dict.fromkeys((m.status, m.reason) for m in halves.values() if m.status != "ok"):
            yield f"# {size_bytes:10}  {status}" + (f": {_words(reason)}" if reason else "")


def _preamble(m: Measurement) -> str:
    name = type_name(m.dtype or "float32")
    count = m.size_bytes // TYPES.get(name, (name, 1))[1] // ((m.ranks or 1) if m.collective in _SPLIT else 1)
    variant = dict(re.findall(r"\b(redop|root) (\w+)", m.variant or ""))
    redop = variant.get("redop", "sum" if m.collective in _SUMMING else "none" if m.collective else "N/A")
    root = variant.get("root", 0 if m.collective in _ROOTED else -1)
    return f"{m.size_bytes:12}  {count:12}  {_word(name):>8}  {redop:>6}  {root:>6}"


def _figures(m: Measurement | None) -> str:
    if m is None:
        return "".join(f"  {'N/A':>{width}}" for width in (7, 6, 6, 6))
    wrong = "N/A" if m.wrong is None else str(m.wrong)
    return f"  {_fitted(m.time_us, 7)}  {_fitted(m.algbw_gb_per_s, 6)}  {_fitted(m.busbw_gb_per_s, 6)}  {wrong:>6}"


def _fitted(value: float | None, width: int) -> str:
    """Decimals give way to the column's width, as in nccl-tests, but it never turns to an exponent."""
    if value is None:
        return f"{'nan':>{width}}"
    choices = [f"{value:{width}.{decimals}f}" for decimals in (2, 1, 0)]
    return next((text for text in choices if len(text) == width), choices[-1])


def _closing(record: Record, cells: list[Measurement]) -> Iterator[str]:
    """Scripts take these lines as the sign of a good run, so one that broke off has none."""
    rates = [m.busbw_gb_per_s for m in cells if m.status == "ok" and m.busbw_gb_per_s is not None]
    if not rates or not record.complete or any(m.status in ("timeout", "error") for m in cells):
        yield "# This sweep did not run to its end."
        return
    wrong = sum(bool(m.wrong) for m in cells)
    if not wrong and not any(m.wrong for m in record.measurements):  # old releases say so in the footer alone
        wrong = sum(finding.code == "wrong-values" for finding in record.findings)
    yield f"# Out of bounds values : {wrong} {'FAILED' if wrong else 'OK'}"
    yield f"# Avg bus bandwidth    : {fmean(rates):g}"
    yield "#"
    if cells[0].collective:
        yield f"# Collective test concluded: {_word(cells[0].collective)}_perf"
