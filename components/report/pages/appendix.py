"""The end of a report: what else the launch carried, what it ran on, and the evidence."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterator

from ...core.hardware.facts import NodeFacts
from ...core.types.formatting import MISSING, counted, duration, listed, number, percent, shorten, timestamp
from ...core.types.workloads import CommandResult, TrainingResult
from ...model.record import Record
from ..document import Block, Details, Entry, Heading, Note, Section, Table, Verbatim

_MOST_OUTPUTS = 8
_MOST_KINDS_OF_NODE = 30
_TEXT_CHARACTERS = 20_000
_EVIDENCE_CHARACTERS = 300_000

_SOFTWARE_NAMES = {
    "nccl_sweep": "nccl-sweep", "cuda": "CUDA", "gpu": "GPU", "nccl": "NCCL", "nccl_library": "NCCL library",
    "nccl_tests": "nccl-tests", "net_plugin": "Network plugin", "gpudirect": "GPUDirect", "torch": "torch",
}  # fmt: skip


def workload_sections(group: Record) -> Iterator[Section]:
    if group.commands:
        yield Section("The site's command", list(_command_blocks(group.commands)))
    if group.training:
        yield Section("Training check", [_training_table(group.training)])


def _command_blocks(results: list[CommandResult]) -> Iterator[Block]:
    results = sorted(results, key=lambda result: result.exit_status == 0)
    by_status = defaultdict(list)
    for result in results:
        by_status[result.exit_status].append(result)
    rows: list[list[Entry]] = [
        [
            Note(_ending(status), "pass" if status == 0 else "fail"),
            listed(result.node for result in alike),
            duration(max(result.duration_s for result in alike) * 1e6),
        ]
        for status, alike in by_status.items()
    ]
    yield Table(["Ended with", "Nodes", "Longest"], rows)
    for index, result in enumerate([result for result in results if result.output.strip()][:_MOST_OUTPUTS]):
        yield Details(f"Output on {result.node} ({_ending(result.exit_status)})", [_excerpt(result.output)], index == 0)
    if len(results) > _MOST_OUTPUTS:
        yield Note("Every node's output is in run.json.")


def _ending(exit_status: int | None) -> str:
    return "its time limit" if exit_status is None else f"exit status {exit_status}"


def _training_table(result: TrainingResult) -> Table:
    figures = [number(result.samples_per_s), number(result.one_node_samples_per_s), percent(result.scaling_efficiency)]
    return Table(
        ["Ran on", "Samples/s", "One node alone, samples/s", "Scaling efficiency"],
        [[f"{counted(result.ranks, 'rank')} on {counted(result.node_count, 'node')}", *figures]],
        f"DistributedDataParallel on synthetic data, {counted(result.steps, 'step')}, batches of {result.batch_size}.",
    )


def setup_section(group: Record) -> Section:
    blocks: list[Block] = [Table(["What", "Value"], _setup_rows(group))]
    if settings := group.software.settings:
        rows = [[name, shorten(value, 500)] for name, value in settings.items()]
        blocks.append(Details(counted(len(rows), "communication setting"), [Table(["Variable", "Value"], rows)], True))
    if group.facts:
        blocks += [Heading("Nodes that were checked"), _hardware_table(group.facts)]
    if left_out := sorted(set(group.selected_nodes) - set(group.nodes)) if group.nodes else []:
        blocks.append(
            Details(f"{counted(len(left_out), 'selected node')} not in this sweep", [Note(listed(left_out, 1000))])
        )
    if group.nodes:
        blocks.append(Details(f"{counted(len(group.nodes), 'node')} in the sweep", [Note(listed(group.nodes, 2000))]))
    if group.config:
        blocks.append(Details("Configuration", [_excerpt(json.dumps(group.config, indent=2, ensure_ascii=False))]))
    return Section("Versions and settings", blocks)


def _setup_rows(group: Record) -> list[list[str]]:
    software = {name: value for name, value in dataclasses.asdict(group.software).items() if name != "settings"}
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
    return [[name, words.get(value, str(value))] for name, value in values.items() if value not in (None, "")]


def _hardware_table(facts: list[NodeFacts]) -> Table:
    """Nodes that are alike share a row, so the odd one stands out."""
    kinds = defaultdict(list)
    for node in facts:
        gpus = [gpu.name or "GPU" for gpu in node.gpus or ()]
        ports = [
            f"{port.rate_gbit_per_s:g} Gb/s" if port.rate_gbit_per_s else "rate unknown" for port in node.ports or ()
        ]
        firmware = listed(sorted({port.firmware for port in node.ports or () if port.firmware}))
        gpus_seen = "not seen" if node.gpus is None else _tally(gpus)
        ports_seen = "not seen" if node.ports is None else _tally(ports)
        kinds[node.machine_type or MISSING, gpus_seen, node.driver or MISSING, ports_seen, firmware].append(node.node)
    ordered = sorted(kinds.items(), key=lambda kind: -len(kind[1]))
    rows = [[listed(nodes, 3), *kind] for kind, nodes in ordered[:_MOST_KINDS_OF_NODE]]
    caption = "The rest are in run.json." if ordered[_MOST_KINDS_OF_NODE:] else ""
    return Table(["Nodes", "Machine type", "GPUs", "Driver", "RDMA ports", "Firmware"], rows, caption).trimmed()


def _tally(names: list[str]) -> str:
    return ", ".join(f"{names.count(name)} × {name}" for name in dict.fromkeys(names)) or "none"


def evidence_section(record: Record) -> Section:
    pieces = [piece for group in record.groups() for piece in group.evidence]
    blocks: list[Block] = []
    left = _EVIDENCE_CHARACTERS
    for piece in pieces:
        if left <= 0:
            blocks.append(Note(f"{len(pieces) - len(blocks):,} more are in run.json."))
            break
        excerpt = _excerpt(piece.text)
        blocks.append(Details(piece.name + (f" ({piece.node})" if piece.node else ""), [excerpt]))
        left -= max(len(excerpt.text), 1000)
    return Section("Evidence", blocks)


def _excerpt(text: str) -> Verbatim:
    """A cause is near the start of a log, and the last words at its end."""
    half = _TEXT_CHARACTERS // 2
    if len(text) > _TEXT_CHARACTERS:
        text = f"{text[:half]}\n[… the whole text is in run.json …]\n{text[-half:]}"
    return Verbatim(text)
