"""The last sections of a report: the custom command, the training check, the environment and the evidence."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterable, Iterator

from ...core.hardware.facts import NodeFacts
from ...core.types.formatting import counted, duration, listed, number, percent, shorten, timestamp
from ...model.record import Record
from ..document import Block, Details, Note, Table, Verbatim
from ..findings import group_by

_MAX_OUTPUTS = 8
_MAX_HARDWARE_ROWS = 30
_MAX_TEXT_CHARACTERS = 20_000
_MAX_EVIDENCE_CHARACTERS = 300_000

_SOFTWARE_NAMES = {
    "nccl_sweep": "nccl-sweep", "cuda": "CUDA", "gpu": "GPU", "nccl": "NCCL", "nccl_library": "NCCL library",
    "nccl_tests": "nccl-tests", "net_plugin": "Network plugin", "gpudirect": "GPUDirect", "torch": "torch",
}  # fmt: skip


def command(group: Record) -> Iterator[Block]:
    results = sorted(group.commands, key=lambda result: result.exit_status == 0)
    yield Table(
        {
            "Result": Note(_ending(status), "pass" if status == 0 else "fail"),
            "Nodes": listed(result.node for result in same),
            "Longest duration": duration(max(result.duration_s for result in same) * 1e6),
        }
        for status, same in group_by(results, lambda result: result.exit_status).items()
    )
    for index, result in enumerate([result for result in results if result.output.strip()][:_MAX_OUTPUTS]):
        yield Details(f"Output on {result.node} ({_ending(result.exit_status)})", [_excerpt(result.output)], index == 0)
    if len(results) > _MAX_OUTPUTS:
        yield Note("Every node's output is in run.json.")


def _ending(exit_status: int | None) -> str:
    return "timed out" if exit_status is None else f"exit status {exit_status}"


def training(group: Record) -> Iterator[Block]:
    if result := group.training:
        row = {
            "Ran on": f"{counted(result.ranks, 'rank')} on {counted(result.node_count, 'node')}",
            "Samples/s": number(result.samples_per_s),
            "One node alone, samples/s": number(result.one_node_samples_per_s),
            "Scaling efficiency": percent(result.scaling_efficiency),
        }
        steps = f"{counted(result.steps, 'step')}, batches of {result.batch_size}"
        yield Table([row], f"DistributedDataParallel on synthetic data, {steps}.")


def environment(group: Record) -> Iterator[Block]:
    software = dataclasses.asdict(group.software)
    settings = [{"Variable": name, "Value": shorten(value, 500)} for name, value in software.pop("settings").items()]
    values = {
        "Run": group.run_id,
        "Imported from": group.source,
        "Finished": group.finished_at and timestamp(group.finished_at),
        "Backend": group.backend,
        "Engine": group.engine,
        "Timing": listed(dict.fromkeys(m.timing for m in group.measurements if m.timing)),
        "Launcher": group.site.launcher,
        "Fabric": group.site.fabric,
        "Machine type": group.site.machine_type,
        "Zone": group.site.zone,
        **{label: listed(spanned) for label, spanned in group.site.topology.items()},
        **{_SOFTWARE_NAMES.get(name, name.capitalize()): value for name, value in software.items()},
    }
    words: dict[object, str] = {True: "yes", False: "no"}
    yield Table({"What": name, "Value": words.get(v, str(v))} for name, v in values.items() if v not in (None, ""))
    yield Details(counted(len(settings), "communication setting"), [Table(settings)], in_markdown=True)
    yield _hardware_table(group.facts)
    if group.nodes:
        if left_out := sorted(set(group.selected_nodes) - set(group.nodes)):
            yield Details(f"{counted(len(left_out), 'selected node')} not swept", [Note(listed(left_out, 1000))])
        yield Details(f"{counted(len(group.nodes), 'node')} in the sweep", [Note(listed(group.nodes, 2000))])
    if group.config:
        yield Details("Configuration", [_excerpt(json.dumps(group.config, indent=2, ensure_ascii=False))])


def _hardware_table(facts: list[NodeFacts]) -> Table:
    """Nodes with the same hardware share a row, so that one that differs stands out."""
    kinds = sorted(group_by(facts, lambda node: tuple(_hardware(node).values())).values(), key=len, reverse=True)
    rows = [{"Nodes": listed((node.node for node in same), 3), **_hardware(same[0])} for same in kinds]
    caption = "The rest are in run.json." if len(rows) > _MAX_HARDWARE_ROWS else ""
    return Table(rows[:_MAX_HARDWARE_ROWS], caption, "Nodes that were checked")


def _hardware(node: NodeFacts) -> dict[str, str | None]:
    rates = (f"{port.rate_gbit_per_s:g} Gb/s" if port.rate_gbit_per_s else "rate unknown" for port in node.ports or ())
    return {
        "Machine type": node.machine_type,
        "GPUs": "not seen" if node.gpus is None else _tally(gpu.name or "GPU" for gpu in node.gpus),
        "Driver": node.driver,
        "RDMA ports": "not seen" if node.ports is None else _tally(rates),
        "Firmware": listed(sorted({port.firmware for port in node.ports or () if port.firmware})),
    }


def _tally(names: Iterable[str]) -> str:
    return ", ".join(f"{amount} × {name}" for name, amount in Counter(names).items()) or "none"


def evidence(record: Record) -> Iterator[Block]:
    pieces = [piece for group in record.groups() for piece in group.evidence]
    left = _MAX_EVIDENCE_CHARACTERS
    for index, piece in enumerate(pieces):
        if left <= 0:
            yield Note(f"{len(pieces) - index:,} more are in run.json.")
            return
        excerpt = _excerpt(piece.text)
        yield Details(piece.name + (f" ({piece.node})" if piece.node else ""), [excerpt])
        left -= max(len(excerpt.text), 1000)


def _excerpt(text: str) -> Verbatim:
    """Keeps both ends: the cause is near the start of a log, and the final error is at its end."""
    half = _MAX_TEXT_CHARACTERS // 2
    if len(text) > _MAX_TEXT_CHARACTERS:
        text = f"{text[:half]}\n[… the whole text is in run.json …]\n{text[-half:]}"
    return Verbatim(text)
